"""Reading a chart's points: one for each exam, in order of acquisition."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, Select, func, select, true, tuple_

from reconiq.database.engine import row_by_id
from reconiq.errors import NotFound
from reconiq.fleet.drift.headers import HeaderChange, header_changes
from reconiq.fleet.drift.tables import chart_points, charts
from reconiq.fleet.tables import results
from reconiq.volume import FloatArray

Point = Row[Any]


class Changes(dict[int, datetime]):
    """The charts that have changed, each with the time of its earliest exam that did."""

    def add(self, chart_id: int, at: datetime) -> None:
        self[chart_id] = min(at, self.get(chart_id, at))


def chart_row(connection: Connection, chart_id: int) -> Row[Any]:
    if chart := row_by_id(connection, select(charts), charts.c.id, chart_id):
        return chart
    raise NotFound(f"there is no chart {chart_id}")


def column(points: Sequence[Point], name: str) -> FloatArray:
    """One number from each point, with NaN where it has none."""
    index = points[0]._fields.index(name) if points else 0  # several times faster than by name
    return np.array([point[index] for point in points], dtype=float)


def order(point: Point) -> tuple[datetime, int]:
    return point.acquired_at, point.result_id


def changes_among(points: Sequence[Point]) -> list[HeaderChange]:
    return header_changes([point.acquired_at for point in points], [point.headers for point in points])


def latest(connection: Connection, chart_id: int, count: int, until: datetime | None = None) -> list[Point]:
    """The chart's last `count` points, or those that end at `until`, with the oldest first."""
    query = _plotted(chart_id).order_by(chart_points.c.acquired_at.desc(), chart_points.c.result_id.desc())
    if until:
        query = query.where(chart_points.c.acquired_at <= until)
    return list(connection.execute(query.limit(count)).all())[::-1]


def around(connection: Connection, point: Point, count: int) -> list[Point]:
    """The chart's last `count` points if they hold this plotted one, or else a run in which it is well inside."""
    place = (chart_points.c.acquired_at, chart_points.c.result_id)
    its, is_later = _plotted(point.chart_id), tuple_(*place) > order(point)
    later = its.where(chart_points.c.acquired_at >= point.acquired_at, is_later).order_by(*place)
    after = connection.execute(later.limit(count)).all()
    after = after if len(after) < count else after[: count // 4]
    earlier = its.where(chart_points.c.acquired_at <= point.acquired_at, ~is_later)
    before = connection.execute(earlier.order_by(*(each.desc() for each in place)).limit(count - len(after)))
    return [*reversed(before.all()), *after]


def plotted_for(connection: Connection, result_id: int, chart_id: int | None = None) -> Point | None:
    """The point that stands for a result's exam: on this chart, or else on the result's own, or else on any."""
    study = select(results.c.study_uid).where(results.c.id == result_id).scalar_subquery()
    own = select(chart_points.c.exam).where(chart_points.c.result_id == result_id).scalar_subquery()
    its = connection.execute(
        select(chart_points).where(chart_points.c.exam == func.coalesce(own, study))
    ).all()
    wanted = chart_id or chart_of(connection, result_id)
    plotted = [point for point in its if point.plotted and chart_id in (None, point.chart_id)]
    return min(plotted, key=lambda point: (point.chart_id != wanted, -point.slices), default=None)


def count_from(connection: Connection, chart_id: int, since: datetime, most: int | None = None) -> int:
    """How many of the chart's points lie at or after `since`. Counting stops at `most`."""
    later = _plotted(chart_id).with_only_columns(chart_points.c.result_id)
    later = later.where(chart_points.c.acquired_at >= since).limit(most)
    return connection.execute(select(func.count()).select_from(later.subquery())).scalar_one()


def chart_of(connection: Connection, result_id: int) -> int | None:
    return connection.scalar(select(chart_points.c.chart_id).where(chart_points.c.result_id == result_id))


def _plotted(chart_id: int) -> Select[Any]:
    return select(chart_points).where(chart_points.c.chart_id == chart_id, chart_points.c.plotted == true())
