"""A classifier that is saved in the service."""

from __future__ import annotations

import io
import os
import shutil
import zipfile
from pathlib import Path
from typing import Unpack
from urllib.parse import quote
from uuid import uuid4

from samovar_client import inputs
from samovar_client.errors import InputError
from samovar_client.inputs import FilePath, Images, Label, Support, Upload
from samovar_client.results import Classification, Example, Examples, Suggestion
from samovar_client.service import ENVELOPE_BYTES, OnError, Options, Service

_SAVED_SIDE = 256  # a saved example must also serve whichever model the service runs next


class Classifier:
    """A classifier that is saved in the service. Get one from `SamovarClient.classifier`."""

    def __init__(self, service: Service, name: str) -> None:
        self._service, self._connection = service, service.connection
        self._path = f"/classifiers/{_segment(name)}"

    def add(self, support: Support) -> list[Example]:
        """Add labelled images, creating the classifier if need be. Adding twice stores once.

        More than one request can hold goes in parts, each of them all or nothing.
        """
        uploads = self._service.reader(min_side=_SAVED_SIDE).support(inputs.labelled(support))
        limits = self._service.info.limits
        parts = inputs.batches(uploads, limits.max_images, limits.max_body_bytes - ENVELOPE_BYTES)
        return [e for part in parts for e in self._write("POST", f"{self._path}/examples", part)]

    def replace(self, support: Support) -> list[Example]:
        """Make these the classifier's only examples, all or nothing."""
        uploads = self._service.reader(min_side=_SAVED_SIDE).support(inputs.labelled(support))
        return self._write("PUT", self._path, list(uploads))

    def classify(
        self, queries: Images, *, on_error: OnError = None, **options: Unpack[Options]
    ) -> Classification:
        """Answer as the client's `classify` would with these examples as the support set."""
        return self._service.predict(f"{self._path}/predict", [], queries, on_error, options)

    def suggest(
        self, images: Images, *, count: int = 10, on_error: OnError = None
    ) -> list[Suggestion]:
        """The unlabelled images whose labels would help most, best first."""
        return self._service.suggest(f"{self._path}/suggest", images, count, on_error)

    def examples(self) -> list[Example]:
        """Every example's id and label, oldest first."""
        return [e for page in self._connection.pages(Examples, self._path) for e in page.examples]

    def thumbnail(self, example_id: str) -> bytes:
        """A small JPEG of an example."""
        return self._connection.send("GET", f"{self._example(example_id)}/thumbnail").content

    def relabel(self, example_id: str, label: Label) -> Example:
        """Move an example to another class, which may be new."""
        path, body = self._example(example_id), {"label": str(label)}
        return self._service.upload(Example, "PATCH", path, {}, body)

    def remove(self, example_id: str) -> None:
        """Delete one example."""
        self._connection.send("DELETE", self._example(example_id))

    def delete(self) -> None:
        """Delete the classifier and all its examples."""
        self._connection.send("DELETE", self._path)

    def export_zip(self, file: FilePath) -> None:
        """Write the examples to a zip of class folders. A failure leaves `file` as it was."""
        response = self._connection.send("GET", f"{self._path}/archive")
        if not zipfile.is_zipfile(io.BytesIO(response.content)):
            raise self._connection.unexpected(response)
        _write_whole(Path(file), response.content)

    def import_zip(self, file: FilePath) -> list[Example]:
        """Make a zip of class folders the classifier's only examples, all or nothing."""
        body = {"content": Path(file).read_bytes(), "headers": {"Content-Type": "application/zip"}}
        return self._connection.ask(Examples, "PUT", f"{self._path}/archive", **body).examples

    def _example(self, example_id: str) -> str:
        return f"{self._path}/examples/{_segment(example_id)}"

    def _write(self, method: str, path: str, support: list[Upload]) -> list[Example]:
        examples = self._service.upload(Examples, method, path, {"support": support}).examples
        for example, upload in zip(examples, support, strict=True):
            example.file = upload.file
        return examples


def _write_whole(file: Path, data: bytes) -> None:
    """Take the old file's place only once the new one is complete."""
    if file.exists() and not file.is_file():  # a pipe, or /dev/stdout
        file.write_bytes(data)
        return
    target = file.resolve()
    partial = target.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, partial)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from error
    finally:
        partial.unlink(missing_ok=True)


def _segment(name: str) -> str:
    """Quote a name for a URL. With a slash or as `..`, it would reach another route."""
    if "/" in name or name in ("", ".", ".."):
        raise InputError(f"{name!r} cannot be a name or an id", "invalid_parameter")
    return quote(name, safe="", errors="backslashreplace")
