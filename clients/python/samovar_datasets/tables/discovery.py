"""Decide whether the tables that lie in a folder hold its labels, or its subfolders do."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from samovar_datasets import names
from samovar_datasets.folders import Folder
from samovar_datasets.tables.files import is_table, parse
from samovar_datasets.tables.locator import Locator
from samovar_datasets.tables.rows import Table, malformed
from samovar_datasets.values import DatasetError, Item

# Their tools mean these to be obeyed, whatever the folders beside them are called.
_STANDARD = re.compile(r"metadata\.(csv|jsonl)|_classes\.csv|_annotations\.(csv|coco\.json)")
_ABOUT_LABELS = re.compile(r"(?i)label|annot|class|meta|train|coco|instances")
_NEVER = re.compile(r"(?i)submission|^captions_|^person_keypoints_")  # Kaggle's, and COCO's others
_SAMPLE = 2000  # rows are enough to tell what a table is about


@dataclass
class Discovery:
    locator: Locator
    tables: list[Table] = field(default_factory=list)  # that hold the labels
    notes: list[str] = field(default_factory=list)  # on those that do not


def discover(folder: Folder, inner: list[Folder]) -> Discovery:
    """`inner` are the subfolders with images, which would otherwise be the classes."""
    has_classes = any(
        each.folders_with_images()
        or not (names.holds_images(each.name) or names.is_only_a_split(each.name))
        for each in inner
    )
    found, failures = Discovery(Locator(folder)), []
    for file in _candidates(folder):
        name = PurePosixPath(file.name).name
        try:
            table = parse(file)
            pairs = _folders_and_labels(table, found.locator)
        except DatasetError as error:
            unseen = isinstance(error.__cause__, UnicodeDecodeError)  # so it could be about them
            may_matter = names.suffix(name) != ".json" and (unseen or not has_classes)
            if may_matter or _ABOUT_LABELS.search(name):
                failures.append((name, error))
            continue
        standard = _STANDARD.fullmatch(name) and not table.guessed
        if not has_classes or standard or _cuts_across(pairs, table, len(inner)):
            found.tables.append(table)
        elif any(parent != label for parent, label in pairs):
            found.notes.append(f"took the labels from the folders, not from {file.file}")

    # A lone folder of images beside a table of labels is hardly a class.
    needed = not has_classes or (len(inner) == 1 and not inner[0].folders_with_images())
    for name, failure in failures:
        if needed and (not found.tables or names.split_in(name) == "train"):
            raise failure
        if names.split_in(name) != "test":  # which often has no labels
            found.notes.append(f"passed over {failure}")
    return found


def _candidates(folder: Folder) -> list[Item]:
    """A table that is named as an image belongs to that image alone."""
    places = [folder, *(each for each in folder.folders() if each.name.lower() == "annotations")]
    stems = set(map(names.stem, folder.images))
    files = [
        (place, name)
        for place in places
        for name in place.files
        if is_table(name) and names.stem(name) not in stems and not _NEVER.search(name)
    ]
    standard = [(place, name) for place, name in files if _STANDARD.fullmatch(name)]
    return [place.table(name) for place, name in standard or files]


def _folders_and_labels(table: Table, locator: Locator) -> set[tuple[str, str]]:
    split = names.split_in(PurePosixPath(table.file.name).name)
    rows = [row for row in table.rows if row.label]
    pairs = {
        (names.as_label(PurePosixPath(item.name).parent.name), str(row.label))
        for row in rows[:: len(rows) // _SAMPLE + 1]
        if (item := locator.find(row, split))
    }
    if not pairs:
        fault = (
            f"none of its images, such as {rows[0].path!r}, is here" if rows else "it has no labels"
        )
        raise malformed(table.file.file, fault)
    return pairs


def _cuts_across(pairs: set[tuple[str, str]], table: Table, n_folders: int) -> bool:
    """Whether the folders only store the images, as `batch1` and `batch2` would."""
    labels = defaultdict(set)
    for parent, label in pairs:
        labels[parent].add(label)
    if labels.keys() & {label for _, label in pairs} or (table.guessed and n_folders > 1):
        return False
    return n_folders == 1 or any(len(each) > 1 for each in labels.values())
