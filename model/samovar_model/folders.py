"""Find the images in folders as people really keep them."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from samovar_model.errors import InputError

_IMAGE_SUFFIX = re.compile(
    r"(?i)\.(jpe?g|jpe|jfif|mpo|a?png|webp|avif|hei[cf]|hif|gif|bmp|tiff?|p[bgpn]m)\Z"
)
# Where archivers, Windows and file servers keep thumbnails, resource forks and deleted files.
_SYSTEM_FOLDERS = frozenset(
    {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle", "lost+found"}
)


def is_clutter(name: str) -> bool:
    """Whether a file or folder of this name is the system's rather than the user's."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def is_image_name(name: str) -> bool:
    return not is_clutter(name) and _IMAGE_SUFFIX.search(name) is not None


def find_images(root: Path) -> Iterator[Path]:
    """Yield the image files at any depth under `root`, lazily and in order of name."""
    return _walk(root, above=frozenset())


def class_folders(root: Path) -> dict[str, list[Path]]:
    """Map each subfolder's name to its images. An empty class keeps its (empty) entry."""
    classes: dict[str, list[Path]] = {}
    for name in _names(root):
        if (root / name).is_dir():
            images = _walk(root / name, above=frozenset({root.resolve()}))
            classes.setdefault(as_text(name), []).extend(images)
    if not any(classes.values()):
        raise InputError(
            f"{root} has no class folders with images; expected {root / 'LABEL' / 'IMAGE.jpg'}",
            code="no_classes",
        )
    return dict(sorted(classes.items()))


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if any(ancestor.is_relative_to(real) for ancestor in above):
        return  # a link that leads back up would never end
    for name in _names(folder):
        path = folder / name
        if path.is_dir():
            yield from _walk(path, above | {real})
        elif is_image_name(name) and (path.is_file() or not path.exists()):
            yield path  # a broken link too, so that its reader reports it; never a pipe


def _names(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not is_clutter(name))  # noqa: PTH208
    except OSError as error:
        raise InputError(
            f"cannot read the folder {folder}: {error.strerror}", code="unreadable_folder"
        ) from error


def as_text(name: str) -> str:
    """A name as valid text, with accents composed as keyboards, but not macOS, spell them."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
