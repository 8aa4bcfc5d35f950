"""A chart's exams with their limits, ready to draw."""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import sqlalchemy as sa

from reconiq.fleet.drift import ewma, overview, points
from reconiq.fleet.drift.alerts import Alert, alerts
from reconiq.fleet.drift.headers import HeaderChange, day
from reconiq.fleet.drift.scales import FOLLOWED, STATED_DOSE
from reconiq.fleet.drift.tables import chart_points
from reconiq.volume import FloatArray

MOST_EXAMS = 2000

Values = list[float | None]


@dataclass(frozen=True)
class Exam:
    result_id: int
    acquired_at: datetime
    diameter_mm: float | None
    live: bool


@dataclass(frozen=True)
class Trace:
    """One value for each exam, or None. `lower` and `upper` bound `smoothed`, not single exams.

    adjusted: what `measured` would have been for a patient of the history's `diameter_mm`.
    """

    measured: Values
    adjusted: Values
    smoothed: Values
    centre: Values
    lower: Values
    upper: Values


@dataclass(frozen=True)
class History:
    """diameter_mm: None if nothing is adjusted for size, as in MR or before the baseline is learned."""

    chart: overview.ChartSummary
    diameter_mm: float | None
    exams: list[Exam]
    traces: dict[str, Trace]
    changes: list[HeaderChange]
    alerts: list[Alert]


def history(
    connection: sa.Connection, chart_id: int, limit: int = 200, until: datetime | None = None
) -> History:
    """The last `limit` exams, or those that end at `until`."""
    stretch = points.load(connection, points.chart_row(connection, chart_id), min(limit, MOST_EXAMS), until)
    shown = [*stretch.earlier, *stretch.points[stretch.recent.start :]]
    last = len(stretch.points) - 1
    models = (stretch.series(name).baseline(last) for name in FOLLOWED)
    diameter_mm = next((model.typical_mm for model in models if model), None)
    raised = alerts(connection, chart_id=chart_id, active=False)
    return History(
        overview.chart(connection, chart_id),
        diameter_mm,
        [Exam(point.result_id, point.acquired_at, point.diameter_mm, point.live) for point in shown],
        {
            name: _trace(stretch, shown, name, diameter_mm)
            for name in FOLLOWED
            if np.isfinite(points.column(shown, name)).any()
        },
        _changes(shown, raised),
        raised,
    )


def chart_of(connection: sa.Connection, result_id: int) -> int | None:
    return connection.scalar(sa.select(chart_points.c.chart_id).where(chart_points.c.result_id == result_id))


def _changes(shown: list[points.Point], raised: list[Alert]) -> list[HeaderChange]:
    """With all that the alerts name: a step in CTDIvol shows only against a baseline, at equal size."""
    changes = {change.text: change for change in points.changes_among(shown)}
    times = [point.acquired_at for point in shown]
    for alert in raised:
        if times and times[0] <= alert.since <= times[-1]:
            for text in alert.changes:
                dated = f"{text} on {day(alert.since)}" if text.startswith(STATED_DOSE.label) else text
                changes.setdefault(dated, HeaderChange(bisect_left(times, alert.since), alert.since, dated))
    return sorted(changes.values(), key=lambda change: change.position)


def _trace(stretch: points.Stretch, shown: list[points.Point], name: str, diameter_mm: float | None) -> Trace:
    series = stretch.series(name)
    measured = points.column(shown, name)
    adjusted = series.scale.forward(measured).copy()
    smoothed, centre, limit = np.full((3, len(shown)), np.nan)
    typical_mm = np.array([diameter_mm], dtype=float)

    model = None
    for epoch in ewma.epochs(stretch.recent):
        if model := series.baseline(epoch.start):
            place = np.array(epoch) - stretch.recent.start + len(stretch.earlier)
            centre[place] = model.expected(typical_mm)
            smoothed[place], limit[place] = ewma.smooth(series, model, epoch)
    if model:
        adjusted += model.expected(typical_mm) - model.expected(points.column(shown, "diameter_mm"))
    lines = (adjusted, centre + smoothed, centre, centre - limit, centre + limit)
    return Trace(_listed(measured), *(_listed(series.scale.back(line)) for line in lines))


def _listed(values: FloatArray) -> Values:
    return [value if np.isfinite(value) else None for value in values.tolist()]
