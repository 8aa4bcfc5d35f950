"""Which received series still owe a score, who is working on them, and which have been given up on.

    waiting ─► scoring ─► done ─► purged
       ▲          │                  ▲
       └──────────┴─► quarantined ─► discarded

A new image returns a series to `waiting` from any state. Every step is one conditional UPDATE, so any
number of gateways and workers may share the table, and a job may safely be delivered twice.
A series is named by its `ExamSeries.key`.
"""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from reconiq.database.engine import Database
from reconiq.database.schema import UtcTime, now
from reconiq.errors import NotFound
from reconiq.fleet.decisions import Action, record
from reconiq.fleet.exams import KEY_JOINT, ExamSeries
from reconiq.pacs.tables import dropped, series

LEASE = timedelta(seconds=12)
"""How long a series stays with a worker that has stopped renewing its claim."""


class State(StrEnum):
    WAITING = "waiting"  # for the end of its quiet time, or for a worker
    SCORING = "scoring"
    DONE = "done"
    PURGED = "purged"  # done, and its images deleted
    QUARANTINED = "quarantined"  # its images are kept until it is retried or discarded
    DISCARDED = "discarded"  # until a worker has deleted its images


@dataclass(frozen=True)
class Claim:
    """A worker's right to score a series. It ends when the lease runs out or a late image arrives."""

    key: str
    token: str
    attempt: int
    images: int  # how many the spool held when the series was last scored, or 0 if they have been deleted
    earlier_failure: str | None


@dataclass(frozen=True)
class Counts:
    receiving: int  # still in their quiet time
    waiting: int  # complete, and waiting for a worker or to be tried again
    scoring: int
    quarantined: int
    longest_wait_s: float  # since the oldest series without a score was complete, however often it was tried


@dataclass(frozen=True)
class Entry:
    """A series' row in the backlog. `tables.series` describes the fields."""

    key: str
    state: str
    sender: str
    received_at: datetime
    attempts: int
    images: int
    reason: str | None

    @property
    def series_uid(self) -> str:
        return ExamSeries.named(self.key).series_uid


_CRASHED = "the worker died while scoring it, perhaps for lack of memory"
_KEY = series.c.series_uid.label("key")
_ENTRIES = sa.select(_KEY, *(series.c[name] for name in Entry.__annotations__ if name != "key"))
_OWED = series.c.state.in_([State.WAITING, State.SCORING])
_COMPLETE_AT = sa.func.coalesce(series.c.complete_at, series.c.received_at)


