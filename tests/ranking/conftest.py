import pytest
from typer.testing import CliRunner

from reconiq.cli.votes import app
from reconiq.ranking.store import RankingStore
from tests.databases import new_sqlite


@pytest.fixture
def new_store(tmp_path):
    def make(name):
        return RankingStore(new_sqlite(tmp_path / f"{name}.db"))

    return make


@pytest.fixture
def store(new_store):
    return new_store("votes")


@pytest.fixture
def votes(tmp_path, store):
    """Runs `reconiq votes` on the store named "reconiq"."""

    def run(*arguments, input=None):
        line = [*map(str, arguments), "--data-dir", str(tmp_path)]
        return CliRunner().invoke(app, line, input=input, catch_exceptions=False)

    return run
