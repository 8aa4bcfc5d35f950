"""Raising and ending the alert on a scanner's phantom scans under one protocol.

It needs no baseline. It is open while any measure has failed its tolerance and not passed since, under the same
set-up. That follows from the stored scans alone, so the order in which they came does not matter.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from reconiq.catalogue import definition
from reconiq.database.schema import now
from reconiq.fleet.outbox import Kind, owe
from reconiq.fleet.qa.scans import PHANTOMS, Run, runs_of
from reconiq.fleet.qa.tables import qa_alerts
from reconiq.fleet.qa.tolerances import Tolerances
from reconiq.fleet.result import Cohort
from reconiq.fleet.tables import results

RECOVERED, WITHDRAWN, MENDED = "recovered", "withdrawn", "mended"  # as the outcomes of a drift alert

_alert = qa_alerts.c
_UNSEEN = dict.fromkeys(["acknowledged_at", "acknowledged_by", "note", "notified"])


def follow(connection: sa.Connection, result_ids: Iterable[int]) -> None:
    """Judge again wherever these results, new or retired, are phantom scans."""
    query = sa.select(*results.c["scanner_id", "protocol_id", "cohort"]).where(results.c.id.in_(result_ids))
    _judge_each(
        connection, {(row[0], row[1]) for row in connection.execute(query) if row.cohort == Cohort.PHANTOM}
    )


def judge_all(connection: sa.Connection, **only: int | None) -> None:
    """Judge again after a tolerance, a label or a merge. `only` may give a `scanner_id` or a `protocol_id`."""
    pairs: set[tuple[int, int]] = set()
    for table, wanted in ((results, PHANTOMS), (qa_alerts, _alert.ended_at.is_(None))):
        query = sa.select(table.c.scanner_id, table.c.protocol_id).where(wanted).distinct()
        query = query.where(*(table.c[name] == value for name, value in only.items() if value))
        pairs.update((row.scanner_id, row.protocol_id) for row in connection.execute(query))
    _judge_each(connection, pairs)


def _judge_each(connection: sa.Connection, pairs: set[tuple[int, int]]) -> None:
    if known := sorted(pair for pair in pairs if all(pair)):
        site = Tolerances.load(connection)
        for scanner_id, protocol_id in known:
            _judge(connection, site, scanner_id, protocol_id)


def _judge(connection: sa.Connection, site: Tolerances, scanner_id: int, protocol_id: int) -> None:
    its = (_alert.scanner_id == scanner_id, _alert.protocol_id == protocol_id)
    row = connection.execute(sa.select(qa_alerts).where(*its, _alert.ended_at.is_(None))).first()
    closed_at = connection.scalar(sa.select(sa.func.max(_alert.until)).where(*its, _alert.outcome == MENDED))
    runs = runs_of(connection, site, scanner_id, protocol_id, row.since if row else None)
    # Someone has answered for the scans up to the time at which they closed an alert.
    failing = [
        (run, failures)
        for run in runs
        if (failures := [each for each in run.failures if closed_at is None or each.at > closed_at])
    ]
    if not failing:
        if row:
            readings = [each for run in runs for each in run.readings if each.at >= row.since]
            outcome = RECOVERED if any(each.fails for each in readings) else WITHDRAWN
            until = max((each.at for each in readings), default=None)
            change(connection, row, ended_at=now(), outcome=outcome, until=until)
        return

    every = [each for _, failures in failing for each in failures]
    values: dict[str, Any] = {
        "reasons": {f"{run.measure} {run.setup}": _reason(run) for run, _ in failing},
        "result_id": max(every, key=lambda each: each.at).result_id,
        "since": min(each.at for each in every),
        "live": any(each.live for each in every) or bool(row and row.live),
    }
    if row is None:
        new = qa_alerts.insert().values(
            scanner_id=scanner_id, protocol_id=protocol_id, raised_at=now(), **values
        )
        alert_id = connection.execute(new.returning(_alert.id)).scalar_one()
        if values["live"]:
            owe(connection, Kind.PHANTOM, alert_id)
        return
    # Whoever acknowledged the alert knew neither of a further measure failing, nor of a live scan.
    is_news = values["live"] != row.live or (row.acknowledged_at and values["reasons"].keys() - row.reasons)
    values["since"] = min(values["since"], row.since) if _began_at(runs, row.since) else values["since"]
    change(connection, row, **values, **(_UNSEEN | {"raised_at": now()} if is_news else {}))


def change(connection: sa.Connection, row: sa.Row[Any], **values: Any) -> None:
    """Update an alert and, if it is live and its status may have changed, queue a notice."""
    connection.execute(qa_alerts.update().where(_alert.id == row.id).values(values))
    if values.get("live", row.live) and values.keys() & {"ended_at", "acknowledged_at"}:
        owe(connection, Kind.PHANTOM, row.id)


def _began_at(runs: list[Run], since: datetime) -> bool:
    """Whether the scan that opened an alert still fails, although its measure may have recovered."""
    return any(each.fails and each.at == since for run in runs for each in run.readings)


def _reason(run: Run) -> str:
    setup = f" ({run.setup})" if run.setup else ""
    if run.is_ring:
        return f"The images show a ring{setup}"
    latest, entry = run.failures[0], definition(run.measure)
    least, most = latest.verdict.least, latest.verdict.most
    side, limit = ("under", least) if least is not None and latest.value < least else ("over", most)
    # A value that would round to its limit gets more digits, so that it does not seem to pass.
    digits = entry.digits + 2 * (round(latest.value, entry.digits) == limit)
    value, bound = (
        f"{text} {entry.unit.symbol}".rstrip() for text in (f"{latest.value:z.{digits}f}", f"{limit:g}")
    )
    return f"{entry.label} reads {value}, {side} its limit of {bound}{setup}"
