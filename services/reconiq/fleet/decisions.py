"""The history of what people decided: who renamed, merged, reset, acknowledged or discarded what, and their notes.

Nothing is ever removed from it. Together with the exams, it determines every chart's verdict.
"""

from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from reconiq.database.schema import Id, UtcTime, metadata, now
from reconiq.errors import InvalidInput

LONGEST_NOTE = 2000  # characters


class Action(StrEnum):
    RENAME = "rename"
    MERGE = "merge"
    UNMERGE = "unmerge"
    RETIRE = "retire"  # a silent scanner is out of use until its next exam
    ACKNOWLEDGE = "acknowledge"
    NOTE = "note"
    MENDED = "mended"  # a reset that keeps the baseline
    INTENDED = "intended"  # a reset that learns a new baseline
    UNDO = "undo"  # of one of `UNDOABLE`
    RETRY = "retry"  # of a quarantined series
    DISCARD = "discard"
    LIMITS = (
        "limits"  # a protocol's reference levels and floors, or a phantom's tolerance, were set or removed
    )
    LABEL = "label"  # of a series or a protocol, as phantom or patient
    CLOSE = "close"  # of an alert on phantom scans, without a passing scan
    HANDOVER = "handover"  # release 0.1.0 passed an open alert on to a new chart; no person did this


RESETS = (Action.MENDED, Action.INTENDED)
UNDOABLE = (*RESETS, Action.RETIRE, Action.LABEL)

decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("at", UtcTime),  # empty if an earlier release did not record it
    sa.Column("actor", sa.Text),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("summary", sa.Text, nullable=False),  # a sentence, with the names as they were at the time
    sa.Column("note", sa.Text),
    sa.Column("scanner_id", Id, index=True),
    sa.Column("alert_id", Id, index=True),
    # A decision on a chart is tied to the exam that was then its latest, and not to the chart. It therefore
    # goes wherever merging, unmerging or rescoring takes that exam.
    sa.Column("result_id", Id, index=True),
    sa.Column("since", sa.DateTime),  # where the baseline of an intended change starts
    sa.Column("shift", sa.JSON(none_as_null=True)),  # what a handover passed on
    sa.Column("undone", sa.Boolean, nullable=False, server_default=sa.false()),
    sqlite_autoincrement=True,
)


def record(
    connection: sa.Connection,
    action: Action,
    summary: str,
    actor: str | None,
    note: str | None = None,
    **subject: object,
) -> int:
    """Add a decision to the history, and return its id. `subject` holds further columns of `decisions`."""
    if any(len(text) > LONGEST_NOTE or "\0" in text for text in (actor or "", note or "")):
        raise InvalidInput(f"a name or note must be plain text of at most {LONGEST_NOTE} characters")
    row = {"at": now(), "actor": actor, "action": action, "summary": summary, "note": note or None}
    return connection.execute(decisions.insert().returning(decisions.c.id), row | subject).scalar_one()


def history(connection: sa.Connection, limit: int, before: int | None = None) -> list[sa.Row[Any]]:
    """The latest decisions, or those older than the one with the id `before`. The newest comes first."""
    query = sa.select(decisions).where(decisions.c.action != Action.HANDOVER)
    if before:
        query = query.where(decisions.c.id < before)
    return list(connection.execute(query.order_by(decisions.c.id.desc()).limit(limit)))
