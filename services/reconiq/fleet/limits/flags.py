"""Flags on single exams that are far outside the site's limits, or far from their own charts.

A drift alert waits for several exams to agree. A flag is raised in the transaction that stores the one exam, and
follows it as its other series and its dose report arrive.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from reconiq.acquisition.words import listed
from reconiq.database.engine import Database
from reconiq.database.schema import now
from reconiq.errors import NotFound
from reconiq.fleet import names
from reconiq.fleet.catalog import LOCK
from reconiq.fleet.decisions import Action, record
from reconiq.fleet.drift.headers import day
from reconiq.fleet.exam_tables import exam_doses
from reconiq.fleet.limits.checking import checks_of, reasons
from reconiq.fleet.limits.levels import Limits
from reconiq.fleet.limits.tables import flags
from reconiq.fleet.outbox import Kind, owe
from reconiq.fleet.tables import protocols, scanners

__all__ = ["Flag", "Status", "acknowledge", "checks_of", "firing_count", "flag_of", "latest", "reasons_of"]


class Status(StrEnum):
    FIRING = "firing"
    ACKNOWLEDGED = "acknowledged"
    RESOLVED = "resolved"  # withdrawn, because a later series, report or limit left no reason for it


@dataclass(frozen=True)
class Flag:
    """`result_id` is the exam's main series, which an exam that has only a dose report lacks."""

    id: int
    study_uid: str
    result_id: int | None
    scanner_id: int | None
    scanner: str | None
    protocol_id: int | None
    protocol: str | None
    dated_at: datetime
    reasons: list[str]
    status: Status
    raised_at: datetime
    ended_at: datetime | None
    acknowledged_at: datetime | None
    acknowledged_by: str | None
    note: str | None
    notified: str | None

    @property
    def title(self) -> str:
        where = ", ".join(filter(None, [self.scanner, self.protocol]))
        return f"{where}, the exam of {day(self.dated_at)} at {self.dated_at:%H:%M}"

    @property
    def message(self) -> str:
        return f"{self.title}: {listed(self.reasons)}."


_NAMED = (
    sa.select(
        flags,
        *exam_doses.c["result_id", "scanner_id", "protocol_id", "dated_at"],
        names.SCANNER.label("scanner"),
        names.PROTOCOL.label("protocol"),
    )
    .join_from(flags, exam_doses, exam_doses.c.study_uid == flags.c.study_uid)
    .outerjoin(scanners, scanners.c.id == exam_doses.c.scanner_id)
    .outerjoin(protocols, protocols.c.id == exam_doses.c.protocol_id)
)


def reasons_of(connection: sa.Connection, study_uid: str) -> list[str]:
    """Why an exam is far out, whether or not it was live and so has a flag."""
    return list(reasons(connection, Limits.load(connection), study_uid).values())


def flag_of(connection: sa.Connection, study_uid: str) -> Flag | None:
    return next(iter(_read(connection, _NAMED.where(flags.c.study_uid == study_uid))), None)


def by_id(connection: sa.Connection, flag_id: int) -> Flag | None:
    return next(iter(_read(connection, _NAMED.where(flags.c.id == flag_id))), None)


def latest(
    connection: sa.Connection, *, firing: bool = True, scanner_id: int | None = None, limit: int = 100
) -> list[Flag]:
    """The flags that are firing, or else the others. The newest is first."""
    query = _NAMED.where(flags.c.status == Status.FIRING if firing else flags.c.status != Status.FIRING)
    if scanner_id:
        query = query.where(exam_doses.c.scanner_id == scanner_id)
    return _read(connection, query.order_by(flags.c.id.desc()).limit(limit))


def by_protocol(found: Sequence[Flag]) -> list[list[Flag]]:
    """The flags of each scanner and protocol together, in the order in which they come."""
    groups: dict[object, list[Flag]] = {}
    for flag in found:
        groups.setdefault((flag.scanner_id, flag.protocol_id), []).append(flag)
    return list(groups.values())


def firing_count(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).where(flags.c.status == Status.FIRING)).scalar_one()


def refresh(connection: sa.Connection, site: Limits, study_uid: str, *, may_raise: bool) -> None:
    """Bring an exam's flag up to date, and queue a notice if its status changes.

    A flag that was acknowledged fires again only for a new kind of reason.
    """
    this = flags.c.study_uid == study_uid
    row = connection.execute(sa.select(flags).where(this)).first()
    if not (row or may_raise):
        return
    found = reasons(connection, site, study_uid, patient=True)
    firing = {"status": Status.FIRING, "raised_at": now(), "reasons": found}
    if row is None:
        if found:
            new = flags.insert().values(study_uid=study_uid, **firing).returning(flags.c.id)
            owe(connection, Kind.FLAG, connection.execute(new).scalar_one())
        return
    values: dict[str, Any] = {"reasons": row.reasons | found if row.status == Status.ACKNOWLEDGED else found}
    if not found and row.status == Status.FIRING:
        values = {"status": Status.RESOLVED, "ended_at": now()}
    elif not found:
        return
    elif row.status == Status.RESOLVED or (row.status == Status.ACKNOWLEDGED and found.keys() - row.reasons):
        values = firing | dict.fromkeys(
            ["ended_at", "acknowledged_at", "acknowledged_by", "note", "notified"]
        )
    connection.execute(flags.update().where(this).values(values))
    if "status" in values:
        owe(connection, Kind.FLAG, row.id)


def refresh_firing(connection: sa.Connection) -> None:
    """Check the flagged exams against limits that have changed. No other past exam is flagged for those."""
    site = Limits.load(connection)
    for study_uid in connection.scalars(
        sa.select(flags.c.study_uid).where(flags.c.status == Status.FIRING)
    ).all():
        refresh(connection, site, study_uid, may_raise=False)


def acknowledge(
    database: Database, ids: Sequence[int], by: str | None = None, note: str | None = None
) -> None:
    """Record that someone has looked at these exams. A flag that no longer fires stays as it is."""
    with database.write(lock=LOCK) as connection:
        if not (found := _read(connection, _NAMED.where(flags.c.id.in_(ids)))):
            raise NotFound("there is no such flag")
        for flag in found:
            if flag.status is Status.FIRING or note:
                summary = f"Acknowledged the flag on {flag.title}"
                record(connection, Action.ACKNOWLEDGE, summary, by, note, scanner_id=flag.scanner_id)
            if flag.status is Status.FIRING:
                seen = {"acknowledged_at": now(), "acknowledged_by": by, "note": note}
                this = flags.update().where(flags.c.id == flag.id)
                connection.execute(this.values(status=Status.ACKNOWLEDGED, **seen))
                owe(connection, Kind.FLAG, flag.id)


def _read(connection: sa.Connection, query: sa.Select[Any]) -> list[Flag]:
    rows = (
        {**row._mapping, "reasons": list(row.reasons.values()), "status": Status(row.status)}
        for row in connection.execute(query)
    )
    return [Flag(**{field.name: row[field.name] for field in fields(Flag)}) for row in rows]
