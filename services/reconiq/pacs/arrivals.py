"""Recording that images have arrived, in as few commits as will do.

The record is of the series: that it owes a score, and not before when. The spool says which images it has.
So senders that arrive together share a commit, and a commit that grants a little more than the quiet time
also covers the images that follow within that slack.
"""

import threading
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import sqlalchemy as sa

from reconiq.database.engine import Database, upsert
from reconiq.database.schema import now
from reconiq.pacs.backlog import State
from reconiq.pacs.tables import dropped, series


@dataclass
class _Batch:
    senders: dict[str, str] = field(default_factory=dict)  # by series UID
    dropped: Counter[str] = field(default_factory=Counter)
    committed: Future[None] = field(default_factory=Future)


class Arrivals:
    """Each method returns once the record is on disk, or raises `Unavailable`."""

    def __init__(self, database: Database, quiet: timedelta) -> None:
        self._database, self._quiet = database, quiet
        self._slack = min(quiet / 4, timedelta(seconds=1))
        self._covered_until: dict[str, datetime] = {}  # by series UID
        self._batch = _Batch()
        self._joining, self._writing = threading.Lock(), threading.Lock()

    def image(self, series_uid: str, sender: str) -> None:
        """Start the series' quiet time again, whatever state it was in. Its image must be in the spool."""
        if (until := self._covered_until.get(series_uid)) and until - self._slack <= now() < until:
            return
        with self._joining:
            batch = self._batch
            batch.senders[series_uid] = sender
        self._commit(batch)

    def other_object(self, kind: str) -> None:
        with self._joining:
            batch = self._batch
            batch.dropped[kind] += 1
        self._commit(batch)

    def _commit(self, batch: _Batch) -> None:
        """The first to get its turn writes the whole batch, and the others take its outcome."""
        with self._writing:
            if not batch.committed.done():
                with self._joining:
                    self._batch = _Batch()
                try:
                    with self._database.write() as connection:
                        self._write(connection, batch, moment := now())
                    fresh = {uid: until for uid, until in self._covered_until.items() if until > moment}
                    self._covered_until = fresh | dict.fromkeys(batch.senders, moment + self._slack)
                    batch.committed.set_result(None)
                except Exception as error:
                    batch.committed.set_exception(error)
        batch.committed.result()

    def _write(self, connection: sa.Connection, batch: _Batch, moment: datetime) -> None:
        restarted = {
            "state": State.WAITING,
            "received_at": moment,
            "due_at": moment + self._slack + self._quiet,
            "dispatched": False,
            "claim": None,
            "attempts": 0,
        }
        # In sorted order, so that two gateways lock rows in the same order.
        for series_uid, sender in sorted(batch.senders.items()):
            values = restarted | {"sender": sender}
            new = upsert(connection, series).values(series_uid=series_uid, images=0, **values)
            connection.execute(new.on_conflict_do_update(index_elements=["series_uid"], set_=values))
        for kind, count in sorted(batch.dropped.items()):
            new = upsert(connection, dropped).values(kind=kind, objects=count)
            more = {"objects": dropped.c.objects + count}
            connection.execute(new.on_conflict_do_update(index_elements=["kind"], set_=more))
