"""A site's reference levels and quality floors: the list, the form for one protocol, and spreadsheets."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, File, Form, Query, Request, Response

from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.fleet.limits import levels, sheet
from reconiq.fleet.limits.cells import COLUMNS, cells_of, limit_from
from reconiq.fleet.limits.entering import enter
from reconiq.fleet.limits.levels import Limits, name_key
from reconiq.fleet.names import name_order
from reconiq.fleet.store import ResultStore
from reconiq.web.actor import Actor
from reconiq.web.pages.parameters import Blank, Id, Store
from reconiq.web.rendering import render, see

_SPARE_ROWS = 2  # of the form, beside those that are filled in

router = APIRouter()


@router.get("/limits")
def all_limits(
    request: Request,
    store: Store,
    protocol: Annotated[Blank[Id], Query()] = None,
    name: Annotated[str, Query(max_length=200)] = "",
) -> Response:
    """`protocol` opens the form of one protocol, and `name` that of one which has had no exam yet."""
    if not (protocol or name):
        return _page(request, store)
    site, entry = _load(store), store.protocols.get(protocol) if protocol else None
    its = (
        site.of(entry.id)
        if entry
        else [each for each in site.all if name_key(each.protocol) == name_key(name)]
    )
    rows = [cells_of(limit) for limit in its]
    if not rows and not (entry and entry.modality == "MR"):
        rows = [cells_of(levels.Limit(None, "", band, {})) for band in (levels.ALL_SIZES, *levels.BANDS)]
    return _page(
        request, store, name=entry.shown if entry else name, modality=entry and entry.modality, rows=rows
    )


async def _typed_rows(request: Request) -> list[dict[str, str]]:
    form = await request.form()
    columns = {name: [str(cell) for cell in form.getlist(name)] for name in COLUMNS if name in form}
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=False)]


@router.post("/limits")
def save(
    request: Request,
    store: Store,
    by: Actor,
    name: Annotated[str, Form(max_length=200)],
    rows: Annotated[list[dict[str, str]], Depends(_typed_rows)],
    modality: Annotated[Blank[str], Form()] = None,
    remove: Annotated[bool, Form()] = False,
) -> Response:
    """Replace one protocol's limits. A form that is refused comes back as it was typed."""
    name = " ".join(name.split())
    try:
        entered = [] if remove else [_limit(name, number, row) for number, row in enumerate(rows, 1)]
        enter(store.database, {name: [limit for limit in entered if limit]}, by)
    except InvalidInput as error:
        return _page(request, store, name=name, modality=modality, rows=rows, problem=str(error))
    return see("/limits")


@router.post("/limits/import")
def import_sheet(
    request: Request, store: Store, by: Actor, table: Annotated[bytes, File()] = b""
) -> Response:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "table")).write_bytes(table)
        try:
            if not table:
                raise InvalidInput("choose a file that is not empty")
            enter(store.database, sheet.read_limits(path), by)
        except (InvalidInput, LimitExceeded) as error:
            return _page(request, store, problem=str(error))
    return see("/limits")


@router.get("/limits.csv")
def export(store: Store) -> Response:
    text = "\ufeff" + sheet.csv_of_site(store)  # The byte-order mark makes Excel read the names as UTF-8.
    headers = {"content-disposition": 'attachment; filename="limits.csv"'}
    return Response(text, media_type="text/csv", headers=headers)


def _limit(name: str, number: int, row: dict[str, str]) -> levels.Limit | None:
    try:
        return limit_from(name, row)
    except InvalidInput as error:
        raise InvalidInput(f"row {number}: {error}") from None


def _load(store: ResultStore) -> Limits:
    with store.database.read() as connection:
        return Limits.load(connection)


def _page(request: Request, store: ResultStore, problem: str | None = None, **form: Any) -> Response:
    if form:
        form["rows"] = (
            form["rows"][:1] or [{}] if form["modality"] == "MR" else form["rows"] + [{}] * _SPARE_ROWS
        )
    return render(
        request,
        "limits.html",
        status=400 if problem else 200,
        site=_load(store),
        protocols=sorted(store.protocols.all(), key=lambda each: name_order(each.shown)),
        levels=levels,
        form=form,
        problem=problem,
    )
