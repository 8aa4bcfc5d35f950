"""One process: start its roles, say where they listen, and stop them in good order."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from reconiq import logs
from reconiq.families import FAMILIES
from reconiq.node.settings import Role, Settings
from reconiq.startup import starting
from reconiq.web.server import WebServer

if TYPE_CHECKING:
    from reconiq.fleet.store import ResultStore
    from reconiq.pacs.remote import RemoteScorer
    from reconiq.scoring.live import LiveScorer

log = logs.get_logger(__name__)


def run(settings: Settings, stop: threading.Event, announce: Callable[[dict[str, str]], object]) -> None:
    """Serve until `stop` is set. Each role imports only what it needs, so that a scoring process stays small.

    HTTP opens last, so that a ready process has every port open. It also closes last, so that probes
    are still answered while the other roles drain.
    """
    roles = set(settings.role)
    serves_grpc = bool(settings.families) or Role.WEB in roles
    settings.http.check(settings.http.host, "HTTP")
    if serves_grpc:
        settings.grpc.check(settings.grpc.host, "gRPC")
    if Role.GATEWAY in roles:
        settings.dicom.check()

    with ExitStack() as outer, ExitStack() as stack:
        addresses: dict[str, str] = {}
        store, health = None, None
        live = _live_scorer(settings, settings.families, outer) if settings.families else None
        scorer: LiveScorer | RemoteScorer | None = live
        if roles & {Role.GATEWAY, Role.WORKER, Role.WEB}:
            with starting():
                from reconiq.node import fleet_roles

            if (store := fleet_roles.await_store(settings, outer, stop)) is None:
                return
            health = fleet_roles.watch(store, outer)
            scorer = full_scorer(settings, live, outer) if Role.WORKER in roles or settings.scoring else live
            if (port := fleet_roles.start(settings, store, health, scorer, stack)) is not None:
                addresses["dicom"] = f"{settings.dicom.ae_title}@{settings.dicom.host}:{port}"
        pages = store if Role.WEB in roles else None
        if serves_grpc:
            with starting():
                from reconiq.rpc.server import GrpcServer

            addresses["grpc"] = stack.enter_context(GrpcServer(settings.grpc, live, _services(pages))).address

        def problems() -> list[str]:
            # The cause is left to the log and the pages, because probes need no credentials.
            unusable = health is not None and health.problem is not None
            return ["stopping"] * stop.is_set() + ["the database cannot be used"] * unusable

        web = WebServer(settings.http, pages, problems, scorer, health)
        addresses["http"] = outer.enter_context(web).url
        log.info("ready", roles=settings.role, **addresses)
        announce(addresses)
        # The main thread wakes often, because Python runs a signal's handler only there, and the kernel
        # may have delivered the signal to another thread.
        while not stop.wait(0.2):
            pass
        log.info("stopping")


def full_scorer(
    settings: Settings, live: "LiveScorer | None", stack: ExitStack
) -> "LiveScorer | RemoteScorer":
    """A scorer for every family: the remote services if the settings name them, or else models loaded here."""
    if settings.scoring:
        from reconiq.pacs.remote import RemoteScorer
        from reconiq.rpc.client import Client

        return RemoteScorer(stack.enter_context(Client(**settings.scoring.model_dump())))
    families = [*FAMILIES]
    return live if live and settings.families == families else _live_scorer(settings, families, stack)


def _live_scorer(settings: Settings, families: list[str], stack: ExitStack) -> "LiveScorer":
    with starting():
        from reconiq.scoring.live import LiveScorer

        return stack.enter_context(LiveScorer(settings.data_dir / "models", families, settings.device))


def _services(store: "ResultStore | None") -> dict[Any, object]:
    if store is None:
        return {}
    from reconiq.fleet.servicer import SERVICE, ResultsServicer

    return {SERVICE: ResultsServicer(store)}
