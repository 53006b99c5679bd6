"""`samovar classifiers`: the saved classifiers of a running service."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from samovar_cli import options
from samovar_cli.output.terminal import print_table, printable, progress

if TYPE_CHECKING:
    from samovar_client import Classifier

app = typer.Typer(no_args_is_help=True, help="Keep and correct classifiers in a running service.")

_URL = "http://127.0.0.1:8000"
Url = Annotated[str, typer.Option(envvar="SAMOVAR_URL", help="The service's address.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The classifier's name.")]
Zip = Annotated[Path, typer.Argument(metavar="FILE.zip", dir_okay=False, help="Of class folders.")]
_IDS = "As `show` lists it."


@contextmanager
def _classifier(url: str, name: str) -> Iterator["Classifier"]:
    from samovar_client import SamovarClient

    with SamovarClient(url) as client, progress("Working"):
        yield client.classifier(name)


@app.command("list")
def list_classifiers(url: Url = _URL) -> None:
    """List the saved classifiers."""
    from samovar_client import SamovarClient

    with SamovarClient(url) as client:
        rows = [(s.name, str(s.n_classes), str(s.n_examples)) for s in client.classifiers()]
    print_table(("Name", "Classes", "Examples"), rows)


@app.command()
def show(name: Name, url: Url = _URL) -> None:
    """List a classifier's examples."""
    with _classifier(url, name) as classifier:
        examples = sorted(classifier.examples(), key=lambda example: example.label)
    print_table(("Id", "Label"), [(example.id, example.label) for example in examples])


@app.command()
def add(
    name: Name,
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH", help="Folders of class folders; with --label, images."),
    ],
    label: Annotated[str | None, typer.Option(help="The class of all these images.")] = None,
    url: Url = _URL,
) -> None:
    """Add examples, creating the classifier if need be."""
    if label is None and any(path.is_file() for path in paths):
        raise typer.BadParameter(
            "images need a label, and a zip goes to `import`", param_hint="--label"
        )
    items = [] if label else [item for path in paths for item in options.read_examples(path)]
    with _classifier(url, name) as classifier:
        examples = classifier.add({label: paths} if label else [(str(i.label), i) for i in items])
    print_table(("Id", "Label", "File"), [(e.id, e.label, str(e.file)) for e in examples])


@app.command()
def classify(
    name: Name,
    queries: options.Queries,
    output: options.Format = "table",
    url: Url = _URL,
    n_samples: options.NSamples = options.N_SAMPLES,
    seed: options.Seed = options.SEED,
    coverage: options.Coverage = options.COVERAGE,
    novelty_threshold: options.NoveltyThreshold = options.NOVELTY_THRESHOLD,
) -> None:
    """Classify images with a saved classifier."""
    from samovar_cli.answering import from_service
    from samovar_cli.output.stream import stream
    from samovar_client import SamovarClient

    chosen = options.checked(n_samples, seed, coverage, novelty_threshold)
    with SamovarClient(url) as client:
        stream(from_service(partial(client.classifier(name).classify, **chosen)), queries, output)


@app.command()
def suggest(
    name: Name,
    queries: options.Queries,
    count: Annotated[int, typer.Option(min=1, help="How many images to suggest.")] = 10,
    url: Url = _URL,
) -> None:
    """Pick the unlabelled images whose labels would help most."""
    errors: list[Exception] = []
    with _classifier(url, name) as classifier:
        suggestions = classifier.suggest(queries, count=count, on_error=errors.append)
    rows = [(str(s.id), s.label, f"{s.confidence:.0%}") for s in suggestions]
    print_table(("Label next", "Best guess", "Confidence"), rows)
    if errors:
        raise SystemExit("\n".join(f"Error: {printable(str(error))}" for error in errors))


@app.command()
def relabel(
    name: Name,
    example_id: Annotated[str, typer.Argument(metavar="ID", help=_IDS)],
    label: Annotated[str, typer.Argument(metavar="LABEL", help="Its class, which may be new.")],
    url: Url = _URL,
) -> None:
    """Move an example to another class."""
    with _classifier(url, name) as classifier:
        classifier.relabel(example_id, label)


@app.command()
def remove(
    name: Name,
    example_ids: Annotated[list[str], typer.Argument(metavar="ID", help=_IDS)],
    url: Url = _URL,
) -> None:
    """Delete examples."""
    with _classifier(url, name) as classifier:
        for example_id in example_ids:
            classifier.remove(example_id)


@app.command()
def delete(name: Name, url: Url = _URL) -> None:
    """Delete a classifier and all its examples."""
    with _classifier(url, name) as classifier:
        classifier.delete()


@app.command("export")
def export_zip(name: Name, file: Zip, url: Url = _URL) -> None:
    """Write a classifier's examples to a zip, which `samovar classify` can read."""
    with _classifier(url, name) as classifier:
        classifier.export_zip(file)


@app.command("import")
def import_zip(name: Name, file: Zip, url: Url = _URL) -> None:
    """Create a classifier from a zip, or replace all its examples."""
    with _classifier(url, name) as classifier:
        examples = classifier.import_zip(file)
    print_table(("Id", "Label"), [(example.id, example.label) for example in examples])
