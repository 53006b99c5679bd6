"""`samovar classify`"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from samovar_cli import options
from samovar_cli.output.terminal import progress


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

    from samovar_cli import answering
    from samovar_cli.output.stream import stream

    chosen = options.checked(n_samples, seed, coverage, novelty_threshold)
    examples = options.read_examples(support)
    if url is None:
        from samovar_model import Predictor

        with Predictor(model or "default", cache_mb=0) as predictor:  # each file is read once
            classifier = predictor.fit(answering.embed_examples(predictor, examples))
            answer = answering.in_process(predictor, classifier, **chosen)
            stream(answer, queries, output, answering.files_at_once(predictor))
    else:
        from samovar_client import SamovarClient

        with SamovarClient(url) as client:
            with progress("Reading the examples"):
                prepared = client.prepare([(str(item.label), item) for item in examples])
            answer = answering.from_service(partial(client.classify, prepared, **chosen))
            stream(answer, queries, output)
