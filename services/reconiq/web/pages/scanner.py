"""One scanner's control charts."""

from bisect import bisect_left
from datetime import date, datetime, time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from reconiq.fleet.drift import overview, points
from reconiq.fleet.drift.dose import phantom_of
from reconiq.fleet.drift.history import MOST_EXAMS, History, history
from reconiq.fleet.drift.resets import edition, reset_baseline
from reconiq.fleet.drift.scales import DOSE
from reconiq.fleet.drift.shifts import Outcome
from reconiq.fleet.drift.silence import stalled_scanners
from reconiq.fleet.limits import flags
from reconiq.fleet.limits.levels import Limits
from reconiq.fleet.qa import alerts as qa
from reconiq.fleet.qa.overview import latest_qa
from reconiq.fleet.query import Query as ResultQuery
from reconiq.report import Anatomy
from reconiq.web.actor import Actor
from reconiq.web.pages import chart_menu
from reconiq.web.pages.parameters import Blank, Id, Store
from reconiq.web.rendering import render, see, when

SPANS = (50, 200, 500, MOST_EXAMS)  # the numbers of exams that the page offers to show

router = APIRouter()


@router.get("/scanners/{scanner_id}")
def scanner(
    request: Request,
    store: Store,
    scanner_id: Id,
    chart: Id | None = None,
    exams: Annotated[int, Query(ge=1, le=MOST_EXAMS)] = 200,
    until: Blank[date] = None,
    exam: Id | None = None,
    search: Annotated[str, Query(max_length=200)] = "",
    showing: chart_menu.Showing = "all",
    order: chart_menu.Order = "name",
) -> Response:
    """`exam` is a result. The chart then holds its exam and marks it, unless `until` asks for other days."""
    entry = store.scanners.get(scanner_id)
    with store.database.read() as connection:
        every = overview.charts(connection, entry.id, superseded=True)
        charts = chart_menu.menu(every, search, showing, order)
        if exam and not chart and (its := points.plotted_for(connection, exam)):
            chart = its.chart_id
        offered = [each for each in every if each in charts] or every  # The worst is first.
        chosen = next((each for each in offered if each.id == chart), offered[0] if offered else None)
        marked = points.plotted_for(connection, exam, chosen.id) if exam and chosen else None
        end = datetime.combine(until, time.max) if until else None
        shown = history(connection, chosen.id, exams, end, None if until else marked) if chosen else None
        site = _site_limits(Limits.load(connection), shown, every) if shown else {}
        flagged = flags.latest(connection, scanner_id=entry.id)
        failing = qa.latest(connection, scanner_id=entry.id)
        checks = []
        if chosen and chosen.anatomy.endswith(Anatomy.PHANTOM):
            [its_qa] = latest_qa(connection, entry.id)
            checks = [
                each for each in its_qa.checks + its_qa.earlier if each.protocol_id == chosen.protocol_id
            ]
        seen = chosen and edition(connection, chosen.id)
        stalled = next((each for each in stalled_scanners(connection) if each.scanner_id == entry.id), None)
    return render(
        request,
        "scanner.html",
        scanner=entry,
        charts=charts,
        history=shown,
        drawn=shown and _drawn(shown, marked, site),
        every=every,
        menu={"search": search, "showing": showing, "order": order},
        choices=chart_menu,
        exam=exam,
        marked=marked,
        site=site,
        flagged=flags.by_protocol(flagged),
        failing=failing,
        checks=checks,
        edition=seen,
        stalled=stalled,
        span=exams,
        spans=SPANS,
        until=until,
        latest=store.page(ResultQuery(scanner_id=entry.id), limit=8),
    )


@router.get("/charts/{chart_id}")
def chart(store: Store, chart_id: Id) -> Response:
    with store.database.read() as connection:
        return see(f"/scanners/{overview.chart(connection, chart_id).scanner_id}?chart={chart_id}")


@router.post("/charts/{chart_id}/reset")
def reset(
    store: Store,
    chart_id: Id,
    by: Actor,
    cause: Annotated[Literal["mended", "intended"], Form()],
    seen: Annotated[str, Form(alias="edition")],
    since: Annotated[Blank[date], Form()] = None,
    note: Annotated[Blank[str], Form()] = None,
) -> Response:
    start = datetime.combine(since, time.min) if since else None
    reset_baseline(store.database, chart_id, cause, start, seen=seen, by=by, note=note)
    return see(f"/charts/{chart_id}")


@router.post("/scanners/{scanner_id}/retire")
def retire(store: Store, scanner_id: Id, by: Actor) -> Response:
    store.scanners.retire(scanner_id, by=by)
    return see(f"/scanners/{scanner_id}")


def _site_limits(site: Limits, shown: History, charts: list[overview.ChartSummary]) -> dict[str, float]:
    """The site's limit of each trace that has one, for the size to which the chart is adjusted."""
    chart, dose = shown.chart, shown.traces.get(DOSE)
    phantom_cm = phantom_of(dose.version, chart.anatomy) if dose else None
    limits = site.for_exam(chart.protocol_id, shown.diameter_mm, phantom_cm)
    lines = {DOSE: limits["ctdivol_mgy"]} if "ctdivol_mgy" in limits else {}
    for name in limits.keys() & chart.levels.keys():
        # A floor is for an exam's best series, so it is not drawn on the chart of a noisier reconstruction.
        rivals = (each for each in charts if each.protocol_id == chart.protocol_id and name in each.levels)
        if max(rivals, key=lambda each: each.levels[name].baseline).id == chart.id:
            lines[name] = limits[name]
    return lines


def _drawn(shown: History, marked: points.Point | None, site: dict[str, float]) -> dict[str, Any]:
    """The JSON that `control_charts.js` draws. Its x axis counts exams, so times become indices into `exams`."""
    times = [exam.acquired_at for exam in shown.exams]
    tick = "%b %Y" if times and (times[-1] - times[0]).days > 180 else "%d %b"
    spans = [
        [bisect_left(times, alert.since), bisect_left(times, alert.until) if alert.until else len(times)]
        for alert in shown.alerts
        # An intended shift is the new baseline, so it is not shaded.
        if alert.outcome in (None, Outcome.RECOVERED, Outcome.MENDED)
    ]
    return {
        "exams": [
            {
                "result_id": exam.result_id,
                "tick": f"{exam.acquired_at:{tick}}".lstrip("0"),
                "when": when(exam.acquired_at),
                "diameter_mm": exam.diameter_mm,
                "live": exam.live,
                "far": exam.far,
            }
            for exam in shown.exams
        ],
        "marked": next(
            (
                index
                for index, exam in enumerate(shown.exams)
                if marked and exam.result_id == marked.result_id
            ),
            None,
        ),
        "traces": {name: vars(trace) | {"site": site.get(name)} for name, trace in shown.traces.items()},
        "changes": [{"index": change.position, "text": change.text} for change in shown.changes],
        "onsets": [[start, end] for start, end in spans if start < end],
    }
