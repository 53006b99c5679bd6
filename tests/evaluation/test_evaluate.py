import base64
import io
import json
import os
import re
import shutil

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

from samovar_cli.main import app
from samovar_model import InputError, Predictor
from samovar_model.evaluation import evaluate
from samovar_model.evaluation.report import render

MARKUP = "<img src=x onerror=alert(1)>\"'[bold]{{7*7}}"


@pytest.fixture
def folder(tmp_path, picture):
    def create(**sizes):
        for colour, size in sizes.items():
            (tmp_path / "photos" / colour).mkdir(parents=True)
            for seed in range(size):
                (tmp_path / f"photos/{colour}/{seed}.png").write_bytes(picture(colour, seed))
        return tmp_path / "photos"

    return create


@pytest.fixture
def run(tiny_model):
    return lambda *args: CliRunner().invoke(
        app, ["evaluate", *map(str, args), "--model", str(tiny_model)]
    )


def skipped(result):
    return {item.name: item.code for item in result.skipped}


def test_five_photos_a_class(folder, tiny_model):
    with Predictor(tiny_model, cache_mb=0) as predictor:
        result = evaluate(folder(red=5, lime=5, blue=5), predictor)
        assert predictor.stats().cache_misses == 15
    assert (result.n_images, result.shots, result.accuracy) == (15, 4, 1)
    assert [row.shots for row in result.by_shots] == [1, 2, 3, 4]
    assert result.low < 0.8  # fifteen images prove little, however many episodes they make
    assert [(row.observed.share, row.assured) for row in result.automation] == [(1, None)] * 2
    assert result.confusions == result.mistakes == result.skipped == []


@pytest.mark.parametrize(
    ("sizes", "asked", "shots", "left_out"),
    [
        ((2, 2, 1), None, [1], ["blue"]),
        ((6, 6, 5), None, [1, 2, 3, 4], []),
        ((11, 11, 2), None, [1, 2, 3, 5, 10], ["blue"]),
        ((11, 11, 0), 2, [1, 2], ["blue"]),
        ((7, 8, 8), 7, [1, 2, 3, 5, 7], ["red"]),
    ],
)
def test_shots_follow_the_class_sizes(folder, tiny_predictor, sizes, asked, shots, left_out):
    root = folder(**dict(zip(["red", "lime", "blue"], sizes, strict=True)))
    result = evaluate(root, tiny_predictor, shots=asked)
    assert [row.shots for row in result.by_shots] == shots
    assert skipped(result) == dict.fromkeys(left_out, "small_class")


def test_bad_files_and_copies_are_named_and_change_nothing(folder, picture, tiny_predictor):
    root = folder(red=3, blue=3)
    clean = evaluate(root, tiny_predictor)
    (root / "red/cut.png").write_bytes(picture("red")[:60])
    (root / "red/gone.png").symlink_to(root / "nowhere")
    shutil.copy(root / "red/0.png", root / "red/same.png")
    Image.open(root / "red/1.png").resize((96, 96)).save(root / "red/resized.jpg", quality=90)
    for label in ("red", "blue"):
        (root / label / "both.png").write_bytes(picture("purple"))

    result = evaluate(root, tiny_predictor)
    assert skipped(result) == {
        "red/cut.png": "unreadable",
        "red/gone.png": "unreadable",
        "red/same.png": "copy",
        "red/resized.jpg": "copy",
        "red/both.png": "conflicting_labels",
        "blue/both.png": "conflicting_labels",
    }
    assert result.model_copy(update={"skipped": []}) == clean


def test_too_few_images(folder, tiny_predictor):
    root = folder(red=3, blue=1)
    with pytest.raises(InputError, match="2 distinct images each; red has 3, blue has 1"):
        evaluate(root, tiny_predictor)
    shutil.copy(root / "blue/0.png", root / "blue/1.png")
    with pytest.raises(InputError, match=r"blue/1\.png: a copy of blue/0\.png"):
        evaluate(root, tiny_predictor)


def test_no_readable_image(folder, tiny_predictor):
    root = folder(red=2, blue=2)
    for path in root.glob("*/*"):
        path.write_bytes(b"")
    with pytest.raises(InputError, match="the file is empty"):
        evaluate(root, tiny_predictor)


def test_a_misfiled_image_is_the_worst_mistake(folder, picture, run, tmp_path):
    root = folder(red=6, blue=6)
    (root / "red" / os.fsdecode(b"caf\xe9.png")).write_bytes(picture("blue", 99))
    printed = run(root, "--format", "json", "--report", tmp_path / "report.html")
    result = json.loads(printed.stdout)

    worst = result["mistakes"][0]
    assert (worst["file"], worst["label"], worst["predicted"]) == (
        "red/caf\\xe9.png",
        "red",
        "blue",
    )
    assert worst["nearest"]["label"] == "blue"
    assert result["classes"][0]["label"] == result["confusions"][0]["label"] == "red"
    assert result["classes"][0]["accuracy"] == pytest.approx(6 / 7)
    jpeg = re.search(r'base64,([^"]+)', (tmp_path / "report.html").read_text("utf-8"))[1]
    red, _, blue = Image.open(io.BytesIO(base64.b64decode(jpeg))).resize((1, 1)).getpixel((0, 0))
    assert red < 60 < 200 < blue


def test_labels_stay_text_in_the_terminal(folder, run):
    root = folder(red=2, blue=2, lime=1)
    (root / "red").rename(root / f"{MARKUP}\x1b[2J")
    (root / "lime").rename(root / "\x1b[31m")
    printed = run(root)
    assert printed.exit_code == 0
    assert "1-shot accuracy: 100%" in printed.stdout
    assert f"{MARKUP}\\x1b[2J" in printed.stdout
    assert "skipped \\x1b[31m" in printed.stderr


def test_a_report_that_cannot_be_written_is_refused_at_once(run, tmp_path):
    printed = run(tmp_path, "--report", tmp_path / "missing/report.html")
    assert printed.exit_code == 2
    assert "there is no folder" in printed.stderr


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_in_a_browser(folder, picture, tiny_predictor):
    root = folder(red=4, blue=4, lime=4)
    (root / "red" / f"{MARKUP}.png").write_bytes(picture("blue", 99))
    (root / "red").rename(root / MARKUP)
    result = evaluate(root, tiny_predictor)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 380, "height": 800}, offline=True)
        complaints = []
        page.on("console", lambda message: complaints.append(message.text))
        page.set_content(render(result))

        assert page.locator("figcaption b").first.inner_text() == MARKUP
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert widths == [32, 32] * len(result.mistakes)
        assert page.locator("svg[role=img]").count() == 3
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.emulate_media(color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
        assert complaints == []
