"""The reports that were given up on. One whose result has been replaced no longer counts."""

from typing import Any

import sqlalchemy as sa

from reconiq.database.engine import Database
from reconiq.fleet.exams import ExamSeries
from reconiq.fleet.outbox import Kind, owe_again
from reconiq.fleet.outbox_tables import undelivered
from reconiq.fleet.query import of_series
from reconiq.fleet.tables import results

_REPORTS = (
    sa.select(results.c.id, results.c.series_uid, undelivered.c.given_up_at, undelivered.c.reason)
    .join_from(undelivered, results, results.c.id == undelivered.c.subject_id)
    .where(undelivered.c.kind == Kind.REPORT, results.c.current)
)


class UndeliveredReports:
    def __init__(self, database: Database) -> None:
        self._database = database

    def count(self) -> int:
        with self._database.read() as connection:
            return connection.execute(_REPORTS.with_only_columns(sa.func.count())).scalar_one()

    def latest(self, limit: int = 200) -> list[sa.Row[Any]]:
        with self._database.read() as connection:
            return list(connection.execute(_REPORTS.order_by(undelivered.c.given_up_at.desc()).limit(limit)))

    def reason(self, result_id: int) -> str | None:
        with self._database.read() as connection:
            row = connection.execute(_REPORTS.where(results.c.id == result_id)).first()
        return row.reason if row else None

    def retry(self, series: ExamSeries, images: int) -> None:
        """Queue a series' undelivered reports again, once the spool's count of `images` is enough for them."""
        whole = _REPORTS.where(of_series(series.study_uid, series.series_uid), results.c.images <= images)
        with self._database.read() as connection:  # Most series have none, and so need no write lock.
            rows = connection.execute(whole).all()
        for row in rows:
            with self._database.write() as connection:
                owe_again(connection, Kind.REPORT, row.id)
