from datetime import UTC, datetime

import pytest

from reconiq.fleet.drift import silence


@pytest.fixture(autouse=True)
def no_time_has_passed(monkeypatch):
    """A release's files stay as they are, so by today's clock all their scanners have stalled."""
    monkeypatch.setattr(silence, "now", lambda: datetime(2000, 1, 1, tzinfo=UTC))
