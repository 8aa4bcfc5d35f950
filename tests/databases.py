"""A `database` fixture that is SQLite and then PostgreSQL, each empty and migrated."""

import pytest

from reconiq.database.engine import Database
from reconiq.database.migrate import migrate
from tests.servers import postgresql


@pytest.fixture(scope="session")
def postgresql_server():
    with postgresql() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    location = tmp_path / "reconiq.db"
    if request.param == "postgresql":
        location = request.getfixturevalue("postgresql_server").url
        with (earlier := Database(location)).write() as connection:
            connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        earlier.close()
    migrate(opened := Database(location))
    yield opened
    opened.close()
