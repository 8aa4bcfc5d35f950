"""Keeping a chart's stored alerts in step with its shifts, so that each keeps its number, notes and notices."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from reconiq.database.schema import now
from reconiq.fleet.decisions import Action, decisions
from reconiq.fleet.drift.points import Point
from reconiq.fleet.drift.shifts import INSTANT, Decision, Outcome, Shift
from reconiq.fleet.drift.tables import alerts, chart_points
from reconiq.fleet.drift.traces import Key
from reconiq.fleet.outbox import Kind, owe

UNFOUNDED = (Outcome.JOINED, Outcome.WITHDRAWN)
_COPIED = (
    "since",
    "moved",
    "changes",
    "found_at",
    "closed_at",
    "until",
    "outcome",
    "live",
    "worse",
    "unwatched",
)


def alerts_of(connection: sa.Connection, chart_id: int) -> list[sa.Row[Any]]:
    query = sa.select(alerts).where(alerts.c.chart_id == chart_id)
    return list(connection.execute(query.order_by(alerts.c.found_at, alerts.c.id)))


def shifts_in(rows: Sequence[sa.Row[Any]]) -> list[Shift]:
    """The shifts that these alerts stand for, without their peaks and acknowledgements."""
    return [
        Shift(
            traces=tuple(Key(*each) for each in row.traces), **{name: getattr(row, name) for name in _COPIED}
        )
        for row in rows
        if row.outcome not in UNFOUNDED
    ]


def decisions_on(connection: sa.Connection, chart_id: int) -> list[Decision]:
    """The decisions in force that are tied to the chart's exams, in the order in which a course takes them."""
    after = chart_points.c.acquired_at.label("after")
    query = sa.select(decisions, after).join(chart_points, chart_points.c.result_id == decisions.c.result_id)
    # Wrapping the condition in IS TRUE makes SQLite start from the decisions, which are far fewer than the points.
    here = (chart_points.c.chart_id == chart_id).is_(sa.true())
    query = query.where(here, ~decisions.c.undone, decisions.c.action != Action.NOTE)
    return list(connection.execute(query.order_by(after, decisions.c.id)))


def settle(
    connection: sa.Connection,
    rows: list[sa.Row[Any]],
    shifts: Sequence[Shift],
    exams: Sequence[Point],
    made: Sequence[Decision],
) -> None:
    """Store the `shifts` that a course found in `exams`. `rows` are the alerts that may already stand for them."""
    free, by_id = list(rows), {decision.id: decision for decision in made}
    matches: dict[int, sa.Row[Any]] = {}
    for exact in (True, False):
        for index, shift in enumerate(shifts):
            fitting = [
                row
                for row in free
                if index not in matches
                and _overlaps(row, shift)
                and (row.found_at == shift.found_at or not exact)
            ]
            if fitting:
                matches[index] = min(
                    fitting, key=lambda row: (row.outcome != shift.outcome, not row.live, row.id)
                )
                free.remove(matches[index])

    for index, shift in enumerate(shifts):
        values = {name: getattr(shift, name) for name in _COPIED} | {
            "traces": [list(key) for key in shift.traces]
        }
        if raised_by := bisect_right(exams, shift.found_at, key=lambda exam: exam.acquired_at):
            values["result_id"] = exams[raised_by - 1].result_id
        if known := by_id.get(shift.acknowledgement):
            values |= {"acknowledged_at": known.at, "acknowledged_by": known.actor, "note": known.note}
        elif not shift.outcome:
            values |= dict.fromkeys(["acknowledged_at", "acknowledged_by", "note"])
        if index in matches:
            _change(connection, matches[index], values)
        else:
            times = {"raised_at": now(), "ended_at": now() if shift.outcome else None}
            new = alerts.insert().values(chart_id=exams[-1].chart_id, **values, **times)
            alert_id = connection.execute(new.returning(alerts.c.id)).scalar_one()
            if shift.live and not shift.outcome:
                owe(connection, Kind.ALERT, alert_id)

    for row in free:
        if row.outcome in UNFOUNDED:
            continue
        if row.live or connection.scalar(sa.select(sa.exists().where(decisions.c.alert_id == row.id))):
            outcome = Outcome.JOINED if any(_overlaps(row, shift) for shift in shifts) else Outcome.WITHDRAWN
            closed_at = row.closed_at or exams[-1].acquired_at + INSTANT
            _change(connection, row, {"outcome": outcome, "closed_at": closed_at})
        else:  # Nobody was told of it, and nobody wrote on it.
            connection.execute(alerts.delete().where(alerts.c.id == row.id))


def _overlaps(row: sa.Row[Any], shift: Shift) -> bool:
    return row.since < (shift.closed_at or datetime.max) and shift.since < (row.closed_at or datetime.max)


def _change(connection: sa.Connection, row: sa.Row[Any], values: dict[str, Any]) -> None:
    """Update an alert and, if the webhook should hear of its new status, queue a notice."""
    new = row._asdict() | values
    new["ended_at"] = (row.ended_at or now()) if new["outcome"] else None
    before, after = (
        "resolved" if each["ended_at"] else (each["live"], bool(each["acknowledged_at"]))
        for each in (row._asdict(), new)
    )
    if before != after and (row.live or (new["live"] and not new["ended_at"])):
        owe(connection, Kind.ALERT, row.id)
        # The time of raising is part of the webhook's idempotency key, so an alert that fires again needs a new one.
        if not new["ended_at"] and (row.ended_at or not row.live or not new["acknowledged_at"]):
            new["raised_at"] = now()
    if changed := {name: value for name, value in new.items() if value != getattr(row, name)}:
        connection.execute(alerts.update().where(alerts.c.id == row.id).values(changed))
