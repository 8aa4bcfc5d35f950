"""Resetting a chart after a repair or an intended change, and undoing that."""

from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from reconiq.database.engine import Database, row_by_id
from reconiq.errors import InvalidInput, NotFound
from reconiq.fleet.catalog import LOCK
from reconiq.fleet.decisions import RESETS, UNDOABLE, Action, decisions, record
from reconiq.fleet.drift import ledger, overview, points
from reconiq.fleet.drift.alerts import alerts
from reconiq.fleet.drift.headers import day
from reconiq.fleet.drift.judging import judge
from reconiq.fleet.drift.points import Changes
from reconiq.fleet.drift.tables import chart_points
from reconiq.fleet.qa import relabelling


def edition(connection: sa.Connection, chart_id: int) -> str:
    """Text that changes whenever the chart is reset or its open alert changes, so that a stale form can be told."""
    resets = [each.id for each in ledger.decisions_on(connection, chart_id) if each.action in RESETS]
    open_alerts = [each.id for each in ledger.alerts_of(connection, chart_id) if not each.ended_at]
    return f"{max(resets, default=0)}.{max(open_alerts, default=0)}"


def reset_baseline(
    database: Database,
    chart_id: int,
    cause: Literal["mended", "intended"],
    since: datetime | None = None,
    *,
    seen: str | None = None,
    by: str | None = None,
    note: str | None = None,
) -> None:
    """End the chart's alert. `seen` is the chart's `edition` as the person saw it.

    If the scanner was mended, the baseline stays and the running average starts afresh. If the change was
    intended, the baseline is learned again from `since`. By default that is where the present state began or, if
    no alert can tell that, the next exam.
    """
    with database.write(lock=LOCK) as connection:
        chart = overview.chart(connection, chart_id)
        if chart.state is overview.State.SUPERSEDED:
            raise InvalidInput("a superseded chart is kept only as a record, and cannot be reset")
        if seen is not None and seen != edition(connection, chart_id):
            raise InvalidInput(
                "this chart has been reset, or its alert has changed, since that page was drawn; reload it"
            )
        alert = next(iter(alerts(connection, chart_id=chart_id)), None)
        [last] = points.latest(connection, chart_id, 1)
        if cause == "mended":
            if alert is None or since:
                raise InvalidInput("only an open alert can be ended as mended, and that takes no date")
            summary = f"Ended the alert on {chart.title} as mended, keeping the baseline"
        else:
            if since and since > max(last.acquired_at, datetime.now()):
                raise InvalidInput(
                    "a baseline cannot start in the future; leave the date out to start at the next exam"
                )
            if since is None and alert and not alert.inherited:
                since = alert.present_from
            start = day(since) if since and since <= last.acquired_at else "the next exam"
            summary = f"Accepted a change on {chart.title} as intended, learning the baseline from {start}"
        tied = {"result_id": last.result_id, "alert_id": alert and alert.id, "since": since}
        record(connection, Action(cause), summary, by, note, **tied)
        judge(connection, Changes({chart_id: last.acquired_at}))


def undo_reset(database: Database, decision_id: int, *, by: str | None = None) -> None:
    """Judge the chart as if this reset had never been made. An alert that it ended is open again if it would be.

    Marking a scanner as out of use is undone in the same way, and its silence is then a stall again. So is a label.
    """
    with database.write(lock=LOCK) as connection:
        query = sa.select(decisions, chart_points.c.chart_id, chart_points.c.acquired_at)
        query = query.outerjoin(chart_points, chart_points.c.result_id == decisions.c.result_id)
        reset = row_by_id(
            connection, query.where(decisions.c.action.in_(UNDOABLE)), decisions.c.id, decision_id
        )
        if reset is None:
            raise NotFound(f"there is no reset {decision_id}")
        if not reset.undone:
            connection.execute(decisions.update().where(decisions.c.id == reset.id).values(undone=True))
            record(connection, Action.UNDO, f"Undid this: {reset.summary}", by, alert_id=reset.alert_id)
            judge(connection, Changes({reset.chart_id: reset.acquired_at} if reset.chart_id else {}))
            if reset.action == Action.LABEL:
                relabelling.apply(connection, reset.id)
