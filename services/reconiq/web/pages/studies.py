"""Reader studies as their organiser sees them: progress, and a result that is kept from their raters."""

import io
from typing import cast

from fastapi import APIRouter, Request, Response

from reconiq.presentation.csv_table import write_csv
from reconiq.ranking.store import RankingStore
from reconiq.ranking.studies.metrics import TITLES, format_metric
from reconiq.ranking.studies.organising import find_study
from reconiq.ranking.studies.progress import Progress, progress_of
from reconiq.ranking.studies.results import named_votes, result_of
from reconiq.rpc.people import Forbidden, Person
from reconiq.web.access import person_of
from reconiq.web.rendering import render

router = APIRouter(prefix="/studies")


@router.get("")
def studies(request: Request) -> Response:
    return render(request, "studies.html", studies=progress_of(request.app.state.ranking))


@router.get("/{study_id}")
def study(request: Request, study_id: int) -> Response:
    store, progress, blind = _study(request, study_id)
    result = None if blind else result_of(store, study_id)
    return render(request, "study.html", study=progress, result=result, titles=TITLES, metric=format_metric)


@router.get("/{study_id}/votes.csv")
def votes_csv(request: Request, study_id: int) -> Response:
    store, _, blind = _study(request, study_id)
    if blind:
        raise Forbidden("you may still vote in this study, so its votes are hidden until it is closed")
    stream = io.StringIO(newline="")
    write_csv(named_votes(store, study_id), stream)
    headers = {"content-disposition": f'attachment; filename="study-{study_id}.csv"'}
    return Response(stream.getvalue().encode("utf-8-sig"), headers=headers, media_type="text/csv")


def _study(request: Request, study_id: int) -> tuple[RankingStore, Progress, bool]:
    """The store, the study, and whether the person who asks must stay blind to it."""
    store = request.app.state.ranking
    (progress,) = progress_of(store, find_study(store, study_id).id)
    return store, progress, progress.is_blind_to(cast(Person, person_of(request)))
