"""Work ends with its call, and the work in hand fits the server's memory."""

import gc
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from onnxruntime import InferenceSession

from reconiq import room
from reconiq.abandon import until
from reconiq.cores import usable_cores
from reconiq.errors import LimitExceeded, Unavailable
from reconiq.inference import open_inference_pb2 as inference
from reconiq.rpc import calls, inbox
from reconiq.rpc.client import Client
from reconiq.rpc.pixels import pixels_to_proto
from reconiq.rpc.volumes import volume_chunks
from reconiq.v1 import services_pb2 as pb
from reconiq.v1 import volume_pb2
from reconiq.v1.services_pb2_grpc import DetectabilityServiceStub, PerceptualServiceStub, ScoringServiceStub
from reconiq.volume import Spacing
from tests.rpc.stand_ins import flat, refusal, wait_until


class Steps:
    """Counts the runs of every network, and holds them until `gate` opens."""

    def __init__(self, monkeypatch):
        self.taken, self.gate, run = [], threading.Event(), InferenceSession.run

        def held(*arguments):
            self.taken.append(None)
            assert self.gate.wait(60)
            return run(*arguments)

        monkeypatch.setattr(InferenceSession, "run", held)


def images(channel, chest, **call):
    shown = np.stack([(chest.image(0)[::4, ::4] / 8 + 130).clip(0, 255).astype("u1")] * 200)
    request = pb.ScoreImagesRequest(
        modality=volume_pb2.MODALITY_CT, rows=128, columns=128, images=pixels_to_proto(shown)
    )
    return PerceptualServiceStub(channel).ScoreImages.future(request, **call)


def patches(channel, _, **call):
    request = pb.ScorePatchesRequest(patches=pixels_to_proto(np.zeros((8000, 32, 32), "i2")))
    return DetectabilityServiceStub(channel).ScorePatches.future(request, **call)


def graph(channel, _, **call):
    tensor = inference.Tensor(name="patches_hu", datatype="FP32", shape=[6000, 32, 32])
    request = inference.ModelInferRequest(
        model_name="detectability.observer", inputs=[tensor], raw_input_contents=[bytes(6000 * 4096)]
    )
    method = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
    return method.future(request.SerializeToString(), **call)


def volume(channel, chest, **call):
    return ScoringServiceStub(channel).ScoreVolume.future(volume_chunks(chest), **call)


def comparison(channel, chest, **call):
    return PerceptualServiceStub(channel).Compare.future(volume_chunks(chest, second=chest), **call)


@pytest.mark.parametrize(
    ("start", "timeout"),
    [(images, 2), *((each, None) for each in (images, patches, graph, volume, comparison))],
)
def test_no_network_is_run_after_a_call_has_ended(serve, chest, monkeypatch, start, timeout):
    server, steps = serve(), Steps(monkeypatch)
    with grpc.insecure_channel(server.address) as channel:
        call = start(channel, chest, timeout=timeout)
        wait_until(lambda: steps.taken or call.done())
        assert call.code() is StatusCode.DEADLINE_EXCEEDED if timeout else call.cancel()
        wait_until(lambda: calls.RUNNING.collect()[0].samples[0].value == 0)
    steps.gate.set()
    server.stop()  # waits for the threads
    assert 0 < len(steps.taken) <= usable_cores()


def test_large_messages_wait_while_too_many_are_in_hand(serve, chest, monkeypatch):
    monkeypatch.setattr(inbox, "_MOST_HELD_MIB", 4)
    server, steps = serve(), Steps(monkeypatch)
    with grpc.insecure_channel(server.address) as channel, Client(server.address) as client:
        first = images(channel, chest)
        wait_until(lambda: steps.taken)
        code, details = refusal(images(channel, chest).result)
        assert code is StatusCode.RESOURCE_EXHAUSTED and "4 MiB of messages" in details
        assert client.versions()
        first.cancel()
        steps.gate.set()
        assert len(client.score_patches(np.zeros((1100, 32, 32), "f4"))) == 1100


@pytest.mark.parametrize("method", ["ScorePatches", "StreamPatches"])
def test_only_a_few_messages_arrive_at_once_and_silent_callers_lose_their_turn(serve, monkeypatch, method):
    for name in "_STREAM_PATIENCE_S", "_CALL_PATIENCE_S":
        monkeypatch.setattr(inbox, name, 1.5)
    done, request = threading.Event(), pb.ScorePatchesRequest(patches=pixels_to_proto(np.zeros((1, 32, 32))))
    with grpc.insecure_channel(serve(max_message_mib=2047).address) as channel:
        call = channel.stream_stream(f"/reconiq.v1.DetectabilityService/{method}")
        start = time.monotonic()
        silent = [call(iter(done.wait, True)) for _ in range(2)]
        wait_until(lambda: calls.RUNNING.collect()[0].samples[0].value == 2)
        assert len([*call(iter([request.SerializeToString()]), timeout=60)]) == 1
        assert time.monotonic() - start > 1.4
        done.set()
        expected = StatusCode.OK if method == "StreamPatches" else StatusCode.INVALID_ARGUMENT
        assert [each.code() for each in silent] == [expected] * 2


def test_a_refused_message_is_freed_without_waiting_for_a_collection(channel):
    request = pb.ScorePatchesRequest(patches=volume_pb2.Pixels(data=bytes(8 << 20)))
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(10):
            assert (
                "need a type" in refusal(lambda: DetectabilityServiceStub(channel).ScorePatches(request))[1]
            )
        assert tracemalloc.get_traced_memory()[0] < 40 << 20
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_scored_series_is_freed_without_waiting_for_a_collection(live, chest):
    watched = weakref.ref(volume := replace(chest))
    gc.disable()
    try:
        assert "dprime" in live.score(volume).measures
        del volume
        wait_until(lambda: watched() is None)
    finally:
        gc.enable()


def test_an_outsize_volume_header_is_refused(client):
    with pytest.raises(LimitExceeded, match="header is over the limit"):
        client.score(flat(0, warnings=("x" * 2**22,)))


def test_a_field_of_many_metres_is_not_measured(client, chest):
    wide = np.tile(chest.voxels()[:1], (1, 2, 2))
    fields = {"rows": 1024, "columns": 1024, "spacing": Spacing(1, 3, 3), "positions_mm": None, "labels": ()}
    assert "3072 mm is too wide" in client.score(replace(chest, slices=wide, **fields)).unmeasured["dprime"]


def test_large_matrices_take_turns_in_order_and_small_ones_pass_them():
    entered, gone = [], threading.Event()

    def enter(side):
        with room.room_for(side, side):
            entered.append(side)

    with ThreadPoolExecutor(3) as pool, room.room_for(2048, 2048):
        enter(2048)
        waiting = []
        for side, abandoned in (4096, threading.Event()), (2000, threading.Event()), (3000, gone):
            waiting.append(pool.submit(until(abandoned).run, enter, side))
            wait_until(lambda: len(room._waiting) == len(waiting))
        enter(512)
        gone.set()
        assert isinstance(waiting[2].exception(60), Unavailable)
        assert entered == [2048, 512]
    assert entered == [2048, 512, 4096, 2000]
