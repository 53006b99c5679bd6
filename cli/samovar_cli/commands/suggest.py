"""`samovar suggest`"""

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
    url: options.Service = None,
    entries: options.Classes = None,
    classes_file: options.ClassesFile = None,
    use_names: options.UseNames = None,
) -> None:
    """Pick the images whose labels would help most, even before there are any."""
    from samovar_cli import answering
    from samovar_cli.output.stream import find
    from samovar_cli.output.table import print_suggestions

    options.check_one_source(model, device, url)
    classes = options.read_classes(entries, classes_file)
    names: dict[str, Any] = {"classes": classes, "use_names": use_names is not False}
    examples = options.read_examples(support, split, classes) if support else []
    pile, errors = list(find(queries, warn)), list[Exception]()

    if url is None:
        with answering.load(model, device) as predictor:
            known = answering.embed_examples(predictor, examples)
            readable = list(
                answering.embed_all(predictor, pile, "Reading the images", errors.append)
            )
            picks = predictor.suggest(known, [image for _, image in readable], count=count, **names)
        print_suggestions([(readable[p.index][0], p.label, p.confidence) for p in picks], errors)
    else:
        from samovar_client import SamovarClient

        with SamovarClient(url) as client:
            prepared = answering.prepare(client, examples)
            with progress("Reading the images"):
                sent = client.suggest(prepared, pile, count=count, on_error=errors.append, **names)
        print_suggestions([(pile[p.index], p.label, p.confidence) for p in sent], errors)
