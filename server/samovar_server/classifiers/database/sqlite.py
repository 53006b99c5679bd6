"""SQLite, which goes on writing to a file that has been deleted or replaced unless we look."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from samovar_server.errors import StorageError

_BUSY_SECONDS = 30
_PRAGMAS = "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"


class Sqlite:
    def __init__(self, url: sa.URL) -> None:
        self.engine = sa.create_engine(
            url, connect_args={"timeout": _BUSY_SECONDS}, hide_parameters=True
        )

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
            # With a log, readers never wait. SQLite refuses the switch at once while another
            # process is making it, whereas BEGIN waits its turn.
            with suppress(sa.exc.OperationalError):
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()
            _empty_log(connection, wait_seconds=_BUSY_SECONDS if erases else 0.1)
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


def _empty_log(connection: sa.Connection, *, wait_seconds: float) -> None:
    """It would keep what was erased, and be replayed into any file put in the database's place."""
    connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * wait_seconds:.0f}")  # for readers
    with suppress(sa.exc.OperationalError):  # on a full disk, the log keeps the write
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
    connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * _BUSY_SECONDS}")
