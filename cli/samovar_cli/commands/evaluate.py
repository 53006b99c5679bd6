"""`samovar evaluate`"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from samovar_cli.output.terminal import print_table, printable, progress, warn

if TYPE_CHECKING:
    from samovar_model.evaluation.results import Cutoff, Estimate, Evaluation

_Item = TypeVar("_Item")

_ROWS = 15  # a longer table is cut short; the JSON has it whole


def evaluate(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A folder of labelled images for each class.")
    ],
    shots: Annotated[
        int | None,
        typer.Option(min=1, help="Examples per class.", show_default="5, or as the classes allow"),
    ] = None,
    output: Annotated[
        Literal["table", "json"], typer.Option("--format", help="How to print the results.")
    ] = "table",
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html",
            dir_okay=False,
            writable=True,
            help="Also write a page with plots and the worst mistakes.",
        ),
    ] = None,
    model: Annotated[
        str, typer.Option(help="default, fast, accurate, or a bundle's folder.")
    ] = "default",
) -> None:
    """Measure how well Samovar works on your own labelled images."""
    if report is not None and not report.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {report.parent}", param_hint="--report")

    from samovar_model import Predictor, evaluation
    from samovar_model.evaluation.report import render

    with Predictor(model, cache_mb=0) as predictor:
        result = evaluation.evaluate(folder, predictor, shots=shots, track=_track)
    for skipped in result.skipped:
        warn(f"skipped {skipped.name}: {skipped.message}")
    if output == "json":
        print(json.dumps(result.model_dump(), indent=2))
    else:
        _print(result)
    if report is not None:
        report.write_text(render(result), encoding="utf-8")


def _track(items: Iterable[_Item], description: str, total: int) -> Iterator[_Item]:
    with progress(description, total) as bar:
        yield from bar.track(items, total, task_id=bar.task_ids[0])


def _print(result: "Evaluation") -> None:
    from samovar_model.evaluation.report import percent

    def interval(estimate: "Estimate") -> tuple[str, str]:
        return percent(estimate.accuracy), f"{percent(estimate.low)} to {percent(estimate.high)}"

    def accepted(cutoff: "Cutoff | None", otherwise: str) -> str:
        return f"{percent(cutoff.share)} (confidence {cutoff.threshold}+)" if cutoff else otherwise

    about = f"{result.n_images:,} distinct images in {result.n_classes:,} classes"
    print(printable(f"{result.folder}: {about}, model {result.model}"))
    print("{}-shot accuracy: {} (95% interval: {})".format(result.shots, *interval(result)))
    _table(
        ["Shots", "Accuracy", "95% interval"],
        [(str(row.shots), *interval(row)) for row in result.by_shots],
    )
    _table(
        ["Class", "Images", f"{result.shots}-shot accuracy", "95% interval"],
        [(row.label, str(row.n_images), *interval(row)) for row in result.classes],
    )
    _table(
        ["Class", "Taken for", "Share"],
        [(row.label, row.predicted, percent(row.share)) for row in result.confusions],
        most=5,
    )
    _table(
        ["To be right", "Can automate: observed", "Assured"],
        [
            (
                percent(row.target),
                accepted(row.observed, "not reached"),
                accepted(row.assured, "too little evidence"),
            )
            for row in result.automation
        ],
    )
    calibration = result.calibration
    print(
        f"\nMean confidence {percent(calibration.confidence)},"
        f" calibration error {percent(calibration.error)}."
        f"\nThe candidates, {calibration.n_candidates:.1f} labels on average,"
        f" held the true one {percent(calibration.coverage)} of the time."
    )


def _table(heading: list[str], rows: list[tuple[str, ...]], most: int = _ROWS) -> None:
    if rows:
        print()
        print_table(heading, rows[:most])
    if len(rows) > most:
        print(f"and {len(rows) - most:,} more, listed by --format json")
