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

_ENDING = 4  # the most parts of a path that are looked up without the rest
_MOST_RIVALS = 20  # among more files of one name, nothing could single one out


class Locator:
    def __init__(self, folder: Folder, bases: Sequence[Path] = ()) -> None:
        """Look for a row's path under each of `bases`, and then anywhere in `folder`."""
        self._folder = folder
        self._bases = bases

    def find(self, row: Row, split: str | None = None) -> Item | None:
        written = row.path.replace("\\", "/")
        for base in self._bases:
            if os.path.isfile(base / written):  # noqa: PTH113 (Path.is_file may raise)
                return on_disk(base / written, written)

        found = self._fitting(_parts(written))
        if 1 < len(found) <= _MOST_RIVALS:
            ranks = [self._rank(item, written, row.split or split) for item in found]
            found = [item for item, rank in zip(found, ranks, strict=True) if rank == max(ranks)]
        if len(found) > 1:
            files = names.listed(item.file for item in found)
            raise malformed(row.place, f"{row.path!r} could be any of {files}")
        return found[0] if found else None

    def _fitting(self, wanted: Parts) -> list[Item]:
        """One path ends with the other: images/a.jpg fits both a.jpg and C:/set/images/a.jpg."""
        whole, endings = self._index
        longer = (whole.get(wanted[start:]) for start in range(1, min(len(wanted), 50)))
        return whole.get(wanted) or endings.get(wanted) or next(filter(None, longer), [])

    def _rank(self, item: Item, written: str, split: str | None) -> tuple[bool, ...]:
        parts = self._within(item)
        return (
            split is not None and split in map(names.split_in, parts[:-1]),
            parts[0] not in self._masks,
            item.name.endswith(written),  # in the same case too
        )

    @cached_property
    def _masks(self) -> set[str]:
        return {name.casefold() for name in mask_folders(self._folder)}

    @cached_property
    def _index(self) -> tuple[dict[Parts, list[Item]], dict[Parts, list[Item]]]:
        """The images by their whole paths, and by their paths' endings, also with no extension."""
        whole, endings = defaultdict(list), defaultdict(list)
        for item in every_image(self._folder):
            parts = self._within(item)
            whole[parts].append(item)
            for ending in {parts[-length:] for length in range(1, _ENDING + 1)}:
                endings[ending].append(item)
                endings[*ending[:-1], names.stem(ending[-1])].append(item)
        return whole, endings

    def _within(self, item: Item) -> Parts:
        return _parts(item.name)[len(self._folder.parts) :]


def _parts(path: str) -> Parts:
    """As Windows and macOS compare them."""
    path = unicodedata.normalize("NFC", path).casefold()
    return tuple(part for part in re.split(r"[/\\]", path) if part not in ("", ".", ".."))
