"""The arguments that `classify` and `classifiers classify` share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import samovar_datasets
import typer

from samovar_cli.output.terminal import warn

Queries = Annotated[
    list[Path],
    # Not checked here: an unreadable file gets a row of its own.
    typer.Argument(metavar="QUERY", readable=False, help="Image files, or folders of them."),
]
Format = Annotated[Literal["table", "json", "csv"], typer.Option("--format", help="What to print.")]
NSamples = Annotated[int, typer.Option(help="Monte Carlo draws of the classifier.")]
Seed = Annotated[int, typer.Option(help="Seeds the draws.")]
Coverage = Annotated[float, typer.Option(help="How often the candidates should hold the truth.")]
NoveltyThreshold = Annotated[float, typer.Option(help="A query of higher novelty is unknown.")]

# As the model's own, whose import would slow `--help`.
N_SAMPLES, SEED, COVERAGE, NOVELTY_THRESHOLD = 256, 0, 0.9, 0.5


def read_examples(path: Path) -> list[samovar_datasets.Item]:
    dataset = samovar_datasets.read(path)
    for note in dataset.notes:
        warn(note)
    return dataset.items


def checked(n_samples: int, seed: int, coverage: float, novelty_threshold: float) -> dict[str, Any]:
    from pydantic import ValidationError

    from samovar_model import Options

    try:
        return Options(
            n_samples=n_samples, seed=seed, coverage=coverage, novelty_threshold=novelty_threshold
        ).model_dump(exclude_unset=True)
    except ValidationError as error:
        fault = error.errors()[0]
        flag = f"--{fault['loc'][0]}".replace("_", "-")
        raise typer.BadParameter(fault["msg"], param_hint=flag) from error
