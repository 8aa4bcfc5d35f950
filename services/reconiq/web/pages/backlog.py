"""The queue page: series that await scoring, quarantined series, and reports that could not be sent to the PACS."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from reconiq.pacs.backlog import Backlog
from reconiq.pacs.reports.undelivered import UndeliveredReports
from reconiq.web.actor import Actor
from reconiq.web.pages.parameters import Store
from reconiq.web.rendering import render, see

router = APIRouter()


@router.get("/queue")
def queue(request: Request, store: Store) -> Response:
    backlog, undelivered = Backlog(store.database), UndeliveredReports(store.database)
    return render(
        request,
        "queue.html",
        counts=backlog.counts(),
        entries=backlog.quarantined(),
        dropped=backlog.dropped(),
        undelivered=undelivered.latest(),
        undelivered_count=undelivered.count(),
    )


@router.post("/queue/retry")
def retry(store: Store, series_uid: Annotated[str, Form()], by: Actor) -> Response:
    Backlog(store.database).retry(series_uid, by=by)
    return see("/queue")


@router.post("/queue/discard")
def discard(store: Store, series_uid: Annotated[str, Form()], by: Actor) -> Response:
    Backlog(store.database).discard(series_uid, by=by)
    return see("/queue")
