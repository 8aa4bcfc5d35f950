"""The pages, their assets, and the one place where an error becomes an HTTP status."""

import gzip
from functools import cache, partial
from importlib.metadata import distribution
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from reconiq import logs
from reconiq.errors import InvalidInput, LimitExceeded, Misconfigured, NotFound, ReconiqError, Unavailable
from reconiq.fleet.store import ResultStore
from reconiq.pacs.health import DatabaseHealth
from reconiq.ranking.store import RankingStore
from reconiq.ranking.uncertainty import Uncertainty
from reconiq.rpc.people import Forbidden
from reconiq.scoring.scorer import Scorer
from reconiq.web.access import Access
from reconiq.web.pages import (
    alerts,
    backlog,
    catalog,
    compare,
    exam,
    exams,
    fleet,
    history,
    limits,
    login,
    qa,
    ranking,
    results,
    review,
    scanner,
    studies,
)
from reconiq.web.rendering import PLOTLY_URL, render, see
from reconiq.web.stalls import stalls

STATUS = {
    InvalidInput: 400,
    Forbidden: 403,
    NotFound: 404,
    LimitExceeded: 413,
    Misconfigured: 501,
    Unavailable: 503,
}


def create_app(
    store: ResultStore, access: Access, scorer: Scorer | None = None, health: DatabaseHealth | None = None
) -> FastAPI:
    """The dashboard's application. It checks no credentials or roles: `WebServer` adds `Guard` and `Protected`."""
    # FastAPI's telemetry is off, because nothing may leave the site and a trace would hold what users typed.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    app.state.store, app.state.access = store, access
    app.state.stalls = partial(stalls, store.database, health)
    app.state.ranking = RankingStore(store.database)
    app.state.uncertainty = scorer and Uncertainty(app.state.ranking, scorer)
    # `exams` comes before `results`, whose route for one result would take /results/lookup.
    pages = [
        fleet,
        scanner,
        alerts,
        compare,
        review,
        limits,
        qa,
        exams,
        exam,
        results,
        backlog,
        catalog,
        history,
        ranking,
        studies,
        login,
    ]
    for page in pages:
        # `include_router` would nest the routes, and `Protected` has to see each one's own path.
        app.router.routes += page.router.routes
    app.add_route("/static/plotly-{version}.js", _plotly)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (ReconiqError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _explain)
    return app


def _explain(request: Request, error: Exception) -> Response:
    status, text = 500, f"an internal error; the log has it under request {logs.request_id()}"
    if isinstance(error, ReconiqError):
        status = next((code for kind, code in STATUS.items() if isinstance(error, kind)), 500)
        text = str(error)
    elif isinstance(error, HTTPException):
        status, text = error.status_code, error.detail.lower()
    elif isinstance(error, RequestValidationError):
        # The error's own text is not used, because it repeats the input, which may name a patient.
        status, text = 400, "; ".join(f"{each['loc'][-1]}: {each['msg'].lower()}" for each in error.errors())
    if "text/html" in request.headers.get("accept", ""):
        if isinstance(error, Forbidden) and request.url.path == "/":
            return see("/rank")  # a rater's front page
        return render(request, "error.html", status=status, problem=text)
    return JSONResponse({"error": text}, status)


def _plotly(request: Request) -> Response:
    """Serve plotly.js from the installed package. Its URL holds its version, so browsers may cache it for a year."""
    if request.url.path != PLOTLY_URL:
        raise HTTPException(404)
    compressed = "gzip" in request.headers.get("accept-encoding", "")
    headers = {"cache-control": "max-age=31536000, immutable", "vary": "accept-encoding"}
    headers |= {"content-encoding": "gzip"} if compressed else {}
    return Response(_plotly_script(compressed), headers=headers, media_type="text/javascript")


@cache
def _plotly_script(compressed: bool) -> bytes:
    script = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))).read_bytes()
    return gzip.compress(script, compresslevel=3) if compressed else script
