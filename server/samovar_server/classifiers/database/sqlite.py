"""SQLite, which goes on writing to a file that has been deleted or replaced unless we look."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from samovar_server.errors import StorageError

_PRAGMAS = "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"


class Sqlite:
    def __init__(self, url: sa.URL) -> None:
        self.engine = sa.create_engine(url, connect_args={"timeout": 30}, hide_parameters=True)

        @sa.event.listens_for(self.engine, "connect")
        def configure(connection: sqlite3.Connection, _: object) -> None:
            connection.executescript(_PRAGMAS)

        with self.engine.connect() as connection:  # which creates the file
            self._file = Path(connection.exec_driver_sql("PRAGMA database_list").one().file)
        self._seen = self._file.stat()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self, name: str, *, erases: bool) -> Iterator[sa.Connection]:
        with self._connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # readers never wait
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()
            # So that the one file holds everything, whatever becomes of the log beside it.
            mode = "TRUNCATE" if erases else "PASSIVE"
            with suppress(sa.exc.OperationalError):  # on a full disk, the log keeps the write
                connection.exec_driver_sql(f"PRAGMA wal_checkpoint({mode})").close()
            self._check_identity()
            self._seen = self._file.stat()

    def migrating(self) -> AbstractContextManager[sa.Connection]:
        return self.writing("", erases=True)

    def _connect(self) -> sa.Connection:
        self._check_identity()
        if (now := self._file.stat()).st_ctime_ns != self._seen.st_ctime_ns:
            self.engine.dispose()  # if a backup was copied over it, our cached pages are stale
            self._seen = now
        return self.engine.connect()

    def _check_identity(self) -> None:
        if not self._file.exists() or self._file.stat().st_ino != self._seen.st_ino:
            raise StorageError(
                "the database's file was deleted or replaced while the service ran;"
                " put it back, or restart the service"
            )
