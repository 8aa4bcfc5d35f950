"""Scanners that have stalled: no live exam has come for much longer than is usual for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

import sqlalchemy as sa

from reconiq.database.schema import now
from reconiq.fleet import names
from reconiq.fleet.decisions import Action, decisions
from reconiq.fleet.drift.tables import arrivals
from reconiq.fleet.tables import scanners

# These constants are our own choices.
SHORTEST_SILENCE = timedelta(hours=6)
_FEWEST_EXAMS = 10  # a scanner with fewer has no rhythm yet
_MARGIN = 1.5  # a silence is a stall once it is this many times the usual longest pause
_LEARNING = timedelta(days=15)  # a history this long holds two weekends
_LONG_WEEKEND = timedelta(days=4)
_RECALLED, _MOST_RECALLED = timedelta(days=60), 10_000  # the days and the exams from which a rhythm is taken

# Every page asks for the stalls, so a silent scanner's rhythm is kept until it sends again or is merged.
_rhythms: dict[tuple[sa.URL, tuple[int, ...]], tuple[datetime, timedelta | None]] = {}


@dataclass(frozen=True)
class Stall:
    """`last_at` is when the scanner's latest live exam arrived, and `allowed` the silence that is normal for it.

    retired: someone has marked the scanner as out of use since that exam.
    """

    scanner_id: int
    scanner: str
    last_at: datetime
    allowed: timedelta
    retired: bool = False


def allowed_silence(times: Sequence[datetime]) -> timedelta | None:
    """The longest silence that is normal after exams that arrived at these times. None if they are too few.

    It rests on the second longest recent pause, so that one past outage does not excuse the next.
    """
    if len(times) < _FEWEST_EXAMS:
        return None
    times = sorted(times)
    least = SHORTEST_SILENCE if times[-1] - times[0] >= _LEARNING else _LONG_WEEKEND
    recent = [at for at in times if at >= min(times[-1] - _RECALLED, times[-_FEWEST_EXAMS])]
    return max(least, _MARGIN * sorted(later - earlier for earlier, later in pairwise(recent))[-2])


def stalled_scanners(connection: sa.Connection) -> list[Stall]:
    """The scanners that have stalled and are not marked as out of use, the longest silent first."""
    return [stall for stall in silent_scanners(connection) if not stall.retired]


def silent_scanners(connection: sa.Connection) -> list[Stall]:
    live = sa.select(arrivals.c.arrived_at).where(arrivals.c.live).order_by(arrivals.c.id.desc())
    retired = sa.select(sa.func.max(decisions.c.at)).where(
        decisions.c.action == Action.RETIRE, ~decisions.c.undone
    )
    query = sa.select(
        scanners.c.id,
        scanners.c.merged_into,
        names.SCANNER.label("name"),
        live.where(arrivals.c.scanner_id == scanners.c.id).limit(1).scalar_subquery().label("last_at"),
        retired.where(decisions.c.scanner_id == scanners.c.id).scalar_subquery().label("retired_at"),
    )
    rows = {row.id: row for row in connection.execute(query.order_by(scanners.c.id))}
    # For each scanner, this holds when each machine that is merged into it last sent an exam.
    machines: dict[int, dict[int, datetime]] = {}
    for row in (row for row in rows.values() if row.last_at):
        heir = row
        while heir.merged_into:
            heir = rows[heir.merged_into]
        machines.setdefault(heir.id, {})[row.id] = row.last_at

    stalls = []
    for scanner_id, sent in machines.items():
        scanner, ids, last_at = rows[scanner_id], tuple(sent), max(sent.values())
        if now() - last_at > SHORTEST_SILENCE:
            key = connection.engine.url, ids
            if key not in _rhythms or _rhythms[key][0] != last_at:
                times = connection.scalars(live.where(arrivals.c.scanner_id.in_(ids)).limit(_MOST_RECALLED))
                _rhythms[key] = last_at, allowed_silence(times.all())
            if (allowed := _rhythms[key][1]) and now() - last_at > allowed:
                out_of_use = bool(scanner.retired_at and scanner.retired_at > last_at)
                stalls.append(Stall(scanner_id, scanner.name, last_at, allowed, out_of_use))
    return sorted(stalls, key=lambda stall: stall.last_at)
