"""One exam: its dose, and each of its series beside what is usual for that scanner and size of patient."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from reconiq.errors import NotFound
from reconiq.fleet.drift.points import chart_of
from reconiq.fleet.drift.scales import DOSE
from reconiq.fleet.drift.usual import Usual, usual_for
from reconiq.fleet.exams import IMAGES, Exam, Exams
from reconiq.fleet.limits import flags
from reconiq.fleet.limits.levels import QUANTITIES
from reconiq.fleet.result import Result
from reconiq.fleet.store import ResultStore
from reconiq.pacs.backlog import Backlog, Entry, State
from reconiq.presentation.kept_pictures import worst_pictures
from reconiq.report import Status
from reconiq.web.pages.parameters import Store
from reconiq.web.rendering import render

MOST_IN_FULL = 24  # scored series that get measures and pictures; any others get a row in a table
MOST_LISTED = 500
# One value in twenty is outside its usual range by chance. So only these, which move together with the dose,
# speak for a whole exam.
TELLING = (DOSE, "dprime", "noise_hu", "snr")

router = APIRouter()


@dataclass(frozen=True)
class SeriesView:
    """A result with what is known around it. `worst` holds the indices of the worst slices that have a picture."""

    result: Result
    usual: dict[str, Usual]
    is_charted: bool
    has_image: bool
    worst: list[int]

    @property
    def unusual(self) -> list[Usual]:
        return [each for name in TELLING if (each := self.usual.get(name)) and each.unusual]


def view_of(store: ResultStore, result: Result) -> SeriesView:
    with store.database.read() as connection:
        usual, chart_id = usual_for(connection, result.id), chart_of(connection, result.id)
    kept = store.thumbnail(result.id)
    return SeriesView(result, usual, chart_id is not None, kept is not None, [*worst_pictures(kept)])


# A faulty sender's UID may hold a slash.
@router.get("/exams/{study_uid:path}")
def exam(request: Request, store: Store, study_uid: str) -> Response:
    if not study_uid.isprintable() or (found := Exams(store).get(study_uid)) is None:
        raise NotFound("there is no such exam")
    main_id = found.dose and found.dose.result_id
    scored = [result for result in found.results if result.report.status is Status.SCORED]
    in_full = sorted(scored, key=lambda result: result.id != main_id)[:MOST_IN_FULL]
    ids = {result.id for result in in_full}
    with store.database.read() as connection:
        checks, reasons = flags.checks_of(connection, study_uid), flags.reasons_of(connection, study_uid)
        flag = flags.flag_of(connection, study_uid)
    return render(
        request,
        "exam.html",
        exam=found,
        dose=found.dose,
        views=[view_of(store, result) for result in in_full],
        others=[result for result in found.results if result.id not in ids][:MOST_LISTED],
        unfinished=_unfinished(store, found),
        checks=checks,
        reasons=reasons,
        flag=flag,
        quantities=QUANTITIES,
        telling=TELLING,
    )


def _unfinished(store: ResultStore, exam: Exam) -> list[Entry]:
    """The exam's series that are still to be scored, or are in quarantine."""
    backlog = Backlog(store.database)
    entries = (backlog.entry(series.key) for series in exam.series[:MOST_LISTED] if series.kind == IMAGES)
    return [
        each for each in entries if each and each.state in (State.WAITING, State.SCORING, State.QUARANTINED)
    ]
