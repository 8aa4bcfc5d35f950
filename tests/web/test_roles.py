"""Every route and RPC, tried with every role. A new one needs a row in `TABLE`."""

import re

import grpc
import httpx
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc import StatusCode
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from starlette.responses import PlainTextResponse

from reconiq.errors import Misconfigured
from reconiq.fleet import decisions
from reconiq.fleet.servicer import SERVICE, ResultsServicer
from reconiq.ranking.store import RankingStore
from reconiq.rpc import permissions
from reconiq.rpc.client import Client
from reconiq.rpc.server import GrpcServer
from reconiq.rpc.settings import GrpcSettings
from reconiq.scoring.live import LiveScorer
from reconiq.web.pages import history
from reconiq.web.server import WebServer
from reconiq.web.settings import WebSettings
from tests.fleet.drift.exams import SHARPER
from tests.ranking.pairs import add_pairs
from tests.web.people import NAMES, TOKENS, bearing, quarantine

# The letters are the roles' initials, and "n" is nobody: a caller without a token.
TABLE = """
nrvpa GET /healthz
nrvpa GET /readyz
nrvpa GET /static
nrvpa GET /static/plotly-{version}.js
nrvpa GET /login
nrvpa POST /login
nrvpa POST /logout
-r-pa GET /rank
-r-pa POST /rank/ballots
-r-pa POST /rank/progress
-r-pa PUT /rank/votes/{ballot}
-r-pa DELETE /rank/votes/{ballot}
-r-pa GET /rank/images/{image}.png
--vpa GET /rank/agreement
--vpa GET /rank/votes.csv
--vpa GET /studies
--vpa GET /studies/{study_id}
--vpa GET /studies/{study_id}/votes.csv
--vpa GET /
--vpa GET /metrics
--vpa GET /alerts
--vpa GET /charts/{chart_id}
--vpa GET /compare
--vpa GET /history
--vpa GET /limits
--vpa GET /limits.csv
--vpa GET /names
--vpa GET /queue
--vpa GET /results
--vpa GET /results.csv
--vpa GET /exams
--vpa GET /exams.csv
--vpa GET /exams/{study_uid:path}
--vpa GET /results/lookup
--vpa POST /results/lookup
--vpa GET /results/{result_id}/worst/{index}.jpg
--vpa GET /results/{result_id}
--vpa GET /results/{result_id}/image.jpg
--vpa GET /review
--vpa GET /review.html
--vpa GET /review.xlsx
--vpa GET /scanners/{scanner_id}
---pa POST /alerts/{alert_id}/acknowledge
---pa POST /alerts/{alert_id}/notes
---pa POST /charts/{chart_id}/reset
---pa POST /flags/acknowledge
---pa POST /limits
---pa POST /limits/import
---pa POST /history/{decision_id}/undo
---pa GET /names/{kind}/{entry_id}
---pa POST /names/{kind}/{entry_id}/rename
---pa POST /names/{kind}/{entry_id}/merge
---pa POST /names/{kind}/{entry_id}/unmerge
--vpa GET /qa
--vpa GET /qa/tolerances
---pa POST /qa/tolerances
---pa POST /qa/tolerances/{tolerance_id}/remove
---pa POST /qa/interval
---pa POST /qa/alerts/{alert_id}
---pa POST /results/{result_id}/label
---pa POST /protocols/{protocol_id}/label
---pa POST /queue/retry
---pa POST /scanners/{scanner_id}/retire
----a POST /queue/discard
nrvpa RPC /grpc.health.v1.Health/Check
nrvpa RPC /grpc.health.v1.Health/List
nrvpa RPC /grpc.health.v1.Health/Watch
--vpa RPC /grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo
--vpa RPC /reconiq.v1.ResultsService/ListResults
--vpa RPC /reconiq.v1.ResultsService/GetResult
--vpa RPC /reconiq.v1.ScoringService/ListModels
--vpa RPC /reconiq.v1.ScoringService/ListMeasures
---pa RPC /reconiq.v1.ScoringService/ScoreVolume
---pa RPC /reconiq.v1.ScoringService/ScoreFiles
---pa RPC /reconiq.v1.DetectabilityService/ScoreVolume
---pa RPC /reconiq.v1.DetectabilityService/ScoreFiles
---pa RPC /reconiq.v1.DetectabilityService/ScorePatches
---pa RPC /reconiq.v1.DetectabilityService/StreamPatches
---pa RPC /reconiq.v1.PerceptualService/ScoreVolume
---pa RPC /reconiq.v1.PerceptualService/ScoreFiles
---pa RPC /reconiq.v1.PerceptualService/ScoreImages
---pa RPC /reconiq.v1.PerceptualService/Compare
--vpa RPC /inference.GRPCInferenceService/ServerLive
--vpa RPC /inference.GRPCInferenceService/ServerReady
--vpa RPC /inference.GRPCInferenceService/ServerMetadata
--vpa RPC /inference.GRPCInferenceService/ModelReady
--vpa RPC /inference.GRPCInferenceService/ModelMetadata
--vpa RPC /inference.GRPCInferenceService/ModelConfig
--vpa RPC /inference.GRPCInferenceService/RepositoryIndex
---pa RPC /inference.GRPCInferenceService/ModelInfer
---pa RPC /inference.GRPCInferenceService/ModelStreamInfer
"""
ROWS = [line.split() for line in TABLE.strip().splitlines()]
ROUTES = {(method, path): allowed for allowed, method, path in ROWS if method != "RPC"}
RPCS = {path: allowed for allowed, method, path in ROWS if method == "RPC"}
CALLERS = {"nobody": "n", "bare": "a"} | {role: role[0] for role in NAMES}


