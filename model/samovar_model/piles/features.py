"""Embeddings kept on disk by their image's content, so that a second run need not make them."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat
from pathlib import Path

from platformdirs import user_cache_path

from samovar_datasets import DatasetError, Item
from samovar_model.errors import ImageError, InputError, SamovarError
from samovar_model.inputs import Embedding, Query, digest_of, past_errors
from samovar_model.predictor import Predictor

# Use is recorded apart from the values, since SQLite rewrites a whole row to change any of it.
_TABLES = """
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS oldest ON uses (time);
"""
_IN_USE = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""


class FeatureStore:
    """One file for all models, in the user's cache. The least recently used go first."""

    def __init__(self, predictor: Predictor, room_mb: int) -> None:
        self._predictor, self._room = predictor, room_mb * 2**20
        self._model = predictor.info.features_fingerprint.encode()
        self._file: Path | str = ":memory:"
        if room_mb:
            self._file = user_cache_path("samovar", ensure_exists=True) / "embeddings-v1.db"
        with self._explained():
            self._database = sqlite3.connect(self._file, timeout=60)
            with suppress(sqlite3.OperationalError):  # another run is making the same change
                self._database.execute("PRAGMA journal_mode = WAL")
            self._database.executescript(_TABLES)

    def embed(
        self, items: Sequence[Item], digests: Sequence[bytes] | None = None
    ) -> list[Embedding | InputError]:
        """An outcome for each of a few items. Given their `digests`, known ones are not read."""
        images = list(map(self._find, items, digests or repeat(None)))
        outcomes = past_errors(self._predictor.embed_each, images)
        new = [
            outcome
            for image, outcome in zip(images, outcomes, strict=True)
            if isinstance(image, Query)
        ]
        self._keep(_embeddings(new), used=_embeddings(outcomes))
        return outcomes

    def close(self) -> None:
        self._database.close()

    def _find(self, item: Item, digest: bytes | None) -> Embedding | Query | InputError:
        """Its embedding if that is kept, and otherwise its file."""
        if digest:
            return self._get(digest) or read_query(item)
        query = read_query(item)
        if isinstance(query, Query) and isinstance(query.image, bytes):
            return self._get(digest_of(query.image, query.box)) or query
        return query

    def _get(self, digest: bytes) -> Embedding | None:
        with self._explained():
            find = "SELECT value FROM embeddings WHERE key = ?"
            row = self._database.execute(find, [self._model + digest]).fetchone()
        return Embedding.from_bytes(digest, row[0]) if row else None

    def _keep(self, new: list[Embedding], used: list[Embedding]) -> None:
        with self._explained(), self._database as database:
            values = ((self._model + e.digest, e.to_bytes()) for e in new)
            database.executemany("REPLACE INTO embeddings VALUES (?, ?)", values)
            uses = ((self._model + e.digest, time.time()) for e in used)
            database.executemany("REPLACE INTO uses VALUES (?, ?)", uses)
            while database.execute(_IN_USE).fetchone()[0] > self._room and (
                oldest := database.execute("SELECT key FROM uses ORDER BY time LIMIT 8").fetchall()
            ):
                database.executemany("DELETE FROM embeddings WHERE key = ?", oldest)
                database.executemany("DELETE FROM uses WHERE key = ?", oldest)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            advice = "It is safe to delete, and --disk-cache-mb 0 does without it."
            raise SamovarError(f"The cache {self._file} failed: {error}. {advice}") from error


def embed_items(predictor: Predictor, items: Sequence[Item]) -> list[Embedding | InputError]:
    """An outcome for each of a few items, with no store."""
    return past_errors(predictor.embed_each, map(read_query, items))


def read_query(item: Item) -> Query | InputError:
    try:
        return Query(item.read(), item.box)
    except OSError as error:
        return ImageError(f"cannot read the file: {error.strerror}")
    except DatasetError as error:
        return ImageError(str(error))


def _embeddings(outcomes: Sequence[object]) -> list[Embedding]:
    return [outcome for outcome in outcomes if isinstance(outcome, Embedding)]
