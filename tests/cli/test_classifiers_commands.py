import json
from pathlib import Path

import pytest


@pytest.fixture
def classifiers(samovar, paint, serve, monkeypatch):
    with serve() as url:
        monkeypatch.setenv("SAMOVAR_URL", url)
        assert samovar("classifiers", "add", "parts", "support").status == 0
        yield lambda *arguments: samovar("classifiers", *arguments)


def cells(run):
    assert run.status == 0, run.err
    return [line.split() for line in run.out.splitlines()[1:]]


def test_correcting_a_classifier(classifiers, paint):
    green = paint("green.png", "green")
    [[example, *rest]] = cells(classifiers("add", "parts", green, "--label", "[b]grene"))
    assert rest == ["[b]grene", "green.png"]
    assert cells(classifiers("list")) == [["parts", "3", "5"]]

    classifiers("relabel", "parts", example, "green")
    assert [example, "green"] in cells(classifiers("show", "parts"))
    [answer] = json.loads(classifiers("classify", "parts", green, "--format=json").out)[
        "predictions"
    ]
    assert (answer["id"], answer["label"], answer["nearest"]["id"]) == (green, "green", example)

    classifiers("remove", "parts", example)
    assert cells(classifiers("list")) == [["parts", "2", "4"]]
    classifiers("delete", "parts")
    assert cells(classifiers("list")) == []


def test_an_export_can_be_imported_and_classified_with(classifiers, samovar, paint, tiny_model):
    classifiers("add", "parts", paint("green.png", "green"), "--label", "green/lime")
    classifiers("export", "parts", "parts.zip")

    assert len(cells(classifiers("import", "copy", "parts.zip"))) == 5
    query = paint("q.png", "green", seed=5)
    in_process = samovar("classify", "parts.zip", query, "--model", tiny_model)
    assert cells(in_process) == cells(classifiers("classify", "copy", query))
    assert cells(in_process)[0][1] == "green/lime"


def test_suggest_goes_past_a_bad_file(classifiers, paint):
    paint("pool/known.png", "red", seed=1)
    paint("pool/new.png", "purple")
    Path("pool/empty.png").touch()
    run = classifiers("suggest", "parts", "pool", "--count=1")
    assert [line.split()[0] for line in run.out.splitlines()[1:]] == ["pool/new.png"]
    assert (run.status, run.err) == (1, "Error: pool/empty.png: the file is empty\n")


def test_mistakes_are_explained(classifiers):
    for arguments, message in [
        (["show", "part"], "'part'"),
        (["classify", "part", "support"], "'part'"),
        (["add", "parts", "support/red/1.png"], "need a label"),
        (["import", "parts", "gone.zip"], "gone.zip"),
        (["import", "parts", "support/red/1.png"], "expected a zip"),
    ]:
        run = classifiers(*arguments)
        assert (run.status != 0, message in run.err) == (True, True), run.err
    assert cells(classifiers("list")) == [["parts", "2", "4"]]
