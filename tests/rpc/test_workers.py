"""A server whose series overlap scores them in worker processes."""

import os
import threading
import time
from dataclasses import replace
from functools import partial

import psutil
import pytest

from reconiq.abandon import until
from reconiq.errors import InvalidInput, Unavailable
from reconiq.report import Task
from reconiq.rpc.client import Client
from reconiq.rpc.server import GrpcServer
from reconiq.rpc.settings import GrpcSettings
from reconiq.runtime.bundle import Bundle
from reconiq.runtime.store import ModelStore
from reconiq.scoring import models
from reconiq.scoring.live import LiveScorer
from reconiq.scoring.open_file import OpenFile
from reconiq.scoring.scorer import LocalScorer
from reconiq.scoring.usage import WithWorkers
from reconiq.scoring.worker import Worker, packed
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from tests.rpc.stand_ins import flat, wait_until
from tests.scoring.test_pool import ended, workers


def crowd(scorer):
    """Make it seem that series have long been overlapping, and that one is at work. There is one worker."""
    scorer.models.workers, scorer.models._at_work, scorer.models._overlaps = 1, 1, 100


@pytest.fixture(scope="module")
def small():
    return chest_volume(slices=3, pixels=256)


@pytest.fixture(scope="module")
def crowded(small, tmp_path_factory):
    """The scorer, its store of models, a client of its server, and its worker."""
    folder, others = tmp_path_factory.mktemp("models"), workers()
    crowd(scorer := LiveScorer(folder, poll_s=3600))
    with scorer, GrpcServer(GrpcSettings(port=0), scorer) as server, Client(server.address) as client:
        client.score(small)
        (worker,) = workers() - others
        yield scorer, ModelStore(folder), client, worker


@pytest.fixture
def nothing_here(monkeypatch):
    return partial(monkeypatch.setattr, LocalScorer, "score", lambda *_, **__: pytest.fail("scored here"))


def test_a_worker_gives_the_reports_and_errors_of_the_server_itself(
    crowded, client, small, nothing_here, tmp_path
):
    write_series(small, tmp_path)
    other = replace(small, slices=small.voxels()[::-1] + 5)
    calls = [
        lambda each: each.score(small, task=Task(7, 15), reference=other),
        lambda each: each.score(other),
        lambda each: each.score_files(sorted(tmp_path.iterdir())),
    ]
    expected = [call(client) for call in calls]
    nothing_here()
    *_, remote, worker = crowded
    files_open = worker.num_fds()
    assert [call(remote) for call in calls] == expected
    with pytest.raises(InvalidInput, match="no slice can be read"):
        remote.score(flat(float("nan")))
    assert worker.num_fds() == files_open  # so no upload outlives its call


def test_the_process_metrics_count_the_workers(crowded):
    shown = {each.name: each.value for metric in WithWorkers().collect() for each in metric.samples}
    own, worker = psutil.Process(), crowded[-1]
    assert shown["process_resident_memory_bytes"] > own.memory_info().rss + 0.8 * worker.memory_info().rss
    assert shown["process_cpu_seconds_total"] > sum(own.cpu_times()[:4]) + 0.5 * sum(worker.cpu_times()[:2])
    assert shown["process_open_fds"] == pytest.approx(own.num_fds(), abs=3)


class Endless:
    """Slices for a worker alone, each of which takes 10 ms to read."""

    def __reduce__(self):
        return eval, (
            "type('Slow', (), {'__len__': lambda _: 9000, '__getitem__':"
            " lambda *_: __import__('time').sleep(0.01) or __import__('numpy').zeros((64, 64))})()",
        )

    def __len__(self):
        return 9000


def test_a_worker_stops_when_its_caller_has_gone_and_takes_the_next_series(crowded, small, monkeypatch):
    scorer, *_, remote, worker = crowded
    monkeypatch.setattr(Endless, "__module__", "reconiq")
    gone, start = threading.Event(), time.monotonic()
    threading.Timer(0.5, gone.set).start()
    with pytest.raises(Unavailable, match="ended"):
        until(gone).run(scorer.score, replace(flat(0), slices=Endless()))
    assert time.monotonic() - start < 20  # All the slices would take 90 s.
    assert "dprime" in remote.score(small).measures and not ended(worker)


def test_a_killed_worker_costs_no_upload_and_a_promotion_replaces_the_workers(crowded, small, nothing_here):
    scorer, store, remote, worker = crowded
    expected, others = remote.score(small), workers() - {worker}
    worker.kill()
    assert remote.score(small) == expected
    (second,) = workers() - others - {worker}

    bundle = Bundle.default("perceptual-ct")
    store.promote(replace(bundle, manifest=replace(bundle.manifest, version="site")))
    scorer.refresh()
    wait_until(partial(ended, second))
    crowd(scorer)
    nothing_here()
    assert remote.score(small).models["perceptual-ct"] == "site"


def test_a_large_matrix_stays_where_it_takes_turns_and_idle_workers_make_room(crowded, small, monkeypatch):
    scorer = crowded[0]
    expected, large = scorer.score(small), replace(flat(0), rows=2048)
    monkeypatch.setattr(LocalScorer, "score", lambda *_, **__: "here")
    running = workers()
    assert scorer.score(large) == scorer.score(flat(0), reference=large) == "here"
    wait_until(lambda: workers() < running)
    assert scorer.score(small) == expected


def test_a_worker_that_ended_while_idle_comes_back_and_reads_the_next_file(tmp_path):
    def load():
        return lambda file: (os.getpid(), file.read(0, 9))

    worker, answers = Worker(load, idle_s=0.05), []
    for text in b"first", b"second":
        (tmp_path / "file").write_bytes(text)
        with (tmp_path / "file").open("rb") as file:
            pid, read = worker.score(packed({"file": OpenFile(file)}))
        answers.append(read)
        wait_until(lambda pid=pid: not psutil.pid_exists(pid))
    worker.stop()
    assert answers == [b"first", b"second"]


@pytest.mark.parametrize(
    ("device", "cores", "gib", "count"),
    [("cpu", 4, 4, 4), ("cpu", 64, 6, 6), ("cpu", 1, 8, 0), ("cpu", 8, 0.5, 0), ("cuda", 8, 64, 0)],
)
def test_workers_follow_the_cores_and_the_memory(monkeypatch, device, cores, gib, count):
    monkeypatch.setattr(models, "usable_cores", lambda: cores)
    monkeypatch.setattr(models, "usable_memory", lambda: int(gib * 2**30))
    assert models.most_workers(device) == count


def test_workers_start_only_once_series_keep_overlapping(monkeypatch):
    sent = []
    monkeypatch.setattr("reconiq.scoring.pool.Pool.score", lambda *_, **__: sent.append(None))
    served = models.Models({}, {}, workers=2)

    def overlapped(_, volume, **__):
        return len(volume) > 1 and served.score(flat(0), [])

    monkeypatch.setattr(LocalScorer, "score", overlapped)
    for slices in [1] * 10 + [2] * 4:
        served.score(flat(0, slices), [])
    assert not sent
    for slices in 2, 1, 2:
        served.score(flat(0, slices), [])
    assert len(sent) == 2
