"""Transactions that behave alike on SQLite and PostgreSQL."""

import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from reconiq.database import sqlite_file
from reconiq.database.schema import LARGEST_ID
from reconiq.database.sqlite_file import Depth
from reconiq.errors import Misconfigured, Unavailable

# Without these libpq timeouts, a connection to a server that has vanished would hang for hours, along with its
# transaction. The values are our own choice. The last is in milliseconds, and the others are in seconds.
_POSTGRESQL_OPTIONS = {"connect_timeout": 5, "keepalives_idle": 15, "tcp_user_timeout": 30_000}
_SQLITE_PATIENCE_S = 30
# These exact types mean that the database cannot be used, rather than that a statement is wrong. SQLite raises a
# plain DatabaseError for a corrupt file.
_OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.DatabaseError)
# So do these SQLSTATEs, although psycopg files them among the errors of a program.
_READ_ONLY = "25006"
_OUTAGE_STATES = (_READ_ONLY, "42501", "XX001", "XX002")  # also a lost privilege, and corrupt data or indexes
_UNUSABLE = "the database cannot be used"
_DAMAGED = f"{_UNUSABLE}: its file is corrupt or not a database; stop the node and run `reconiq restore`"
_REPLACED = (
    f"{_UNUSABLE}: its file was deleted or replaced while in use; stop the node and run `reconiq restore`"
)


class Database:
    """The SQLite file or `postgresql://` URL at `location`. No connection is opened until one is needed."""

    def __init__(self, location: Path | str, password: str | None = None) -> None:
        url = _url(location).set(password=password)
        self.file = location if isinstance(location, Path) else None
        self.is_sqlite = self.file is not None
        self.engine = sa.create_engine(
            url,
            hide_parameters=True,
            max_overflow=40,
            pool_pre_ping=not self.is_sqlite,
            connect_args={"timeout": _SQLITE_PATIENCE_S} if self.is_sqlite else _POSTGRESQL_OPTIONS,
        )
        # SQLite allows one writer at a time, and the others sleep and poll. Our threads queue on a lock instead, so
        # that the next one starts as soon as the last has finished.
        self._turn = threading.Lock()
        self._damage: str | None = None  # While this is set, every write is refused with it.
        self._inode: int | None = None
        if self.is_sqlite:
            sqlite_file.require_recent_sqlite()
            sa.event.listen(self.engine, "connect", sqlite_file.prepare)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A connection that blocks no writer. Raises `Unavailable` in an outage or on a full disk."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.TimeoutError as error:
            raise Unavailable(f"{_UNUSABLE}: all of this process's connections are waiting") from error
        except sa.exc.DBAPIError as error:
            state = getattr(error.orig, "sqlstate", None)
            if not (type(error) in _OUTAGES or state in _OUTAGE_STATES or error.connection_invalidated):
                raise
            if sqlite_file.means_damage(error.orig):
                self._damage = _DAMAGED
                raise Unavailable(_DAMAGED) from error
            if (
                state == _READ_ONLY
            ):  # After a failover, only new connections reach the server that takes writes.
                self.engine.dispose()
            cause = str(error.orig).partition("\n")[0]
            raise Unavailable(f"{_UNUSABLE}: {cause}") from error

    @contextmanager
    def write(self, *, lock: str | None = None, patience_s: float | None = None) -> Iterator[sa.Connection]:
        """A transaction that is committed to disk when the block ends. Calls to `write` must not be nested.

        Transactions that name the same `lock` run one at a time, across processes and machines. Waiting
        for another transaction raises `Unavailable` after `patience_s`, which by default is 30 s on SQLite
        and has no end on PostgreSQL.
        """
        if self.is_sqlite:
            with self._sqlite_write(patience_s or _SQLITE_PATIENCE_S) as connection:
                yield connection
            return
        with self.read() as connection, connection.begin():
            if patience_s:
                connection.execute(sa.select(sa.func.set_config("lock_timeout", f"{patience_s:g}s", True)))
            if lock:
                key = sa.cast(zlib.crc32(lock.encode()), sa.BigInteger)
                # A process that freezes while it holds the lock must not stop the whole fleet.
                patience = sa.func.set_config("idle_in_transaction_session_timeout", "2min", True)
                connection.execute(sa.select(patience, sa.func.pg_advisory_xact_lock(key)))
            yield connection

    @contextmanager
    def _sqlite_write(self, patience_s: float) -> Iterator[sa.Connection]:
        if self._damage:
            raise Unavailable(self._damage)
        deadline = time.monotonic() + patience_s
        if not self._turn.acquire(timeout=patience_s):
            raise Unavailable(f"{_UNUSABLE}: database is locked")
        try:
            with self.read() as connection, connection.begin():
                left_ms = round(1000 * max(1, deadline - time.monotonic()))
                connection.exec_driver_sql(f"PRAGMA busy_timeout={left_ms}")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        finally:
            self._turn.release()

    def inspect(self, *, whole: bool = True) -> None:
        """Read an SQLite file, or only its schema, and refuse or allow writes from now on according to what is found.

        SQLite goes on accepting writes to a damaged or deleted file for as long as they touch only its log.
        """
        if self.file is None:
            return
        inode = self.file.stat().st_ino if self.file.exists() else None
        self._inode = self._inode or inode
        if inode != self._inode:
            self._damage = _REPLACED
            return
        suspect = self._damage is not None
        depth = (Depth.INDEXES if suspect else Depth.PAGES) if whole else Depth.SCHEMA
        try:
            if not sqlite_file.is_sound(self.file, depth):
                self._damage = _DAMAGED
            elif suspect and whole:
                self.engine.dispose()  # The pooled connections may have cached damaged pages.
                self._damage = None
        except sqlite3.OperationalError as error:
            raise Unavailable(f"{_UNUSABLE}: {error}") from error

    def close(self) -> None:
        self.engine.dispose()


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT in the connection's own dialect, which offers `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def row_by_id(
    connection: sa.Connection, query: sa.Select[Any], key: sa.Column[int], wanted: int
) -> sa.Row[Any] | None:
    """The query's row whose `key` is `wanted`, or None if there is no such row.

    The range is checked first because ids come from users, and a driver raises on one that overflows the column.
    """
    return connection.execute(query.where(key == wanted)).first() if 0 < wanted <= LARGEST_ID else None


def _url(location: Path | str) -> sa.URL:
    if isinstance(location, Path):
        return sa.URL.create("sqlite", database=str(location))
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        raise Misconfigured("the database URL should read postgresql://user:password@host/name") from None
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise Misconfigured("the database URL must start with postgresql://; leave it unset for SQLite")
    return url.set(drivername="postgresql+psycopg")
