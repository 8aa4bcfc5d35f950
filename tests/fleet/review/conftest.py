from tests.fleet.drift.conftest import fleet, new_fleet

__all__ = ["fleet", "new_fleet"]
