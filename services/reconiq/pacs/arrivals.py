"""Recording that images have arrived, with few commits.

The database records only that a series needs scoring, from when, and in which exam. The spool knows which
images it has. That saves commits in two ways. Senders that arrive together share one. And each commit sets
the series' due time a little later than the quiet time requires, so images within that slack need none.
"""

import threading
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import sqlalchemy as sa

from reconiq.database.engine import Database, upsert
from reconiq.database.schema import now
from reconiq.fleet import exams
from reconiq.fleet.exams import ExamSeries
from reconiq.pacs import tables
from reconiq.pacs.backlog import State

PATIENCE_S = 10  # how long a sender waits for a locked database before it is told to try again later
_LONGEST_SLACK = timedelta(seconds=1)  # the most by which saving commits may delay a series' scoring


@dataclass
class _Batch:
    senders: dict[ExamSeries, str] = field(default_factory=dict)
    dropped: Counter[str] = field(default_factory=Counter)
    committed: Future[None] = field(default_factory=Future)


class Arrivals:
    """Each method returns once the record is on disk, or raises `Unavailable`."""

    def __init__(self, database: Database, quiet: timedelta) -> None:
        self._database, self._quiet = database, quiet
        self._slack = min(quiet / 4, _LONGEST_SLACK)
        self._covered_until: dict[ExamSeries, datetime] = {}  # when the slack of its last commit ends
        self._batch = _Batch()
        self._restart: sa.Insert | None = None  # kept, because building it takes longer than running it
        self._joining, self._writing = threading.Lock(), threading.Lock()

    def image(self, series: ExamSeries, sender: str) -> None:
        """Start the series' quiet time again, whatever state it was in. The image must be in the spool."""
        if (until := self._covered_until.get(series)) and until - self._slack <= now() < until:
            return
        with self._joining:
            batch = self._batch
            batch.senders[series] = sender
        self._commit(batch)

    def dropped_object(self, label: str) -> None:
        with self._joining:
            batch = self._batch
            batch.dropped[label] += 1
        self._commit(batch)

    def _commit(self, batch: _Batch) -> None:
        """The first thread to get the lock writes the whole batch, and the others share its outcome."""
        with self._writing:
            if not batch.committed.done():
                with self._joining:
                    self._batch = _Batch()
                try:
                    with self._database.write(patience_s=PATIENCE_S) as connection:
                        self._write(connection, batch, moment := now())
                    fresh = {each: until for each, until in self._covered_until.items() if until > moment}
                    self._covered_until = fresh | dict.fromkeys(batch.senders, moment + self._slack)
                    batch.committed.set_result(None)
                except Exception as error:
                    batch.committed.set_exception(error)
        batch.committed.result()

    def _write(self, connection: sa.Connection, batch: _Batch, moment: datetime) -> None:
        complete_at = moment + self._slack + self._quiet
        restarted = {
            "state": State.WAITING,
            "received_at": moment,
            "complete_at": complete_at,
            "due_at": complete_at,
            "dispatched": False,
            "claim": None,
            "attempts": 0,
        }
        # Each table's rows are written in the order of its key, so that two gateways cannot deadlock.
        for series in sorted(batch.senders, key=lambda each: (each.study_uid or "", each.series_uid)):
            exams.enter(connection, series)
        if self._restart is None:
            new = upsert(connection, tables.series).values(images=0)
            changes = {name: new.excluded[name] for name in (*restarted, "sender")}
            self._restart = new.on_conflict_do_update(index_elements=["series_uid"], set_=changes)
        for series in sorted(batch.senders, key=lambda each: each.key):
            whose = {"series_uid": series.key, "study_uid": series.study_uid, "sender": batch.senders[series]}
            connection.execute(self._restart, restarted | whose)
        for label, count in sorted(batch.dropped.items()):
            new = upsert(connection, tables.dropped).values(kind=label, objects=count)
            more = {"objects": tables.dropped.c.objects + count}
            connection.execute(new.on_conflict_do_update(index_elements=["kind"], set_=more))
