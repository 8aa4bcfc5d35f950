"""Dating exams by their order of arrival, when the scanner's clock disagrees with it.

A chart is in order of acquisition, so exams from a clock that has gone back would hide in its past, and could even
enter its baseline. Priors are also dated in the past, but their dates are scattered, whereas a wrong clock gives a
*run* of exams whose dates follow one another. Such a run is redated, and is then live.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import pairwise, takewhile
from typing import Any

import sqlalchemy as sa

from reconiq.fleet.drift.headers import day
from reconiq.fleet.drift.tables import arrivals

# These constants are our own choices.
_RUN = 4  # exams in a run that shows a clock to be wrong
_STEADY_OF = 6  # a scanner was sending in order if `_RUN` of this many exams were each its newest
_RECALLED = 14  # earlier arrivals that are searched for a run
_MOST_OVERTAKING = 50  # an exam that is scored after more later arrivals than this counts as the latest
_JITTER = timedelta(hours=1)  # exams may overtake one another by this much, and summer time ends by this much
_LONGEST_GAP = timedelta(days=3)  # between the dates in a run, beyond the time between their arrivals
_ZONES = timedelta(hours=15)  # no time zone is this far ahead of a node that runs in UTC
_DAY = timedelta(days=1)
_NEXT = timedelta(seconds=1)


class Standing(StrEnum):
    NEWEST = "newest"  # dated after every exam that came before it
    NEAR = "near"  # dated just before the newest
    LATE = "late"  # dated well before the newest, like a prior
    REDATED = "redated"


@dataclass(frozen=True)
class Arrival:
    """An exam that a scanner sent. `arrived_at` has a zone. `placed_at` is its time on the charts."""

    id: int
    scanner_id: int
    exam: str
    arrived_at: datetime
    stated_at: datetime
    placed_at: datetime
    standing: Standing
    live: bool
    doubt: str | None

    @property
    def age(self) -> timedelta:
        return _local(self.arrived_at) - self.stated_at


def plausible(stated_at: datetime | None, arrived_at: datetime) -> datetime:
    """The stated time or, if there is none or it lies in the future, the time of arrival."""
    here = _local(arrived_at)
    return stated_at if stated_at and stated_at <= here + _DAY else here


def find(connection: sa.Connection, scanner_id: int, exam: str) -> Arrival | None:
    rows = connection.execute(sa.select(arrivals).where(arrivals.c.exam == exam))
    return next((Arrival(*row) for row in rows if row.scanner_id == scanner_id), None)


def enter(
    connection: sa.Connection,
    scanner_id: int,
    exam: str,
    stated_at: datetime | None,
    arrived_at: datetime,
    live_for: timedelta,
) -> tuple[Arrival, list[Arrival]]:
    """Record a new exam. Return it, and the other exams whose time on the charts it has changed.

    Workers finish in any order, so the exams that arrived later but were scored sooner are entered again after it.
    """
    latest = sa.select(arrivals).where(arrivals.c.scanner_id == scanner_id).order_by(arrivals.c.id.desc())
    recorded = [Arrival(*row) for row in connection.execute(latest.limit(_MOST_OVERTAKING + 1))]
    overtaking = list(takewhile(lambda each: each.arrived_at > arrived_at, recorded))[::-1]
    if len(overtaking) > _MOST_OVERTAKING:
        overtaking = []
    if overtaking:
        connection.execute(arrivals.delete().where(arrivals.c.id.in_([each.id for each in overtaking])))

    ahead = stated_at and stated_at > _local(arrived_at) + _ZONES
    doubt = _doubt(stated_at, arrived_at, "before it was made") if stated_at and ahead else None
    entries = [(exam, plausible(stated_at, arrived_at), arrived_at, doubt)]
    for each in overtaking:
        # Only the doubt about a date in the future is kept. Any other follows from the order, and is found again.
        early = each.age <= timedelta(0) and each.standing != Standing.REDATED
        entries.append((each.exam, each.stated_at, each.arrived_at, each.doubt if early else None))
    entered: dict[str, Arrival] = {}
    for entry in entries:
        new, changed = _append(connection, scanner_id, *entry, live_for)
        entered |= {each.exam: each for each in (*changed, new)}
    for each in overtaking:
        if replace(entered[each.exam], id=each.id) == each:
            del entered[each.exam]
    return entered.pop(exam), list(entered.values())


def _append(
    connection: sa.Connection,
    scanner_id: int,
    exam: str,
    at: datetime,
    arrived_at: datetime,
    doubt: str | None,
    live_for: timedelta,
) -> tuple[Arrival, list[Arrival]]:
    """Record an exam that is dated `at` as the scanner's latest arrival. Return it, and those that it redated."""
    its = arrivals.c.scanner_id == scanner_id
    latest = sa.select(arrivals).where(its).order_by(arrivals.c.id.desc())
    recent = [Arrival(*row) for row in connection.execute(latest.limit(_RECALLED))][::-1]
    newest, last_redated = (
        connection.scalar(
            sa.select(sa.func.max(arrivals.c.placed_at)).where(its, arrivals.c.standing == standing)
        )
        or datetime.min
        for standing in (Standing.NEWEST, Standing.REDATED)
    )
    behind = len(recent)  # the index from which the recent exams are all dated well before the newest
    while behind and recent[behind - 1].standing in (Standing.LATE, Standing.REDATED):
        behind -= 1
    redating = any(each.standing == Standing.REDATED for each in recent[behind:])

    standing = Standing.NEWEST if at >= newest else Standing.LATE
    if standing is Standing.LATE and newest - at <= _JITTER and not redating:
        standing = Standing.NEAR
    # Exams with one and the same time are kept in their order of arrival.
    placed_at = max([at, *(each.placed_at + _NEXT / 1000 for each in recent if each.stated_at == at)])
    old = _local(arrived_at) - at > live_for
    new = Arrival(0, scanner_id, exam, arrived_at, at, placed_at, standing, not old, doubt)

    late, changed = standing is Standing.LATE, []
    run = _run(recent[behind:] if late else recent, new)
    in_order = [each for each in recent[:behind][-_STEADY_OF:] if each.standing == Standing.NEWEST]
    steady = len(in_order) >= _RUN
    orderly = late and steady and not _is_shuffled(run, recent)
    if (late or old) and (
        any(each.standing == Standing.REDATED for each in run)
        or (len(run) >= _RUN and (_keeps_time(run) or (orderly and _follows_on(run, in_order))))
    ):
        *changed, new = _redated(run, max(newest, last_redated))
    elif old and standing is Standing.NEWEST and steady and new.age <= 2 * live_for:
        # This may be a slow clock or a slow PACS. Either way, there is no later news of the scanner.
        new = replace(new, live=True, doubt=_doubt(at, arrived_at, f"{new.age.days} days later"))
    elif redating and not late:
        changed = _restored(connection, latest, new, live_for)

    for each in changed:
        connection.execute(arrivals.update().where(arrivals.c.id == each.id).values(asdict(each)))
    connection.execute(
        arrivals.insert(), {name: value for name, value in asdict(new).items() if name != "id"}
    )
    return new, changed


