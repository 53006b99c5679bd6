"""Connections to SQLite or PostgreSQL, brought to the present schema, with errors translated."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import platformdirs
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.dialects import postgresql, sqlite

from samovar_server.errors import StorageError

_MIGRATION_LOCK = 0x53414D4F  # any number that other users of the database are unlikely to pick
_EXPECTED = "--database must be like sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME"


class Database:
    def __init__(self, url: str | None) -> None:
        with _translated():
            self._engine = _create_engine(url)
        self._sqlite = self._engine.dialect.name == "sqlite"
        try:
            self._migrate()
        except StorageError:
            self.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with _translated(), self._engine.begin() as connection:
            yield connection

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that can take ON CONFLICT."""
        return sqlite.insert(table) if self._sqlite else postgresql.insert(table)

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", f"{__package__}:migrations")
        known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        with self.transaction() as connection:
            # One process at a time, and all or nothing.
            lock = f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self._sqlite else lock)
            found = MigrationContext.configure(connection).get_current_revision()
            if found is not None and found not in known:
                raise StorageError(
                    f"the database has schema version {found}, from a newer Samovar or another"
                    " program, and was left untouched; upgrade, or choose another --database",
                    code="database_too_new",
                )
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
        if self._sqlite:
            with self.transaction() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # readers never wait


def _create_engine(text: str | None) -> sa.Engine:
    if text:
        try:
            url = sa.make_url(text)
        except (sa.exc.ArgumentError, ValueError):
            raise StorageError(_EXPECTED) from None  # the cause may repeat the password
    else:
        folder = platformdirs.user_data_path("samovar", appauthor=False, ensure_exists=True)
        url = sa.URL.create("sqlite", database=str(folder / "classifiers.db"))
    if url.get_backend_name() in ("postgres", "postgresql"):
        timeouts = {"connect_timeout": "5", "tcp_user_timeout": "10000"}
        url = url.set(drivername="postgresql+psycopg", query=timeouts | dict(url.query))
        try:
            return sa.create_engine(url, pool_pre_ping=True, pool_timeout=10, hide_parameters=True)
        except ImportError as error:
            raise StorageError('PostgreSQL needs an extra: pip install ".[postgres]"') from error
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise StorageError(_EXPECTED)
    engine = sa.create_engine(url, connect_args={"timeout": 30}, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL")

    return engine


@contextmanager
def _translated() -> Iterator[None]:
    """The driver's own words may name hosts and users, so they go only to the log."""
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError) as error:
        message = "the database is unreachable, busy, full or damaged; the service's log says which"
        raise StorageError(message) from error
