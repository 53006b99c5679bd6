"""`samovar classify`"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from samovar_cli import options


def classify(
    support: Annotated[
        Path,
        typer.Argument(
            metavar="SUPPORT",
            help="A folder of class folders, a zip or a table of labels; or - for names alone.",
        ),
    ],
    queries: options.Queries = [],  # noqa: B006 (typer copies it)
    output: options.Format = "table",
    split: options.Split = None,
    model: options.Model = None,
    device: options.Device = "auto",
    url: options.Service = None,
    entries: options.Classes = None,
    classes_file: options.ClassesFile = None,
    use_names: options.UseNames = None,
    n_samples: options.NSamples = None,
    seed: options.Seed = None,
    coverage: options.Coverage = None,
    novelty_threshold: options.NoveltyThreshold = None,
    thresholds: options.Thresholds = None,
    explain: options.Explain = None,
    overlays: options.Overlays = None,
) -> None:
    """Classify images from a few examples of each class, or from the classes' names."""
    from samovar_cli import answering
    from samovar_cli.output.overlays import check_folder
    from samovar_cli.output.stream import stream

    options.check_one_source(model, device, url)
    classes = options.read_classes(entries, classes_file)
    if classes and str(support) != "-" and (not queries or options.is_one_image(support)):
        support, queries = Path("-"), [support, *queries]
    if not queries:
        raise typer.BadParameter("give at least one after SUPPORT", param_hint="QUERY")
    if not classes and str(support) == "-":
        raise typer.BadParameter("with no examples, name the classes", param_hint="--class")
    check_folder(overlays, [support, *queries])
    chosen = options.checked(
        use_names=use_names,
        n_samples=n_samples,
        seed=seed,
        coverage=coverage,
        novelty_threshold=novelty_threshold,
        thresholds=thresholds,
        explain=True if overlays else explain,
    )
    dataset = None if str(support) == "-" else options.read_dataset(support, split, classes)
    examples = dataset.items if dataset else []

    if url is None:
        with answering.load(model, device) as predictor:
            settings = options.settings(dataset, classes, chosen, predictor.info.reads_text)
            answerer = answering.in_process(predictor, dataset, settings)
            stream(answerer, queries, output, overlays, answering.files_at_once(predictor))
    else:
        from samovar_client import SamovarClient

        with SamovarClient(url) as client:
            settings = options.settings(dataset, classes, chosen, client.info().model.reads_text)
            ask = partial(client.classify, answering.prepare(client, examples), **settings)
            stream(answering.from_service(ask), queries, output, overlays)
