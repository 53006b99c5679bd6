"""A classifier as a zip of class folders, with all that is needed to bring it back exactly."""

import json
import re
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field, NonNegativeInt

import samovar_datasets
from samovar_datasets import DatasetError, Item, SafeNames
from samovar_model import Box, Embedding, Example, InputError
from samovar_server.classifiers import copies
from samovar_server.classifiers.bodies import Contribution
from samovar_server.classifiers.edits import Edit, Record, sha256
from samovar_server.errors import BodySizeError, MalformedError, StorageError
from samovar_server.http.limits import check_request, enforce, too_many_items
from samovar_server.http.schemas import FileName, Label
from samovar_server.settings import Limits

if TYPE_CHECKING:
    from samovar_server.classifiers.store import Head, Reader

VERSION = 2  # the first had only the folders and labels.json

_LABELS = "labels.json"  # maps a folder to its label, where the label is no safe folder name
_MANIFEST = "samovar.json"
_FEATURES = "samovar.bin"  # an .npy file for each example that has features, end to end
_MANIFEST_BYTES_PER_ITEM = 4096  # on average; an example takes about 500
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    MemoryError,
    RuntimeError,
    ValueError,
)

_Digest = Annotated[bytes, Field(min_length=32, max_length=32)]


class _Entry(BaseModel, ser_json_bytes="hex", val_json_bytes="hex"):
    path: str = Field(pattern="/")
    label: Label
    id: str
    file: FileName | None
    box: Box | None
    sha256: _Digest  # of the file at `path`, by which it is known if it is moved
    digest: _Digest
    embedded: _Digest | None = None  # the digest that its features carry
    features_bytes: NonNegativeInt = 0


class _Versioned(BaseModel):
    version: int


class _Manifest(_Versioned):
    revision: int
    features_fingerprint: str
    classes: list[dict[str, Any]]
    options: dict[str, Any]
    examples: list[_Entry] = Field(fail_fast=True)


# Writing


def write(reader: "Reader", head: "Head", fingerprint: str) -> IO[bytes]:
    """To a temporary file, so that a slow client holds no connection to the database."""
    state = reader.state(head)
    try:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (the reply closes it)
        with zipfile.ZipFile(file, "w") as archive:
            entries = _write_images(archive, reader, state.examples)
            _write_features(archive, reader, entries)
            manifest = _Manifest(
                version=VERSION,
                revision=head.number,
                features_fingerprint=fingerprint,
                classes=[{"label": k, "description": v} for k, v in state.setup.classes.items()],
                options=state.setup.options,
                examples=entries,
            )
            archive.writestr(_MANIFEST, manifest.model_dump_json(indent=1), zipfile.ZIP_DEFLATED)
    except OSError as error:
        raise StorageError("there is no room for a temporary file") from error
    return file


def _write_images(
    archive: zipfile.ZipFile, reader: "Reader", examples: Sequence[Record]
) -> list[_Entry]:
    names = SafeNames(_LABELS, _MANIFEST, _FEATURES)
    folders = {label: names.take(label) for label in dict.fromkeys(e.label for e in examples)}
    files = defaultdict[str, SafeNames](SafeNames)
    written: dict[tuple[str, bytes], tuple[str, bytes]] = {}  # boxes in one picture share a file
    entries = []
    for example, image in reader.with_copies(examples):
        if (example.label, example.copy) not in written:
            name = files[example.label].take(*_file_name(example, image))
            archive.writestr(path := f"{folders[example.label]}/{name}", image)
            written[example.label, example.copy] = path, sha256(image)
        path, checksum = written[example.label, example.copy]
        entries.append(_Entry(path=path, sha256=checksum, **vars(example)))
    renamed = {folder: label for label, folder in folders.items() if folder != label}
    archive.writestr(_LABELS, json.dumps(renamed, ensure_ascii=False, indent=2))
    return entries


def _write_features(archive: zipfile.ZipFile, reader: "Reader", entries: list[_Entry]) -> None:
    with archive.open(_FEATURES, "w", force_zip64=True) as file:
        for start in range(0, len(entries), 64):
            some = entries[start : start + 64]
            embeddings = dict(reader.embeddings([entry.digest for entry in some]))
            for entry in some:
                if embedding := embeddings.get(entry.digest):
                    entry.embedded = embedding.digest
                    entry.features_bytes = file.write(embedding.to_bytes())


def _file_name(example: Record, image: bytes) -> tuple[str, str]:
    """Its own stem, and a suffix that is true of the copy."""
    name = PurePosixPath((example.file or f"{example.id:0>6}").replace("\\", "/"))
    suffix = copies.suffix(image)
    return name.stem, name.suffix if name.suffix.lower().replace("e", "") == suffix else suffix


# Reading


@dataclass(frozen=True)
class Unpacked:
    exported: Edit  # what its manifest vouches for
    others: list[Example]  # with their paths as ids
    notes: list[str]