def _run(earlier: Sequence[Arrival], last: Arrival) -> list[Arrival]:
    """The arrivals whose dates lead up to that of `last`, which ends the list."""
    run = [last]
    for each in reversed(earlier):
        gap = run[0].stated_at - each.stated_at
        if -_JITTER <= gap <= _LONGEST_GAP + (run[0].arrived_at - each.arrived_at):
            run.insert(0, each)
    return run


def _keeps_time(run: Sequence[Arrival]) -> bool:
    """Whether exams arrive at about the pace of their dates. A batch of past exams comes much faster."""
    dates = [each.stated_at for each in run[-_RUN:]]
    elapsed = run[-1].arrived_at - run[-_RUN:][0].arrived_at
    return timedelta(0) < max(dates) - min(dates) <= 2 * elapsed + timedelta(minutes=1)


def _follows_on(run: Sequence[Arrival], before: Sequence[Arrival]) -> bool:
    """Whether a run's dates rise as closely as those before it did. Stragglers leave wider gaps."""
    gaps, usual = ([b.stated_at - a.stated_at for a, b in pairwise(each)] for each in (run[-_RUN:], before))
    return run[-1].stated_at > run[-_RUN].stated_at and max(gaps) <= 2 * max(usual)


def _is_shuffled(run: Sequence[Arrival], recent: Sequence[Arrival]) -> bool:
    """Whether other exams of the run's own days came late too. Some dates in a shuffled batch rise by chance."""
    first, last = run[0].stated_at - _LONGEST_GAP, run[-1].stated_at + _LONGEST_GAP
    others = (each for each in recent if each.standing == Standing.LATE and each not in run)
    return any(first <= each.stated_at <= last for each in others)


def _redated(run: Sequence[Arrival], front: datetime) -> list[Arrival]:
    """Those of a run that are not yet redated, placed after `front`.

    A clock that went back by less than a day will catch up, so its exams wait just after `front` until it does.
    """
    placed = []
    for each in run:
        if each.standing != Standing.REDATED:
            far = each.standing != Standing.LATE or front - each.stated_at > _DAY
            front = max(front + _NEXT, _local(each.arrived_at) if far else front)
            why = (
                "after exams with later dates"
                if each.standing == Standing.LATE
                else f"{each.age.days} days later"
            )
            doubt = _doubt(each.stated_at, each.arrived_at, why) + " It is charted in its order of arrival."
            placed.append(replace(each, placed_at=front, standing=Standing.REDATED, live=True, doubt=doubt))
    return placed


def _restored(
    connection: sa.Connection, latest: sa.Select[Any], new: Arrival, live_for: timedelta
) -> list[Arrival]:
    """The latest redated exams with their own dates again, if they have turned out to be a batch of past exams.

    That is so if they came faster than they were made, and the scanner's dates have now leapt back to the present.
    """
    believed = arrivals.c.standing.in_([Standing.NEWEST, Standing.NEAR])
    last_believed = connection.scalar(latest.with_only_columns(arrivals.c.id).where(believed).limit(1)) or 0
    since = latest.where(arrivals.c.id > last_believed, arrivals.c.standing == Standing.REDATED)
    run = [Arrival(**row._asdict()) for row in connection.execute(since)][::-1]
    *gaps, leap = (later.stated_at - earlier.stated_at for earlier, later in pairwise([*run, new]))
    if _keeps_time(run) or leap <= 2 * max(gaps, default=leap):
        return []
    return [
        replace(each, placed_at=each.stated_at, standing=Standing.LATE, live=each.age <= live_for, doubt=None)
        for each in run
    ]


def _doubt(stated_at: datetime, arrived_at: datetime, why: str) -> str:
    dated, arrived = (f"{day(at)}, {at:%H:%M}" for at in (stated_at, _local(arrived_at)))
    return f"The latest exam is dated {dated}, but arrived on {arrived}, {why}."


def _local(at: datetime) -> datetime:
    return at.astimezone().replace(tzinfo=None)
