"""The serving benchmark's load generator, on a real `reconiq serve`. The peers are left out."""

import asyncio
from dataclasses import replace

import psutil
import pytest

from benchmarks.serving import routes, servers
from benchmarks.serving.load import drive, first_reply


def test_each_route_is_timed_and_a_wrong_reply_stops_the_run(tmp_path):
    async def run(server):
        for graph in "tuned", "image":
            for route in routes.our_routes(server, graph, routes.work_for(graph, 2)):
                await first_reply(route)
                assert (await drive(route, clients=2, seconds=0.05))["requests_per_s"] > 0
        wrong = replace(route, expected=[each + 0.01 for each in route.expected])
        with pytest.raises(AssertionError, match="Mismatched"):
            await drive(wrong, clients=1, seconds=0.05)

    with servers.reconiq(tmp_path, "detectability", "perceptual") as server:
        asyncio.run(run(server))
    assert server.process.returncode == 0


def test_a_server_s_memory_is_what_the_kernel_says_is_resident(tmp_path):
    with servers.bare(tmp_path, routes.TUNED_GRAPH) as server:
        asyncio.run(first_reply(routes.bare_route(server, routes.patches(2))))
        resident_mb = psutil.Process(server.process.pid).memory_info().rss / 1e6
        assert server.memory_mb() == pytest.approx(resident_mb, rel=0.03)
