"""A saved classifier's export: class folders, whatever they are called, and two JSON files."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

from samovar_datasets import names
from samovar_datasets.folders import Folder, Zip
from samovar_datasets.tables.rows import as_shares
from samovar_datasets.values import Box, DatasetError, Item

LABELS = "labels.json"  # maps a folder to its label, where the label is no safe folder name
MANIFEST = "samovar.json"  # has the boxes, descriptions and options


def is_export(folder: Folder) -> bool:
    if MANIFEST in folder.files or (
        isinstance(folder.source, Zip) and folder.source.is_first_export()
    ):
        return True
    flat = not any(inner.folders_with_images() for inner in folder.folders())
    return flat and renamed(folder) is not None


def renamed(folder: Folder) -> dict[str, str] | None:
    """None if there is no labels.json, or if it is some other tool's."""
    if LABELS not in folder.files:
        return None
    in_zip = isinstance(folder.source, Zip)
    content = _load(folder, LABELS)
    if isinstance(content, dict) and all(
        isinstance(x, str) and x.strip() for x in content.values()
    ):
        folders = {names.as_label(inner.name) for inner in folder.folders()}
        ours = in_zip or all(_is_folder_for(name, label) for name, label in content.items())
        return content if ours and (not content or folders & content.keys()) else None
    if in_zip and not content:  # damaged, rather than another tool's
        raise DatasetError(
            f"{folder.item(LABELS).file} must map folders to labels", "malformed_zip"
        )
    return None


def _is_folder_for(name: str, label: str) -> bool:
    """An export only replaces characters, shortens, and numbers folders whose names collide."""
    name = re.sub(r" \(\d+\)$", "", name)
    name, label = (re.sub(r"[\W_]", "", names.as_label(text)) for text in (name, label))
    return label.startswith(name)


@dataclass
class Manifest:
    boxes: dict[str, list[Box | None]] = field(default_factory=dict)  # by file
    descriptions: dict[str, str | None] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)

    def boxed(self, items: list[Item]) -> list[Item]:
        """Each item once for every box that it has. Its folder stays its class."""
        boxes = (self.boxes.get(names.as_label(item.name), [None]) for item in items)
        return [replace(i, box=box) for i, each in zip(items, boxes, strict=True) for box in each]


def manifest(folder: Folder) -> Manifest:
    found = Manifest()
    if MANIFEST not in folder.files:
        return found
    file, content = folder.item(MANIFEST).file, _load(folder, MANIFEST)
    try:
        for example in content["examples"]:
            box = as_shares(example["box"], (1, 1), file) if example.get("box") else None
            name = names.as_label("/".join((*folder.parts, example["path"])))
            found.boxes.setdefault(name, []).append(box)
        found.descriptions = {c["label"]: c.get("description") for c in content.get("classes", [])}
        found.options = dict(content.get("options", {}))
        dict(found.options.get("thresholds", {}))  # raises unless it is a mapping
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DatasetError(f"{file} is damaged", "malformed_zip") from error
    return found


def _load(folder: Folder, name: str) -> Any:
    file = folder.table(name)
    try:
        return json.loads(file.read())
    except DatasetError:
        raise
    except (OSError, ValueError, RecursionError):
        return None
