import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from parts import plate, small_detail  # noqa: F401
from samovar_cli.main import app
from samovar_client import SamovarClient
from samovar_model import InputError, Predictor
from samovar_model.evaluation import evaluate, render
from samovar_model.images import overlay

MARKUP = "<img src=x onerror=alert(1)>\"'[bold]{{7*7}}"


@pytest.fixture
def folder(tmp_path, picture):
    def create(name="photos", start=0, **sizes):
        for colour, size in sizes.items():
            (tmp_path / name / colour).mkdir(parents=True)
            for seed in range(start, start + size):
                (tmp_path / name / colour / f"{seed}.png").write_bytes(picture(colour, seed))
        return tmp_path / name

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
        ((11, 11, 2), None, [1, 2, 3, 5, 10], []),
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
    assert result.model_dump() | {"skipped": []} == clean.model_dump()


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


def test_an_uneven_folder_is_cross_validated_as_it_is(folder, tiny_predictor):
    root = folder(red=40, blue=10)
    result = evaluate(root, tiny_predictor)
    assert (result.protocol, result.n_examples, result.n_images) == ("cross_validation", 45, 50)
    assert (result.baseline.label, result.baseline.accuracy) == ("red", pytest.approx(0.8))
    drawn = evaluate(root, tiny_predictor, shots=result.shots)
    assert (drawn.protocol, drawn.n_examples) == ("shots", 10)
    assert drawn.by_shots == result.by_shots


