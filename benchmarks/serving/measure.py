"""Every serving figure in one run, as plain data."""

import asyncio
import statistics
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.serving import routes, servers
from benchmarks.serving.load import Broke, Route, drive, first_reply
from benchmarks.serving.servers import Models, Server
from reconiq.cores import usable_cores

DEFAULT_PEERS = Path(__file__).parents[2] / "build" / "peers"
Data = dict[str, Any]


class Row(NamedTuple):
    work: str
    graph: str  # what the peers serve
    items: int  # in a request
    clients: int


ROWS = {
    "exported-32": Row("32 patches a request; peers serve the torch and skl2onnx exports", "exported", 32, 4),
    "exported-256": Row(
        "256 patches a request; peers serve the torch and skl2onnx exports", "exported", 256, 4
    ),
    "32": Row("32 patches a request; same graph", "tuned", 32, 4),
    "256": Row("256 patches a request; same graph", "tuned", 256, 4),
    "image": Row("One perceptual image a request; same graph", "image", 1, 4),
    "1-client": Row("One patch a request, one client; same graph", "tuned", 1, 1),
    "64-clients": Row("One patch a request, 64 clients; same graph", "tuned", 1, 64),
}
FOOTPRINT = "footprint"  # the rows on memory and on the time to start
NAMES = (*ROWS, FOOTPRINT)


def measure(
    peers: Path = DEFAULT_PEERS, seconds: float = 1.0, rounds: int = 5, names: Sequence[str] = NAMES
) -> Data:
    """`rows` has, for each figure: work, unit, a value for each server, advantage and detail.

    `advantage` is how many times better reconiq is than the better peer, each in its best setup.
    """
    servers.install_peers(peers)
    with tempfile.TemporaryDirectory() as folder:
        setting = Path(folder), peers.resolve(), seconds, rounds
        rows, crashes = asyncio.run(_rows([ROWS[name] for name in names if name in ROWS], *setting))
        rows += asyncio.run(_footprint_rows(*setting)) if FOOTPRINT in names else []
    return {"cores": usable_cores(), "peers": servers.PEERS, "rows": rows, "crashes": crashes}


async def _rows(
    rows: list[Row], work: Path, peers: Path, seconds: float, rounds: int
) -> tuple[list[Data], list[str]]:
    """A peer that crashes is started again, and does that row without the setup that crashed it."""
    routes.export_classifiers(work)
    results: dict[Row, Data] = {}
    crashes: list[str] = []
    with servers.reconiq(work, "detectability", "perceptual") as ours:
        while left := [row for row in rows if row not in results]:
            with ExitStack() as stack:
                graph = left[0].graph
                others = await _peers(stack, work, peers, graph)
                for row in (row for row in left if row.graph == graph):
                    job = routes.work_for(graph, row.items)
                    candidates = [*routes.our_routes(ours, graph, job)]
                    await first_reply(candidates[0])
                    for server, models, note in others:
                        candidates += routes.peer_routes(server, models, job, note)
                    if row.clients == 1:
                        bare = stack.enter_context(servers.bare(work, routes.TUNED_GRAPH))
                        candidates.append(routes.bare_route(bare, job))
                        await first_reply(candidates[-1])
                    candidates = [route for route in candidates if _named(route, row) not in crashes]
                    try:
                        results[row] = await _load_row(row, candidates, seconds, rounds)
                    except Broke as broke:
                        if broke.route.server is ours:
                            raise
                        crashes.append(_named(broke.route, row))
                        break
    return [results[row] for row in rows], crashes


def _named(route: Route, row: Row) -> str:
    return f"{route.server.name} as {route.setup}{', streaming' * route.streaming} ({row.work.lower()})"


