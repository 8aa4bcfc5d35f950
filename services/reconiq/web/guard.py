"""The middleware around every request: it applies limits, checks access, and adds a request id and security headers."""

import time
from collections.abc import Callable
from functools import cached_property, partial
from urllib.parse import urlencode

from prometheus_client import Histogram
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reconiq import logs
from reconiq.errors import Unavailable
from reconiq.rpc.people import Unauthenticated
from reconiq.web.access import PERSON, Access, is_forged

PROBES = {"/healthz", "/readyz"}
MAX_TARGET_BYTES = 4096  # our limit on the path and query of a URL together
# Inline styles are allowed because plotly.js adds <style> elements. They cannot load anything from another site,
# because the policy allows no other source.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; "
    "style-src 'self' 'unsafe-inline'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "content-security-policy": CONTENT_SECURITY_POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
SECONDS = Histogram("reconiq_http_request_seconds", "Time to answer an HTTP request.", ["status"])

log = logs.get_logger(__name__)


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    @cached_property
    def _admits(self) -> Callable[[str], bool]:
        """A function that counts a request from a client's address, and says whether it is within the rate limit.

        It is built on first use. Probes are not counted, so a starting server answers them without these imports.
        """
        from limits import RateLimitItemPerMinute, storage, strategies

        limiter = strategies.FixedWindowRateLimiter(storage.MemoryStorage())
        return partial(limiter.hit, RateLimitItemPerMinute(self._access.settings.requests_per_minute))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Kubernetes probes call by IP address and have no credentials, so they skip every check.
        if scope["path"] in PROBES:
            return await self._app(scope, receive, send)
        request = Request(scope)
        started = time.perf_counter()

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in (HEADERS | {logs.REQUEST_ID_HEADER: request_id}).items():
                    headers.setdefault(name, value)
                SECONDS.labels(message["status"]).observe(time.perf_counter() - started)
            await send(message)

        with logs.request(request.headers.get(logs.REQUEST_ID_HEADER)) as request_id:
            try:
                await (await self._refusal(request) or self._app)(scope, receive, with_headers)
            # The exception stops here, because uvicorn would log its text, which may name a patient.
            except Exception:  # Starlette has already answered with status 500
                log.exception("request failed", method=request.method)

    async def _refusal(self, request: Request) -> Response | None:
        """The response that refuses this request, or None if the request may go on."""
        access, path, query = self._access, request.scope["path"], request.scope["query_string"]
        if not self._admits(request.client.host if request.client else ""):
            text = f"More than {access.settings.requests_per_minute} requests in a minute; try again shortly."
            return PlainTextResponse(text, 429, {"retry-after": "60"})
        if len(path) + len(query) > MAX_TARGET_BYTES:
            return PlainTextResponse(f"The address is longer than {MAX_TARGET_BYTES} bytes.", 414)
        # Prometheus scrapes by IP address, so /metrics accepts any host name on a server that demands credentials.
        if not (access.knows_host(request) or (path == "/metrics" and access.has_credentials)):
            return PlainTextResponse("This host name is not in the web server's allowed_hosts.", 400)
        if not access.has_certificate(request):
            return PlainTextResponse("A client certificate is needed.", 403)
        if is_forged(request):
            return PlainTextResponse("Requests from other sites may change nothing here.", 403)
        return None if path.startswith("/static/") else await self._identify(request)

    async def _identify(self, request: Request) -> Response | None:
        """Note who made the request, for its route to check their role, or return the response that refuses it."""
        path, query = request.scope["path"], request.scope["query_string"]
        try:
            request.scope["state"][PERSON] = await self._access.identify(request)
        except (Unauthenticated, Unavailable) as error:
            # Logging out must clear the browser's cookie even when the session cannot be checked.
            if path in {"/login", "/logout"}:
                return None
            if isinstance(error, Unavailable):
                return PlainTextResponse(sentence(error), 503)
            if "text/html" in request.headers.get("accept", ""):
                target = f"{path}?{query.decode('latin-1')}".rstrip("?") if request.method == "GET" else "/"
                return RedirectResponse(f"/login?{urlencode({'next': target})}", 303)
            return PlainTextResponse(sentence(error), 401, {"www-authenticate": "Bearer"})
        return None


def sentence(error: Exception) -> str:
    text = str(error)
    return f"{text[:1].upper()}{text[1:]}."
