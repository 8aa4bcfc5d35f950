"""Trading a token for a session cookie, and ending the session."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from reconiq import logs
from reconiq.errors import Unavailable
from reconiq.rpc.people import Unauthenticated
from reconiq.web.access import SESSION_COOKIE, Access, person_of
from reconiq.web.rendering import render, see

_LOCAL_ADDRESS = re.compile(r"/(?!/)[\w/.?=&%+-]*", re.ASCII)

router = APIRouter()
log = logs.get_logger(__name__)


def _local(address: str) -> str:
    """The address if it is one of our own pages, and otherwise "/", so that a login never redirects elsewhere."""
    return address if _LOCAL_ADDRESS.fullmatch(address) else "/"


@router.get("/login")
def form(request: Request, next: str = "/") -> Response:
    if person_of(request):
        return see(_local(next))
    return render(request, "login.html", next=next, problem=None)


@router.post("/login")
def log_in(
    request: Request, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/"
) -> Response:
    access: Access = request.app.state.access
    response = see(_local(next))
    if not (access.tokens and access.sessions):
        return response
    address, token = request.client and request.client.host, token.strip()
    try:
        person = access.tokens.holder(token)
    except (Unauthenticated, Unavailable) as error:
        log.warning("login refused", address=address, reason=str(error))
        status = 503 if isinstance(error, Unavailable) else 401
        return render(request, "login.html", status=status, next=next, problem=str(error))
    log.info("logged in", address=address, person=person.name, role=person.role)
    # Behind a proxy that terminates TLS, only the Origin header shows that the browser is using HTTPS.
    secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    cookie = access.sessions.begin(token)
    response.set_cookie(SESSION_COOKIE, cookie, access.sessions.lifetime_s, secure=secure, httponly=True)
    return response


@router.post("/logout")
def log_out(request: Request) -> Response:
    access: Access = request.app.state.access
    response: Response = see("/login")
    try:
        if access.tokens and access.sessions and (cookie := request.cookies.get(SESSION_COOKIE)):
            access.sessions.end(cookie, access.tokens.listing())
    except Unavailable as error:
        problem = f"this browser is logged out, but a copy of its cookie would still work, because {error}"
        response = render(request, "login.html", status=503, next="/", problem=problem)
    response.delete_cookie(SESSION_COOKIE)
    return response
