"""A support set as a zip of class folders."""

import json
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable
from typing import IO

from pydantic import TypeAdapter, ValidationError

from samovar_model import Example, InputError
from samovar_model.folders import is_clutter, is_image_name
from samovar_server.errors import BodySizeError, MalformedError
from samovar_server.http.limits import enforce, too_many_items
from samovar_server.http.schemas import Label
from samovar_server.settings import Limits

_LABELS = "labels.json"  # maps a folder to its label, where the label is no safe folder name
_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f/\\:*?"<>|]|^[ .]|[ .]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE
)


def write(file: IO[bytes], examples: Iterable[tuple[str, str, bytes]]) -> None:
    """Write (file name, label, image) triples."""
    folders: dict[str, str] = {}
    taken = {_LABELS}
    with zipfile.ZipFile(file, "w") as archive:
        for file_name, label, image in examples:
            if label not in folders:
                folders[label] = _folder_for(label, taken)
                taken.add(folders[label].casefold())
            archive.writestr(f"{folders[label]}/{file_name}", image)
        if renamed := {folder: label for label, folder in folders.items() if folder != label}:
            archive.writestr(_LABELS, json.dumps(renamed, ensure_ascii=False, indent=2))


def _folder_for(label: str, taken: set[str]) -> str:
    """A name that any file system takes, even one that ignores case."""
    name = unicodedata.normalize("NFC", label).encode()[:200].decode(errors="ignore")
    name = _UNSAFE.sub("_", name)
    name = f"_{name}" if is_clutter(name) else name
    folder, number = name, 1
    while folder.casefold() in taken:
        number += 1
        folder = f"{name} ({number})"
    return folder


def read(file: IO[bytes], limits: Limits) -> list[Example]:
    """The images in class folders, which may all lie in one enclosing folder."""
    # zipfile builds an object for every entry before we could count them.
    chunks = iter(lambda: file.read(2**20), b"")
    if sum(chunk.count(b"PK\x01\x02") for chunk in chunks) > 4 * limits.max_images + 100:
        raise too_many_items(limits)
    try:
        with zipfile.ZipFile(file, metadata_encoding="utf-8") as archive:
            return _read(archive, limits)
    except UnicodeDecodeError as error:
        raise MalformedError("the zip's file names are not in UTF-8") from error
    except ValidationError as error:
        raise MalformedError(f"the zip's {_LABELS} must map folders to labels") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise MalformedError("expected a zip file, whole and with no password") from error


def _read(archive: zipfile.ZipFile, limits: Limits) -> list[Example]:
    entries = {}
    for entry in archive.infolist():
        path = tuple(re.split(r"[/\\]", entry.filename.removeprefix("./")))
        if not any(map(is_clutter, path)):
            entries[path] = entry
    paths = [path for path in entries if len(path) > 1 and is_image_name(path[-1])]
    depth = int(_enclosed(paths))
    paths = [path for path in paths if len(path) > depth + 1 and path[depth].strip()]
    if not paths:
        message = "the zip has no class folders with images; expected LABEL/IMAGE.jpg"
        raise InputError(message, code="no_classes")
    enforce(limits, "max_images", len(paths), "images in the zip")
    if sum(entry.file_size for entry in entries.values()) > limits.max_body_bytes:
        raise BodySizeError("the unpacked zip", limits)

    def unpack(entry: zipfile.ZipInfo) -> bytes:
        # Only these two methods can be held to the size that the entry declares.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise MalformedError("the zip must be stored or deflated, as most tools do by default")
        with archive.open(entry) as member:
            return member.read(entry.file_size)

    renamed: dict[str, str] = {}
    if table := entries.get((*paths[0][:depth], _LABELS)):
        renamed = TypeAdapter(dict[str, Label]).validate_json(unpack(table)[: 2**23])
    members = []
    for path in paths:
        folder = unicodedata.normalize("NFC", path[depth])
        label = renamed.get(folder, folder)
        enforce(limits, "max_label_length", len(label), "characters in a folder's label")
        members.append(Example(label, unpack(entries[path]), file="/".join(path)))
    return members


def _enclosed(paths: list[tuple[str, ...]]) -> bool:
    """Whether a lone top folder holds the classes, rather than being the only class."""
    inner = {path[1] for path in paths if len(path) > 2}
    loose = any(len(path) == 2 for path in paths)
    return len({path[0] for path in paths}) == 1 and (len(inner) > 1 or not loose)
