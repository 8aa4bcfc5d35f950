"""Emptying the spool, and making sure that nothing in it has been forgotten."""

from contextlib import suppress
from datetime import timedelta

import sqlalchemy as sa

from reconiq import logs
from reconiq.database.engine import Database
from reconiq.database.schema import now
from reconiq.errors import InvalidInput
from reconiq.fleet.exams import ExamSeries
from reconiq.pacs.arrivals import Arrivals
from reconiq.pacs.backlog import State
from reconiq.pacs.handlers.images import Images
from reconiq.pacs.refiling import refile
from reconiq.pacs.reports.keeping import Covers
from reconiq.pacs.settings import SpoolSettings
from reconiq.pacs.spool import Spool
from reconiq.pacs.tables import series
from reconiq.reading import routing

log = logs.get_logger(__name__)
_AT_ONCE = 100  # images deleted in one transaction, which other senders may have to wait for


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
        """Delete the images of one series that is discarded, or whose retention time is over.

        Returns whether there was such a series.
        """
        expired = [
            (series.c.state == state) & (series.c.due_at <= now() - time)
            for state, time in self._kept_for.items()
        ]
        unneeded = sa.or_(*expired) & ~_is_in_an_open_exam()
        query = sa.select(series).where(unneeded | (series.c.state == State.DISCARDED))
        with self._database.read() as connection:
            row = connection.execute(query.limit(1)).first()
        if row is None:
            return False
        its, names = ExamSeries.named(row.series_uid), self._spool.names(row.series_uid)
        if len(names) > row.images:  # a gateway has stored an image and not yet recorded it
            self._arrivals.image(its, row.sender)
            return True
        Covers(self._database, self._spool).recover(its)
        unchanged = (series.c.series_uid == row.series_uid) & (series.c.due_at == row.due_at)
        for start in range(0, len(names), _AT_ONCE):
            # The row is locked meanwhile. A gateway writes it before it replaces an image, so no correction is lost.
            with self._database.write() as connection:
                if connection.execute(query.where(unchanged).with_for_update(of=series)).first() is None:
                    return True
                self._spool.delete(row.series_uid, names[start : start + _AT_ONCE])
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
                refile(stray.series_uid, self._spool, self._database)
                self._arrivals.image(stray, sender="")
                log.info("series adopted", series_uid=stray.series_uid)


def _is_in_an_open_exam() -> sa.ColumnElement[bool]:
    """Matches a series whose exam has one still to be scored, which may need it as its twin or lend to it."""
    pending = series.alias()
    return sa.exists().where(
        pending.c.state.in_([State.WAITING, State.SCORING]), pending.c.study_uid == series.c.study_uid
    )