async def _peers(stack: ExitStack, work: Path, peers: Path, graph: str) -> list[tuple[Server, Models, str]]:
    every, single = routes.peer_models(graph), routes.peer_models(graph, several=False)
    return [
        (await _started(stack, partial(start, work, peers, models), graph, models), models, note)
        for start, models, note in (
            (servers.pytriton, every, ""),
            (servers.mlserver, every, ""),
            (partial(servers.mlserver, workers=True), single, " in workers"),
        )
    ]


async def _started(
    stack: ExitStack, start: Callable[[], Any], graph: str, models: Models, tries: int = 3
) -> Server:
    """PyTriton gives a model's instances one second to find each other, which on a busy machine can fail."""
    server = stack.enter_context(start())
    try:
        for route in routes.peer_routes(server, models, routes.work_for(graph, 1)):
            if not route.streaming:
                await first_reply(route)
    except ChildProcessError:
        if tries == 1:
            raise
        return await _started(stack, start, graph, models, tries - 1)
    return server


async def _load_row(row: Row, candidates: list[Route], seconds: float, rounds: int) -> Data:
    """A short trial picks each server's best unary and streaming setups, which are then timed in turn."""
    latency = row.clients == 1

    def figure(run: Data) -> float:
        return run["median_ms"] if latency else run["requests_per_s"] * row.items

    trials = [(figure(await drive(route, row.clients, seconds / 2)), route) for route in candidates]
    worst_first = sorted(trials, key=lambda trial: trial[0], reverse=latency)
    finalists = [*{(route.server.name, route.streaming): route for _, route in worst_first}.values()]
    runs = [[await drive(route, row.clients, seconds) for route in finalists] for _ in range(rounds)]
    detail = [
        {
            "server": route.server.name,
            "setup": route.setup,
            "streaming": route.streaming,
            "value": statistics.median(map(figure, own)),
            "server_cpu_ms": statistics.median(run["server_cpu_ms"] for run in own),
        }
        for route, own in zip(finalists, zip(*runs, strict=True), strict=True)
    ]
    unit = "ms, median" if latency else "images/s" if row.graph == "image" else "patches/s"
    best = min if latency else max
    unary = _row(row.work, unit, [each for each in detail if not each["streaming"]], best)
    return _row(row.work, unit, detail, best) | {"unary_advantage": unary["advantage"]}


async def _footprint_rows(work: Path, peers: Path, seconds: float, rounds: int) -> list[Data]:
    """Each server at its leanest, alone on the machine: one instance of the tuned graph and nothing else."""
    lean, job = routes.peer_model("tuned"), routes.patches(32)
    memory, ready = [], []
    for name, start in {
        "reconiq": lambda: servers.reconiq(work, "detectability"),
        "PyTriton": lambda: servers.pytriton(work, peers, lean),
        "MLServer": lambda: servers.mlserver(work, peers, lean),
        servers.BARE: lambda: servers.bare(work, routes.TUNED_GRAPH),
    }.items():
        sizes, waits = [], []
        for _ in range(rounds):
            with start() as server:
                if name == "reconiq":
                    route = next(routes.our_routes(server, "tuned", job))
                elif name == servers.BARE:
                    route = routes.bare_route(server, job)
                else:
                    route = next(routes.peer_routes(server, lean, job))
                waits.append(await first_reply(route))
                await drive(route, 4, seconds / 2)
                sizes.append(server.memory_mb())
        memory.append({"server": name, "value": statistics.median(sizes)})
        ready.append({"server": name, "value": statistics.median(waits)})
    return [
        _row("Memory of the detectability service after load", "MB", memory, min),
        _row("Time from start to the first right reply", "s", ready, min),
    ]


def _row(work: str, unit: str, detail: list[Data], best: Callable[..., float]) -> Data:
    values = {
        name: best(each["value"] for each in detail if each["server"] == name)
        for name in {each["server"] for each in detail}
    }
    ratio = values["reconiq"] / best(values[name] for name in servers.PEERS)
    advantage = ratio if best is max else 1 / ratio
    return {"work": work, "unit": unit, **values, "advantage": advantage, "detail": detail}
