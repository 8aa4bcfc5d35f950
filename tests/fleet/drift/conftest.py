import pytest

from tests.databases import new_sqlite
from tests.fleet.drift.exams import Fleet


@pytest.fixture
def new_fleet(tmp_path_factory):
    databases = []

    def make(**settings):
        databases.append(new_sqlite(tmp_path_factory.mktemp("fleet") / "results.db"))
        return Fleet(databases[-1], **settings)

    yield make
    for database in databases:
        database.close()


@pytest.fixture
def fleet(new_fleet):
    return new_fleet()
