import pytest

from reconiq.database.engine import Database
from reconiq.database.migrate import migrate
from reconiq.ranking.store import RankingStore


@pytest.fixture
def new_store(tmp_path):
    def make(name):
        database = Database(tmp_path / f"{name}.db")
        migrate(database)
        return RankingStore(database)

    return make


@pytest.fixture
def store(new_store):
    return new_store("votes")
