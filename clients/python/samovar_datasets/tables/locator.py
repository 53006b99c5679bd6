"""Find the file that a row means, though the table was written on another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from samovar_datasets import names
from samovar_datasets.folders import Folder, Parts, on_disk
from samovar_datasets.tables.rows import Row, malformed
from samovar_datasets.values import Item
from samovar_datasets.walking import every_image, mask_folders


class Locator:
    def __init__(self, folder: Folder, bases: Sequence[Path] = ()) -> None:
        """Look for a row's path under each of `bases`, and then anywhere in `folder`."""
        self._folder = folder
        self._bases = bases

    def find(self, row: Row, split: str | None = None) -> Item | None:
        for base in self._bases:
            if os.path.isfile(path := base / row.path.replace("\\", "/")):  # noqa: PTH113
                return on_disk(path, row.path.replace("\\", "/"))

        wanted = _parts(row.path)
        found = self._index.get(wanted) or [
            (parts, item)
            for parts, item in self._index.get(wanted[-1] if wanted else "", [])
            # One path ends with the other: images/a.jpg fits both a.jpg and C:\set\images\a.jpg.
            if all(a == b for a, b in zip(parts[-2::-1], wanted[-2::-1], strict=False))
        ]
        if len(found) > 1:
            ranks = [self._rank(parts, item, row, row.split or split) for parts, item in found]
            found = [each for each, rank in zip(found, ranks, strict=True) if rank == max(ranks)]
        if len(found) > 1:
            files = names.listed(item.file for _, item in found)
            raise malformed(row.place, f"{row.path!r} could be any of {files}")
        return found[0][1] if found else None

    def _rank(self, parts: Parts, item: Item, row: Row, split: str | None) -> tuple[int, ...]:
        wanted = _parts(row.path)
        return (
            min(len(parts), len(wanted)),
            len(parts) == len(wanted),
            split is not None and split in map(names.split_in, parts[:-1]),
            parts[0] not in self._masks,
            item.name.endswith(row.path.replace("\\", "/")),  # in the same case too
        )

    @cached_property
    def _masks(self) -> set[str]:
        return {name.casefold() for name in mask_folders(self._folder)}

    @cached_property
    def _index(self) -> dict[Parts | str, list[tuple[Parts, Item]]]:
        """Each image under its whole path, its name, and its name without the extension."""
        index: dict[Parts | str, list[tuple[Parts, Item]]] = defaultdict(list)
        for item in every_image(self._folder):
            parts = _parts(item.name)[len(self._folder.parts) :]
            for key in parts, parts[-1], names.stem(parts[-1]):
                index[key].append((parts, item))
        return index


def _parts(path: str) -> Parts:
    """As Windows and macOS compare them."""
    path = unicodedata.normalize("NFC", path).casefold()
    return tuple(part for part in re.split(r"[/\\]", path) if part not in ("", ".", ".."))
