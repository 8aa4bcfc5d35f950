import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc import StatusCode
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from prometheus_client import REGISTRY

from reconiq import logs
from reconiq.errors import Misconfigured, ReconiqError, Unavailable
from reconiq.rpc.client import Client
from reconiq.rpc.volumes import volume_chunks
from reconiq.v1.services_pb2 import ListModelsRequest
from reconiq.v1.services_pb2_grpc import ScoringServiceStub
from tests.programs import free_port
from tests.rpc.stand_ins import MeanAssessor, flat, refusal, wait_until


def calls(method, code):
    return REGISTRY.get_sample_value("reconiq_grpc_calls_total", {"method": method, "code": code}) or 0


@pytest.fixture
def held():
    assessor = MeanAssessor()
    assessor.gate.clear()
    yield assessor
    assessor.gate.set()


def test_reflection_describes_every_service_and_each_is_healthy(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    names = set(database.get_services())
    ours = {f"reconiq.v1.{name}Service" for name in ("Scoring", "Detectability", "Perceptual")}
    assert names > ours | {"inference.GRPCInferenceService"}
    pool = DescriptorPool(database)
    assert all(pool.FindServiceByName(name).methods for name in names)
    for name in ["", *ours]:
        assert (
            HealthStub(channel).Check(HealthCheckRequest(service=name)).status == HealthCheckResponse.SERVING
        )


def test_stopping_fails_health_first_and_lets_a_running_call_finish(serve, held):
    server = serve(held.as_scorer(), grace_seconds=60)
    with grpc.insecure_channel(server.address) as channel, ThreadPoolExecutor(1) as pool:
        watch = HealthStub(channel).Watch(HealthCheckRequest())
        assert next(watch).status == HealthCheckResponse.SERVING
        call = ScoringServiceStub(channel).ScoreVolume.future(volume_chunks(flat(7)))
        assert held.entered.wait(60)
        stopped = pool.submit(server.stop)
        assert next(watch).status == HealthCheckResponse.NOT_SERVING
        watch.cancel()
        assert not stopped.done()
        held.gate.set()
        assert call.result().measures[0].value == 7


def test_a_call_past_its_deadline_is_not_repeated_and_its_work_stops(serve, held):
    server, before = serve(held.as_scorer()), calls("ScoringService/ScoreVolume", "DEADLINE_EXCEEDED")
    with (
        Client(server.address, timeout_s=1.5) as client,
        pytest.raises(Unavailable, match="DEADLINE_EXCEEDED"),
    ):
        client.score(flat(7))
    wait_until(lambda: calls("ScoringService/ScoreVolume", "DEADLINE_EXCEEDED") == before + 1)
    held.gate.set()
    server.stop()
    assert held.seen == []


def test_uploads_that_their_deadline_cuts_off_are_not_counted_as_malformed(serve, held):
    def stalling():
        yield next(volume_chunks(flat(7)))
        held.gate.wait(60)

    method = "ScoringService/ScoreVolume"
    server, late, malformed = (
        serve(held.as_scorer()),
        *(calls(method, code) for code in ("DEADLINE_EXCEEDED", "INVALID_ARGUMENT")),
    )
    with grpc.insecure_channel(server.address) as channel:
        uploads = [ScoringServiceStub(channel).ScoreVolume.future(stalling(), timeout=1.5) for _ in range(8)]
        assert all(each.exception() for each in uploads)
        wait_until(lambda: calls(method, "DEADLINE_EXCEEDED") == late + 8)
    held.gate.set()
    assert calls(method, "INVALID_ARGUMENT") == malformed


@pytest.mark.parametrize("limit", ["max_uploads", "max_calls"])
def test_a_full_server_says_so_and_our_client_waits_its_turn(serve, held, limit):
    server = serve(held.as_scorer(), **{limit: 1})
    with grpc.insecure_channel(server.address) as channel, Client(server.address, retry_s=0) as client:
        with ThreadPoolExecutor(2) as pool:
            first = pool.submit(client.score, flat(1))
            assert held.entered.wait(60)
            code, details = refusal(lambda: ScoringServiceStub(channel).ScoreVolume(volume_chunks(flat(2))))
            refused = calls("ScoringService/ScoreVolume", "RESOURCE_EXHAUSTED")
            second = pool.submit(client.score, flat(3))
            wait_until(lambda: calls("ScoringService/ScoreVolume", "RESOURCE_EXHAUSTED") > refused + 1)
            held.gate.set()
        assert (code, "try again" in details) == (StatusCode.RESOURCE_EXHAUSTED, True)
        assert [each.result().measures["mean"].value for each in (first, second)] == [1, 3]


def test_calls_past_the_rate_are_refused_and_later_ones_are_served(serve):
    server = serve(max_calls_per_second=2)
    with grpc.insecure_channel(server.address) as channel, Client(server.address) as client:
        burst = [ScoringServiceStub(channel).ListModels.future(ListModelsRequest()) for _ in range(100)]
        assert {call.code() for call in burst} == {StatusCode.OK, StatusCode.RESOURCE_EXHAUSTED}
        assert client.versions()


def test_a_stalled_upload_gives_up_its_place(serve):
    done = threading.Event()

    def stalled():
        yield next(volume_chunks(flat(1)))
        done.wait(60)

    with grpc.insecure_channel(serve(idle_seconds=0.1).address) as channel:
        assert "stalled" in refusal(lambda: ScoringServiceStub(channel).ScoreVolume(stalled()))[1]
        done.set()


def test_an_unexpected_error_shows_only_the_callers_request_id(serve, caplog):
    class Broken(MeanAssessor):
        def assess(self, *_):
            raise KeyError("Quillfeather")

    with (
        Client(serve(Broken().as_scorer()).address) as client,
        logs.request("series-41"),
        caplog.at_level(logging.ERROR),
        pytest.raises(ReconiqError, match="request id series-41") as caught,
    ):
        client.score(flat(1))
    (record,) = caplog.records
    assert record.fields["exception"] == "KeyError"
    assert "Quillfeather" not in str(caught.value) + json.dumps(record.fields) + caplog.text


def test_a_taken_port_is_a_failed_start(serve, server):
    for ports in {"port": server.port}, {"probe_port": server.port}:
        with pytest.raises(Misconfigured, match=r"port is taken|already in use"):
            serve(**ports)


def test_every_listener_serves_and_all_of_them_stop(serve):
    server, options = serve(), [("grpc.use_local_subchannel_pool", 1)]
    listening = [each for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN]
    assert [each.laddr.port for each in listening].count(server.port) == 8
    for _ in range(40):
        with grpc.insecure_channel(server.address, options) as channel:
            assert ScoringServiceStub(channel).ListModels(ListModelsRequest()).models
    server.stop()
    assert serve(port=server.port, listeners=1).port == server.port


def test_a_wrong_address_is_named():
    address = f"127.0.0.1:{free_port()}"
    with Client(address, retry_s=0) as client, pytest.raises(Unavailable, match=address):
        client.versions()
    with pytest.raises(Misconfigured, match="HOST:PORT"):
        Client("http://localhost")