def test_good_parts_under_a_fixed_camera_are_not_copies_of_one_picture(tmp_path, tiny_predictor):
    rng = np.random.default_rng(0)
    for number in range(44):
        pixels = rng.normal(60, 3, (64, 64, 3))
        pixels[12:52, 12:52] += 120
        if faulty := number < 4:
            pixels[20 : 26 + number, 20:30] -= 100
        (folder := tmp_path / ("defect" if faulty else "good")).mkdir(exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
    shutil.copy(folder / "9.png", folder / "again.png")
    result = evaluate(tmp_path, tiny_predictor)
    assert (result.n_images, skipped(result)) == (44, {"good/again.png": "copy"})
    assert result.baseline.accuracy == pytest.approx(40 / 44)
    assert "fixed camera" in result.notes[0]


def pairs(root):
    return [(path.parent.name, path.read_bytes()) for path in sorted(root.glob("*/*"))]


def test_a_test_set_gets_the_classifiers_own_answers(folder, run, tiny_predictor):
    support = folder(red=5, crimson=2, firebrick=3)
    test = folder("test", start=50, red=12, crimson=12, firebrick=4)
    labels, images = zip(*pairs(test), strict=True)
    shutil.copy(support / "red/0.png", test / "red/leak.png")

    def right(**options):
        answers = tiny_predictor.classify(pairs(support), images, **options).predictions
        return [answer.label == label for answer, label in zip(answers, labels, strict=True)]

    def evaluated(*flags):
        return json.loads(run(support, "--test", test, "--format", "json", *flags).stdout)

    result = evaluated("--recall", "crimson=0.9")
    assert 0 < result["accuracy"] == pytest.approx(sum(right()) / 28) and result["accuracy"] < 1
    assert [(each["name"], each["code"]) for each in result["skipped"]] == [
        ("red/leak.png", "copy")
    ]

    [found] = result["thresholds"]
    with_it = right(thresholds={"crimson": found["threshold"]})
    assert sum(with_it[:12]) / 12 == pytest.approx(found["recall"])
    assert found["recall"] >= 0.9
    again = evaluated("--threshold", f"crimson={found['threshold']}")
    assert again["accuracy"] == pytest.approx(sum(with_it) / 28)
    assert evaluated("--shots", "2")["n_examples"] == 6


def test_good_examples_only(folder, run, tiny_predictor, tmp_path):
    root = folder("set/train", red=8).parent
    test = folder("set/test", start=50, red=10, blue=4, crimson=6)
    folder("set/ground_truth", start=50, blue=4)
    labels, images = zip(*pairs(test), strict=True)
    answers = tiny_predictor.classify(pairs(root / "train"), images).predictions
    flagged = [answer.unknown for answer in answers]

    flags = "--recall", "unknown=0.9", "--report", tmp_path / "report.html"
    result = json.loads(run(root, "--test", root, *flags, "--format", "json").stdout)
    assert result["detection"]["caught"]["accuracy"] == pytest.approx(sum(flagged[:10]) / 10)
    assert result["detection"]["false_alarms"]["accuracy"] == pytest.approx(sum(flagged[10:]) / 10)
    assert result["accuracy"] == pytest.approx((sum(flagged[:10]) + 10 - sum(flagged[10:])) / 20)
    novelty = [answer.novelty for answer in answers]
    assert result["detection"]["auroc"] == pytest.approx(
        roc_auc_score([label != "red" for label in labels], novelty)
    )
    assert sum(each > result["thresholds"][0]["threshold"] for each in novelty[:10]) >= 9
    assert "--novelty-threshold" in run(root, "--test", root, *flags).stdout

    alone = run(root, "--report", tmp_path / "report.html")
    assert "False alarms" in alone.stdout
    assert "only false alarms are measured" in alone.stderr


def test_boxes_are_cropped_and_never_tested_on_their_own_picture(tmp_path, picture, tiny_predictor):
    rows = ["file,label,left,top,right,bottom"]
    for seed in range(4):
        both = Image.new("RGB", (64, 32))
        for side, colour in enumerate(["red", "blue"][:: 1 if seed % 2 else -1]):
            both.paste(Image.open(io.BytesIO(picture(colour, seed))), (32 * side, 0))
            rows.append(f"{seed}.png,{colour},{side / 2},0,{side / 2 + 0.5},1")
        both.save(tmp_path / f"{seed}.png")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    result = evaluate(tmp_path, tiny_predictor)
    assert (result.accuracy, result.n_images, result.n_examples, result.skipped) == (1, 8, 6, [])


def test_two_revisions_side_by_side(folder, picture, serve, tmp_path):
    test = folder("test", start=50, red=3, blue=3, lime=7)
    with serve() as url, SamovarClient(url) as client:
        saved = client.classifier("colours")
        saved.add(folder(red=2, blue=2))
        saved.add({"blue": [picture("lime", 1), picture("lime", 2)], "lime": picture("white")})
        saved.replace(folder("better", red=2, blue=2, lime=2))
        saved.add({"red": test / "red/50.png"})
        flags = ["evaluate", "--classifier", "colours", "--url", url, "--test", str(test)]
        flags += ["--revision", "2", "--revision", "4", "--report", str(tmp_path / "report.html")]
        printed = CliRunner().invoke(app, flags).stdout
        result = json.loads(CliRunner().invoke(app, [*flags, "--format", "json"]).stdout)
        assert 'classifier="colours"' not in httpx.get(f"{url}/metrics").text  # tests are no drift

    [comparison] = result["comparisons"]
    assert (result["revision"], result["accuracy"]) == (4, 1)
    assert (comparison["other"]["revision"], comparison["other"]["accuracy"]) == (2, 5 / 12)
    assert [each["name"] for each in result["skipped"]] == ["red/50.png"]
    assert {(c["label"], c["before"], c["after"]) for c in comparison["changes"]} == {
        ("lime", "blue", "lime")
    }
    assert comparison["p_value"] == 2 / 2**7
    assert "7 fixed and 0 broken: more than chance" in printed


def test_an_export_answers_as_the_saved_classifier_does(folder, serve, run, tmp_path):
    """Its large images are reduced copies, so only its stored features can give the same."""
    for seed, colour in enumerate([(200, 0, 0), (170, 0, 30)] * 2):
        noise = np.random.default_rng(seed).normal(colour, 60, (400, 500, 3)).clip(0, 255)
        path = tmp_path / "large" / ["red", "crimson"][seed % 2] / f"{seed}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise.astype(np.uint8)).save(path)
    flags = ["--test", str(folder("test", red=3, crimson=3)), "--format", "json"]
    with serve() as url, SamovarClient(url) as client:
        client.classifier("a").replace(tmp_path / "large", thresholds={"crimson": 0.3})
        client.classifier("a").export_zip(tmp_path / "a.zip")
        saved = CliRunner().invoke(app, ["evaluate", "--classifier", "a", "--url", url, *flags])
    exported = json.loads(run(tmp_path / "a.zip", *flags).stdout)
    assert exported["calibration"] == json.loads(saved.stdout)["calibration"]


def test_a_saved_classifier_is_cross_validated_without_a_test_set(folder, serve, run):
    root = folder(red=6, crimson=4)
    with serve() as url, SamovarClient(url) as client:
        client.classifier("a").replace(root, thresholds={"crimson": 0.3})
        client.classifier("a").add(folder("more", lime=3))
        saved = run("--classifier", "a", "--url", url, "--revision", 1, "--format", "json")
    result = json.loads(saved.stdout)
    assert (result["name"], result["protocol"]) == ("a, revision 1", "cross_validation")
    own = json.loads(run(root, "--threshold", "crimson=0.3", "--format", "json").stdout)
    assert (result["classes"], result["calibration"]) == (own["classes"], own["calibration"])
    assert "needs --test" in run("--classifier", "a", "--revision", 1, "--revision", 2).stderr


def test_descriptions_and_names_alone(example_support, tmp_path):
    for path in (path for path in example_support if path.stem.endswith("1")):
        label = {"cup": "a", "samovar": "b", "teapot": "c"}[path.parent.name]
        (tmp_path / label).mkdir()
        shutil.copy(path, tmp_path / label)
    with Predictor("best") as best:
        right, swapped = (
            evaluate(tmp_path, best, shots=0, classes=dict(zip("abc", texts, strict=True)))
            for texts in (["a cup", "a samovar", "a teapot"], ["a teapot", "a samovar", "a cup"])
        )
    assert (right.n_examples, right.accuracy) == (0, 1)
    assert {(each.label, each.predicted) for each in swapped.confusions} == {("a", "c"), ("c", "a")}


def test_detail_is_asked_about_whole_images_and_shows_where(small_detail, tmp_path):  # noqa: F811
    rows = ["file,label,split,left,top,right,bottom"]
    for seed, (label, split) in enumerate([("good", "train")] * 4 + [("good", "test")]):
        jpeg, _ = plate(seed, "rust" if split == "test" else None)  # the last one is misfiled
        (tmp_path / f"{seed}.jpg").write_bytes(jpeg)
        rows.append(f"{seed}.jpg,{label},{split}" + ",0,0,0.1,0.1" * (split == "test"))
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    with Predictor(small_detail) as detail:
        result = evaluate(tmp_path, detail, test=tmp_path)

    [mistake] = result.mistakes
    assert (mistake.predicted, mistake.box) == ("(unknown)", None)
    drawn = overlay(jpeg, mistake.evidence.map, mistake.evidence.box, side=320)
    assert base64.b64encode(drawn).decode() in render(result)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--recall red=95", "LABEL=SHARE"),
        ("--recall fox=0.9", "no images of 'fox'"),
        ("--revision 2", "needs --classifier"),
        ("--classifier a", "its own examples"),
        ("--class red=warm", "'best'"),
        ("--shots 0", "'best'"),
        ("--test other", "none of the classifier's classes"),
        ("--test photos", "also the example"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(folder, run, monkeypatch, flags, words):
    monkeypatch.chdir(folder("other", lime=1).parent)
    result = run(folder(red=2, blue=2), *flags.split())
    assert result.exit_code != 0
    assert words in result.stderr + str(result.exception)


def test_the_report_is_written_though_nobody_reads_the_output(folder, tiny_model, tmp_path):
    command = [sys.executable, "-m", "samovar_cli", "evaluate", folder(red=2, blue=2, lime=1)]
    command += ["--model", tiny_model, "--report", tmp_path / "report.html"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert "</html>" in (tmp_path / "report.html").read_text("utf-8")


def test_labels_stay_text_in_the_terminal(folder, run):
    root = folder(red=2, blue=2, lime=1)
    (root / "red").rename(root / f"{MARKUP}\x1b[2J")
    (root / "lime").rename(root / "\x1b[31m")
    printed = run(root)
    assert printed.exit_code == 0
    assert "Cross-validated accuracy: 100%" in printed.stdout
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
    result = evaluate(root, [tiny_predictor] * 2, recall={MARKUP: 0.9})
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
        page.set_viewport_size({"width": 1200, "height": 800})
        for dot in page.locator(".long circle").all():  # whole, even at 100%
            edges = "e => [e, e.closest('.long')].map(each => each.getBoundingClientRect().right)"
            assert dot.evaluate(edges) == sorted(dot.evaluate(edges))
        plot = page.locator("svg[role=img]").first
        lowest_gridline = plot.locator(".grid").first.bounding_box()["y"]
        assert all(v.bounding_box()["y"] > lowest_gridline for v in plot.locator(".value").all())
        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.emulate_media(color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
        assert complaints == []
