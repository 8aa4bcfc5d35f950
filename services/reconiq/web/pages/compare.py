"""The page that sets scanners, two protocols, or the times before and after a day side by side."""

from datetime import date
from typing import Any

from fastapi import APIRouter, Request, Response

from reconiq.errors import InvalidInput
from reconiq.fleet.drift import comparison
from reconiq.web.pages.parameters import Blank, Id, Store
from reconiq.web.rendering import render

router = APIRouter()


@router.get("/compare")
def compare(
    request: Request,
    store: Store,
    protocol: Id | None = None,
    reference: Blank[Id] = None,
    other: Blank[Id] = None,
    day: Blank[date] = None,
    by: str = "",
) -> Response:
    """`by` is "scanners", "protocols" or "dates". Without it, the other parameters tell which is meant."""
    by = by or ("protocols" if other else "dates" if day else "scanners")
    if by not in ("scanners", "protocols", "dates"):
        raise InvalidInput("by must be scanners, protocols or dates")
    chosen, other = (store.protocols.get(each).id if each else None for each in (protocol, other))
    groups, scanners = [], {}
    with store.database.read() as connection:
        protocols = comparison.protocols(connection)
        chosen = chosen or next((each.id for each in protocols), None)
        modality = next((each.modality for each in protocols if each.id == chosen), None)
        others = {each.id: each.name for each in protocols if each.modality == modality and each.id != chosen}
        # After a change of protocol, the form may still name a second protocol or a reference that no longer fits.
        other = other if other in others else None
        if chosen and by == "protocols" and other:
            groups = comparison.compare_protocols(connection, chosen, other)
        elif chosen and by == "dates" and day:
            groups = comparison.compare_dates(connection, chosen, day)
        elif chosen and by == "scanners":
            groups = comparison.compare(connection, chosen, reference)
            scanners = {row.scanner_id: row.scanner for group in groups for row in group.rows}
            if reference and reference not in scanners:
                groups, reference = comparison.compare(connection, chosen), None
    choices: dict[str, Any] = {
        "by": by,
        "protocol": chosen,
        "reference": reference,
        "other": other,
        "day": day,
    }
    return render(
        request,
        "compare.html",
        protocols=protocols,
        others=others,
        scanners=scanners,
        groups=groups,
        **choices,
    )
