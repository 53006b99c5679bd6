"""Everything that the client can do, written once for the sync and the async client."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict, Unpack
from urllib.parse import quote

from samovar_client import inputs
from samovar_client.connection import ENVELOPE_BYTES, Connection, OnError
from samovar_client.errors import InputError
from samovar_client.exchange import Plan, parse
from samovar_client.inputs import FilePath, Images, Label, Support, Upload
from samovar_client.results import (
    Classification,
    Example,
    Examples,
    Info,
    Suggestion,
    Suggestions,
    Summaries,
    Summary,
    SupportWarning,
)

_SAVED_SIDE = 256  # a saved example must also serve whichever model the service runs next


class Options(TypedDict, total=False):
    n_samples: int
    seed: int
    coverage: float
    novelty_threshold: float


class Service:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def info(self) -> Plan[Info]:
        """The service's version, model and limits."""
        return self.connection.info(fresh=True)

    def classify(
        self,
        support: Support,
        queries: Images,
        *,
        on_error: OnError = None,
        **options: Unpack[Options],
    ) -> Plan[Classification]:
        """Classify `queries` from the labelled examples in `support`.

        `support` maps labels to images, lists (label, image) pairs, or is a folder of class
        folders. An image is a path, bytes, a binary file or a PIL image; a folder stands for the
        images in it. A bad query raises, unless `on_error` takes its error; it is then left out.
        """
        classes = inputs.labelled(support)
        examples = list((yield from self.connection.reader()).support(classes))
        result = yield from _predict(
            self.connection, "/episodes/predict", examples, queries, on_error, options
        )
        for nearest in (prediction.nearest for prediction in result.predictions):
            nearest.file = None if nearest.index is None else examples[nearest.index].file
        files = {example.pointer: example.file or example.pointer for example in examples}
        for warning in result.warnings:
            warning.files = [files[pointer] for pointer in warning.pointers if pointer in files]
        for label in sorted({label for label, _ in classes} - {e.label for e in examples}):
            message = f"the class {label!r} has no images, so it is left out"
            result.warnings.append(SupportWarning(code="empty_class", message=message, pointers=[]))
        return result

    def classifiers(self) -> Plan[list[Summary]]:
        """The saved classifiers, by name."""
        pages = yield from self.connection.pages(Summaries, "/classifiers")
        return [summary for page in pages for summary in page.classifiers]


