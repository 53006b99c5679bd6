from pathlib import Path

import pytest


@pytest.fixture
def suggest(samovar, paint, where):
    for number, colour in enumerate(["red"] * 4 + ["blue"] * 4 + ["green"] * 2):
        paint(f"pile/{colour}-{number}.png", colour, number)
    return lambda *arguments: samovar("suggest", *where, "pile", *arguments)


def test_with_no_labels_it_finds_the_classes_past_a_bad_file(suggest):
    Path("pile/a.png").touch()
    run = suggest("--count=3")
    heading, *picks = run.out.splitlines()
    assert heading.strip() == "Label next"
    assert sorted(pick.split("-")[0] for pick in picks) == ["pile/blue", "pile/green", "pile/red"]
    assert (run.status, run.err) == (1, "Error: pile/a.png: the file is empty\n")


def test_with_examples_it_finds_what_they_lack(suggest):
    run = suggest("--support=support", "--count=1")
    file, guess, confidence = run.out.splitlines()[1].split()
    assert (run.status, file.split("-")[0]) == (0, "pile/green")
    assert (guess in ("red", "blue"), confidence[-1]) == (True, "%")
