"""Reading a chart's exams. However long the chart, only its first and its latest are ever needed."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, Select, or_, select, true

from reconiq.database.engine import row_by_id
from reconiq.errors import NotFound
from reconiq.fleet.drift import ewma
from reconiq.fleet.drift.headers import HeaderChange, header_changes
from reconiq.fleet.drift.scales import FOLLOWED, STATED_DOSE
from reconiq.fleet.drift.tables import alerts, chart_points, charts
from reconiq.volume import FloatArray

Point = Row[Any]


@dataclass(frozen=True)
class Stretch:
    """The exams of a chart's baseline, then its latest ones; those between them may be missing.

    recent: the positions that were asked for. earlier: those asked for that precede the baseline.
    """

    points: Sequence[Point]
    recent: range
    earlier: Sequence[Point]
    sound: np.ndarray

    def series(self, measure: str) -> ewma.Series:
        scale = FOLLOWED.get(measure, STATED_DOSE)
        values = scale.forward(column(self.points, measure))
        return ewma.Series(scale, values, column(self.points, "diameter_mm"), self.sound)


def chart_row(connection: Connection, chart_id: int) -> Row[Any]:
    if chart := row_by_id(connection, select(charts), charts.c.id, chart_id):
        return chart
    raise NotFound(f"there is no chart {chart_id}")


def column(points: Sequence[Point], name: str) -> FloatArray:
    index = chart_points.c.keys().index(name)  # several times faster than by name
    return np.array([point[index] for point in points], dtype=float)


def changes_among(points: Sequence[Point]) -> list[HeaderChange]:
    return header_changes([point.acquired_at for point in points], [point.headers for point in points])


def latest(connection: Connection, chart_id: int, count: int, until: datetime | None = None) -> list[Point]:
    """In acquisition order."""
    query = _plotted(chart_id).order_by(chart_points.c.acquired_at.desc(), chart_points.c.result_id.desc())
    if until:
        query = query.where(chart_points.c.acquired_at <= until)
    return list(connection.execute(query.limit(count)))[::-1]


def earliest(connection: Connection, chart_id: int, count: int, since: datetime | None = None) -> list[Point]:
    query = _plotted(chart_id).order_by(chart_points.c.acquired_at, chart_points.c.result_id)
    if since:
        query = query.where(chart_points.c.acquired_at >= since)
    return list(connection.execute(query.limit(count)))


def load(connection: Connection, chart: Row[Any], count: int, until: datetime | None = None) -> Stretch:
    """Enough to judge each of the last `count` exams."""
    start = chart.baseline_from or datetime.min
    last = latest(connection, chart.id, count + ewma.WINDOW, until)
    earlier = [point for point in last[-count:] if point.acquired_at < start]
    points = [point for point in last if point.acquired_at >= start]
    if len(points) == count + ewma.WINDOW:
        first = earliest(connection, chart.id, ewma.BASELINE_REACH, chart.baseline_from)
        cut = bisect_left(first, _order(points[0]), key=_order)
        points = first[:cut] + points
    recent = range(max(0, len(points) - count), len(points))
    return Stretch(points, recent, earlier, _sound(connection, chart.id, points))


def _plotted(chart_id: int) -> Select[Any]:
    return select(chart_points).where(chart_points.c.chart_id == chart_id, chart_points.c.plotted == true())


def _order(point: Point) -> tuple[datetime, int]:
    return point.acquired_at, point.result_id


def _sound(connection: Connection, chart_id: int, points: Sequence[Point]) -> np.ndarray:
    """A baseline never learns from exams under an alert, unless a reset has accepted them."""
    sound = np.ones(len(points), dtype=bool)
    spans = select(alerts.c.since, alerts.c.until, alerts.c.inherited).where(
        alerts.c.chart_id == chart_id, or_(alerts.c.ended_at.is_(None), alerts.c.until.is_not(None))
    )
    for since, until, inherited in connection.execute(spans):
        if inherited:  # even the first exams may show the fault
            return np.zeros_like(sound)
        sound &= np.array(
            [not since <= point.acquired_at < (until or datetime.max) for point in points], bool
        )
    sound[: ewma.MIN_BASELINE] = True
    return sound
