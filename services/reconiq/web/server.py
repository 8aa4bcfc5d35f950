"""The HTTP server. Without a store of results it serves only probes and metrics, and does not import the pages."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from uvicorn.protocols.http.h11_impl import H11Protocol

from reconiq.errors import Misconfigured
from reconiq.rpc.people import Forbidden
from reconiq.sockets import listen
from reconiq.web.access import CERTIFICATE, Access
from reconiq.web.guard import Guard, sentence
from reconiq.web.permissions import Protected
from reconiq.web.settings import WebSettings

if TYPE_CHECKING:
    from reconiq.fleet.store import ResultStore
    from reconiq.pacs.health import DatabaseHealth
    from reconiq.scoring.scorer import Scorer

# These limits are our own choice.
MAX_BODY_BYTES = 64 * 1024
MAX_CONNECTIONS = 512
FIRST_REQUEST_SECONDS = 30  # a connection that has sent no request by then is closed
GRACE_SECONDS = 5  # how long stopping waits for the requests in progress


class WebServer:
    """An HTTP server that binds its port when it is made, and serves from a thread between `start` and `stop`.

    ready: returns the reasons why the program is not ready, or an empty list if it is.
    scorer: lets the ranking app offer first the pairs that the model is least sure of.
    health: lets the pages say when the database cannot be written to.
    """

    def __init__(
        self,
        settings: WebSettings,
        store: "ResultStore | None" = None,
        ready: Callable[[], list[str]] = list,
        scorer: "Scorer | None" = None,
        health: "DatabaseHealth | None" = None,
    ) -> None:
        settings.check(settings.host, "HTTP")
        access = Access(settings, store.database if store else None)
        routes: list[BaseRoute] = [*map(Protected, _probes(ready))]
        if store is not None:
            from reconiq.web.app import create_app

            pages = create_app(store, access, scorer, health)
            pages.router.routes = [*map(Protected, pages.router.routes)]
            routes.append(Mount("", pages))
        self.app = Starlette(
            routes=routes, exception_handlers={Forbidden: _forbid}, max_body_size=MAX_BODY_BYTES
        )
        config = uvicorn.Config(
            Guard(self.app, access),
            http=_Protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # a URL may hold whatever a user typed, such as a patient's name
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=GRACE_SECONDS,
            ssl_certfile=settings.tls_certificate,
            ssl_keyfile=settings.tls_key,
            ssl_ca_certs=settings.client_ca,
            # Probes have no client certificate, so TLS only verifies a certificate that is offered. `Guard` then
            # demands one of every other request.
            ssl_cert_reqs=ssl.CERT_OPTIONAL if settings.client_ca else ssl.CERT_NONE,
        )
        try:
            config.load()
        except OSError as error:
            raise Misconfigured(
                f"the HTTP certificate, key or client_ca is unusable: {error.strerror}"
            ) from error
        listener = listen("HTTP", settings.host, settings.port)
        self.port: int = listener.getsockname()[1]
        name = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "[::1]", "::1": "[::1]"}.get(settings.host)
        self.url = f"{'https' if config.ssl else 'http'}://{name or settings.host}:{self.port}"
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], name="http", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class _Protocol(H11Protocol):
    """uvicorn's HTTP/1.1 protocol, with two things that it lacks.

    It tells the application which verified certificate the client gave, and it closes a connection that never
    sends a request.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        certificate = transport.get_extra_info("peercert") or {}
        subject = dict(pair for part in certificate.get("subject", ()) for pair in part)
        self.app_state = {CERTIFICATE: subject.get("commonName", "") if certificate else None}
        self.loop.call_later(FIRST_REQUEST_SECONDS, self._drop_if_silent)

    def _drop_if_silent(self) -> None:
        if self.cycle is None:
            self.transport.close()


def _forbid(_: Request, error: Exception) -> Response:
    return PlainTextResponse(sentence(error), 403)


def _probes(ready: Callable[[], list[str]]) -> list[BaseRoute]:
    async def alive(_: Request) -> Response:
        return PlainTextResponse("alive\n")

    def readiness(_: Request) -> Response:
        problems = ready()
        return PlainTextResponse("\n".join(problems or ["ready"]) + "\n", 503 if problems else 200)

    def metrics(_: Request) -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return [Route("/healthz", alive), Route("/readyz", readiness), Route("/metrics", metrics)]
