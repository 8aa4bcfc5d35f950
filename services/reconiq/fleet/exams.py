"""Exams: each is one DICOM study, and owns the series that came for it and their results.

A series joins its exam when its first object arrives or its first result is stored, whichever is sooner.
So an exam may have series that are not scored yet, and it need have no images at all.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Self

import sqlalchemy as sa

from reconiq.database.engine import upsert
from reconiq.database.schema import now
from reconiq.fleet.dose.query import exam_dose, read_exams, select_exams
from reconiq.fleet.dose.records import ExamDose
from reconiq.fleet.exam_tables import exam_series, exams
from reconiq.fleet.query import Query
from reconiq.fleet.result import Result

if TYPE_CHECKING:
    from reconiq.fleet.store import ResultStore

IMAGES = "images"
"""The kind of series that holds CT or MR images, and so the only kind that has results."""

DOSE = "dose"
"""The kind of series that holds dose reports."""

KEY_JOINT = " in "


@dataclass(frozen=True)
class ExamSeries:
    study_uid: str | None  # None if its objects name no study, in which case it belongs to no exam
    series_uid: str
    kind: str = IMAGES

    @property
    def key(self) -> str:
        """Its name in the backlog and the spool. Faulty senders use one Series Instance UID in several studies."""
        return f"{self.series_uid}{KEY_JOINT}{self.study_uid}" if self.study_uid else self.series_uid

    @classmethod
    def named(cls, key: str) -> Self:
        series_uid, _, study_uid = key.partition(KEY_JOINT)
        return cls(study_uid or None, series_uid)


@dataclass(frozen=True)
class Exam:
    study_uid: str
    first_seen_at: datetime
    series: list[ExamSeries]  # of every kind, scored or not, in order of UID
    results: list[Result]  # the current ones, without their evidence, in order of acquisition
    dose: ExamDose | None  # None until it has a result or a dose report


class Exams:
    def __init__(self, store: "ResultStore") -> None:
        self._store = store

    def get(self, study_uid: str | None) -> Exam | None:
        """The exam of this study, or None if the study is unknown or unnamed."""
        query = sa.select(exam_series, exams.c.first_seen_at).join(exams).order_by(exam_series.c.series_uid)
        with self._store.database.read() as connection:
            rows = connection.execute(query.where(exams.c.study_uid == study_uid)).all()
            if not rows:
                return None
            dose = exam_dose(connection, rows[0].study_uid)
        series = [ExamSeries(row.study_uid, row.series_uid, row.kind) for row in rows]
        results = list(self._store.find(Query(study_uid=study_uid)))
        return Exam(rows[0].study_uid, rows[0].first_seen_at, series, results, dose)

    def page(
        self, query: Query, *, limit: int = 50, after: str | None = None, newest_first: bool = True
    ) -> list[ExamDose]:
        """The exams that have a result or a dose report, by date. `after` is the previous page's last study UID."""
        accession_hash = self._store.sought_hash(query)
        with self._store.database.read() as connection:
            matches = select_exams(connection, query, accession_hash, after, newest_first)
            return read_exams(connection, matches.limit(limit))

    def find(self, query: Query) -> Iterator[ExamDose]:
        """Every match, the first acquired first, in bounded memory."""
        after = None
        while page := self.page(query, limit=1000, after=after, newest_first=False):
            yield from page
            after = page[-1].study_uid

    def of_series(self, series_uid: str) -> Exam | None:
        """The exam that owns this series, or None unless exactly one does."""
        return self.get(self.study_of(series_uid))

    def study_of(self, series_uid: str) -> str | None:
        """The Study Instance UID of `of_series`, without the cost of loading the exam."""
        query = sa.select(exam_series.c.study_uid).where(exam_series.c.series_uid == series_uid)
        with self._store.database.read() as connection:
            owners = connection.scalars(query).all()
        return str(owners[0]) if len(owners) == 1 else None


def enter(connection: sa.Connection, series: ExamSeries) -> None:
    """Record a series under its exam, and the exam too if it is new. Doing so again changes nothing."""
    if series.study_uid is not None:
        exam = {"study_uid": series.study_uid, "first_seen_at": now()}
        connection.execute(upsert(connection, exams).on_conflict_do_nothing(), exam)
        connection.execute(upsert(connection, exam_series).on_conflict_do_nothing(), vars(series))
