"""Phantom QA: each scanner's latest scans, the site's tolerances, the alerts' forms, and relabelling."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from reconiq.fleet.qa import alerts, entering, relabelling
from reconiq.fleet.qa.overview import latest_qa
from reconiq.fleet.qa.tolerances import DEFAULT_INTERVAL_DAYS, INTERVAL, Tolerance, Tolerances
from reconiq.fleet.result import Cohort
from reconiq.web.actor import Actor
from reconiq.web.pages.parameters import Blank, Id, Store
from reconiq.web.rendering import render, see

MODALITIES = ("CT", "MR")

Note = Annotated[Blank[str], Form()]
Limit = Annotated[str, Form(max_length=40)]
Label = Annotated[Literal["patient", "phantom", "none"], Form()]

router = APIRouter()


@router.get("/qa")
def qa(request: Request, store: Store, scanner: Blank[Id] = None) -> Response:
    """With `scanner`, the page has that one alone, with a plot of every measure and its earlier set-ups too."""
    entry = store.scanners.get(scanner) if scanner else None
    with store.database.read() as connection:
        fleet = latest_qa(connection, entry.id if entry else None)
        active = alerts.latest(connection, scanner_id=entry.id if entry else None)
    return render(request, "qa.html", fleet=fleet, active=active, only=entry)


@router.get("/qa/tolerances")
def tolerances(
    request: Request, store: Store, scanner: Blank[Id] = None, measure: Blank[str] = None
) -> Response:
    with store.database.read() as connection:
        site = Tolerances.load(connection)
        measures = {modality: entering.menu_for(connection, modality) for modality in MODALITIES}
    rows = [
        (tolerance_id, entering.describe(store, each), entering.limits_in_words(each))
        for tolerance_id, each in site.by_id.items()
    ]
    return render(
        request,
        "tolerances.html",
        rows=rows,
        measures=measures,
        scanners=store.scanners.all(),
        protocols=store.protocols.all(),
        chosen={"scanner": scanner, "measure": measure},
        default_days=DEFAULT_INTERVAL_DAYS,
    )


@router.post("/qa/tolerances")
def set_tolerance(
    store: Store,
    by: Actor,
    measure: Annotated[str, Form(pattern=r"^(CT|MR) \w{1,80}$")],
    scanner: Annotated[Blank[Id], Form()] = None,
    protocol: Annotated[Blank[Id], Form()] = None,
    least: Limit = "",
    most: Limit = "",
    note: Note = None,
) -> Response:
    modality, name = measure.split()
    tolerance = Tolerance(modality, name, scanner, protocol, *entering.limits_from(name, least, most))
    entering.enter(store, tolerance, by=by, note=note)
    return see("/qa/tolerances")


@router.post("/qa/interval")
def set_interval(
    store: Store, by: Actor, scope: Annotated[str, Form(pattern=r"^(CT|MR|[0-9]{1,18})$")], days: Limit = ""
) -> Response:
    """`scope` is a modality, or the id of one scanner."""
    scanner = None if scope in MODALITIES else store.scanners.get(int(scope))
    _, most = entering.limits_from(INTERVAL, "", days)
    tolerance = Tolerance(
        scanner.modality if scanner else scope, INTERVAL, scanner.id if scanner else None, most=most
    )
    entering.enter(store, tolerance, by=by)
    return see("/qa/tolerances")


@router.post("/qa/tolerances/{tolerance_id}/remove")
def remove_tolerance(store: Store, tolerance_id: Id, by: Actor) -> Response:
    entering.remove(store, tolerance_id, by=by)
    return see("/qa/tolerances")


@router.post("/qa/alerts/{alert_id}")
def answer(
    store: Store, alert_id: Id, by: Actor, note: Note = None, close: Annotated[bool, Form()] = False
) -> Response:
    alerts.answer(store.database, alert_id, close=close, by=by, note=note)
    return see("/alerts")


@router.post("/results/{result_id}/label")
def label_series(store: Store, result_id: Id, label: Label, by: Actor, note: Note = None) -> Response:
    relabelling.label_series(store, result_id, _cohort(label), by=by, note=note)
    return see(f"/results/{result_id}")


@router.post("/protocols/{protocol_id}/label")
def label_protocol(store: Store, protocol_id: Id, label: Label, by: Actor, note: Note = None) -> Response:
    relabelling.label_protocol(store, protocol_id, _cohort(label), by=by, note=note)
    return see(f"/names/protocols/{protocol_id}")


def _cohort(label: str) -> Cohort | None:
    return None if label == "none" else Cohort(label)
