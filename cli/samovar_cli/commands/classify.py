"""`samovar classify`"""

from pathlib import Path
from typing import Annotated

import typer

from samovar_cli import options


def classify(
    support: Annotated[
        Path,
        typer.Argument(
            metavar="SUPPORT_DIR", help="A folder of examples for each class, or a zip of these."
        ),
    ],
    queries: options.Queries,
    output: options.Format = "table",
    model: Annotated[
        str | None,
        typer.Option(help="default, fast, accurate, or a bundle's folder."),
    ] = None,
    url: Annotated[
        str | None, typer.Option(help="Ask this running service instead of loading a model.")
    ] = None,
    n_samples: options.NSamples = options.N_SAMPLES,
    seed: options.Seed = options.SEED,
    coverage: options.Coverage = options.COVERAGE,
    novelty_threshold: options.NoveltyThreshold = options.NOVELTY_THRESHOLD,
) -> None:
    """Classify images from a few examples of each class."""
    if model is not None and url is not None:
        raise typer.BadParameter("a service runs its own model", param_hint="--model with --url")

    from samovar_cli.answers import support_set
    from samovar_cli.answers.stream import stream

    chosen = options.checked(n_samples, seed, coverage, novelty_threshold)
    examples = support_set.read(support)
    if url is None:
        from samovar_cli.answers import local

        stream(local.episode(model or "default", examples, chosen), queries, output)
    else:
        from samovar_cli.answers import remote

        stream(remote.episode(url, examples, chosen), queries, output)
