"""People's decisions and the order of exams' arrival, from which every chart can be judged again.

Until now a reset or an acknowledgement changed its chart or alert and left no other record. Each becomes a
decision, tied to the exam that was the chart's latest at the time.
"""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

from reconiq.database.schema import Id, UtcTime

revision = "0011"
down_revision = "0010"

_RECALLED = timedelta(days=60)  # of live exams, from which each scanner's rhythm is taken
_AT_ONCE = timedelta(seconds=1)  # an alert and the one that replaced it were written in one transaction
_INSTANT = timedelta(microseconds=1)


def upgrade() -> None:
    _create()
    tables = sa.MetaData()
    tables.reflect(op.get_bind())
    charts, scanners, protocols = (tables.tables[name] for name in ("charts", "scanners", "protocols"))
    named = sa.select(charts, scanners.c.name.label("scanner"), protocols.c.name.label("protocol"))
    named = named.join_from(charts, scanners).join(protocols, protocols.c.id == charts.c.protocol_id)
    made = [each for chart in op.get_bind().execute(named).all() for each in _convert(tables, chart)]
    for decision in sorted(made, key=lambda each: each["at"] or datetime.max):
        op.get_bind().execute(tables.tables["decisions"].insert(), decision)
    _fill_arrivals(tables)
    # No point yet records the shift that was open after it, so each chart must be judged from its start.
    op.get_bind().execute(charts.update().where(~charts.c.superseded).values(stale_from=datetime.min))
    op.drop_column("alerts", "peaks")
    op.drop_column("alerts", "inherited")


