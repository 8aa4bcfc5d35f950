"""Which model version's charts are current: those of the version that scored the latest result.

The others are superseded. They keep their points, baselines and alerts, and resume after a rollback.
"""

import sqlalchemy as sa

from reconiq.database.schema import now
from reconiq.fleet.drift.judging import active_alerts, change_alert
from reconiq.fleet.drift.placing import Group, any_version
from reconiq.fleet.drift.tables import chart_points, charts


def make_current(connection: sa.Connection, group: Group) -> None:
    """Supersede the charts that differ from this group only in their models, and resume its own."""
    superseded = charts.c.models != group["models"]
    update = charts.update().where(any_version(group), charts.c.superseded != superseded)
    changed = update.values(superseded=superseded).returning(charts.c.id, charts.c.superseded)
    for chart in connection.execute(changed).all():
        for alert in active_alerts(connection, chart.id):
            change_alert(connection, alert.id, raised_at=alert.raised_at if chart.superseded else now())


def latest_version(connection: sa.Connection, group: Group) -> Group:
    """The group, with the models of the latest result on any version of its charts."""
    query = sa.select(charts.c.models).join(chart_points, chart_points.c.chart_id == charts.c.id)
    latest = query.where(any_version(group)).order_by(chart_points.c.result_id.desc()).limit(1)
    return {**group, "models": connection.execute(latest).scalar_one()}
