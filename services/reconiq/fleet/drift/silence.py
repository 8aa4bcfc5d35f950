"""Scanners that have stalled: no live exam has come for much longer than is usual for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

import sqlalchemy as sa

from reconiq.database.schema import now
from reconiq.fleet.tables import results, scanners

# These constants are our own choices.
SHORTEST_SILENCE = timedelta(hours=6)
_FEWEST_EXAMS = 10  # a scanner with fewer has no rhythm yet
_MARGIN = 1.5  # a silence is a stall once it is this many times the usual longest pause
_LEARNING = timedelta(days=15)  # a history this long holds two weekends
_LONG_WEEKEND = timedelta(days=4)


@dataclass(frozen=True)
class Stall:
    """`last_at` is when the scanner's latest live exam arrived, and `allowed` the silence that is normal for it."""

    scanner_id: int
    scanner: str
    last_at: datetime
    allowed: timedelta


def allowed_silence(arrivals: Sequence[datetime]) -> timedelta | None:
    """The longest silence that is normal after these arrivals, which are in order. None if they are too few.

    It rests on the second longest pause, so that one past outage does not excuse the next.
    """
    if len(arrivals) < _FEWEST_EXAMS:
        return None
    pauses = sorted(later - earlier for earlier, later in pairwise(arrivals))
    least = SHORTEST_SILENCE if arrivals[-1] - arrivals[0] >= _LEARNING else _LONG_WEEKEND
    return max(least, _MARGIN * pauses[-2])


def stalled_scanners(connection: sa.Connection) -> list[Stall]:
    """The scanners that have stalled, the longest silent first."""
    quiet = sa.select(scanners).where(
        scanners.c.merged_into.is_(None), scanners.c.last_scored_at < now() - SHORTEST_SILENCE
    )
    stalls = []
    for scanner in connection.execute(quiet).all():
        its = sa.select(results.c.scored_at).where(results.c.scanner_id == scanner.id)
        latest = its.where(results.c.origin == "received").order_by(results.c.dated_at.desc()).limit(2000)
        arrivals = sorted(connection.scalars(latest))
        if (allowed := allowed_silence(arrivals)) and now() - arrivals[-1] > allowed:
            stalls.append(Stall(scanner.id, scanner.name, arrivals[-1], allowed))
    return sorted(stalls, key=lambda stall: stall.last_at)
