"""Emptying the spool, and making sure that nothing in it has been forgotten."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from reconiq import logs
from reconiq.database.engine import Database
from reconiq.database.schema import now
from reconiq.errors import InvalidInput
from reconiq.fleet import outbox
from reconiq.fleet.exam_tables import exam_series
from reconiq.fleet.exams import ExamSeries
from reconiq.fleet.tables import results
from reconiq.pacs.arrivals import Arrivals
from reconiq.pacs.backlog import State
from reconiq.pacs.handlers.images import Images
from reconiq.pacs.settings import SpoolSettings
from reconiq.pacs.spool import Spool
from reconiq.pacs.tables import series
from reconiq.reading import routing

log = logs.get_logger(__name__)


class Retention:
    """Every worker may run it: each step can be repeated, or cut short, without harm."""

    def __init__(self, database: Database, spool: Spool, settings: SpoolSettings, quiet: timedelta) -> None:
        self._database, self._spool = database, spool
        self._arrivals = Arrivals(database, quiet)
        self._kept_for = {
            State.DONE: timedelta(hours=settings.retention_hours),
            State.QUARANTINED: timedelta(days=settings.quarantine_days),
        }

    def purge_next(self) -> bool:
        """Delete the images of one series whose retention time is over and whose reports have all gone.

        Returns whether there was such a series.
        """
        expired = [
            (series.c.state == state) & (series.c.due_at <= now() - time)
            for state, time in self._kept_for.items()
        ]
        reports = sa.select(results.c.series_uid).where(results.c.id.in_(outbox.waiting(outbox.Kind.REPORT)))
        query = sa.select(series).where(sa.or_(*expired), series.c.series_uid.not_in(reports))
        query = query.where(series.c.series_uid.not_in(_in_open_exams()))
        with self._database.read() as connection:
            row = connection.execute(query.limit(1)).first()
        if row is None:
            return False
        names = self._spool.names(row.series_uid)
        if len(names) > row.images:  # a gateway has stored an image and not yet recorded it
            self._arrivals.image(ExamSeries(None, row.series_uid), row.sender)
            return True
        unchanged = (series.c.series_uid == row.series_uid) & (series.c.due_at == row.due_at)
        with self._database.read() as connection:
            if connection.execute(query.where(unchanged)).first() is None:
                return True
        self._spool.delete(row.series_uid, names)
        with self._database.write() as connection:
            connection.execute(series.update().where(unchanged).values(state=State.PURGED, images=0))
        return True

    def adopt_strays(self) -> None:
        """Queue any series in the spool that the database does not know, as after restoring a backup."""
        held = series.c.state.in_([state for state in State if state is not State.PURGED])
        with self._database.read() as connection:
            known = connection.scalars(sa.select(series.c.series_uid).where(held)).all()
        for path in self._spool.strays(known):
            with suppress(InvalidInput):
                stray = Images().series_of(routing(path))
                self._arrivals.image(stray, sender="")
                log.info("series adopted", series_uid=stray.series_uid)


def _in_open_exams() -> sa.Select[Any]:
    """The series whose exam has one still to be scored, which may need them as its twin or lend to them."""
    pending, its_exam = series.alias(), exam_series.alias()
    return (
        sa.select(exam_series.c.series_uid)
        .join(its_exam, its_exam.c.study_uid == exam_series.c.study_uid)
        .join(pending, pending.c.series_uid == its_exam.c.series_uid)
        .where(pending.c.state.in_([State.WAITING, State.SCORING]))
    )
