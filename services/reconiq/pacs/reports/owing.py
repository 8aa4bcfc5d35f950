"""Which new results owe the PACS a report."""

from datetime import timedelta

import sqlalchemy as sa

from reconiq.fleet.outbox import Kind, owe, waiting
from reconiq.fleet.outbox_tables import undelivered
from reconiq.fleet.query import load_results, of_series
from reconiq.fleet.result import Cohort, Origin, Result
from reconiq.fleet.tables import results
from reconiq.pacs.reports.tables import issued_reports
from reconiq.report import Status

_HEAD_START = timedelta(seconds=3)  # for `reconiq ingest` to put a report's cover in the spool


def owe_reports(
    connection: sa.Connection, new: list[Result], retired_ids: list[int], *, wanted: bool = True
) -> None:
    """A follower of the result store. If reports are `wanted`, each received result that is scored owes one.

    A backfill leaves old studies as they are. Its result owes a report only if the one that it replaces still
    did, or if it corrects images that were reported on. That holds even if `reconiq ingest` is run without the
    node's settings for reports.
    """
    unsent, corrected = _unsent(connection, retired_ids), _corrects_a_report(connection, new, retired_ids)
    for result in new:
        if result.report.status is not Status.SCORED or result.cohort is Cohort.OWN:
            continue
        inherited = result.replaces_id in unsent if result.replaces_id else bool(unsent)
        if result.origin is Origin.RECEIVED and wanted:
            owe(connection, Kind.REPORT, result.id)
        elif inherited or (corrected and result.origin is Origin.BACKFILL):
            owe(connection, Kind.REPORT, result.id, _HEAD_START)


def _unsent(connection: sa.Connection, ids: list[int]) -> set[int]:
    """Those of these results whose reports are owed, or were given up on."""
    given_up = sa.select(undelivered.c.subject_id).where(undelivered.c.kind == Kind.REPORT)
    unsent = results.c.id.in_(waiting(Kind.REPORT)) | results.c.id.in_(given_up)
    return (
        set(connection.scalars(sa.select(results.c.id).where(results.c.id.in_(ids), unsent)))
        if ids
        else set()
    )


def _corrects_a_report(connection: sa.Connection, new: list[Result], retired_ids: list[int]) -> bool:
    """Whether the PACS has a report on this series, and the new results differ because its images do."""
    issued = (
        sa.select(results.c.id).join(issued_reports).where(of_series(new[0].study_uid, new[0].series_uid))
    )
    if not retired_ids or connection.execute(issued.limit(1)).first() is None:
        return False
    old = load_results(connection, retired_ids)
    if old[0].digest in (None, new[0].digest):
        return False
    same_tools = all(
        before.report.models == after.report.models and before.report.methods == after.report.methods
        for before, after in zip(old, new, strict=False)
        if before.report.status is after.report.status
    )
    return same_tools or [each.cover for each in old] != [each.cover for each in new]
