import pytest

from reconiq.database.engine import Database
from reconiq.database.migrate import migrate
from tests.pacs.borrowing.exams import Site


@pytest.fixture
def site(tmp_path):
    migrate(database := Database(tmp_path / "results.db"))
    yield Site(database, tmp_path / "spool")
    database.close()


@pytest.fixture
def site_on_each_database(database, tmp_path):
    return Site(database, tmp_path / "spool")
