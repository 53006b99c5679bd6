"""A classifier that is saved in the service."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack
from urllib.parse import quote

from samovar_client import inputs, uploads
from samovar_client.errors import InputError
from samovar_client.inputs import Classes, FilePath, Images, Label, Labelled, Support
from samovar_client.results import (
    Changed,
    Classification,
    Contents,
    Example,
    Examples,
    Revision,
    Revisions,
    Suggestion,
    Write,
    Written,
)
from samovar_client.service import OnError, Options, Question, Service, as_fields
from samovar_client.uploads import Upload
from samovar_datasets import write_whole

_SAVED_SIDE = 448  # a saved example must also serve whichever model the service runs next


class Classifier:
    """A classifier that is saved in the service. Get one from `SamovarClient.classifier`.

    Every write makes a revision. A method that takes `revision` reads that one, and otherwise the
    latest. A write with `if_revision` raises `ConflictError` unless that is still the latest; 0
    stands for a classifier that does not exist yet.
    """

    def __init__(self, service: Service, name: str) -> None:
        self._service, self._connection = service, service.connection
        self._path = f"/classifiers/{_segment(name)}"

    def classify(
        self,
        queries: Images,
        *,
        revision: int | None = None,
        on_error: OnError = None,
        **options: Unpack[Options],
    ) -> Classification:
        """Answer as the client's `classify` would. `options` win over the saved ones."""
        fields = as_fields(options) | _given(revision=revision)
        return self._service.predict(
            Question(f"{self._path}/predict", fields, [], on_error), queries
        )

    def suggest(
        self,
        images: Images,
        *,
        count: int = 10,
        revision: int | None = None,
        on_error: OnError = None,
    ) -> list[Suggestion]:
        """The unlabelled images whose labels would help most, best first."""
        question = Question(f"{self._path}/suggest", _given(revision=revision), [], on_error)
        return self._service.suggest(question, images, count)

    def info(self, *, revision: int | None = None) -> Contents:
        """Its revision, labels, descriptions and saved options."""
        params = _given(revision=revision, limit=1)
        return self._connection.ask(Contents, "GET", self._path, params=params)

    def examples(self, *, revision: int | None = None) -> list[Example]:
        """Every example, oldest first."""
        pages = self._connection.pages(Examples, self._path, _given(revision=revision))
        return [example for page in pages for example in page.examples]

    def thumbnail(self, example_id: str) -> bytes:
        """A small JPEG of an example."""
        return self._connection.send("GET", f"{self._example(example_id)}/thumbnail").content

    def add(
        self,
        support: Support | None = None,
        *,
        classes: Classes = (),
        if_revision: int | None = None,
    ) -> Written:
        """Add examples, or classes and their descriptions, creating the classifier if need be.

        Adding twice stores once. More than one request can hold goes in parts, each of them all
        or nothing.
        """
        found = inputs.labelled(support)
        named, _ = self._service.with_saved(found.dataset, classes, {})
        fields = as_fields({}, named)
        examples, most = self._read(found, named), self._service.info.limits.max_images
        added = Written()
        for part in uploads.batches(examples, most, self._service.free_bytes(fields)):
            written = self._write("POST", f"{self._path}/examples", part, fields, if_revision)
            added += written
            added.revision = written.revision
            if_revision = None if if_revision is None else written.revision
        return added

    def replace(
        self,
        support: Support | None = None,
        *,
        classes: Classes = (),
        if_revision: int | None = None,
        **options: Unpack[Options],
    ) -> Written:
        """Make these the classifier's only examples, classes and options, all or nothing."""
        found = inputs.labelled(support)
        named, options = self._service.with_saved(found.dataset, classes, options)
        examples, fields = list(self._read(found, named)), as_fields(options, named)
        return self._write("PUT", self._path, examples, fields, if_revision)

    def configure(
        self,
        *,
        classes: Classes | None = None,
        if_revision: int | None = None,
        **options: Unpack[Options],
    ) -> int:
        """Save these options, keeping the others, and return the revision.

        `classes`, if given, replaces every description and every class that has no examples.
        """
        fields = as_fields(options)
        if classes is not None:
            fields = {"classes": [], **as_fields(options, inputs.described(classes))}
        return self._service.upload(Write, "PATCH", self._path, fields, if_revision).revision

    def relabel(self, example_id: str, label: Label, *, if_revision: int | None = None) -> Changed:
        """Move an example to another class, which may be new."""
        body = {"label": inputs.as_label(label)}
        return self._service.upload(Changed, "PATCH", self._example(example_id), body, if_revision)

    def remove(self, example_id: str, *, if_revision: int | None = None) -> int:
        """Take out one example, and return the revision. Earlier revisions still hold it."""
        response = self._connection.send(
            "DELETE", self._example(example_id), if_revision=if_revision
        )
        tag = response.headers.get("ETag", "").strip('W/"')
        return int(tag) if tag.isdecimal() else self.info().revision

    def delete(self, *, if_revision: int | None = None) -> None:
        """Delete the classifier, with all its examples and revisions."""
        self._connection.send("DELETE", self._path, if_revision=if_revision)

    def revisions(self) -> list[Revision]:
        """The revisions that are kept, newest first, with what each one changed."""
        pages = self._connection.pages(Revisions, f"{self._path}/revisions", {})
        return [revision for page in pages for revision in page.revisions]

    def restore(self, revision: int, *, if_revision: int | None = None) -> int:
        """Make a new revision that equals an earlier one, and return its number."""
        path = f"{self._path}/revisions/{revision:d}/restore"
        return self._connection.ask(Write, "POST", path, if_revision=if_revision).revision

    def erase_history(self, *, before: int | None = None, if_revision: int | None = None) -> None:
        """Erase for good the revisions before this one, or the latest, and their images."""
        path, params = f"{self._path}/revisions", _given(before=before)
        self._connection.send("DELETE", path, params=params, if_revision=if_revision)

    def export_zip(self, file: FilePath, *, revision: int | None = None) -> None:
        """Write the classifier to a zip of class folders. A failure leaves `file` as it was."""
        path = f"{self._path}/archive"
        response = self._connection.send("GET", path, params=_given(revision=revision))
        if not zipfile.is_zipfile(io.BytesIO(response.content)):
            raise self._connection.unexpected(response)
        with write_whole(Path(file)) as stream:
            stream.write(response.content)

    def export_onnx(self, file: FilePath, *, revision: int | None = None) -> None:
        """Write the backbone and the classifier as one ONNX file, which runs without Samovar."""
        path = f"{self._path}/onnx"
        response = self._connection.send("GET", path, params=_given(revision=revision))
        if response.headers.get("Content-Type", "").startswith("text/"):
            raise self._connection.unexpected(response)
        with write_whole(Path(file)) as stream:
            stream.write(response.content)

    def import_zip(
        self, file: FilePath, *, split: str | None = None, if_revision: int | None = None
    ) -> Written:
        """Make an export, or any zip of labelled images, the whole classifier: all or nothing."""
        reply = self._connection.ask(
            Write,
            "PUT",
            f"{self._path}/archive",
            params=_given(split=split),
            content=Path(file).read_bytes(),
            headers={"Content-Type": "application/zip"},
            if_revision=if_revision,
        )
        for note in reply.notes:
            inputs.log.warning(note)
        return Written(reply.examples, reply.revision)

    def _example(self, example_id: str) -> str:
        return f"{self._path}/examples/{_segment(example_id)}"

    def _read(self, found: Labelled, named: dict[str, str | None]) -> Iterator[Upload]:
        if not found.examples and not named:
            raise InputError("there are no labelled images", "no_classes")
        for note in found.notes + [inputs.empty_class(k) for k in found.empty if k not in named]:
            inputs.log.warning(note)
        # The service keeps a file's name, but need not learn about the caller's folders.
        for upload in self._service.reader(min_side=_SAVED_SIDE).support(found.examples):
            yield replace(upload, name=upload.file and Path(upload.file).name)

    def _write(
        self, method: str, path: str, support: list[Upload], fields: Any, if_revision: int | None
    ) -> Written:
        body = {"support": support, **fields}
        reply = self._service.upload(Write, method, path, body, if_revision)
        for example, upload in zip(reply.examples, support, strict=True):
            example.file = upload.file or example.file
        return Written(reply.examples, reply.revision)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _segment(name: str) -> str:
    """Quote a name for a URL. With a slash or as `..`, it would reach another route."""
    if "/" in name or name in ("", ".", ".."):
        raise InputError(f"{name!r} cannot be a name or an id", "invalid_parameter")
    return quote(name, safe="", errors="backslashreplace")
