"""`samovar suggest`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from samovar_cli import options
from samovar_cli.output.terminal import progress, warn


def suggest(
    queries: options.Queries,
    support: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The examples so far: a folder, a zip or a table."),
    ] = None,
    count: options.Count = 10,
    split: options.Split = None,
    model: options.Model = None,
    device: options.Device = "auto",
    disk_cache_mb: options.DiskCacheMb = options.DISK_CACHE_MB,
    url: options.Service = None,
    entries: options.Classes = None,
    classes_file: options.ClassesFile = None,
    use_names: options.UseNames = None,
) -> None:
    """Pick the images whose labels would help most, even before there are any."""
    from samovar_cli import answering
    from samovar_cli.output.stream import find
    from samovar_cli.output.table import print_suggestions
    from samovar_model.piles import FeatureStore

    options.check_one_source(model, device, url)
    classes = options.read_classes(entries, classes_file)
    dataset = options.read_dataset(support, split, classes) if support else None

    def names(reads_text: bool) -> dict[str, Any]:
        chosen = options.checked(use_names=use_names)
        settings = options.settings(dataset, classes, chosen, reads_text)
        return {name: settings[name] for name in ("classes", "use_names") if name in settings}

    pile, errors = list(find(queries, warn)), list[Exception]()

    if url is None:
        with (
            answering.load(model, device) as predictor,
            closing(FeatureStore(predictor, disk_cache_mb)) as store,
        ):
            known = answering.embed_dataset(predictor, dataset, store.embed)
            readable = list(
                answering.embed_all(predictor, pile, "Reading", store.embed, errors.append)
            )
            images = [image for _, image in readable]
            picks = predictor.suggest(
                known, images, count=count, **names(predictor.info.reads_text)
            )
        print_suggestions([(readable[p.index][0], p.label, p.confidence) for p in picks], errors)
    else:
        from samovar_client import SamovarClient

        with SamovarClient(url) as client:
            prepared = answering.prepare(client, dataset.items if dataset else [])
            asked = names(client.info().model.reads_text)
            with progress("Reading the images"):
                sent = client.suggest(prepared, pile, count=count, on_error=errors.append, **asked)
        print_suggestions([(pile[p.index], p.label, p.confidence) for p in sent], errors)
