"""Reading the dose of series and exams. A page of exams is read along one index, whatever the store's size."""

from collections.abc import Collection
from dataclasses import fields, replace
from datetime import datetime, time
from typing import Any

import sqlalchemy as sa

from reconiq.dose.joining import scans_in
from reconiq.errors import NotFound
from reconiq.fleet.dose.evidence import events_in, imaged, reports_of, stacks_of
from reconiq.fleet.dose.records import ExamDose, SeriesDose, Source
from reconiq.fleet.exam_tables import dose_reports, exam_doses, exam_series, series_doses
from reconiq.fleet.query import Query
from reconiq.fleet.tables import protocols, results, scanners
from reconiq.fleet.words import revealed

NAMED_EXAMS = sa.select(
    exam_doses, scanners.c.name.label("scanner"), protocols.c.name.label("protocol")
).select_from(exam_doses.outerjoin(scanners).outerjoin(protocols))

_exams = exam_doses.c


def series_dose(connection: sa.Connection, result_ids: Collection[int]) -> dict[int, SeriesDose]:
    """The dose of those of these results that are current and CT."""
    rows = connection.execute(series_doses.select().where(series_doses.c.result_id.in_(result_ids)))
    return {row.result_id: _series(row) for row in rows}


def exam_dose(connection: sa.Connection, study_uid: str) -> ExamDose | None:
    """None until the exam has a result or a dose report."""
    return next(iter(read_exams(connection, NAMED_EXAMS.where(_exams.study_uid == study_uid))), None)


def select_exams(
    connection: sa.Connection, query: Query, accession_hash: str | None, after: str | None, newest_first: bool
) -> sa.Select[Any]:
    """The statement that selects the matching exams in order of date, starting after the study `after`.

    An exam matches a status, a series or an accession number if any of its results or reports does.
    """
    own = ("study_uid", "scanner_id", "protocol_id", "modality", "cohort")
    conditions = [_exams[name] == value for name in own if (value := getattr(query, name)) is not None]
    if query.status:
        its = (results.c.study_uid == _exams.study_uid) & results.c.current
        conditions.append(sa.exists().where(its, (results.c.status == query.status).is_(sa.true())))
    if query.series_uid is not None:
        owners = sa.select(exam_series.c.study_uid).where(exam_series.c.series_uid == query.series_uid)
        conditions.append(_exams.study_uid.in_(owners))
    if accession_hash:
        of_results = sa.select(results.c.study_uid).where(results.c.accession_hash == accession_hash)
        of_reports = sa.select(dose_reports.c.study_uid).where(
            dose_reports.c.accession_hash == accession_hash
        )
        conditions.append(_exams.study_uid.in_(sa.union(of_results.where(results.c.current), of_reports)))
    if query.since or query.until:  # An exam without a believable date belongs to no period.
        conditions.append((_exams.acquired_at == _exams.dated_at).is_(sa.true()))
    if query.since:
        conditions.append(_exams.dated_at >= datetime.combine(query.since, time.min))
    if query.until:
        conditions.append(_exams.dated_at <= datetime.combine(query.until, time.max))
    order = (_exams.dated_at, _exams.study_uid)
    if after is not None:
        last = connection.execute(sa.select(*order).where(_exams.study_uid == after)).first()
        if last is None:
            raise NotFound("there is no such exam to continue from")
        place = sa.tuple_(*order)
        conditions.append(place < tuple(last) if newest_first else place > tuple(last))
    return NAMED_EXAMS.where(*conditions).order_by(*(each.desc() if newest_first else each for each in order))


def read_exams(connection: sa.Connection, query: sa.Select[Any]) -> list[ExamDose]:
    """The exams that a selection from `NAMED_EXAMS` gives, each with its events and its series' doses."""
    rows = connection.execute(query).all()
    study_uids = [row.study_uid for row in rows]
    stacks, reports = stacks_of(connection, study_uids), reports_of(connection, study_uids)
    reported = {study_uid: events_in(each) for study_uid, each in reports.items()}
    typed = list({event.protocol for events in reported.values() for event in events})
    shown = dict(zip(typed, revealed(connection, typed), strict=True))
    names = [field.name for field in fields(ExamDose) if field.name not in ("events", "series")]
    exams = []
    for row in rows:
        its = [stack for stack in stacks[row.study_uid] if stack.result_id]
        if row.study_uid in reported:
            events = [replace(event, protocol=shown[event.protocol]) for event in reported[row.study_uid]]
        else:
            events = scans_in(map(imaged, its))
        values: dict[str, Any] = {name: getattr(row, name) for name in names} | {
            "source": row.source and Source(row.source)
        }
        exams.append(ExamDose(**values, events=events, series={stack.id: _series(stack) for stack in its}))
    return exams


def _series(row: sa.Row[Any]) -> SeriesDose:
    values = {field.name: getattr(row, field.name) for field in fields(SeriesDose)}
    values["source"] = row.source and Source(row.source)
    return SeriesDose(**values)
