"""Messages to other systems, each sent at least once or else recorded as undelivered.

A message is recorded as owed in the transaction that gives rise to it, so a crash at any moment loses none.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from reconiq import logs
from reconiq.database.engine import Database
from reconiq.database.schema import UtcTime, now
from reconiq.errors import ReconiqError
from reconiq.fleet.outbox_tables import owed, undelivered

log = logs.get_logger(__name__)
_LEASE = timedelta(minutes=2)  # If its sender dies, a message is tried again after this long.
_LONGEST_WAIT_S = 300  # The wait after a failure doubles from 1 s up to this.


class Kind(StrEnum):
    ALERT = "alert"  # to the webhook; the subject is an alert
    FLAG = "flag"  # to the webhook; the subject is a flag on one exam
    PHANTOM = "phantom"  # to the webhook; the subject is an alert on phantom scans
    REPORT = "report"  # to the PACS; the subject is a result


class Undeliverable(ReconiqError):
    """No later attempt at this message could succeed."""


def owe(connection: sa.Connection, kind: Kind, subject_id: int, wait: timedelta = timedelta(0)) -> None:
    connection.execute(
        owed.insert().values(kind=kind, subject_id=subject_id, due_at=now() + wait, attempts=0)
    )


def owe_again(connection: sa.Connection, kind: Kind, subject_id: int) -> None:
    """Start afresh on a message that was given up on."""
    this = (undelivered.c.kind == kind, undelivered.c.subject_id == subject_id)
    if connection.execute(undelivered.delete().where(*this)).rowcount:
        owe(connection, kind, subject_id)


def waiting(kind: Kind) -> sa.Select[Any]:
    """A query for the ids of the alerts or results whose messages are still to be sent."""
    return sa.select(owed.c.subject_id).where(owed.c.kind == kind)


def outstanding(connection: sa.Connection) -> dict[Kind, int]:
    counts = connection.execute(sa.select(owed.c.kind, sa.func.count()).group_by(owed.c.kind))
    return dict.fromkeys(Kind, 0) | {Kind(kind): count for kind, count in counts}


def holdup(connection: sa.Connection, kind: Kind) -> tuple[datetime, str | None] | None:
    """Since when the oldest unsent message has been owed, and why the latest attempt at any of them failed."""
    since = sa.type_coerce(sa.func.min(sa.func.coalesce(owed.c.first_tried_at, owed.c.due_at)), UtcTime)
    if (oldest := connection.scalar(sa.select(since).where(owed.c.kind == kind))) is None:
        return None
    failed = sa.select(owed.c.reason).where(owed.c.kind == kind, owed.c.reason.is_not(None))
    return oldest, connection.scalar(failed.order_by(owed.c.due_at.desc()).limit(1))


def deliver(
    database: Database,
    kind: Kind,
    send: Callable[[int], object],
    patience: timedelta = timedelta.max,
    held: sa.Select[Any] | None = None,
) -> bool:
    """Pass one subject's id to `send`, outside any transaction, and return whether one was due.

    If `send` raises, the message stays owed, with the reason, and comes due again after a growing wait.
    It is given up on if the error is `Undeliverable`, or if `patience` has passed since the first attempt.
    `held` selects the subjects whose messages must wait for now.
    """
    due = sa.select(owed).where(owed.c.kind == kind, owed.c.due_at <= now()).order_by(owed.c.due_at)
    if held is not None:
        due = due.where(owed.c.subject_id.not_in(held))
    with database.read() as connection:
        debt = connection.execute(due.limit(1)).first()
    if debt is None:
        return False
    this = owed.update().where(owed.c.id == debt.id)
    first_tried_at = debt.first_tried_at or now()
    with database.write() as connection:
        lease = this.where(owed.c.attempts == debt.attempts).values(first_tried_at=first_tried_at)
        if not connection.execute(lease.values(due_at=now() + _LEASE, attempts=debt.attempts + 1)).rowcount:
            return True  # another process took it
    try:
        send(debt.subject_id)
    except Exception as error:
        reason = str(error) if isinstance(error, ReconiqError) else f"internal error ({type(error).__name__})"
        if isinstance(error, Undeliverable) or now() - first_tried_at >= patience:
            give_up(database, kind, debt.subject_id, reason)
            return True
        wait = timedelta(seconds=min(2**debt.attempts, _LONGEST_WAIT_S))
        with database.write() as connection:
            connection.execute(this.values(due_at=now() + wait, reason=reason))
        raise
    with database.write() as connection:
        connection.execute(owed.delete().where(owed.c.id == debt.id))
    return True


def give_up(database: Database, kind: Kind, subject_id: int, reason: str) -> None:
    """Record a message as undelivered, if it is still owed."""
    record = {"kind": kind, "subject_id": subject_id, "given_up_at": now(), "reason": reason}
    with database.write() as connection:
        if not connection.execute(
            owed.delete().where(owed.c.kind == kind, owed.c.subject_id == subject_id)
        ).rowcount:
            return
        connection.execute(undelivered.insert().values(record))
    log.error(f"{kind} given up on", subject=subject_id, reason=reason)
