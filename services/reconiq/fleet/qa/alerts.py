"""Reading the alerts on phantom scans, acknowledging them and closing them."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from reconiq.database.engine import Database, row_by_id
from reconiq.database.schema import now
from reconiq.errors import NotFound
from reconiq.fleet import names
from reconiq.fleet.catalog import LOCK
from reconiq.fleet.decisions import Action, record
from reconiq.fleet.drift.headers import day
from reconiq.fleet.drift.tables import chart_points
from reconiq.fleet.qa.judging import MENDED, change
from reconiq.fleet.qa.tables import qa_alerts
from reconiq.fleet.tables import protocols, results, scanners

_alert = qa_alerts.c
_NAMED = (
    sa.select(
        qa_alerts,
        names.SCANNER.label("scanner"),
        names.PROTOCOL.label("protocol"),
        chart_points.c.chart_id,
        sa.func.coalesce(chart_points.c.acquired_at, results.c.dated_at).label("last_at"),
    )
    .join_from(qa_alerts, scanners)
    .join(protocols, protocols.c.id == _alert.protocol_id)
    .join(results, results.c.id == _alert.result_id)
    .outerjoin(chart_points, chart_points.c.result_id == _alert.result_id)
)


@dataclass(frozen=True)
class QaAlert:
    """`result_id`, `chart_id` and `last_at` are those of the latest failing scan, and `since` that of the first.

    live: False while only backfilled scans or priors fail; nobody is notified of those.
    """

    id: int
    scanner_id: int
    scanner: str
    protocol_id: int
    protocol: str
    result_id: int
    chart_id: int | None
    reasons: list[str]
    live: bool
    since: datetime
    last_at: datetime
    until: datetime | None
    outcome: str | None
    raised_at: datetime
    ended_at: datetime | None
    acknowledged_at: datetime | None
    acknowledged_by: str | None
    note: str | None
    notified: str | None

    @property
    def status(self) -> Literal["firing", "acknowledged", "resolved"]:
        return "resolved" if self.ended_at else "acknowledged" if self.acknowledged_at else "firing"

    @property
    def message(self) -> str:
        found = f"the phantom has been out of tolerance since {day(self.since)}"
        return f"{self.scanner}, {self.protocol}: {found}. {'. '.join(self.reasons)}."


def latest(
    connection: sa.Connection, *, ended: bool = False, scanner_id: int | None = None, limit: int | None = None
) -> list[QaAlert]:
    """The open alerts, or else the ended ones. The newest is first."""
    query = _NAMED.where(_alert.ended_at.is_not(None) if ended else _alert.ended_at.is_(None))
    if scanner_id:
        query = query.where(_alert.scanner_id == scanner_id)
    return [_from_row(row) for row in connection.execute(query.order_by(_alert.id.desc()).limit(limit))]


def by_id(connection: sa.Connection, alert_id: int) -> QaAlert:
    return _from_row(_row(connection, alert_id))


def answer(
    database: Database, alert_id: int, *, close: bool = False, by: str | None = None, note: str | None = None
) -> None:
    """Acknowledge an alert, which stays open until a scan passes, or `close` it until another one fails.

    If it has meanwhile ended, only the history keeps the name and the note.
    """
    with database.write(lock=LOCK) as connection:
        row = _row(connection, alert_id)
        is_note = row.ended_at or (row.acknowledged_at and not close)
        verb, action = (
            ("Wrote on", Action.NOTE)
            if is_note
            else ("Closed", Action.CLOSE)
            if close
            else ("Acknowledged", Action.ACKNOWLEDGE)
        )
        summary = f"{verb} the phantom alert on {row.scanner}, {row.protocol}"
        record(connection, action, summary, by, note, scanner_id=row.scanner_id)
        if not is_note:
            closed = {"ended_at": now(), "outcome": MENDED, "until": row.last_at} if close else {}
            change(connection, row, acknowledged_at=now(), acknowledged_by=by, note=note, **closed)


def _row(connection: sa.Connection, alert_id: int) -> sa.Row[Any]:
    if row := row_by_id(connection, _NAMED, _alert.id, alert_id):
        return row
    raise NotFound(f"there is no phantom alert {alert_id}")


def _from_row(row: sa.Row[Any]) -> QaAlert:
    values = {**row._mapping, "reasons": list(row.reasons.values())}
    return QaAlert(**{field.name: values[field.name] for field in fields(QaAlert)})