class Backlog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def due(
        self, limit: int, *, overdue: timedelta = timedelta(0), held_back: Collection[int] = ()
    ) -> list[sa.Row[Any]]:
        """The series that a worker could claim now, the longest due first.

        A series whose last worker died is left out if its number of attempts is in `held_back`.
        """
        query = sa.select(_KEY, series.c.dispatched).order_by(series.c.due_at).limit(limit)
        with self._database.read() as connection:
            return list(connection.execute(query.where(_due(now() - overdue, held_back))))

    def mark_dispatched(self, key: str) -> None:
        self._update(series.c.series_uid == key, dispatched=True)

    def claim(self, key: str, *, retries: bool = True, held_back: Collection[int] = ()) -> Claim | None:
        """Take a series if it is still due and, without `retries`, only if this is its first attempt.

        The attempt is counted before it is made, in case it kills the worker.
        """
        this, token = series.c.series_uid == key, secrets.token_hex(8)
        with self._database.write() as connection:
            due = sa.select(series).where(this, _due(now(), held_back)).with_for_update()
            if (row := connection.execute(due).first()) is None or (row.attempts and not retries):
                return None
            taken = {"claim": token, "attempts": row.attempts + 1, "due_at": now() + LEASE}
            connection.execute(
                series.update().where(this).values(state=State.SCORING, dispatched=False, **taken)
            )
        failure = _CRASHED if row.state == State.SCORING else row.reason
        return Claim(key, token, row.attempts + 1, row.images, failure)

    def renew(self, claim: Claim) -> bool:
        return self._update(_held(claim), due_at=now() + LEASE)

    def finish(self, claim: Claim, images: int, note: str | None = None) -> None:
        self._release(claim, State.DONE, due_at=now(), images=images, reason=note)

    def postpone(self, claim: Claim, reason: str, wait: timedelta, *, counted: bool = True) -> None:
        attempts = claim.attempt if counted else claim.attempt - 1
        self._release(claim, State.WAITING, due_at=now() + wait, reason=reason, attempts=attempts)

    def quarantine(self, claim: Claim, images: int, reason: str) -> None:
        self._release(claim, State.QUARANTINED, due_at=now(), images=images, reason=reason)

    def retry(self, key: str, *, by: str | None = None) -> None:
        """Give a quarantined series a fresh set of attempts."""
        self._leave_quarantine(key, Action.RETRY, by, state=State.WAITING, attempts=0, reason=None)

    def discard(self, key: str, *, by: str | None = None) -> None:
        """Give up on a quarantined series. Its reason stays, and a worker deletes its images at once."""
        self._leave_quarantine(key, Action.DISCARD, by, state=State.DISCARDED)

    def quarantined(self, limit: int = 200) -> list[Entry]:
        """The series in quarantine, starting with the one that was put there last."""
        query = _ENTRIES.where(series.c.state == State.QUARANTINED).order_by(series.c.due_at.desc())
        with self._database.read() as connection:
            return [Entry(*row) for row in connection.execute(query.limit(limit))]

    def entry(self, key: str) -> Entry | None:
        with self._database.read() as connection:
            row = connection.execute(_ENTRIES.where(series.c.series_uid == key)).first()
            return Entry(*row) if row else None

    def counts(self) -> Counts:
        moment = now()
        complete = _OWED & (moment >= _COMPLETE_AT)
        leased = (series.c.state == State.SCORING) & (series.c.due_at > moment)
        totals = sa.select(
            sa.func.count().filter(_OWED, ~complete, ~leased),
            sa.func.count().filter(complete, ~leased),
            sa.func.count().filter(leased),
            sa.func.count().filter(series.c.state == State.QUARANTINED),
            sa.type_coerce(sa.func.min(_COMPLETE_AT).filter(complete), UtcTime),
        ).where(series.c.state.in_([State.WAITING, State.SCORING, State.QUARANTINED]))
        with self._database.read() as connection:
            receiving, waiting, scoring, quarantined, oldest = connection.execute(totals).one()
        return Counts(receiving, waiting, scoring, quarantined, (moment - (oldest or moment)).total_seconds())

    def holdup(self) -> str | None:
        """Why the series that was last put off could not be scored, if one is waiting to be tried again."""
        put_off = (series.c.state == State.WAITING) & (series.c.due_at > _COMPLETE_AT)
        query = sa.select(series.c.reason).where(put_off).order_by(series.c.due_at.desc()).limit(1)
        with self._database.read() as connection:
            return connection.scalar(query)

    def dropped(self) -> dict[str, int]:
        """How many objects were accepted and not kept, by the name of their SOP class."""
        with self._database.read() as connection:
            return {row.kind: row.objects for row in connection.execute(sa.select(dropped).order_by("kind"))}

    def _release(self, claim: Claim, state: State, **values: object) -> None:
        self._update(_held(claim), state=state, claim=None, **values)

    def _leave_quarantine(self, key: str, action: Action, by: str | None, **values: object) -> None:
        this = _named(key) & (series.c.state == State.QUARANTINED)
        moment = now()
        leave = series.update().where(this).values(due_at=moment, complete_at=moment, **values)
        with self._database.write() as connection:
            if not (key.isprintable() and connection.execute(leave).rowcount):
                raise NotFound("that series is not in quarantine")
            verb = "Retried" if action is Action.RETRY else "Discarded"
            record(connection, action, f"{verb} the quarantined series {key}", by)

    def _update(self, where: sa.ColumnElement[bool], **values: object) -> bool:
        with self._database.write() as connection:
            return connection.execute(series.update().where(where).values(**values)).rowcount > 0


def _due(moment: datetime, held_back: Collection[int]) -> sa.ColumnElement[bool]:
    suspect = (series.c.state == State.SCORING) & series.c.attempts.in_(held_back)
    return _OWED & (series.c.due_at <= moment) & ~suspect


def _named(key: str) -> sa.ColumnElement[bool]:
    """Matches a series by its key or, in whichever study, by its Series Instance UID alone."""
    return (series.c.series_uid == key) | series.c.series_uid.startswith(key + KEY_JOINT, autoescape=True)


def _held(claim: Claim) -> sa.ColumnElement[bool]:
    """Matches the series only while the claim stands. A late image, or another worker's claim, ends it."""
    return (series.c.series_uid == claim.key) & (series.c.claim == claim.token)
