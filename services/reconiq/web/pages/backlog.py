"""The queue page: series that await scoring, quarantined series, and reports that could not be sent to the PACS."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from reconiq.errors import NotFound
from reconiq.fleet.exams import ExamSeries
from reconiq.fleet.query import load_results, results_to_name
from reconiq.pacs.backlog import Backlog, State
from reconiq.pacs.reports.undelivered import UndeliveredReports
from reconiq.web.actor import Actor
from reconiq.web.pages.parameters import Store
from reconiq.web.rendering import render, see

router = APIRouter()


@router.get("/queue")
def queue(request: Request, store: Store) -> Response:
    backlog, undelivered = Backlog(store.database), UndeliveredReports(store.database)
    entries, reports = backlog.quarantined(), undelivered.latest()
    series = [ExamSeries.named(entry.key) for entry in entries]
    with store.database.read() as connection:
        named = results_to_name(connection, [(each.study_uid, each.series_uid) for each in series])
        reported = {each.id: each for each in load_results(connection, [report.id for report in reports])}
    return render(
        request,
        "queue.html",
        counts=backlog.counts(),
        entries=list(zip(entries, series, named, strict=True)),
        dropped=backlog.dropped(),
        undelivered=reports,
        reported=reported,
        undelivered_count=undelivered.count(),
    )


@router.post("/queue/retry")
def retry(store: Store, series_uid: Annotated[str, Form()], by: Actor) -> Response:
    backlog = Backlog(store.database)
    with _unless_done(backlog, series_uid, {State.WAITING, State.SCORING, State.DONE}):
        backlog.retry(series_uid, by=by)
    return see("/queue")


@router.post("/queue/discard")
def discard(store: Store, series_uid: Annotated[str, Form()], by: Actor) -> Response:
    backlog = Backlog(store.database)
    with _unless_done(backlog, series_uid, {State.DISCARDED, State.PURGED}):
        backlog.discard(series_uid, by=by)
    return see("/queue")


@contextmanager
def _unless_done(backlog: Backlog, key: str, outcomes: set[State]) -> Iterator[None]:
    """A series that has left quarantine is no error if it went as asked, as after a colleague's click."""
    try:
        yield
    except NotFound:
        entry = backlog.entry(key) if key.isprintable() else None
        if entry is None or entry.state not in outcomes:
            raise
