"""What the top of every page says when the pages below it may look well only because nothing new reaches them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from reconiq.database.engine import Database
from reconiq.database.schema import now
from reconiq.errors import Unavailable
from reconiq.fleet import outbox
from reconiq.fleet.drift.silence import stalled_scanners
from reconiq.fleet.result import Origin
from reconiq.fleet.tables import results
from reconiq.pacs.backlog import Backlog
from reconiq.pacs.health import DatabaseHealth
from reconiq.pacs.refusals import latest_refusal
from reconiq.report import Status
from reconiq.web.rendering import when

_TOO_LONG = timedelta(minutes=15)  # as in the Prometheus rule ReconiqBacklogStale
_TOO_LONG_WITH_A_CAUSE = timedelta(minutes=2)  # A restart, or all of a series' retries, takes less.
_FAILURES_IN_A_ROW = 5  # as in the Prometheus rule ReconiqScoringStalled
_RESULTS_SEARCHED = 500  # Only the latest are searched for those, because every page does it.
_MESSAGES = {
    outbox.Kind.REPORT: ("Reporting has stalled.", "A report to the PACS"),
    outbox.Kind.ALERT: ("Alerting has stalled.", "An alert to the webhook"),
    outbox.Kind.PHANTOM: ("Alerting has stalled.", "A phantom alert to the webhook"),
    outbox.Kind.FLAG: ("Alerting has stalled.", "A flagged exam's notice to the webhook"),
}
_SCANNERS_NAMED = 3  # Any more share one line, so that a whole fleet's silence does not fill the page.


@dataclass(frozen=True)
class Notice:
    headline: str
    detail: str
    link: str | None = None


def stalls(database: Database, health: DatabaseHealth | None) -> list[Notice]:
    """Whatever has stalled, the gravest first. This does not raise in an outage, since error pages show it too."""
    try:
        if health:
            health.require()
        return [*_receiving(database), *_scoring(database), *_sending(database), *_scanners(database)]
    except Unavailable as error:
        return [Notice("Receiving and scoring have stalled.", _sentence(str(error)))]


def _receiving(database: Database) -> Iterator[Notice]:
    if refusal := latest_refusal(database):
        detail = f"Images have been refused since {when(refusal.since)}, and last at {when(refusal.last_at)}."
        yield Notice("Receiving has stalled.", f"{_sentence(refusal.reason)} {detail}", "/queue")


def _scoring(database: Database) -> Iterator[Notice]:
    backlog = Backlog(database)
    counts = backlog.counts()
    since = now() - timedelta(seconds=counts.longest_wait_s)
    if _has_stalled(since, cause := backlog.holdup()):
        detail = f"{counts.waiting + counts.scoring:,} series waiting, the oldest since {when(since)}."
        yield Notice("Scoring has stalled.", f"{detail} {_sentence(cause)}".strip(), "/queue")
    elif (failed := _failures_in_a_row(database)) >= _FAILURES_IN_A_ROW:
        cause = next((entry.reason for entry in backlog.quarantined(1)), None)
        detail = f"None of the last {failed} series could be scored."
        yield Notice("Scoring has stalled.", f"{detail} {_sentence(cause)}".strip(), "/queue")


def _failures_in_a_row(database: Database) -> int:
    """How many received series have failed since one was last scored.

    Series that fail soon leave the backlog for quarantine, so its age does not show them.
    """
    query = sa.select(*results.c["study_uid", "series_uid", "status", "origin"]).order_by(results.c.id.desc())
    failed = set()
    with database.read() as connection:
        for row in connection.execute(query.limit(_RESULTS_SEARCHED)).all():
            if row.origin == Origin.RECEIVED and row.status == Status.SCORED:
                break
            if row.origin == Origin.RECEIVED and row.status == Status.FAILED:
                failed.add((row.study_uid, row.series_uid))
    return len(failed)


def _sending(database: Database) -> Iterator[Notice]:
    for kind, (headline, subject) in _MESSAGES.items():
        with database.read() as connection:
            holdup = outbox.holdup(connection, kind)
        if holdup and _has_stalled(*holdup):
            since, cause = holdup
            yield Notice(
                headline, f"{subject} has been waiting since {when(since)}. {_sentence(cause)}".strip()
            )


def _scanners(database: Database) -> Iterator[Notice]:
    with database.read() as connection:
        silent = stalled_scanners(connection)
    for each in silent[:_SCANNERS_NAMED]:
        detail = f"Nothing has come from it since {when(each.last_at)}."
        yield Notice(f"{each.scanner} has stalled.", detail, f"/scanners/{each.scanner_id}")
    if others := silent[_SCANNERS_NAMED:]:
        yield Notice("Also stalled:", ", ".join(each.scanner for each in others) + ".", "/")


def _has_stalled(since: datetime, cause: str | None) -> bool:
    return now() - since > (_TOO_LONG_WITH_A_CAUSE if cause else _TOO_LONG)


def _sentence(reason: str | None) -> str:
    return f"{reason[:1].upper()}{reason[1:].rstrip('.')}." if reason else ""
