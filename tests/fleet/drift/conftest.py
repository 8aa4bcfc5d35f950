import pytest

from reconiq.database.engine import Database
from reconiq.database.migrate import migrate
from tests.fleet.drift.exams import Fleet


@pytest.fixture
def new_fleet(tmp_path_factory):
    databases = []

    def make(**settings):
        databases.append(Database(tmp_path_factory.mktemp("fleet") / "results.db"))
        migrate(databases[-1])
        return Fleet(databases[-1], **settings)

    yield make
    for database in databases:
        database.close()


@pytest.fixture
def fleet(new_fleet):
    return new_fleet()
