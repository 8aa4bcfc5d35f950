"""Finding an exam: the list of exams, its CSV, and the look-up by accession number."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import StreamingResponse

from reconiq.fleet import query
from reconiq.fleet.dose.export import csv_chunks
from reconiq.fleet.exams import Exams
from reconiq.fleet.result import Cohort
from reconiq.web.pages.listing import Filters, paged
from reconiq.web.pages.parameters import Id, Store, Uid
from reconiq.web.rendering import exam_address, render, see

MOST_FOUND = 20  # exams, and series of no exam, that a look-up lists; their UIDs must fit in an address

router = APIRouter()


class ExamFilters(Filters):
    after: Uid | None = None
    before: Uid | None = None


@router.get("/exams")
def exams(request: Request, store: Store, filters: Annotated[ExamFilters, Query()]) -> Response:
    page = paged(
        Exams(store).page, filters.query(), filters.after, filters.before, lambda exam: exam.study_uid
    )
    return render(
        request,
        "exams.html",
        page=page,
        filters=filters,
        scanners=store.scanners.all(),
        protocols=store.protocols.all(),
        cohorts=list(Cohort),
    )


@router.get("/exams.csv")
def exams_csv(store: Store, filters: Annotated[ExamFilters, Query()]) -> Response:
    return StreamingResponse(
        csv_chunks(Exams(store).find(filters.query())),
        headers={"content-disposition": 'attachment; filename="reconiq-exams.csv"'},
        media_type="text/csv",
    )


@router.post("/results/lookup")
def look_up(store: Store, accession_number: Annotated[str, Form()]) -> Response:
    """The accession number is posted and never shown again, so it reaches no URL, browser history or page.

    The answer is a redirect to an address that names what was found, so that Back and Reload work.
    """
    wanted = query.Query(accession_number=accession_number)
    studies = [exam.study_uid for exam in Exams(store).page(wanted, limit=MOST_FOUND)]
    loose = [result.id for result in store.page(wanted, limit=MOST_FOUND) if result.study_uid is None]
    if len(studies) == 1 and not loose:
        return see(exam_address(studies[0]))
    return see(f"/results/lookup?{urlencode({'exam': studies, 'result': loose}, doseq=True)}")


@router.get("/results/lookup")
def found(
    request: Request,
    store: Store,
    exam: Annotated[list[Uid], Query(max_length=MOST_FOUND, default_factory=list)],
    result: Annotated[list[Id], Query(max_length=MOST_FOUND, default_factory=list)],
) -> Response:
    """What a look-up found, unless that was just one exam."""
    with store.database.read() as connection:
        results = query.load_results(connection, result)
    doses = [dose for study_uid in exam for dose in Exams(store).page(query.Query(study_uid=study_uid))]
    is_cut = MOST_FOUND in (len(exam), len(result))
    return render(request, "lookup.html", exams=doses, results=results, is_cut=is_cut)
