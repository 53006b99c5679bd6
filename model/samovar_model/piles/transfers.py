"""Put a file in a new place, so that a kill leaves it whole there or absent, and replaces none."""

import errno
import os
import shutil
from pathlib import Path
from typing import Literal, TypeAlias

Mode: TypeAlias = Literal["copy", "link", "move"]


def transfer(source: Path, target: Path, mode: Mode, scratch: Path) -> None:
    """`scratch` is a file that may be overwritten, on the target's disk."""
    target.parent.mkdir(exist_ok=True)
    if mode == "link":
        try:
            target.hardlink_to(source.resolve())  # which outlives the pile
        except OSError:  # another disk, or one without hard links
            target.symlink_to(source.resolve())
    elif mode == "copy" or source.is_symlink() or not _renamed(source, target):
        scratch.unlink(missing_ok=True)
        shutil.copy2(source, scratch)
        if mode == "move":
            _flush(scratch)
        rename(scratch, target)
        if mode == "move":
            source.unlink()


def rename(source: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    if os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, "another program has just taken this name", target)
    source.rename(target)


def _renamed(source: Path, target: Path) -> bool:
    """Not across mounts, which only trying reveals: two mounts of one disk look the same."""
    try:
        rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def _flush(file: Path) -> None:
    """So that a power cut cannot take the copy once the original is gone."""
    descriptor = os.open(file, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
