import asyncio
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from reconiq.errors import InvalidInput
from reconiq.report import Status, Task
from reconiq.rpc.async_client import AsyncClient
from reconiq.rpc.client import Client
from reconiq.synthetic.dicom import write_series
from tests.programs import reconiq
from tests.rpc.stand_ins import MeanAssessor, flat, wait_until


def means(reports):
    return [report.measures["mean"].value if report.measures else report.status for report in reports]


@pytest.fixture
def assessor():
    return MeanAssessor()


@pytest.fixture
def address(serve, assessor):
    return serve(assessor.as_scorer(), max_upload_mib=1).address


def test_a_batch_keeps_its_order_and_a_bad_item_fails_alone(address):
    with Client(address) as client:
        reports = list(client.score_many([flat(1), flat(2, slices=300), flat(3)]))
    assert means(reports) == [1, Status.FAILED, 3]
    assert "limit of 1 MiB" in reports[1].reason


def test_an_endless_batch_is_read_only_a_little_ahead(address):
    counter = itertools.count()
    with Client(address) as client:
        reports = client.score_many(map(flat, counter), concurrency=3)
        assert means(itertools.islice(reports, 20)) == [*range(20)]
        reports.close()
    assert next(counter) <= 20 + 2 * 3


def test_the_asyncio_client_takes_plain_and_asynchronous_inputs(address):
    volumes = [flat(1), flat(2, slices=300), flat(3)]

    async def arriving():
        for volume in volumes:
            await asyncio.sleep(0)
            yield volume

    async def run():
        async with AsyncClient(address) as client:
            batches = [[report async for report in client.score_many(each)] for each in (volumes, arriving())]
            return [*batches, await asyncio.gather(client.score(flat(4)), client.score(flat(5)))]

    assert [*map(means, asyncio.run(run()))] == [[1, Status.FAILED, 3], [1, Status.FAILED, 3], [4, 5]]


def test_a_resumed_batch_scores_only_what_is_new_or_changed(address, assessor, tmp_path):
    file = tmp_path / "resume"
    with Client(address) as client:
        first = list(client.score_many([flat(n, series_uid=f"1.2.{n}") for n in (1, 2)], resume=file))
        with file.open("ab") as stream:
            stream.write(b'["a line that a crash cut short')
        volumes = [flat(1, series_uid="1.2.1"), flat(9, series_uid="1.2.2"), flat(3)]
        for _ in range(2):
            assert means(again := list(client.score_many(volumes, resume=file))) == [1, 9, 3]
        assert (again[0], sorted(assessor.seen)) == (first[0], [1, 2, 3, 9])
        list(client.score_many(volumes[:1], task=Task(9, 9), resume=file))
    assert len(assessor.seen) == 5
    assert b"1.2.1" not in file.read_bytes()


def test_resume_does_not_write_into_another_file(address, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with Client(address) as client, pytest.raises(InvalidInput, match="not written by"):
        list(client.score_many([flat(1)], resume=tmp_path / "notes"))
    assert (tmp_path / "notes").read_text() == "mine"


def test_the_command_line_gives_the_same_lines_through_a_server(server, chest, tmp_path):
    write_series(chest, tmp_path / "scan")
    local = reconiq("score", tmp_path / "scan", "--json")
    remote = reconiq(
        "score", tmp_path / "scan", "--json", "--server", server.address, "--resume", tmp_path / "r"
    )
    assert (remote.stdout, remote.returncode) == (local.stdout, 0)
    assert json.loads(local.stdout)["status"] == "scored"


def test_a_rolling_restart_under_load_fails_no_call_and_shares_it_fairly(serve):
    assessors = [MeanAssessor() for _ in range(3)]
    scorers = [assessor.as_scorer() for assessor in assessors]
    servers = [serve(scorer, grace_seconds=30) for scorer in scorers]
    done, numbers = threading.Event(), itertools.count()

    def load():
        while not done.is_set():
            number = next(numbers) % 1000
            assert means([client.score(flat(number))]) == [number]

    def served(index, count):
        target = len(assessors[index].seen) + count
        wait_until(lambda: len(assessors[index].seen) >= target or any(each.done() for each in callers))

    with Client(",".join(server.address for server in servers)) as client, ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(load) for _ in range(4)]
        try:
            for index, server in enumerate(servers):
                served(index, 5)
                server.stop()
                served(index - 1, 10)
                serve(scorers[index], port=server.port)
            served(2, 5)
        finally:
            done.set()
        for caller in callers:
            caller.result()
        for assessor in assessors:
            assessor.seen.clear()
        assert means(client.score_many(map(flat, range(30)))) == [*range(30)]
    assert [len(assessor.seen) for assessor in assessors] == [10, 10, 10]
