"""Keeping the charts in step with the stored results.

Every change to a chart is made under the lock on the results, in the transaction that changes them.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from reconiq.database.engine import Database
from reconiq.fleet.catalog import LOCK
from reconiq.fleet.drift import ewma, placing, points, roles
from reconiq.fleet.drift.headers import headers_of
from reconiq.fleet.drift.judging import active_alerts, end_alert, judge
from reconiq.fleet.drift.scales import FOLLOWED
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.drift.tables import chart_points, charts
from reconiq.fleet.result import Cohort, Origin, Result
from reconiq.scoring.dose_advice import contrast_phase

_CLOCK_SLACK = timedelta(days=1)  # covers any time zone


@dataclass(frozen=True)
class Monitor:
    settings: DriftSettings

    def follow(self, connection: sa.Connection, new: list[Result], retired_ids: list[int]) -> None:
        """Chart a series' results. Nothing is judged between the old ones going and the new ones coming."""
        changed = _remove(connection, retired_ids) if retired_ids else set()
        for result in filter(_is_chartable, new):
            changed |= _add(connection, result, self.settings)
        judge(connection, changed)


def reset_baseline(database: Database, chart_id: int, since: datetime | None = None) -> None:
    """Accept the present state as normal: end the chart's alert, and learn again from `since`.

    By default that is the alert's onset or, without an alert, the next exam.
    """
    with database.write(lock=LOCK) as connection:
        chart = points.chart_row(connection, chart_id)
        for alert in active_alerts(connection, chart_id):
            since = since or alert.since
            end_alert(connection, alert, until=None)
        since = since.replace(tzinfo=None) if since else chart.last_at + timedelta(microseconds=1)
        connection.execute(charts.update().where(charts.c.id == chart_id).values(baseline_from=since))
        judge(connection, {chart_id})


def _is_chartable(result: Result) -> bool:
    return (
        result.cohort in (Cohort.PATIENT, Cohort.PHANTOM)
        and result.scanner_id is not None
        and not FOLLOWED.keys().isdisjoint(result.report.measures)
        and (result.acquired_at is not None or result.origin is Origin.RECEIVED)
    )


def _add(connection: sa.Connection, result: Result, settings: DriftSettings) -> set[int]:
    report, acquisition = result.report, result.acquisition
    group = {
        "scanner_id": result.scanner_id,
        "protocol_id": result.protocol_id,
        "family": roles.family(result),
        "phase": contrast_phase(acquisition) or "enhanced",
        "models": ", ".join(f"{name} {version}" for name, version in sorted(report.models.items())),
    }
    reconstruction = placing.enter(connection, group, roles.reconstruction_of(result))
    arrived_at = result.scored_at.astimezone().replace(tzinfo=None)
    acquired_at = result.acquired_at or arrived_at
    if acquired_at > arrived_at + _CLOCK_SLACK:  # or it would stay the latest exam for ever
        acquired_at = arrived_at
    live = _is_live(result, arrived_at - acquired_at, settings)
    if not live:
        _pin_baseline(connection, reconstruction.chart_id)

    exam = result.study_uid or result.series_uid
    point = {
        "result_id": result.id,
        "chart_id": reconstruction.chart_id,
        "reconstruction_id": reconstruction.id,
        "exam": exam,
        "acquired_at": acquired_at,
        "plotted": False,
        "live": live,
        "slices": report.slices,
        "ctdivol_mgy": acquisition.ctdivol_mgy,
        "headers": headers_of(acquisition, result.thickness_mm),
    }
    values = {name: measure.value for name, measure in report.measures.items() if name in chart_points.c}
    connection.execute(chart_points.insert(), point | values)
    placing.elect(connection, reconstruction.chart_id, [exam])
    return {reconstruction.chart_id} | placing.review_exam(connection, group, exam)


def _remove(connection: sa.Connection, result_ids: list[int]) -> set[int]:
    delete = chart_points.delete().where(chart_points.c.result_id.in_(result_ids))
    changed = set()
    for chart_id, exam in connection.execute(
        delete.returning(chart_points.c.chart_id, chart_points.c.exam)
    ).all():
        placing.elect(connection, chart_id, [exam])
        changed.add(chart_id)
    return changed


def _is_live(result: Result, age: timedelta, settings: DriftSettings) -> bool:
    ours = {name.strip().casefold() for name in settings.institutions}
    outside = ours and (result.acquisition.institution or "").strip().casefold() not in ours
    return result.origin is Origin.RECEIVED and age <= timedelta(days=settings.live_days) and not outside


def _pin_baseline(connection: sa.Connection, chart_id: int) -> None:
    """Once live exams have taught a chart its baseline, older ones that turn up later do not rewrite it."""
    first = points.earliest(connection, chart_id, ewma.MIN_BASELINE)
    if sum(point.live for point in first) == ewma.MIN_BASELINE:
        unpinned = charts.update().where(charts.c.id == chart_id, charts.c.baseline_from.is_(None))
        connection.execute(unpinned.values(baseline_from=first[0].acquired_at))