class Saved:
    def __init__(self, connection: Connection, name: str) -> None:
        self.connection = connection
        self.path = f"/classifiers/{_segment(name)}"

    def add(self, support: Support) -> Plan[list[Example]]:
        """Add labelled images, creating the classifier if need be. Adding twice stores once.

        More than one request can hold goes in parts, each of them all or nothing.
        """
        reader = yield from self.connection.reader(min_side=_SAVED_SIDE)
        limits = (yield from self.connection.info()).limits
        uploads = reader.support(inputs.labelled(support))
        examples = []
        for part in inputs.batches(
            uploads, limits.max_images, limits.max_body_bytes - ENVELOPE_BYTES
        ):
            examples += yield from self._write("POST", f"{self.path}/examples", part)
        return examples

    def replace(self, support: Support) -> Plan[list[Example]]:
        """Make these the classifier's only examples, all or nothing."""
        reader = yield from self.connection.reader(min_side=_SAVED_SIDE)
        uploads = list(reader.support(inputs.labelled(support)))
        return (yield from self._write("PUT", self.path, uploads))

    def classify(
        self, queries: Images, *, on_error: OnError = None, **options: Unpack[Options]
    ) -> Plan[Classification]:
        """Answer as the client's `classify` would with these examples as the support set."""
        return _predict(self.connection, f"{self.path}/predict", [], queries, on_error, options)

    def suggest(
        self, images: Images, *, count: int = 10, on_error: OnError = None
    ) -> Plan[list[Suggestion]]:
        """The unlabelled images whose labels would help most, best first.

        A list too long for one request is played off in rounds, whose winners then meet.
        """
        entrants = None
        scale = max(count // 2, 1)  # room for a few times `count` of even the largest photos
        while True:
            winners: list[tuple[Upload, Suggestion]] = []
            heats = 0
            batches = yield from self.connection.batches(entrants or images, on_error, scale=scale)
            for batch in batches:
                if batch:
                    winners += yield from self._suggest(batch, count, on_error)
                    heats += 1
            if heats <= 1 or not winners:
                return [suggestion for _, suggestion in winners]
            if entrants and len(winners) == len(entrants):
                message = f"one request cannot compare more than {count} of these images"
                raise InputError(f"{message}; ask for fewer", "count_too_large", "/count")
            entrants = [upload for upload, _ in winners]

    def examples(self) -> Plan[list[Example]]:
        """Every example's id and label, oldest first."""
        pages = yield from self.connection.pages(Examples, self.path)
        return [example for page in pages for example in page.examples]

    def thumbnail(self, example_id: str) -> Plan[bytes]:
        """A small JPEG of an example."""
        path = f"{self._example(example_id)}/thumbnail"
        return (yield from self.connection.send("GET", path)).content

    def relabel(self, example_id: str, label: Label) -> Plan[Example]:
        """Move an example to another class, which may be new."""
        path, body = self._example(example_id), {"label": str(label)}
        return parse(Example, (yield from self.connection.upload("PATCH", path, {}, body)))

    def remove(self, example_id: str) -> Plan[None]:
        """Delete one example."""
        yield from self.connection.send("DELETE", self._example(example_id))

    def delete(self) -> Plan[None]:
        """Delete the classifier and all its examples."""
        yield from self.connection.send("DELETE", self.path)

    def export_zip(self, file: FilePath) -> Plan[None]:
        """Write the examples to a zip of class folders."""
        response = yield from self.connection.send("GET", f"{self.path}/archive")
        Path(file).write_bytes(response.content)

    def import_zip(self, file: FilePath) -> Plan[list[Example]]:
        """Make a zip of class folders the classifier's only examples, all or nothing."""
        content, headers = Path(file).read_bytes(), {"Content-Type": "application/zip"}
        response = yield from self.connection.send(
            "PUT", f"{self.path}/archive", content=content, headers=headers
        )
        return parse(Examples, response).examples

    def _example(self, example_id: str) -> str:
        return f"{self.path}/examples/{_segment(example_id)}"

    def _write(self, method: str, path: str, support: list[Upload]) -> Plan[list[Example]]:
        response = yield from self.connection.upload(method, path, {"support": support})
        examples = parse(Examples, response).examples
        for example, upload in zip(examples, support, strict=True):
            example.file = upload.file
        return examples

    def _suggest(
        self, batch: list[Upload], count: int, on_error: OnError
    ) -> Plan[list[tuple[Upload, Suggestion]]]:
        response = yield from self.connection.upload(
            "POST", f"{self.path}/suggest", {"queries": batch}, {"count": count}, on_error
        )
        winners = [(batch[s.index], s) for s in parse(Suggestions, response).suggestions]
        for upload, suggestion in winners:
            suggestion.index, suggestion.id = upload.index, upload.file
        return winners


def _predict(
    connection: Connection,
    path: str,
    support: Sequence[Upload],
    queries: Images,
    on_error: OnError,
    options: Options,
) -> Plan[Classification]:
    """No answer depends on the other queries, so a long list may go in parts."""
    predictions = []
    for batch in (yield from connection.batches(queries, on_error, support)):
        images = {"support": list(support), "queries": batch} if support else {"queries": batch}
        response = yield from connection.upload("POST", path, images, options, on_error)
        result = parse(Classification, response)
        for prediction, query in zip(result.predictions, batch, strict=True):
            prediction.id = query.file
        predictions += result.predictions
    result.predictions = predictions
    return result


def _segment(name: str) -> str:
    """Quote a name for a URL. With a slash or as `..`, it would reach another route."""
    if "/" in name or name in ("", ".", ".."):
        raise InputError(f"{name!r} cannot be a name or an id", "invalid_parameter")
    return quote(name, safe="", errors="backslashreplace")
