"""Stored results: the list, its CSV, and one series in full."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from reconiq.catalogue import in_order
from reconiq.errors import NotFound
from reconiq.fleet import query
from reconiq.fleet.counts import count_results
from reconiq.fleet.drift.overview import far_results
from reconiq.fleet.exams import Exams, ExamSeries
from reconiq.fleet.export import csv_chunks
from reconiq.fleet.qa.relabelling import labels_on
from reconiq.fleet.result import Cohort
from reconiq.pacs.backlog import Backlog
from reconiq.pacs.reports.undelivered import UndeliveredReports
from reconiq.presentation.charts import figures
from reconiq.presentation.kept_pictures import worst_pictures
from reconiq.presentation.overlay import ARTEFACT_COLOUR, SITE_COLOURS, SITE_MEANINGS, key_slice
from reconiq.report import Status
from reconiq.web.pages.exam import MOST_LISTED, view_of
from reconiq.web.pages.listing import Filters, paged
from reconiq.web.pages.parameters import Id, Store
from reconiq.web.rendering import render

router = APIRouter()


class ResultFilters(Filters):
    after: Id | None = None
    before: Id | None = None


@router.get("/results")
def results(request: Request, store: Store, filters: Annotated[ResultFilters, Query()]) -> Response:
    page = paged(store.page, filters.query(), filters.after, filters.before, lambda result: result.id)
    with store.database.read() as connection:
        count = count_results(connection, filters.query())
        far = far_results(connection, [result.id for result in page.rows])
    return render(
        request,
        "results.html",
        page=page,
        count=count,
        far=far,
        filters=filters,
        scanners=store.scanners.all(),
        protocols=store.protocols.all(),
        statuses=list(Status),
        cohorts=list(Cohort),
    )


@router.get("/results.csv")
def results_csv(store: Store, filters: Annotated[ResultFilters, Query()]) -> Response:
    return StreamingResponse(
        csv_chunks(store.find(filters.query())),
        headers={"content-disposition": 'attachment; filename="reconiq-results.csv"'},
        media_type="text/csv",
    )


@router.get("/results/{result_id}")
def series(request: Request, store: Store, result_id: Id) -> Response:
    result = store.get(result_id)
    versions = store.page(
        query.Query(series_uid=result.series_uid, study_uid=result.study_uid, replaced=True)
    )
    exam, backlog = Exams(store).get(result.study_uid), Backlog(store.database)
    with store.database.read() as connection:
        own_label, protocol_label = labels_on(connection, result)
    return render(
        request,
        "series.html",
        own_label=own_label,
        protocol_label=protocol_label,
        result=result,
        view=view_of(store, result),
        received=backlog.entry(ExamSeries(result.study_uid, result.series_uid).key)
        or backlog.entry(result.series_uid),
        undelivered=UndeliveredReports(store.database).reason(result.id),
        in_order=in_order,
        key_slice=key_slice(result.report),
        site_colours=SITE_COLOURS,
        artefact_colour=ARTEFACT_COLOUR,
        site_meanings=SITE_MEANINGS,
        charts=figures(result.report.evidence),
        versions=[each for each in versions if each.stack == result.stack and each.id != result.id],
        exam=[each for each in exam.results if each.id != result.id][:MOST_LISTED] if exam else [],
    )


@router.get("/results/{result_id}/image.jpg")
def image(store: Store, result_id: Id) -> Response:
    if (jpeg := store.thumbnail(result_id)) is None:
        raise NotFound("no image was kept for this result")
    return Response(jpeg, media_type="image/jpeg")


@router.get("/results/{result_id}/worst/{index}.jpg")
def worst_image(store: Store, result_id: Id, index: int) -> Response:
    if (jpeg := worst_pictures(store.thumbnail(result_id)).get(index)) is None:
        raise NotFound("no picture of that slice was kept")
    return Response(jpeg, media_type="image/jpeg")