def roles_named(refusal):
    return {role[0] for role in NAMES if role in refusal.partition(", and your token")[0]}


def served(routes):
    for route in routes:
        route = getattr(route, "route", route)
        if inner := getattr(route, "routes", None):
            yield from served(inner)
        else:
            yield from ((method, route.path) for method in getattr(route, "methods", {"GET"}) - {"HEAD"})


@pytest.mark.parametrize("through", ["header", "cookie"])
def test_every_route_with_every_role(fleet, people, through):
    fleet.scan(range(3))
    with WebServer(WebSettings(port=0, tokens_file=people), fleet.store) as web:
        assert set(served(web.app.routes)) == set(ROUTES)
        for caller, letter in CALLERS.items():
            with httpx.Client(
                base_url=web.url, headers=bearing(caller) if through == "header" else {}
            ) as client:
                for (method, path), allowed in ROUTES.items():
                    if through == "cookie" and caller in TOKENS and not client.cookies:
                        client.post("/login", data={"token": TOKENS[caller]})
                    address = re.sub(r"\{[\w:]+\}", "1", path.replace("{kind}", "scanners"))
                    address += "/style.css" * (path == "/static")
                    form = {"token": TOKENS.get(caller, TOKENS["rater"])} if path == "/login" else None
                    answer, case = client.request(method, address, data=form), (caller, method, path)
                    if form:
                        client.cookies.clear()
                    if letter in allowed:  # An empty form or a missing thing is refused only after the role.
                        assert answer.status_code in (200, 303, 400, 404), case
                    elif caller == "nobody":
                        assert answer.status_code == 401, case
                    else:
                        assert answer.status_code == 403, case
                        assert roles_named(answer.text) == set(allowed) - {"-"}, case


