"""A `database` fixture that is SQLite and then PostgreSQL, each empty and migrated."""

import tempfile
from functools import cache
from pathlib import Path

import pytest

from reconiq.database.engine import Database
from reconiq.database.migrate import migrate
from tests.servers import postgresql


@cache
def _empty_file():
    with tempfile.TemporaryDirectory() as folder:
        migrate(database := Database(Path(folder, "empty.db")))
        database.close()
        return database.file.read_bytes()


def new_sqlite(path):
    """An empty SQLite database. It is a copy of one that was migrated once, since migrating takes 0.3 s."""
    with path.open("xb") as file:
        file.write(_empty_file())
    return Database(path)


@pytest.fixture(scope="session")
def postgresql_server():
    with postgresql() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    if request.param == "postgresql":
        location = request.getfixturevalue("postgresql_server").url
        with (earlier := Database(location)).write() as connection:
            connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        earlier.close()
        migrate(opened := Database(location))
    else:
        opened = new_sqlite(tmp_path / "reconiq.db")
    yield opened
    opened.close()
