"""Which chart a reconstruction belongs on.

When a site changes a kernel, a new reconstruction appears and an old one stops. So a new reconstruction
continues the most similar chart that no longer gets exams, and the change shows there as a step.

Reconstructions are placed in the order of their first exams, each by its own first `SETTLED_EXAMS` exams and the
reconstructions before it. The layout therefore does not depend on the order in which the series were stored.
"""

import math
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from reconiq.acquisition import phases
from reconiq.fleet.drift import rereading, roles
from reconiq.fleet.drift.points import Changes
from reconiq.fleet.drift.tables import GROUP, chart_points, chart_values, charts, reconstructions
from reconiq.fleet.result import Result
from reconiq.fleet.tables import results

SETTLED_EXAMS = 20
# A chart that has had no exam for this long is a less likely one to continue, by this much `distance`.
_RETIRED_AFTER = timedelta(days=30)
_RETIRED_DISTANCE = 0.5

Group = Mapping[str, Any]


_points = chart_points.c
_TIMES = sa.select(_points.acquired_at).where(_points.reconstruction_id == reconstructions.c.id)
_TIMES = _TIMES.correlate(reconstructions).limit(1)
_FIRST_AT = _TIMES.order_by(_points.acquired_at).scalar_subquery()
_SETTLED_AT = _TIMES.order_by(_points.acquired_at).offset(SETTLED_EXAMS - 1).scalar_subquery()
_LAST_AT = _TIMES.order_by(_points.acquired_at.desc()).scalar_subquery()
_IN_USE = (
    sa.select(
        reconstructions,
        _FIRST_AT.label("first_at"),
        _SETTLED_AT.label("settled_at"),
        _LAST_AT.label("last_at"),
    )
    .join_from(reconstructions, charts)
    .where(_FIRST_AT.is_not(None))
)


def group_of(row: sa.Row[Any]) -> Group:
    return {name: getattr(row, name) for name in GROUP}


def on_chart(connection: sa.Connection, chart_id: int) -> list[sa.Row[Any]]:
    """The chart's reconstructions, the oldest first."""
    return sorted(connection.execute(_IN_USE.where(charts.c.id == chart_id)), key=_age)


def enter(connection: sa.Connection, group: Group, result: Result) -> sa.Row[Any]:
    """The row of a result's reconstruction. A new one has a chart of its own until it is reviewed."""
    reconstruction = roles.reconstruction_of(result)
    if row := find(connection, group, reconstruction):
        return row
    unread = roles.reconstruction_of(rereading.as_first_read(result))
    found = (
        find(connection, {**group, "phase": phase, "coil": ""}, unread)
        for phase in rereading.earlier_phases(result)
    )
    if earlier := next(
        (row for row in found if row and rereading.was_never_reread(connection, row.id)), None
    ):
        renamed = reconstructions.update().values(technique=reconstruction.technique)
        connection.execute(renamed.where(reconstructions.c.id == earlier.id))
        connection.execute(charts.update().where(charts.c.id == earlier.chart_id).values(**group))
        return enter(connection, group, result)
    return create(connection, group, reconstruction)


def find(connection: sa.Connection, group: Group, reconstruction: roles.Reconstruction) -> sa.Row[Any] | None:
    known = sa.select(reconstructions).join(charts).order_by(reconstructions.c.id)
    same = (
        reconstructions.c.technique == reconstruction.technique,
        reconstructions.c.description == reconstruction.description,
    )
    return connection.execute(known.where(*within(group), *same)).first()


def create(connection: sa.Connection, group: Group, reconstruction: roles.Reconstruction) -> sa.Row[Any]:
    new = reconstructions.insert().values(chart_id=_new_chart(connection, group), **vars(reconstruction))
    return connection.execute(new.returning(reconstructions)).one()


def review(
    connection: sa.Connection, group: Group, since: datetime, touched: Collection[int], changes: Changes
) -> None:
    """Lay out a group's charts again, after exams at or after `since` changed in the `touched` reconstructions."""
    layout: list[list[sa.Row[Any]]] = []  # the reconstructions of each chart
    upset = False
    for row in sorted(connection.execute(_IN_USE.where(*within(group))), key=_age):
        place = next((part for part in layout if any(each.chart_id == row.chart_id for each in part)), None)
        in_question = row.settled_at >= since if row.settled_at else row.last_at >= since or row.id in touched
        if layout and (upset or in_question):
            before, place = place, _continued(connection, row, layout)
            upset |= place is not before
        if place is None:
            layout.append([row])
        else:
            place.append(row)

    taken: set[int] = set()
    for part in layout:
        # A chart keeps the lowest number that it can, so that links to it and its metrics last.
        chart_id = min({row.chart_id for row in part} - taken, default=None) or _new_chart(connection, group)
        taken.add(chart_id)
        for row in part:
            if row.chart_id != chart_id:
                this = reconstructions.update().where(reconstructions.c.id == row.id)
                connection.execute(this.values(chart_id=chart_id))
                move(connection, _points.reconstruction_id == row.id, chart_id, row.id, changes)


