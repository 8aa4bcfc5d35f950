"""Judging a chart again from its earliest changed exam, and storing its alerts and its summary.

Each point keeps the shift that was open after it, so a new exam at the end of a chart costs one verdict. The
result is the same as that of a course through the whole chart.
"""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from reconiq.database.schema import now
from reconiq.fleet.drift import ledger, outliers, placing, points, roles
from reconiq.fleet.drift.points import Changes
from reconiq.fleet.drift.scales import DOSE, FOLLOWED
from reconiq.fleet.drift.shifts import Course, Shift
from reconiq.fleet.drift.tables import alerts, arrivals, chart_points, charts, reconstructions
from reconiq.fleet.drift.traces import Traces
from reconiq.fleet.drift.verdict import REACH, Verdict
from reconiq.fleet.tables import scanners

# A backfill changes a chart far from its end, again and again. If more than `MOST_AT_ONCE` exams follow the
# change, the chart is marked as stale, and is judged again in the background after `STALE_FOR`.
MOST_AT_ONCE = 300
STALE_FOR = timedelta(seconds=30)

_SHIFT: TypeAdapter[Shift | None] = TypeAdapter(Shift | None)


def judge(connection: sa.Connection, changes: Changes, *, patient: bool = False) -> None:
    """Bring changed charts up to date, and delete those with no exam left. If `patient`, a long job may wait."""
    its_chart = sa.select(chart_points.c.chart_id).where(chart_points.c.result_id == alerts.c.result_id)
    strayed = alerts.update().where(
        alerts.c.chart_id.in_(changes), its_chart.scalar_subquery() != alerts.c.chart_id
    )
    connection.execute(strayed.values(chart_id=its_chart.scalar_subquery()))
    query = sa.select(charts, scanners.c.modality).join(scanners).where(~charts.c.superseded)
    for chart in connection.execute(query.where(charts.c.id.in_(changes))).all():
        if members := placing.on_chart(connection, chart.id):
            _judge(connection, chart, members, changes[chart.id], patient)
        else:
            for table in (alerts, reconstructions):
                connection.execute(table.delete().where(table.c.chart_id == chart.id))
            connection.execute(charts.delete().where(charts.c.id == chart.id))


def next_stale(connection: sa.Connection) -> sa.Row[Any] | None:
    """A stale chart that has waited long enough."""
    due = charts.c.stale_at.is_(None) | (charts.c.stale_at <= now() - STALE_FOR)
    query = sa.select(charts).where(charts.c.stale_from.is_not(None), due)
    return connection.execute(query.limit(1)).first()


def _judge(
    connection: sa.Connection, chart: sa.Row[Any], members: list[sa.Row[Any]], since: datetime, patient: bool
) -> None:
    since = placing.elect(connection, chart.id, since)
    stale_from = min(since, chart.stale_from or since)
    may_wait = patient and (chart.stale_from is None or chart.stale_at is not None)
    count = points.count_from(connection, chart.id, stale_from, MOST_AT_ONCE + 1 if may_wait else None)
    staleness: dict[str, Any] = {"stale_from": None, "stale_at": None}
    if may_wait and count > MOST_AT_ONCE:
        staleness = {"stale_from": stale_from, "stale_at": chart.stale_at or now()}
        count = points.count_from(connection, chart.id, since, MOST_AT_ONCE + 1)
        count = count if count <= MOST_AT_ONCE else 0  # The latest exams are never left waiting.
    course, verdict = _follow(connection, chart.id, count)

    last, baseline_from = verdict.exams[-1], course.past.baseline_from
    plotted = (chart_points.c.chart_id == chart.id, chart_points.c.plotted == sa.true())
    # The pages read a chart's first level as that of a measure, so the dose is never listed alone.
    levels = {} if verdict.levels.keys() == {DOSE} else verdict.levels
    doubt = sa.select(sa.func.max(arrivals.c.doubt)).where(arrivals.c.exam == last.exam)
    summary = {
        "role": roles.role_name(
            chart.modality, chart.family, chart.coil, roles.Reconstruction.of(members[0])
        ),
        "technique": next(row.technique for row in members if row.id == last.reconstruction_id),
        "versions": dict(stretch.key for name, stretch in verdict.stretches.items() if name in FOLLOWED),
        "learning": verdict.learning,
        "withheld": [
            name
            for name in verdict.stretches
            if name in verdict.withheld
            or (name in FOLLOWED and name not in (*verdict.levels, *verdict.learning))
        ],
        "exams": sa.select(sa.func.count()).where(*plotted).scalar_subquery(),
        "baseline_exams": verdict.baseline_exams,
        "baseline_from": None if baseline_from == datetime.min else baseline_from,
        "last_at": last.acquired_at,
        "clock": doubt.scalar_subquery(),
        "severity": verdict.severity,
        "levels": {name: vars(level) for name, level in levels.items()},
        "trend": verdict.trend(),
    }
    connection.execute(charts.update().where(charts.c.id == chart.id).values(summary | staleness))


def _follow(connection: sa.Connection, chart_id: int, count: int) -> tuple[Course, Verdict]:
    """Take a course through the chart's last `count` exams, from where it stood at the exam before them."""
    exams = points.latest(connection, chart_id, count + REACH)
    start = len(exams) - count
    resumed = exams[start - 1] if start else None
    at = resumed.acquired_at if resumed else datetime.min
    rows, waiting = ledger.alerts_of(connection, chart_id), ledger.decisions_on(connection, chart_id)
    over = [
        row for row in rows if row.closed_at and row.closed_at <= at and row.outcome not in ledger.UNFOUNDED
    ]
    course = Course(
        Traces(connection, chart_id, exams[max(0, start - 1) :], REACH),
        closed := ledger.shifts_in(over),
        _SHIFT.validate_python(resumed.shift) if resumed else None,
        [decision for decision in waiting if decision.after < at],
    )
    already_closed, waiting, checkpoints = len(closed), waiting[len(course.made) :], []
    for index in range(max(0, start - 1), len(exams)):
        exam, seen = exams[index], exams[max(0, index + 1 - REACH) : index + 1]
        if index >= start:
            stretches = course.see(seen, exam.acquired_at).stretches.values()
            far = outliers.far_out(stretches, exam, shifted=course.open is not None)
            if (shift := _SHIFT.dump_python(course.open, mode="json"), far) != (exam.shift, exam.far):
                checkpoints.append({"point": exam.result_id, "shift": shift, "far": far})
        next_at = exams[index + 1].acquired_at if index + 1 < len(exams) else datetime.max
        while waiting and waiting[0].after < next_at:
            course.decide(waiting.pop(0), seen)
    if checkpoints:
        each = chart_points.update().where(chart_points.c.result_id == sa.bindparam("point"))
        connection.execute(each, checkpoints)
    unsettled = [row for row in rows if row not in over]
    ledger.settle(connection, unsettled, course.shifts[already_closed:], exams, course.made)
    return course, course.verdict(exams[-REACH:])
