"""The right that each route needs. A route that is not listed here is refused to everyone."""

from typing import Any

from starlette.requests import Request
from starlette.routing import BaseRoute, Match
from starlette.types import Receive, Scope, Send

from reconiq.rpc.people import Forbidden, Right
from reconiq.web.access import person_of

# None means that any role will do. `Guard` decides which of those routes also need no token.
RIGHTS: dict[str, Right | None] = {
    "GET /healthz": None,
    "GET /readyz": None,
    "GET /static": None,
    "GET /static/plotly-{version}.js": None,
    "GET /login": None,
    "POST /login": None,
    "POST /logout": None,
    "GET /rank": Right.RATE,
    "POST /rank/ballots": Right.RATE,
    "POST /rank/progress": Right.RATE,
    "PUT /rank/votes/{ballot}": Right.RATE,
    "DELETE /rank/votes/{ballot}": Right.RATE,
    "GET /rank/images/{image}.png": Right.RATE,
    "GET /rank/agreement": Right.VIEW,
    "GET /rank/votes.csv": Right.VIEW,
    "GET /studies": Right.VIEW,
    "GET /studies/{study_id}": Right.VIEW,
    "GET /studies/{study_id}/votes.csv": Right.VIEW,
    "GET /": Right.VIEW,
    "GET /metrics": Right.VIEW,
    "GET /alerts": Right.VIEW,
    "GET /charts/{chart_id}": Right.VIEW,
    "GET /compare": Right.VIEW,
    "GET /history": Right.VIEW,
    "GET /limits": Right.VIEW,
    "GET /limits.csv": Right.VIEW,
    "GET /names": Right.VIEW,
    "GET /qa": Right.VIEW,
    "GET /qa/tolerances": Right.VIEW,
    "GET /queue": Right.VIEW,
    "GET /results": Right.VIEW,
    "GET /results.csv": Right.VIEW,
    "GET /exams": Right.VIEW,
    "GET /exams.csv": Right.VIEW,
    "GET /exams/{study_uid:path}": Right.VIEW,
    "GET /results/lookup": Right.VIEW,
    "POST /results/lookup": Right.VIEW,
    "GET /results/{result_id}/worst/{index}.jpg": Right.VIEW,
    "GET /results/{result_id}": Right.VIEW,
    "GET /results/{result_id}/image.jpg": Right.VIEW,
    "GET /review": Right.VIEW,
    "GET /review.html": Right.VIEW,
    "GET /review.xlsx": Right.VIEW,
    "GET /scanners/{scanner_id}": Right.VIEW,
    "POST /alerts/{alert_id}/acknowledge": Right.DECIDE,
    "POST /alerts/{alert_id}/notes": Right.DECIDE,
    "POST /charts/{chart_id}/reset": Right.DECIDE,
    "POST /flags/acknowledge": Right.DECIDE,
    "POST /limits": Right.DECIDE,
    "POST /limits/import": Right.DECIDE,
    "POST /history/{decision_id}/undo": Right.DECIDE,
    "GET /names/{kind}/{entry_id}": Right.DECIDE,
    "POST /names/{kind}/{entry_id}/rename": Right.DECIDE,
    "POST /names/{kind}/{entry_id}/merge": Right.DECIDE,
    "POST /names/{kind}/{entry_id}/unmerge": Right.DECIDE,
    "POST /qa/tolerances": Right.DECIDE,
    "POST /qa/tolerances/{tolerance_id}/remove": Right.DECIDE,
    "POST /qa/interval": Right.DECIDE,
    "POST /qa/alerts/{alert_id}": Right.DECIDE,
    "POST /results/{result_id}/label": Right.DECIDE,
    "POST /protocols/{protocol_id}/label": Right.DECIDE,
    "POST /queue/retry": Right.DECIDE,
    "POST /scanners/{scanner_id}/retire": Right.DECIDE,
    "POST /queue/discard": Right.ADMINISTER,
}


class Protected(BaseRoute):
    """A route of any kind, which checks the caller's role before it reads the request's body."""

    def __init__(self, route: BaseRoute) -> None:
        self.route = route

    def matches(self, scope: Scope) -> tuple[Match, dict[str, Any]]:
        match, found = self.route.matches(scope)
        return match, dict(found)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        methods = getattr(self.route, "methods", None)
        if not methods or scope["method"] in methods:  # The route itself refuses any other method, with 405.
            method = "GET" if scope["method"] == "HEAD" else scope["method"]
            name = f"{method} {getattr(self.route, 'path', '')}"
            if name not in RIGHTS:
                raise Forbidden("this route states no role, so nobody may use it")
            if right := RIGHTS[name]:
                if (person := person_of(Request(scope))) is None:
                    raise Forbidden("this needs a login")
                person.require(right)
        await self.route.handle(scope, receive, send)
