"""The history of people's decisions, and the form that undoes a reset."""

from fastapi import APIRouter, Request, Response

from reconiq.fleet import decisions
from reconiq.fleet.drift.resets import undo_reset
from reconiq.fleet.words import revealed
from reconiq.web.actor import Actor
from reconiq.web.pages.parameters import Id, Store
from reconiq.web.rendering import render, see

PAGE = 100  # decisions

router = APIRouter()


@router.get("/history")
def history(request: Request, store: Store, before: Id | None = None) -> Response:
    with store.database.read() as connection:
        rows = decisions.history(connection, PAGE + 1, before)
        made = revealed(connection, [row._asdict() for row in rows])
    return render(
        request, "history.html", made=made[:PAGE], more=len(made) > PAGE, undoable=decisions.UNDOABLE
    )


@router.post("/history/{decision_id}/undo")
def undo(store: Store, decision_id: Id, by: Actor) -> Response:
    undo_reset(store.database, decision_id, by=by)
    return see("/history")
