import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.databases import database, postgresql_server  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_collection():
    gc.disable()


def pytest_collection_finish():
    """Exempt what the imports made from garbage collection, which would otherwise search it again and again."""
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session")
def data():
    """The folder of public scans, which is not part of the project."""
    folder = Path(os.environ.get("RECONIQ_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no real scans: set RECONIQ_TEST_DATA")
    return folder