def test_every_rpc_with_every_role(fleet, people):
    settings = GrpcSettings(port=0, tokens_file=people, grace_seconds=0)
    with (
        LiveScorer() as scorer,
        GrpcServer(settings, scorer, {SERVICE: ResultsServicer(fleet.store)}) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        reflection = ProtoReflectionDescriptorDatabase(grpc.intercept_channel(channel, AsViewer()))
        services = map(DescriptorPool(reflection).FindServiceByName, reflection.get_services())
        assert {f"/{each.full_name}/{method.name}" for each in services for method in each.methods} == set(
            RPCS
        )
        for caller, letter in CALLERS.items():
            for path, allowed in RPCS.items():
                code, text = first_answer(channel, path, caller)
                if path.endswith("Health/List"):  # gRPC's library declares it, but does not implement it.
                    assert code.name in ("OK", "UNIMPLEMENTED")
                elif letter in allowed:
                    assert code.name in ("OK", "INVALID_ARGUMENT", "NOT_FOUND"), (caller, path, text)
                elif caller == "nobody":
                    assert code is StatusCode.UNAUTHENTICATED, path
                else:
                    assert code is StatusCode.PERMISSION_DENIED, (caller, path)
                    assert roles_named(text) == set(allowed) - {"-"}, (caller, path)
        (own := people.with_name("own")).write_text(f"{TOKENS['rater']} rater Ann")
        with (
            Client(server.address, token_file=own) as client,
            pytest.raises(Misconfigured, match="role of viewer"),
        ):
            client.versions()


class AsViewer(grpc.StreamStreamClientInterceptor):
    def intercept_stream_stream(self, continuation, details, requests):
        return continuation(details._replace(metadata=[*bearing("viewer").items()]), requests)


def first_answer(channel, path, caller):
    """The status of a call with one empty message. On the wire, every kind of call is a stream."""
    call = channel.stream_stream(path)(iter([b""]), metadata=[*bearing(caller).items()], timeout=60)
    try:
        next(call, None)
    except grpc.RpcError:
        return call.code(), call.details()
    call.cancel()
    return StatusCode.OK, ""


def test_a_route_that_states_no_role_is_refused_to_everyone(serve, people, monkeypatch):
    monkeypatch.setattr(history.router, "routes", [*history.router.routes])
    history.router.add_api_route("/new", lambda: "secret")
    history.router.add_api_route("/history", lambda: "secret", methods=["DELETE"])
    history.router.mount("/mounted", PlainTextResponse("secret"))
    for client in serve(), serve(tokens_file=people):
        for method, path in ("GET", "/new"), ("DELETE", "/history"), ("GET", "/mounted/x"):
            answer = client.request(method, path, headers=bearing("administrator"))
            assert (answer.status_code, "states no role" in answer.text) == (403, True)


def test_an_rpc_that_states_no_role_is_not_served(fleet, people, monkeypatch):
    path, extra = "/reconiq.v1.ResultsService/GetResult", {SERVICE: ResultsServicer(fleet.store)}
    with GrpcServer(GrpcSettings(port=0, tokens_file=people, grace_seconds=0), None, extra) as server:
        monkeypatch.delitem(permissions.RIGHTS, path)
        with grpc.insecure_channel(server.address) as channel:
            assert first_answer(channel, path, "administrator")[0] is StatusCode.PERMISSION_DENIED
            assert first_answer(channel, path + "s", "viewer")[0] is StatusCode.UNIMPLEMENTED
    with pytest.raises(Misconfigured, match="GetResult states no right"):
        GrpcServer(GrpcSettings(port=0), None, extra).start()


@pytest.mark.parametrize("role", NAMES)
def test_pages_offer_exactly_what_the_role_may_use(serve, fleet, people, role):
    fleet.scan(range(30))
    fleet.scan(range(30, 40), SHARPER)
    fleet.scan(range(2), station="CT02")
    fleet.store.scanners.retire(2, by="Ann")
    quarantine(fleet, "1.2.3")
    add_pairs(RankingStore(fleet.database), 2)
    client, headers = serve(tokens_file=people), bearing(role) | {"accept": "text/html"}
    waiting, offered = ["/", "/missing", "/rank?modality=CT"][: 2 if role == "viewer" else 3], set()
    while waiting:
        text = client.get(waiting.pop(), headers=headers, follow_redirects=True).text
        assert '<input name="by"' not in text
        assert role != "rater" or "CT 1" not in text
        unposted = "".join(re.findall(r'<form(?![^>]*method="post").*?</form>', text, re.DOTALL))
        for attribute, address in re.findall(r'(href|action)="(/(?!static)[^"?#]*)', text):
            method = "GET" if attribute == "href" or f'action="{address}"' in unposted else "POST"
            route = next(
                (verb, path)
                for verb, path in ROUTES
                if verb == method and re.fullmatch(re.sub(r"\{[\w:]+\}", "[^/]+", path), address)
            )
            if route not in offered and method == "GET":
                waiting.append(address)
            offered.add(route)
    offered.discard(("GET", "/"))  # It leads a rater to the ranking page.
    assert [route for route in offered if role[0] not in ROUTES[route]] == []
    forms = {path.rpartition("/")[2] for method, path in offered if method == "POST"}
    assert ({"acknowledge", "reset", "undo", "rename", "retry"} <= forms) == (role[0] in "pa")
    assert ("discard" in forms) == (role == "administrator")


def test_the_history_has_the_name_on_the_token_whatever_is_typed(serve, fleet, people):
    fleet.scan(range(1))
    quarantine(fleet, "1.2.3")
    quarantine(fleet, "1.2.4")
    client = serve(tokens_file=people)
    for caller, path, form, status in [
        ("physicist", "/queue/discard", {"series_uid": "1.2.4"}, 403),
        ("physicist", "/queue/retry", {"series_uid": "1.2.3"}, 303),
        ("physicist", "/queue/retry", {"series_uid": "1.2.3"}, 303),  # A repeat is not recorded.
        ("administrator", "/queue/discard", {"series_uid": "1.2.4"}, 303),
        ("bare", "/names/scanners/1/rename", {"name": "East"}, 303),
    ]:
        assert client.post(path, data=form | {"by": "Typed"}, headers=bearing(caller)).status_code == status
    with fleet.database.read() as connection:
        made = [(each.action, each.actor) for each in decisions.history(connection, 9)]
    assert made == [("rename", "Typed"), ("discard", NAMES["administrator"]), ("retry", NAMES["physicist"])]


def test_a_named_rater_casts_and_withdraws_only_their_own_votes(serve, fleet, people):
    add_pairs(ranking := RankingStore(fleet.database), 2)
    client = serve(tokens_file=people)
    client.headers.update(bearing("rater"))
    [ballot] = client.post("/rank/ballots", json={"modality": "CT", "count": 1}).json()
    assert set(ballot) == {"id", "pair", "left", "right", "reference"}
    address, vote = f"/rank/votes/{ballot['id']}", ballot | {"choice": "left"}
    assert client.put(address, json=vote | {"rater": NAMES["physicist"]}).status_code == 403
    assert client.put(address, json=vote, headers=bearing("physicist")).status_code == 200
    assert client.request("DELETE", address, json={"rater": NAMES["physicist"]}).status_code == 403
    assert client.request("DELETE", address, json={}).status_code == 200
    assert [each.rater for each in ranking.votes()] == [NAMES["physicist"].lower()]
    assert NAMES["physicist"].lower() not in client.get(f"/rank?modality=CT&rater={NAMES['physicist']}").text
