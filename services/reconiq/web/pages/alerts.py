"""The page of open and past alerts and flags, and the forms that acknowledge one or add a note to it."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from reconiq.fleet.drift.alerts import acknowledge, add_note, alerts
from reconiq.fleet.drift.resets import edition
from reconiq.fleet.limits import flags
from reconiq.fleet.qa import alerts as qa
from reconiq.web.actor import Actor
from reconiq.web.pages.parameters import Blank, Id, Store
from reconiq.web.rendering import render, see

MOST_OPEN = 1000  # the most open alerts that the page lists, and the most flags
_FLAGS_RECALLED = 20  # the most flags that it lists once they no longer fire

router = APIRouter()


@router.get("/alerts")
def all_alerts(request: Request, store: Store) -> Response:
    with store.database.read() as connection:
        active = alerts(connection, limit=MOST_OPEN)
        ended = [alert for alert in alerts(connection, active=False) if alert.ended_at or alert.superseded]
        editions = {alert.chart_id: edition(connection, alert.chart_id) for alert in active}
        flagged, count = flags.latest(connection, limit=MOST_OPEN), flags.firing_count(connection)
        seen = flags.latest(connection, firing=False, limit=_FLAGS_RECALLED)
        failing, passed = qa.latest(connection), qa.latest(connection, ended=True, limit=_FLAGS_RECALLED)
    # Unacknowledged alerts come first, and within each group the live ones come before those on past exams.
    active.sort(key=lambda alert: (alert.acknowledged_at is not None, not alert.live))
    return render(
        request,
        "alerts.html",
        active=active,
        ended=ended,
        failing=failing,
        passed=passed,
        editions=editions,
        flagged=flags.by_protocol(flagged),
        unlisted=count - len(flagged),
        seen=seen,
    )


@router.post("/flags/acknowledge")
def acknowledge_flags(
    store: Store,
    ids: Annotated[str, Form(alias="flags", pattern=r"^[0-9]{1,18}( [0-9]{1,18})*$")],
    by: Actor,
    note: Annotated[Blank[str], Form()] = None,
    chart: Annotated[Id | None, Form()] = None,
) -> Response:
    flags.acknowledge(store.database, [int(each) for each in ids.split()], by, note)
    return see(f"/charts/{chart}" if chart else "/alerts")


@router.post("/alerts/{alert_id}/acknowledge")
def acknowledge_alert(
    store: Store,
    alert_id: Id,
    by: Actor,
    note: Annotated[Blank[str], Form()] = None,
    chart: Annotated[Id | None, Form()] = None,
) -> Response:
    acknowledge(store.database, alert_id, by, note)
    return see(f"/charts/{chart}" if chart else "/alerts")


@router.post("/alerts/{alert_id}/notes")
def note_on_alert(
    store: Store,
    alert_id: Id,
    by: Actor,
    note: Annotated[str, Form()] = "",
    chart: Annotated[Id | None, Form()] = None,
) -> Response:
    add_note(store.database, alert_id, by, note)
    return see(f"/charts/{chart}" if chart else "/alerts")
