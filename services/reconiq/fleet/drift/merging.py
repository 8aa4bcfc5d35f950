"""Moving charts' points after their results, when scanners or protocols are merged or separated again."""

from datetime import datetime

import sqlalchemy as sa

from reconiq.fleet.drift import placing, roles
from reconiq.fleet.drift.judging import judge
from reconiq.fleet.drift.points import Changes
from reconiq.fleet.drift.tables import chart_points, charts, reconstructions
from reconiq.fleet.tables import results

_points = chart_points.c


def follow_merges(connection: sa.Connection, column: str, entry_id: int) -> None:
    """Call this in the transaction in which results leave an entry. `column` is "scanner_id" or "protocol_id"."""
    filed_under = sa.select(results.c[column]).join_from(chart_points, results)
    its_charts = connection.execute(sa.select(charts).where(charts.c[column] == entry_id)).all()
    for chart in its_charts:  # A chart's number goes with its first exam.
        first = filed_under.where(_points.chart_id == chart.id).order_by(_points.acquired_at).limit(1)
        this = charts.update().where(charts.c.id == chart.id)
        connection.execute(this.values({column: connection.scalar(first) or entry_id}))

    changes, groups = Changes(), []
    for chart in (chart for chart in its_charts if not chart.superseded):
        changes.add(chart.id, datetime.min)
        for row in placing.on_chart(connection, chart.id):
            reconstruction = roles.Reconstruction.of(row)
            for owner in connection.scalars(
                filed_under.where(_points.reconstruction_id == row.id).distinct()
            ).all():
                group = {**placing.group_of(chart), column: owner}
                groups += [] if group in groups else [group]
                home = placing.find(connection, group, reconstruction)
                home = home or placing.create(connection, group, reconstruction)
                # The group may now have this reconstruction twice, so every copy is united with the first.
                twins = (
                    sa.select(reconstructions.c.id)
                    .join(charts)
                    .where(
                        *placing.within(group),
                        reconstructions.c.technique == row.technique,
                        reconstructions.c.description == row.description,
                    )
                )
                for source_id in {row.id, *connection.scalars(twins)} - {home.id}:
                    owned = sa.exists().where(results.c.id == _points.result_id, results.c[column] == owner)
                    moving = (_points.reconstruction_id == source_id) & owned.correlate(chart_points)
                    placing.move(connection, moving, home.chart_id, home.id, changes)
    for group in groups:
        placing.review(connection, group, datetime.min, (), changes)
    judge(connection, changes)