def move(
    connection: sa.Connection,
    moving: sa.ColumnElement[bool],
    chart_id: int,
    reconstruction_id: int,
    changes: Changes,
) -> None:
    """Put some points, with their values, on this chart and reconstruction."""
    sources = sa.select(_points.chart_id, sa.func.min(_points.acquired_at)).group_by(_points.chart_id)
    for source_id, first_at in connection.execute(sources.where(moving)).all():
        changes.add(source_id, first_at)
        changes.add(chart_id, first_at)
    their_values = chart_values.c.result_id.in_(sa.select(_points.result_id).where(moving))
    connection.execute(chart_values.update().where(their_values).values(chart_id=chart_id))
    update = chart_points.update().where(moving)
    connection.execute(update.values(chart_id=chart_id, reconstruction_id=reconstruction_id))


def elect(connection: sa.Connection, chart_id: int, since: datetime) -> datetime:
    """Plot one point for each exam from `since` on: the fullest series of the oldest reconstruction.

    Where an exam's series may be of different contrast phases, the first one acquired is plotted. The result is
    the time from which the chart may have changed, which is earlier than `since` if an exam straddles that.
    """
    ages = {row.id: age for age, row in enumerate(on_chart(connection, chart_id))}
    here = _points.chart_id == chart_id
    later = sa.select(_points.exam).where(
        here, _points.plotted.in_([True, False]), _points.acquired_at >= since
    )
    query = sa.select(
        *(
            _points[name]
            for name in ("result_id", "exam", "reconstruction_id", "slices", "acquired_at", "plotted")
        ),
        results.c.acquired_at.label("stated_at"),
        results.c.series_uid,
        results.c.stack,
        charts.c.phase,
    )
    query = query.join_from(chart_points, results).join(charts, charts.c.id == _points.chart_id)
    # Wrapping the condition in IS TRUE makes SQLite start from the exams, and not from the whole chart.
    rows = connection.execute(query.where(_points.exam.in_(later.correlate(None)), here.is_(sa.true()))).all()

    def preference(row: Any) -> tuple[Any, ...]:
        fullness = 0 if row.phase in phases.UNNAMED else row.slices
        return (
            ages[row.reconstruction_id],
            -fullness,
            row.stated_at or row.acquired_at,
            row.series_uid,
            row.stack,
        )

    elected = {row.exam: row for row in sorted(rows, key=preference, reverse=True)}
    if flipped := [row for row in rows if row.plotted != (elected[row.exam] is row)]:
        each = chart_points.update().where(_points.result_id == sa.bindparam("point"))
        connection.execute(each, [{"point": row.result_id, "plotted": not row.plotted} for row in flipped])
    return min([since, *(row.acquired_at for row in flipped)])


def _age(row: sa.Row[Any]) -> tuple[datetime, str, str]:
    return row.first_at, row.technique, row.description


def within(group: Group) -> list[sa.ColumnElement[bool]]:
    return [~charts.c.superseded, *(charts.c[name] == value for name, value in group.items())]


def _continued(
    connection: sa.Connection, row: sa.Row[Any], layout: list[list[sa.Row[Any]]]
) -> list[sa.Row[Any]] | None:
    """The chart of older reconstructions that this one continues, if there is one."""
    ours = roles.Reconstruction.of(row)
    query = sa.select(_points.exam).where(_points.reconstruction_id == row.id)
    exams = set(connection.scalars(query.order_by(_points.acquired_at, _points.exam).limit(SETTLED_EXAMS)))
    span = (row.first_at, row.settled_at or row.last_at)
    candidates = []
    for part in layout:
        if math.isfinite(distance := ours.distance(roles.Reconstruction.of(part[0]))):
            theirs = _points.reconstruction_id.in_([each.id for each in part])
            rivals = sa.select(_points.exam).distinct().limit(SETTLED_EXAMS)
            # One technique may go by two descriptions, so only other techniques count as used by turns.
            others = _points.reconstruction_id.in_(
                [each.id for each in part if each.technique != row.technique]
            )
            fed = {*connection.scalars(rivals.where(theirs.is_(sa.true()), _points.exam.in_(exams)))}
            fed |= {*connection.scalars(rivals.where(others, _points.acquired_at.between(*span)))}
            if 2 * len(fed) < len(exams):
                lately = _points.acquired_at.between(row.first_at - _RETIRED_AFTER, span[1])
                retired = not connection.scalar(sa.select(sa.exists().where(theirs, lately)))
                candidates.append((distance + retired * _RETIRED_DISTANCE, part))
    return min(candidates, key=lambda each: each[0])[1] if candidates else None


def _new_chart(connection: sa.Connection, group: Group) -> int:
    return connection.execute(charts.insert().values(**group).returning(charts.c.id)).scalar_one()
