import pytest

from tests.databases import new_sqlite
from tests.pacs.borrowing.exams import Site


@pytest.fixture
def site(tmp_path):
    database = new_sqlite(tmp_path / "results.db")
    yield Site(database, tmp_path / "spool")
    database.close()


@pytest.fixture
def site_on_each_database(database, tmp_path):
    return Site(database, tmp_path / "spool")
