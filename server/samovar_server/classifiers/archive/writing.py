"""Export one revision."""

import json
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import IO, TYPE_CHECKING

from samovar_datasets import SafeNames
from samovar_server.classifiers import copies
from samovar_server.classifiers.archive.manifest import (
    FEATURES,
    LABELS,
    MANIFEST,
    VERSION,
    Entry,
    Manifest,
)
from samovar_server.classifiers.edits import Record, sha256
from samovar_server.errors import StorageError

if TYPE_CHECKING:
    from samovar_server.classifiers.store import Head, Reader


def write(reader: "Reader", head: "Head", fingerprint: str) -> IO[bytes]:
    """To a temporary file, so that a slow client holds no connection to the database."""
    state = reader.state(head)
    try:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (the reply closes it)
        with zipfile.ZipFile(file, "w") as archive:
            entries = _write_images(archive, reader, state.examples)
            _write_features(archive, reader, entries)
            manifest = Manifest(
                version=VERSION,
                revision=head.number,
                features_fingerprint=fingerprint,
                classes=[{"label": k, "description": v} for k, v in state.setup.classes.items()],
                options=state.setup.options,
                examples=entries,
            )
            archive.writestr(MANIFEST, manifest.model_dump_json(indent=1), zipfile.ZIP_DEFLATED)
    except OSError as error:
        raise StorageError("there is no room for a temporary file") from error
    return file


def _write_images(
    archive: zipfile.ZipFile, reader: "Reader", examples: Sequence[Record]
) -> list[Entry]:
    names = SafeNames(LABELS, MANIFEST, FEATURES)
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
        entries.append(Entry(path=path, sha256=checksum, **vars(example)))
    renamed = {folder: label for label, folder in folders.items() if folder != label}
    archive.writestr(LABELS, json.dumps(renamed, ensure_ascii=False, indent=2))
    return entries


def _write_features(archive: zipfile.ZipFile, reader: "Reader", entries: list[Entry]) -> None:
    with archive.open(FEATURES, "w", force_zip64=True) as file:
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
