"""Find the images in folders. The client stands alone, so a test holds this to the model's."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from samovar_client.errors import InputError

_IMAGE_SUFFIX = re.compile(
    r"(?i)\.(jpe?g|jpe|jfif|mpo|a?png|webp|avif|hei[cf]|hif|gif|bmp|tiff?|p[bgpn]m)"
)
_SYSTEM_FOLDERS = frozenset(
    {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle", "lost+found"}
)


def find_images(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the image files at any depth, in order of name, following no link back `above`."""
    real = folder.resolve()
    if any(ancestor.is_relative_to(real) for ancestor in above):
        return
    for path in _entries(folder):
        if path.is_dir():
            yield from find_images(path, (*above, real))
        elif _IMAGE_SUFFIX.fullmatch(path.suffix) and (path.is_file() or not path.exists()):
            yield path


def class_folders(root: Path) -> dict[str, list[Path]]:
    """Map each subfolder's name, with its accents composed, to its images."""
    classes: dict[str, list[Path]] = {}
    for folder in filter(Path.is_dir, _entries(root)):
        label = unicodedata.normalize("NFC", as_text(folder.name))
        classes.setdefault(label, []).extend(find_images(folder, (root.resolve(),)))
    if not any(classes.values()):
        expected = root / "LABEL" / "IMAGE.jpg"
        raise InputError(f"{root} has no class folders with images, as in {expected}", "no_classes")
    return dict(sorted(classes.items()))


def as_text(path: str | os.PathLike[str]) -> str:
    """A path with any bytes that are not UTF-8 spelt out, so that it can be printed and sent."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _entries(folder: Path) -> Iterator[Path]:
    try:
        names = sorted(path.name for path in folder.iterdir())
    except OSError as error:
        message = f"cannot read the folder {folder}: {error.strerror}"
        raise InputError(message, "unreadable_folder") from error
    return (folder / name for name in names if name[0] != "." and name not in _SYSTEM_FOLDERS)