def read(file: IO[bytes], split: str | None, fingerprint: str, limits: Limits) -> Unpacked:
    # zipfile builds an object for every entry before we could count them.
    if file.read().count(b"PK\x01\x02") > 4 * limits.max_images + 100:
        raise too_many_items(limits)
    bounds = samovar_datasets.Limits(
        limits.max_images, limits.max_body_bytes, limits.max_label_length
    )
    with _translated(limits):
        try:
            dataset = samovar_datasets.read(file, split=split, limits=bounds)
            items, notes, empty = dataset.items, dataset.notes, None
        except DatasetError as error:
            if error.code != "no_classes":
                raise
            items, notes, empty = [], [], error  # an export may have only names
        with zipfile.ZipFile(file, metadata_encoding="utf-8") as archive:
            top = _top_of_export(archive)
            manifest = None if top is None else _read_manifest(archive, top, limits)
            if empty and (not manifest or manifest.examples):
                raise empty
            if top is None or not manifest:
                return Unpacked(Edit(start_over=True), [_example(item) for item in items], notes)
            same_model = manifest.features_fingerprint == fingerprint
            features = dict(_read_features(archive, top, manifest)) if same_model else {}
        if manifest.examples and not same_model:
            notes.append("another model or precision made this export, so its answers will differ")
        found, others = _match(items, manifest.examples)
        return Unpacked(_edit(manifest, found, features, limits), others, notes)


def _example(item: Item) -> Example:
    file = item.name.rpartition("/")[2][-1024:]
    return Example(str(item.label), item.read(), item.box, file, id=item.name)


def _top_of_export(archive: zipfile.ZipFile) -> str | None:
    """The path before the manifest's name: an export may have been unzipped and zipped again."""
    tops = [name.removesuffix(_MANIFEST) for name in archive.namelist() if _is_manifest(name)]
    return tops[0] if len(tops) == 1 else None


def _is_manifest(path: str) -> bool:
    return re.split(r"[/\\]", path)[-1] == _MANIFEST


def _open(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    # Only these two methods can be held to the size that the entry declares.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise MalformedError("the zip must be stored or deflated, as most tools do by default")
    return archive.open(name)


def _read_manifest(archive: zipfile.ZipFile, top: str, limits: Limits) -> _Manifest:
    with _open(archive, top + _MANIFEST) as file:
        text = file.read(_MANIFEST_BYTES_PER_ITEM * (limits.max_images + limits.max_classes))
    if (version := _Versioned.model_validate_json(text).version) > VERSION:
        message = f"the zip has version {version}, from a newer Samovar; upgrade to import it"
        raise InputError(message, code="archive_too_new")
    return _Manifest.model_validate_json(text)


def _read_features(
    archive: zipfile.ZipFile, top: str, manifest: _Manifest
) -> Iterator[tuple[bytes, Embedding]]:
    with _open(archive, top + _FEATURES) as file:
        for entry in manifest.examples:
            if entry.embedded:
                data = file.read(min(entry.features_bytes, archive.getinfo(file.name).file_size))
                yield entry.digest, Embedding.from_bytes(entry.embedded, data)


def _match(
    items: Sequence[Item], entries: Sequence[_Entry]
) -> tuple[list[tuple[_Entry, bytes]], list[Example]]:
    """The entries whose images are there, and the other images. Folders decide the labels."""
    checksums = {item.name: sha256(item.read()) for item in {i.name: i for i in items}.values()}
    images = {checksums[item.name]: item.read() for item in items}
    placed = {(checksums[item.name], str(item.label)) for item in items}
    listed = {(entry.sha256, entry.label) for entry in entries}
    moved_to = dict(sorted(placed - listed))
    found = []
    for entry in entries:
        if (entry.sha256, entry.label) not in placed:
            if entry.sha256 not in moved_to:
                continue
            entry.label = moved_to[entry.sha256]
        found.append((entry, images[entry.sha256]))
    matched = {(entry.sha256, entry.label) for entry, _ in found}
    others = [item for item in items if (checksums[item.name], item.label) not in matched]
    return found, [_example(item) for item in others]


def _edit(
    manifest: _Manifest,
    found: Sequence[tuple[_Entry, bytes]],
    features: dict[bytes, Embedding],
    limits: Limits,
) -> Edit:
    setup = Contribution.model_validate({"classes": manifest.classes, **manifest.options})
    check_request(setup, limits)
    enforce(limits, "max_images", len(found), "examples in the zip")
    return Edit(
        start_over=True,
        verbatim=True,
        add=[Record(e.path, e.label, e.file, e.box, e.digest, e.sha256) for e, _ in found],
        classes=setup.descriptions,
        options=setup.saved_options,
        copies={entry.sha256: image for entry, image in found},
        embeddings={e.digest: features[e.digest] for e, _ in found if e.digest in features},
    )


@contextmanager
def _translated(limits: Limits) -> Iterator[None]:
    try:
        yield
    except DatasetError as error:
        if error.limit == "max_bytes":
            raise BodySizeError("the unpacked zip", limits) from None
        if error.limit == "max_images":
            enforce(limits, "max_images", error.value, "images in the zip")
        if error.limit == "max_label_length":
            enforce(limits, "max_label_length", error.value, "characters in a label")
        if error.code == "malformed_zip":
            raise MalformedError(str(error)[-600:]) from None
        raise InputError(str(error)[-600:], code=error.code) from None
    except _DAMAGE:
        message = f"the zip's {_MANIFEST} or {_FEATURES} is damaged; remove both to import the rest"
        raise MalformedError(message) from None
