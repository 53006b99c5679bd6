"""The arguments that several commands share, and how they are read."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import samovar_datasets
from samovar_cli.output.terminal import warn
from samovar_datasets import Dataset

URL = "http://127.0.0.1:8000"
_NAMES, _ANSWERS = "Names, for --model best", "Answers"

Queries = Annotated[
    list[Path],
    # Not checked here: an unreadable file gets a row of its own.
    typer.Argument(
        metavar="QUERY", readable=False, help="Images, or folders, zips or tables of them."
    ),
]
Format = Annotated[Literal["table", "json", "csv"], typer.Option("--format", help="What to print.")]
Count = Annotated[int, typer.Option(min=1, help="How many images to suggest.")]
Split = Annotated[
    str | None,
    typer.Option(
        help="Of a data set with splits: train, valid, test or all.", show_default="train"
    ),
]
Model = Annotated[
    str | None,
    typer.Option(help="default, fast, accurate, best, cascade, detail, or a folder."),
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
DISK_CACHE_MB = 4096
DiskCacheMb = Annotated[
    int, typer.Option(min=0, help="Megabytes of disk for features that a later run can use.")
]
Service = Annotated[
    str | None, typer.Option("--url", help="Ask this running service instead of loading a model.")
]

Classes = Annotated[
    list[str] | None,
    typer.Option(
        "--class",
        metavar="LABEL[=TEXT]",
        help="Describe a class, or name one that has no examples. Repeatable.",
        rich_help_panel=_NAMES,
    ),
]
ClassesFile = Annotated[
    Path | None,
    typer.Option(
        "--classes-file",
        metavar="FILE.txt",
        help="One --class on each line.",
        rich_help_panel=_NAMES,
    ),
]
UseNames = Annotated[
    bool | None,
    typer.Option(
        "--names/--no-names",
        help="Take labels and descriptions as evidence.",
        rich_help_panel=_NAMES,
    ),
]


def _answers(*flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, **settings, rich_help_panel=_ANSWERS)


# None leaves the choice to the model, or to the options that a classifier has saved.
NSamples = Annotated[int | None, _answers(help="Monte Carlo draws.", show_default="256")]
Seed = Annotated[int | None, _answers(help="Seeds the draws.", show_default="0")]
Coverage = Annotated[
    float | None,
    _answers(help="How often the candidates should hold the truth.", show_default="0.9"),
]
NoveltyThreshold = Annotated[
    float | None, _answers(help="A query of higher novelty is unknown.", show_default="0.5")
]
Thresholds = Annotated[
    list[str] | None,
    _answers(
        "--threshold", metavar="LABEL=P", help="Answer LABEL from this probability on. Repeatable."
    ),
]
Explain = Annotated[bool | None, _answers(help="Say where the evidence is; for --model detail.")]
Overlays = Annotated[
    Path | None,
    _answers(metavar="DIR", file_okay=False, help="Draw the evidence over each query, in here."),
]


def checked(
    *, use_names: bool | None = None, thresholds: list[str] | None = None, **options: Any
) -> dict[str, Any]:
    """The options that were given, or a complaint about the flag of a bad one."""
    from pydantic import ValidationError

    from samovar_model.results import Options

    given = {name: value for name, value in options.items() if value is not None}
    if thresholds:
        if not all("=" in text for text in thresholds):
            raise typer.BadParameter("expected LABEL=P, as in dent=0.2", param_hint="--threshold")
        given["thresholds"] = dict(text.rsplit("=", 1) for text in thresholds)
    try:
        chosen = Options(**given).model_dump(exclude_unset=True)
    except ValidationError as error:
        fault = error.errors()[0]
        name = "threshold" if fault["loc"][0] == "thresholds" else str(fault["loc"][0])
        raise typer.BadParameter(fault["msg"], param_hint=f"--{name.replace('_', '-')}") from error
    return chosen if use_names is None else {**chosen, "use_names": use_names}


def check_one_source(model: str | None, device: str, url: str | None) -> None:
    if url is not None and (model is not None or device != "auto"):
        flag = "--device" if model is None else "--model"
        raise typer.BadParameter("a service runs its own model", param_hint=f"{flag} with --url")


def read_classes(entries: list[str] | None, file: Path | None) -> dict[str, str | None]:
    """Each class's description, if it has one. A flag wins over the file."""
    classes = {}
    for entry in [*(_lines(file) if file else []), *(entries or [])]:
        label, _, description = (part.strip() for part in entry.partition("="))
        if not label:
            raise typer.BadParameter(f"{entry!r} has no label", param_hint="--class")
        classes[label] = " ".join(description.split()) or None
    return classes


def read_dataset(path: Path, split: str | None = None, named: Collection[str] = ()) -> Dataset:
    """Also shows what the reader chose or passed over. A `named` class needs no images."""
    dataset = samovar_datasets.read(path, split=split)
    needless = tuple(f"the class {label!r} has no images" for label in named)
    for note in dataset.notes:
        if not note.startswith(needless):
            warn(note)
    return dataset


def settings(
    dataset: Dataset | None,
    classes: dict[str, str | None],
    chosen: dict[str, Any],
    reads_text: bool,
) -> dict[str, Any]:
    """The arguments of `classify`: the flags, over whatever an export has saved."""
    reads_text = reads_text and chosen.get("use_names", True)
    saved = dataset.settings(reads_text=reads_text) if dataset else {}
    return saved | chosen | {"classes": saved.get("classes", {}) | classes}


def is_one_image(path: Path) -> bool:
    """As against a folder, a zip or a table."""
    return path.is_file() and path.suffix.lower() not in (".zip", ".csv", ".tsv", ".json", ".jsonl")


def _lines(file: Path) -> list[str]:
    expected = "expected a .txt file in UTF-8, with LABEL or LABEL=TEXT on each line"
    try:
        lines = [line for line in file.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError as error:
        raise typer.BadParameter(expected, param_hint="--classes-file") from error
    if not lines or file.suffix.lower() not in (".txt", ".names", "") or "\0" in lines[0]:
        raise typer.BadParameter(expected, param_hint="--classes-file")
    return lines
