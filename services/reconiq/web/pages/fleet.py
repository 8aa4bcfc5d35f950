"""The front page, which lists the scanners. They can be searched, filtered and sorted, and the worst come first."""

import unicodedata
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from reconiq.errors import InvalidInput
from reconiq.fleet import query
from reconiq.fleet.drift import overview
from reconiq.fleet.drift.alerts import alerts
from reconiq.fleet.drift.overview import ScannerSummary, State
from reconiq.fleet.drift.scales import CHARTED
from reconiq.fleet.limits.flags import firing_count
from reconiq.fleet.qa import alerts as qa
from reconiq.fleet.tables import SCANNER_TAGS
from reconiq.pacs.backlog import Backlog
from reconiq.web.pages.parameters import Blank, Store
from reconiq.web.rendering import charted_among, render

Scanner = sa.Row[Any]
UNCHARTED = "uncharted"  # the state of a scanner that has no chart
ORDERS = {"worst": "Worst first", "name": "Name", "quiet": "Longest without a result", "busy": "Most results"}

router = APIRouter()


class View(BaseModel):
    """`sort` is a key of `ORDERS`, or the name of a measure to put its largest change first."""

    search: str = ""
    modality: Blank[Literal["CT", "MR"]] = None
    state: Blank[State | Literal["uncharted"]] = None
    sort: Blank[str] = None


@router.get("/")
def fleet(request: Request, store: Store, view: Annotated[View, Query()]) -> Response:
    with store.database.read() as connection:
        charted = {summary.id: summary for summary in overview.scanners(connection)}
        firing, flagged = alerts(connection, firing=True), firing_count(connection)
        failing = [each for each in qa.latest(connection) if each.live and each.status == "firing"]
        protocols = overview.protocol_names(connection) if view.search.strip() else {}
    scanners = store.scanners.all()
    states = {each.id: charted[each.id].state if each.id in charted else UNCHARTED for each in scanners}
    shown = [
        each
        for each in scanners
        if view.modality in (None, each.modality)
        and view.state in (None, states[each.id])
        and _is_found(view.search, each, protocols.get(each.id, []))
    ]
    measures = charted_among(summary.worst for summary in charted.values())
    return render(
        request,
        "fleet.html",
        scanners=scanners,
        shown=_in_order(shown, charted, view.sort or "worst"),
        view=view,
        states=[state for state in (*State, UNCHARTED) if state in (view.state, *states.values())],
        orders=ORDERS | {name: f"Largest change in {CHARTED[name].noun}" for name in measures},
        charted=charted,
        firing=firing,
        failing=failing,
        flagged=flagged,
        has_results=bool(scanners or store.page(query.Query(), limit=1)),
        backlog=Backlog(store.database).counts(),
    )


def _is_found(search: str, scanner: Scanner, protocols: list[str]) -> bool:
    """Whether each word of the search is in the scanner's name, one of its tags or one of its protocols."""
    texts = [scanner.shown, scanner.modality, *(getattr(scanner, tag) or "" for tag in SCANNER_TAGS)]
    known = [_letters(text) for text in texts + protocols]
    return all(any(_letters(word) in text for text in known) for word in search.split())


def _letters(text: str) -> str:
    """The text without case, accents, spaces or punctuation, so that `ct12` finds `CT-12`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


def _in_order(scanners: list[Scanner], charted: dict[int, ScannerSummary], sort: str) -> list[Scanner]:
    """The scanners come in order of name, and ties keep that order."""
    if sort not in ORDERS and sort not in CHARTED:
        raise InvalidInput(f"sort must be one of {', '.join([*ORDERS, *CHARTED])}")
    places = {scanner_id: place for place, scanner_id in enumerate(charted)}

    def key(scanner: Scanner) -> float:
        if sort == "name":
            return 0
        if sort == "worst":
            return places.get(scanner.id, len(places))
        if sort == "quiet":
            return float(scanner.last_scored_at.timestamp()) if scanner.last_scored_at else 0
        if sort == "busy":
            return -int(scanner.result_count)
        level = charted[scanner.id].worst.levels.get(sort) if scanner.id in charted else None
        return -abs(level.change) if level else 1

    return sorted(scanners, key=key)
