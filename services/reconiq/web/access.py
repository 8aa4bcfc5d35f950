"""Whether a request may be answered: its host name, its origin and its credentials."""

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from reconiq.rpc.access import is_loopback
from reconiq.rpc.people import Person, Role, Unauthenticated
from reconiq.rpc.tokens import Tokens, bearer
from reconiq.web.settings import WebSettings

if TYPE_CHECKING:
    from reconiq.database.engine import Database

SESSION_COOKIE = "reconiq_session"
# These are keys in a request's state.
CERTIFICATE = (
    "certificate"  # the common name of its verified client certificate, or None if it has no certificate
)
PERSON = "person"  # who made it, once `Guard` knows


class Access:
    """Without a database nobody can log in, because the server could not learn that a session had been ended."""

    def __init__(self, settings: WebSettings, database: "Database | None" = None) -> None:
        self.settings = settings
        self.has_credentials = bool(settings.tokens_file or settings.client_ca)
        self.tokens = Tokens(settings.tokens_file) if settings.tokens_file else None
        self.sessions = None
        if database:
            from reconiq.web.sessions import Sessions

            self.sessions = Sessions(database, round(settings.session_hours * 3600))

    def knows_host(self, request: Request) -> bool:
        """Whether the request's Host header names this server.

        On a server without credentials, this check is the only defence against DNS rebinding, in which a hostile
        web page points its own name at our address.
        """
        settings = self.settings
        if self.has_credentials and not settings.allowed_hosts:
            return True
        try:
            name = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
        except ValueError:
            return False
        return is_loopback(name) or name in map(str.lower, settings.allowed_hosts)

    def has_certificate(self, request: Request) -> bool:
        return not self.settings.client_ca or request.scope["state"].get(CERTIFICATE) is not None

    async def identify(self, request: Request) -> Person:
        """Whose token or session cookie the request bears. Where no token is required, all are administrators.

        Raises `Unauthenticated` if it is nobody's, and `Unavailable` if the server cannot tell.
        """
        if not self.tokens:
            return Person(Role.ADMINISTRATOR)
        token = bearer(request.headers.get("authorization", ""))
        cookie = request.cookies.get(SESSION_COOKIE)
        # A proxy may add a bearer token of its own to a browser's request, so an unknown one does not hide a cookie.
        try:
            return self.tokens.holder(token)
        except Unauthenticated:
            if not (self.sessions and cookie):
                raise
            if person := await run_in_threadpool(self.sessions.holder, cookie, self.tokens.listing()):
                return person
            raise


def person_of(request: Request) -> Person | None:
    """Who made the request. This is None for someone who has not logged in, and for probes and assets."""
    return request.scope["state"].get(PERSON)


def is_forged(request: Request) -> bool:
    """Whether the request is a cross-site request forgery: a browser making a change on another site's behalf.

    Clients other than browsers send neither of the two headers that are checked, and so they pass.
    """
    if request.method in {"GET", "HEAD"}:
        return False
    # Browsers send Sec-Fetch-Site only over HTTPS and to localhost. Elsewhere, Origin has to serve.
    if site := request.headers.get("sec-fetch-site"):
        return site not in {"same-origin", "none"}
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
