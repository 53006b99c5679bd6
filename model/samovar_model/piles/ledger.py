"""What sorting has put where, so that any other file in the folders is known to be the user's."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from samovar_model.errors import InputError
from samovar_model.inputs import digest_of

VERSION = 1

# Paths are bytes, since a file's name need not be text.
_TABLES = f"""
CREATE TABLE IF NOT EXISTS folders (label TEXT PRIMARY KEY, folder TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS places (
    name BLOB, digest BLOB, place BLOB NOT NULL, former BLOB NOT NULL, PRIMARY KEY (name, digest)
);
CREATE TABLE IF NOT EXISTS digests (path BLOB PRIMARY KEY, state TEXT, digest BLOB);
PRAGMA user_version = {VERSION};
"""


class Entry(NamedTuple):
    name: str  # inside the pile
    digest: bytes
    place: str  # inside the sorted folder
    former: str  # where it was until a move that a kill may have cut short; else the same


class Ledger:
    def __init__(self, file: Path, *, dry_run: bool) -> None:
        try:
            self._database = sqlite3.connect(":memory:" if dry_run else file)
            if dry_run and file.exists():
                with closing(sqlite3.connect(file)) as real:
                    real.backup(self._database)
            if self._database.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise InputError(f"A newer Samovar wrote {file}. Upgrade Samovar.")
            self._database.executescript(_TABLES)
        except sqlite3.Error as error:
            raise InputError(f"{file} cannot be used ({error}); sort into a new folder") from error

    def folders(self) -> dict[str, str]:
        return dict(self._database.execute("SELECT label, folder FROM folders"))

    def entries(self) -> list[Entry]:
        return [
            Entry(os.fsdecode(name), digest, os.fsdecode(place), os.fsdecode(former))
            for name, digest, place, former in self._database.execute("SELECT * FROM places")
        ]

    def record(self, entries: Iterable[Entry], folders: dict[str, str]) -> None:
        rows = (
            (os.fsencode(name), digest, os.fsencode(place), os.fsencode(former))
            for name, digest, place, former in entries
        )
        with self._database as database:
            database.executemany("INSERT OR IGNORE INTO folders VALUES (?, ?)", folders.items())
            database.executemany("REPLACE INTO places VALUES (?, ?, ?, ?)", rows)

    def digest(self, path: Path) -> bytes:
        """Of the file's content, which is read only if the file has changed since."""
        find = "SELECT digest FROM digests WHERE path = ? AND state = ?"
        if known := self._database.execute(find, _state(path)).fetchone():
            return bytes(known[0])
        self.remember(path, digest := digest_of(path.read_bytes()))
        return digest

    def remember(self, path: Path, digest: bytes) -> None:
        self._database.execute("REPLACE INTO digests VALUES (?, ?, ?)", [*_state(path), digest])

    def close(self) -> None:
        self._database.commit()
        self._database.close()


def _state(path: Path) -> tuple[bytes, str]:
    s = path.stat()
    return os.fsencode(path.absolute()), f"{s.st_ino} {s.st_size} {s.st_mtime_ns} {s.st_ctime_ns}"
