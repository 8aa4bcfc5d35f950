"""Stored results: the list, its CSV, the lookup by accession number, and one series in full."""

from datetime import date
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from reconiq.catalogue import in_order
from reconiq.errors import InvalidInput, NotFound
from reconiq.fleet import query
from reconiq.fleet.counts import count_results
from reconiq.fleet.drift.points import chart_of
from reconiq.fleet.exams import Exams, ExamSeries
from reconiq.fleet.export import csv_chunks
from reconiq.fleet.result import Cohort
from reconiq.pacs.backlog import Backlog
from reconiq.pacs.reports.undelivered import UndeliveredReports
from reconiq.presentation.charts import figures
from reconiq.presentation.overlay import ARTEFACT_COLOUR, SITE_COLOURS, SITE_MEANINGS, key_slice
from reconiq.report import Status
from reconiq.web.pages.parameters import Blank, Id, Store
from reconiq.web.rendering import render

PAGE = 50  # results on one page of the list
MOST_OF_AN_EXAM = 500  # the most results that are listed for one exam

router = APIRouter()


class Filters(BaseModel):
    scanner_id: Blank[Id] = None
    protocol_id: Blank[Id] = None
    modality: Blank[Literal["CT", "MR"]] = None
    status: Blank[Status] = None
    cohort: Blank[Cohort] = None
    since: Blank[date] = None
    until: Blank[date] = None
    after: Id | None = None  # The page starts with the next older result than this one.
    before: Id | None = None  # The page ends with the next newer result than this one.

    def query(self) -> query.Query:
        if self.since and self.until and self.since > self.until:
            raise InvalidInput(f"the first day ({self.since}) is after the last ({self.until})")
        return query.Query(**self.chosen())

    def chosen(self) -> dict[str, Any]:
        return self.model_dump(exclude={"after", "before"}, exclude_none=True)


@router.get("/results")
def results(request: Request, store: Store, filters: Annotated[Filters, Query()]) -> Response:
    wanted, after = filters.query(), filters.after
    if filters.before:
        newer = store.page(wanted, limit=PAGE + 1, after=filters.before, newest_first=False)
        after = newer[PAGE].id if len(newer) > PAGE else None
    found = store.page(wanted, limit=PAGE + 1, after=after)
    with store.database.read() as connection:
        count = count_results(connection, wanted)
    return render(
        request,
        "results.html",
        results=found[:PAGE],
        older=found[PAGE - 1].id if len(found) > PAGE else None,
        is_latest=after is None,
        count=count,
        filters=filters,
        address=urlencode(filters.chosen()),
        scanners=store.scanners.all(),
        protocols=store.protocols.all(),
        statuses=list(Status),
        cohorts=list(Cohort),
    )


@router.get("/results.csv")
def results_csv(store: Store, filters: Annotated[Filters, Query()]) -> Response:
    return StreamingResponse(
        csv_chunks(store.find(filters.query())),
        headers={"content-disposition": 'attachment; filename="reconiq-results.csv"'},
        media_type="text/csv",
    )


@router.post("/results/lookup")
def lookup(request: Request, store: Store, accession_number: Annotated[str, Form()]) -> Response:
    """The accession number is posted and never shown again, so it reaches no URL, browser history or page."""
    found = store.page(query.Query(accession_number=accession_number), limit=MOST_OF_AN_EXAM)
    return render(request, "lookup.html", results=found)


@router.get("/results/{result_id}")
def series(request: Request, store: Store, result_id: Id) -> Response:
    result = store.get(result_id)
    versions = store.page(
        query.Query(series_uid=result.series_uid, study_uid=result.study_uid, replaced=True)
    )
    exam, backlog = Exams(store).get(result.study_uid), Backlog(store.database)
    with store.database.read() as connection:
        chart_id = chart_of(connection, result.id)
    return render(
        request,
        "series.html",
        result=result,
        chart_id=chart_id,
        received=backlog.entry(ExamSeries(result.study_uid, result.series_uid).key)
        or backlog.entry(result.series_uid),
        undelivered=UndeliveredReports(store.database).reason(result.id),
        has_image=store.thumbnail(result_id) is not None,
        in_order=in_order,
        key_slice=key_slice(result.report),
        site_colours=SITE_COLOURS,
        artefact_colour=ARTEFACT_COLOUR,
        site_meanings=SITE_MEANINGS,
        charts=figures(result.report.evidence),
        versions=[each for each in versions if each.stack == result.stack and each.id != result.id],
        exam=[each for each in exam.results if each.id != result.id][:MOST_OF_AN_EXAM] if exam else [],
    )


@router.get("/results/{result_id}/image.jpg")
def image(store: Store, result_id: Id) -> Response:
    if (jpeg := store.thumbnail(result_id)) is None:
        raise NotFound("no image was kept for this result")
    return Response(jpeg, media_type="image/jpeg")