def _create() -> None:
    op.create_table(
        "decisions",
        sa.Column("id", Id, nullable=False),
        sa.Column("at", UtcTime()),
        sa.Column("actor", sa.Text()),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("note", sa.Text()),
        sa.Column("scanner_id", Id),
        sa.Column("alert_id", Id),
        sa.Column("result_id", Id),
        sa.Column("since", sa.DateTime()),
        sa.Column("shift", sa.JSON()),
        sa.Column("undone", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_decisions")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "arrivals",
        sa.Column("id", Id, nullable=False),
        sa.Column("scanner_id", Id, nullable=False),
        sa.Column("exam", sa.Text(), nullable=False),
        sa.Column("arrived_at", UtcTime(), nullable=False),
        sa.Column("stated_at", sa.DateTime(), nullable=False),
        sa.Column("placed_at", sa.DateTime(), nullable=False),
        sa.Column("standing", sa.Text(), nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("doubt", sa.Text()),
        sa.ForeignKeyConstraint(["scanner_id"], ["scanners.id"], name=op.f("fk_arrivals_scanner_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_arrivals")),
        sqlite_autoincrement=True,
    )
    columns: list[tuple[str, sa.Column[Any]]] = [
        ("charts", sa.Column("stale_from", sa.DateTime())),
        ("charts", sa.Column("stale_at", UtcTime())),
        ("charts", sa.Column("clock", sa.Text())),
        ("charts", sa.Column("withheld", sa.JSON(), nullable=False, server_default="[]")),
        ("chart_points", sa.Column("shift", sa.JSON())),
        ("alerts", sa.Column("result_id", Id)),
        ("alerts", sa.Column("found_at", sa.DateTime())),
        ("alerts", sa.Column("closed_at", sa.DateTime())),
        ("alerts", sa.Column("outcome", sa.Text())),
        ("alerts", sa.Column("worse", sa.Boolean(), nullable=False, server_default=sa.false())),
        ("alerts", sa.Column("unwatched", sa.JSON(), nullable=False, server_default="[]")),
    ]
    for table, column in columns:
        op.add_column(table, column)
    for table, *names in (
        ("decisions", "scanner_id"),
        ("decisions", "alert_id"),
        ("decisions", "result_id"),
        ("arrivals", "exam"),
        ("arrivals", "scanner_id", "id"),
        ("arrivals", "scanner_id", "standing", "placed_at"),
        ("alerts", "result_id"),
    ):
        op.create_index(op.f("_".join(["ix", table, *names])), table, names)


def _convert(tables: sa.MetaData, chart: sa.Row[Any]) -> list[dict[str, Any]]:
    """Give a chart's alerts their outcomes, and return the decisions that its alerts and its baseline imply."""
    connection, alerts = op.get_bind(), tables.tables["alerts"]
    title = f"{chart.scanner}, {chart.protocol}, {chart.role}"
    rows = connection.execute(
        sa.select(alerts).where(alerts.c.chart_id == chart.id).order_by(alerts.c.id)
    ).all()
    made: list[dict[str, Any]] = []
    last_reset: dict[str, Any] | None = None
    for row in rows:
        found, ended = (_latest_exam(tables, chart.id, row.since, at) for at in (row.raised_at, row.ended_at))
        outcome = _outcome(row, rows, chart.baseline_from)
        unwatched = [name for name in row.moved if [name, chart.versions.get(name)] not in row.traces]
        values = {
            "result_id": found.result_id,
            "found_at": found.acquired_at,
            "closed_at": outcome and (row.until or ended.acquired_at + _INSTANT),
            "outcome": outcome,
            "worse": any(_replaces(row, other) for other in rows),
            "unwatched": (unwatched or list(row.moved)) if row.inherited else [],
        }
        connection.execute(alerts.update().where(alerts.c.id == row.id).values(values))
        tied = {"alert_id": row.id, "result_id": ended.result_id, "at": row.ended_at}
        if _exam_before(tables, chart.id, before=row.since) is None or (row.inherited and not row.traces):
            # The exams that raised this alert are on a superseded chart, so this chart's own cannot show it.
            first = _latest_exam(tables, chart.id, row.since, datetime.min)
            shift = {"moved": row.moved, "changes": row.changes, "live": row.live}
            handover = {"result_id": first.result_id, "at": datetime.min, "since": row.since, "shift": shift}
            made.append(handover | {"action": "handover", "summary": f"Passed on the alert on {title}"})
        if row.acknowledged_at:
            seen = _latest_exam(tables, chart.id, row.since, row.acknowledged_at)
            who = {"at": row.acknowledged_at, "actor": row.acknowledged_by, "note": row.note}
            summary = f"Acknowledged the alert on {title}"
            made.append(
                tied | who | {"result_id": seen.result_id, "action": "acknowledge", "summary": summary}
            )
        if outcome == "mended":
            made.append(tied | {"action": outcome, "summary": f"Ended the alert on {title} as mended"})
        if outcome == "intended":
            last_reset = tied | {"action": outcome, "since": None if row.inherited else row.since}
            made.append(last_reset)
            if chart.baseline_from <= ended.acquired_at + _INSTANT:  # No later reset has moved the baseline.
                last_reset["since"] = chart.baseline_from
    if chart.baseline_from and not (last_reset and last_reset["since"] == chart.baseline_from):
        exam = _exam_before(tables, chart.id, before=chart.baseline_from)
        exam = exam or _latest_exam(tables, chart.id, datetime.min, datetime.min)
        made.append(
            {"action": "intended", "at": None, "result_id": exam.result_id, "since": chart.baseline_from}
        )
    return [{"summary": f"Started the baseline of {title} afresh"} | each for each in made]


def _outcome(row: sa.Row[Any], rows: Any, baseline_from: datetime | None) -> str | None:
    """How an alert ended. Only a recovery was recorded as such, so the other causes are told by their signs."""
    if row.ended_at is None:
        return None
    if row.until:
        return "mended" if row.inherited else "recovered"
    if any(_replaces(other, row) for other in rows):
        return "worsened"
    beside = (other for other in rows if other.id != row.id and other.raised_at < row.ended_at)
    if baseline_from is None or any(not other.ended_at or other.ended_at > row.ended_at for other in beside):
        return "joined"
    return "intended"


def _replaces(row: sa.Row[Any], other: sa.Row[Any]) -> bool:
    same_shift = row.id > other.id and row.since == other.since and other.acknowledged_at
    return bool(same_shift and other.ended_at and row.raised_at >= other.ended_at - _AT_ONCE)


def _exam_before(tables: sa.MetaData, chart_id: int, before: datetime) -> sa.Row[Any] | None:
    """The chart's last exam before this time."""
    points = tables.tables["chart_points"].c
    query = sa.select(points.result_id).where(points.chart_id == chart_id, points.acquired_at < before)
    return op.get_bind().execute(query.order_by(points.acquired_at.desc()).limit(1)).first()


def _latest_exam(tables: sa.MetaData, chart_id: int, since: datetime, at: datetime | None) -> Any:
    """The chart's latest exam from `since` on that had been stored by the time `at`, or else the nearest one."""
    points, results = tables.tables["chart_points"].c, tables.tables["results"]
    query = sa.select(points.result_id, points.acquired_at).where(points.chart_id == chart_id, points.plotted)
    # A rescored exam was first stored with an earlier result of its series.
    own = results.alias()
    stored = sa.exists().where(
        own.c.id == points.result_id,
        results.c.series_uid == own.c.series_uid,
        results.c.scored_at <= (at or datetime.max),
    )
    later = query.where(points.acquired_at >= since)
    choices = (
        later.where(stored).order_by(points.acquired_at.desc()),
        later.order_by(points.acquired_at),
        query.order_by(points.acquired_at.desc()),
    )
    return next(filter(None, (op.get_bind().execute(each.limit(1)).first() for each in choices)))


def _fill_arrivals(tables: sa.MetaData) -> None:
    """Enter the latest live exams, so that a scanner which stalls or whose clock goes back is noticed at once."""
    points, results = tables.tables["chart_points"], tables.tables["results"]
    if latest := op.get_bind().scalar(sa.select(sa.func.max(results.c.scored_at))):
        arrived_at, acquired_at = sa.func.min(results.c.scored_at), sa.func.min(points.c.acquired_at)
        row = {
            "scanner_id": results.c.scanner_id,
            "exam": points.c.exam,
            "arrived_at": arrived_at.label("arrived_at"),
            "stated_at": acquired_at.label("stated_at"),
            "placed_at": acquired_at.label("placed_at"),
            "standing": sa.literal("newest"),
            "live": sa.true(),
        }
        live = sa.select(*row.values()).join_from(points, results).where(points.c.live)
        live = live.where(results.c.scored_at >= latest - _RECALLED).group_by(
            results.c.scanner_id, points.c.exam
        )
        op.get_bind().execute(
            tables.tables["arrivals"].insert().from_select(list(row), live.order_by(arrived_at))
        )
