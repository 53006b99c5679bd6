import errno
import io
import os
import uuid
import zipfile

import httpx
import pytest
from PIL import Image

from samovar_client import (
    ImageError,
    InputError,
    NotFoundError,
    SamovarClient,
    SamovarError,
)


@pytest.fixture
def name():
    return f"pièces #1? 100% {uuid.uuid4()}"


def test_a_classifier_s_life(either_client, name, support, picture, write):
    parts = either_client.classifier(name)
    parts.add(support)
    [saved] = parts.classify(picture("purple"), seed=4).predictions
    [episode] = either_client.classify(support, picture("purple"), seed=4).predictions
    assert saved.probabilities == pytest.approx(episode.probabilities, abs=1e-3)

    green = write("green.png", picture("green"))
    [example] = parts.add({"grene": green})
    assert example.file == str(green)
    assert parts.relabel(example.id, "green").label == "green"
    [prediction] = parts.classify(green).predictions
    assert (prediction.label, prediction.nearest.id) == ("green", example.id)
    assert Image.open(io.BytesIO(parts.thumbnail(example.id))).format == "JPEG"
    [summary] = [summary for summary in either_client.classifiers() if summary.name == name]
    assert (summary.n_classes, summary.n_examples) == (3, 5)

    parts.remove(example.id)
    assert [example.label for example in parts.examples()] == ["blue", "blue", "red", "red"]
    parts.replace({"green": green})
    assert [example.label for example in parts.examples()] == ["green"]
    parts.delete()
    with pytest.raises(NotFoundError):
        parts.classify(green)


def test_export_and_import(either_client, name, support, tmp_path):
    either_client.classifier(name).add(support)
    either_client.classifier(name).export_zip(tmp_path / "parts.zip")
    copy = either_client.classifier(f"{name} copy")
    imported = copy.import_zip(tmp_path / "parts.zip")

    assert {path.name for path in zipfile.Path(tmp_path / "parts.zip").iterdir()} == set(support)
    assert imported == copy.examples()
    assert [example.label for example in imported] == ["blue", "blue", "red", "red"]


def test_a_failed_export_leaves_the_old_file(client, name, support, write):
    backup = write("backups/parts.zip", b"last week's")
    client.classifier(name).add(support)
    with pytest.raises(NotFoundError):
        client.classifier("misspelt").export_zip(backup)

    portal = httpx.MockTransport(lambda request: httpx.Response(200, html="<h1>Sign in</h1>"))
    with pytest.raises(SamovarError, match="not a reply of Samovar's"):
        SamovarClient(transport=portal).classifier(name).export_zip(backup)

    def run_out_of_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match=r"space.*parts\.zip"):
        patch.setattr(os, "fsync", run_out_of_space)
        client.classifier(name).export_zip(backup)

    assert [path.read_bytes() for path in backup.parent.iterdir()] == [b"last week's"]


def test_an_export_keeps_links_and_permissions(client, name, support, write, tmp_path):
    backup = write("backups/parts.zip", b"last week's")
    backup.chmod(0o640)
    (tmp_path / "latest.zip").symlink_to(backup)
    client.classifier(name).add(support)
    client.classifier(name).export_zip(tmp_path / "latest.zip")
    assert (zipfile.is_zipfile(backup), backup.stat().st_mode & 0o777) == (True, 0o640)


def test_a_bad_example_is_named_and_nothing_is_stored(client, name, support, write):
    with pytest.raises(ImageError, match=r"scan\.png: the file is a PDF"):
        client.classifier(name).add({**support, "green": write("scan.png", b"%PDF-1.4")})
    with pytest.raises(NotFoundError):
        client.classifier(name).examples()


def test_more_examples_than_a_request_or_a_page_holds(serve, wire, picture):
    images = [picture("red", seed) for seed in range(1010)]
    with serve(max_body_bytes=200_000) as url, SamovarClient(url, transport=wire) as client:
        added = client.classifier("many").add({"red": images})
        assert len(wire.bodies) > 1
        assert client.classifier("many").examples() == added
    assert len({example.id for example in added}) == 1010


@pytest.mark.parametrize("text", ["", "..", "1/../..", "examples/1"])
def test_a_name_or_id_cannot_reach_another_route(client, name, support, text):
    client.classifier(name).add(support)
    with pytest.raises(InputError):
        client.classifier(name).remove(text)
    with pytest.raises(InputError):
        client.classifier(text)
    assert len(client.classifier(name).examples()) == 4


def test_suggestions_point_into_the_whole_list(serve, support, picture, write):
    pool = [write(f"{n}.png", picture("red", n % 2 + 1)) for n in range(20)]
    pool[3].write_bytes(b"text")
    pool[17].write_bytes(picture("purple"))
    errors = []
    with serve(max_images=6) as url, SamovarClient(url) as client:
        parts = client.classifier("parts")
        parts.add(support)
        best, _ = parts.suggest(pool, count=2, on_error=errors.append)
        assert parts.suggest([]) == parts.suggest([b""] * 7, on_error=print) == []
        with pytest.raises(InputError, match="ask for fewer"):
            parts.suggest(pool[4:], count=6)

    assert (best.index, best.id) == (17, str(pool[17]))
    assert [error.file for error in errors] == [str(pool[3])]
