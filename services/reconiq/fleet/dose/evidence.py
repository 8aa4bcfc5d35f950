"""Loading what an exam's dose is worked out from: its current results and its dose reports."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from reconiq.dose.events import Event, EventKind, distinct
from reconiq.dose.joining import Imaged, Period
from reconiq.fleet.exam_tables import dose_reports, series_doses
from reconiq.fleet.tables import results

Rows = list[sa.Row[Any]]

_OF_RESULT = ("id", "study_uid", "acquired_at", "dated_at", "scanner_id", "protocol_id", "modality", "cohort")
STACKS: sa.Select[Any] = (
    sa.select(
        *results.c[_OF_RESULT],
        *results.c["status", "anatomy", "thickness_mm", "kvp"],
        results.c.ctdivol_mgy.label("stated_ctdivol_mgy"),
        results.c.acquisition["ctdi_phantom_cm"].as_integer().label("stated_phantom_cm"),
        results.c.acquisition["image_type"].label("image_type"),
        results.c.report["slices"].as_integer().label("slices"),
        series_doses,
    )
    .outerjoin_from(results, series_doses)
    .where(results.c.current)
    .order_by(results.c.series_uid, results.c.stack)
)
"""Current results, each with its row of `series_doses`, whose columns are null unless it is CT."""

_REPORTS = dose_reports.select().order_by(dose_reports.c.written_at, dose_reports.c.instance_uid)


def stacks_of(connection: sa.Connection, study_uids: Collection[str]) -> dict[str, Rows]:
    return _by_study(connection, STACKS.where(results.c.study_uid.in_(study_uids)))


def reports_of(connection: sa.Connection, study_uids: Collection[str]) -> dict[str, Rows]:
    """Each study's reports, in order of writing."""
    return _by_study(connection, _REPORTS.where(dose_reports.c.study_uid.in_(study_uids)))


def events_in(reports: Sequence[sa.Row[Any]]) -> list[Event]:
    return distinct(
        [Event(**each | {"kind": EventKind(each["kind"])}) for each in report.events] for report in reports
    )


def periods_of(reports: Sequence[sa.Row[Any]]) -> list[Period]:
    timed = (report for report in reports if report.acquired_at and report.written_at)
    return [
        (each.acquired_at, max(each.acquired_at, datetime.fromisoformat(each.written_at))) for each in timed
    ]


def imaged(stack: sa.Row[Any]) -> Imaged:
    return Imaged(
        tuple(stack.image_event_uids or ()),
        "LOCALIZER" in (stack.image_type or ()),
        stack.acquired_at,
        stack.kvp,
        stack.length_mm,
        stack.stated_ctdivol_mgy,
        stack.stated_phantom_cm,
    )


def _by_study(connection: sa.Connection, query: sa.Select[Any]) -> dict[str, Rows]:
    found: dict[str, Rows] = defaultdict(list)
    for row in connection.execute(query):
        found[row.study_uid].append(row)
    return found
