"""Renaming, merging and separating scanners and protocols."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from reconiq.fleet.catalog import Catalog
from reconiq.fleet.qa.labels import Labels
from reconiq.fleet.store import ResultStore
from reconiq.web.actor import Actor
from reconiq.web.pages.parameters import Id, Store
from reconiq.web.rendering import render, see

Kind = Literal["scanners", "protocols"]

router = APIRouter()


def _catalog(store: ResultStore, kind: Kind) -> Catalog:
    return store.scanners if kind == "scanners" else store.protocols


@router.get("/names")
def names(request: Request, store: Store) -> Response:
    return render(request, "names.html", scanners=store.scanners.all(), protocols=store.protocols.all())


@router.get("/names/{kind}/{entry_id}")
def edit(request: Request, store: Store, kind: Kind, entry_id: Id) -> Response:
    entry = _catalog(store, kind).get(entry_id)
    others = [
        each
        for each in _catalog(store, kind).all()
        if each.modality == entry.modality and each.id != entry.id
    ]
    merged = _catalog(store, kind).merged_into(entry.id)
    with store.database.read() as connection:
        label = Labels.load(connection, "").protocols.get(entry.fingerprint)
    return render(request, "name.html", kind=kind, entry=entry, others=others, merged=merged, label=label)


@router.post("/names/{kind}/{entry_id}/rename")
def rename(store: Store, kind: Kind, entry_id: Id, name: Annotated[str, Form()], by: Actor) -> Response:
    _catalog(store, kind).rename(entry_id, name, by=by)
    return see("/names")


@router.post("/names/{kind}/{entry_id}/merge")
def merge(store: Store, kind: Kind, entry_id: Id, into: Annotated[Id, Form()], by: Actor) -> Response:
    _catalog(store, kind).merge(entry_id, into=into, by=by)
    return see("/names")


@router.post("/names/{kind}/{entry_id}/unmerge")
def unmerge(store: Store, kind: Kind, entry_id: Id, by: Actor) -> Response:
    _catalog(store, kind).unmerge(entry_id, by=by)
    return see("/names")
