"""Passing an open alert to a new model version's chart, which would otherwise learn the fault as normal.

While a chart's alert is inherited, it learns nothing. That lasts until rescoring gives it a baseline
from before the fault, or someone resets it.
"""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from reconiq.database.schema import now
from reconiq.fleet.drift import ewma, placing, points
from reconiq.fleet.drift.tables import alerts, charts, reconstructions

_OPEN = alerts.c.ended_at.is_(None)


def review(connection: sa.Connection, chart: sa.Row[Any], role: str) -> None:
    """Let the chart inherit an alert, or make one its own, if the time has come."""
    ours = alerts.c.chart_id == chart.id
    if alert := connection.execute(sa.select(alerts).where(ours, _OPEN)).first():
        if alert.inherited and _has_baseline_before(connection, chart, alert.since):
            connection.execute(alerts.update().where(alerts.c.id == alert.id).values(inherited=False))
        return
    source = None if chart.superseded else _predecessors_alert(connection, chart, role)
    if source is None or _has_baseline_before(connection, chart, source.since):
        return
    ended_since = sa.select(sa.exists().where(ours, alerts.c.ended_at >= source.raised_at))
    settled = (chart.baseline_from or datetime.min) >= source.since or connection.scalar(ended_since)
    if not settled and points.earliest(connection, chart.id, 1, source.since):
        # An acknowledgement does not pass on: it was given while the chart was still watching.
        found = {name: getattr(source, name) for name in ("since", "moved", "changes", "peaks")}
        new = alerts.insert().values(chart_id=chart.id, inherited=True, live=False, raised_at=now(), **found)
        connection.execute(new)


def _has_baseline_before(connection: sa.Connection, chart: sa.Row[Any], onset: datetime) -> bool:
    first = points.earliest(connection, chart.id, ewma.MIN_BASELINE, chart.baseline_from)
    return len(first) == ewma.MIN_BASELINE and first[-1].acquired_at < onset


def _predecessors_alert(connection: sa.Connection, chart: sa.Row[Any], role: str) -> sa.Row[Any] | None:
    """Only the version that saw the latest exam counts: an older one's alert may be long out of date."""
    ours, theirs = reconstructions.alias(), reconstructions.alias()
    shares_a_reconstruction = sa.exists().where(
        ours.c.chart_id == chart.id,
        theirs.c.chart_id == charts.c.id,
        ours.c.technique == theirs.c.technique,
        ours.c.description == theirs.c.description,
    )
    query = (
        sa.select(alerts)
        .outerjoin_from(charts, alerts, (alerts.c.chart_id == charts.c.id) & _OPEN)
        .where(placing.any_version(placing.group_of(chart)), charts.c.superseded)
        .where(shares_a_reconstruction | (charts.c.role == role))
        .order_by(shares_a_reconstruction.desc(), charts.c.last_at.desc(), charts.c.id.desc())
    )
    row = connection.execute(query.limit(1)).first()
    return row if row and row.id else None
