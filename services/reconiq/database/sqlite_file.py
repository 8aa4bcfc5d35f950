"""What an SQLite file needs that a database server does for itself: settings, and checks for damage."""

import sqlite3
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Any

from reconiq.errors import Misconfigured

OLDEST = (3, 35)  # the first release with RETURNING and DROP COLUMN


class Depth(StrEnum):
    """How much of a file is checked. Each is a statement that gives the one row "ok" on a sound file."""

    SCHEMA = "SELECT 'ok' FROM sqlite_master LIMIT 1"
    PAGES = "PRAGMA quick_check(1)"
    INDEXES = "PRAGMA integrity_check(1)"  # every page, and whether each index agrees with its table


def require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST:
        found, needed = (".".join(map(str, each)) for each in (sqlite3.sqlite_version_info, OLDEST))
        raise Misconfigured(
            f"this Python has SQLite {found}, and reconiq needs {needed} or later; "
            "use a newer Python or system, or set database.url to a PostgreSQL server"
        )


def prepare(connection: Any, _: object) -> None:
    connection.isolation_level = None  # `Database.write` begins its own transactions
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")


def means_damage(error: BaseException | None) -> bool:
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_sound(path: Path, depth: Depth = Depth.INDEXES) -> bool:
    """Whether the file's structure is whole.

    The connection is a new one, because an older one's cache may still hold sound copies of damaged pages.
    """
    try:
        with closing(
            sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=30)
        ) as connection:
            return connection.execute(depth).fetchall() == [("ok",)]
    except sqlite3.DatabaseError as error:
        if means_damage(error):
            return False
        raise
