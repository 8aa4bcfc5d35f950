"""What one series costs each role of a fleet, in CPU time and peak memory, from C-STORE to stored result.

python -m benchmarks.sizing [IMAGES_PER_SERIES]
"""

import json
import re
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import monotonic, sleep

import psutil
import sqlalchemy as sa

from reconiq.database.engine import Database
from reconiq.families import FAMILIES
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import datasets
from tests.node.nodes import Node
from tests.pacs.sending import send
from tests.servers import eventually, postgresql, redis_server

SERIES = 5
IDLE_S = 20


def run(folder: Path, images: int = 300) -> dict:
    chest = chest_volume(slices=images, thickness_mm=1.0)
    voxels = chest.voxels()
    with ExitStack() as stack:
        fleet = start_fleet(folder, stack)
        database = Database(fleet["postgresql"].url)
        stack.callback(database.close)

        def put_through(number):
            objects = list(datasets(replace(chest, slices=voxels + number)))  # new voxels, so never cached
            assert set(send(fleet["gateway"].dicom_port, objects)) == {0}
            eventually(lambda: fleet["worker"].log.read_text().count("series stored") > number, 900)

        def database_bytes():
            with database.read() as connection:
                return connection.scalar(sa.text("SELECT pg_database_size(current_database())"))

        put_through(0)  # loads what is imported late
        size, at_rest = database_bytes(), _cpu_s(fleet)
        sleep(IDLE_S)
        before, started = _cpu_s(fleet), monotonic()
        for number in range(1, SERIES + 1):
            put_through(number)
        after, elapsed_s, processes = _cpu_s(fleet), monotonic() - started, {}
        for name, each in fleet.items():
            idle_cores = (before[name] - at_rest[name]) / IDLE_S
            busy_s = max(0, after[name] - before[name] - idle_cores * elapsed_s)
            peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{each.process.pid}/status").read_text())
            processes[name] = {
                "cpu_s_per_series": round(busy_s / SERIES, 2),
                "idle_cores": round(idle_cores, 3),
                "peak_mib": int(peak[1]) >> 10,
            }
        grown_kib = (database_bytes() - size) // SERIES >> 10
        return {"images": images, "processes": processes, "database_kib_per_series": grown_kib}


def start_fleet(folder, stack):
    stores = {
        "postgresql": stack.enter_context(postgresql()),
        "redis": stack.enter_context(redis_server(folder)),
    }
    nodes = {role: Node(folder, role, name=role) for role in FAMILIES}
    settings = {
        "database.url": stores["postgresql"].url,
        "redis.url": stores["redis"].url,
        "spool.folder": folder / "spool",
        "scoring.address": next(iter(nodes.values())).grpc_address,
        **{f"scoring.{family}": node.grpc_address for family, node in nodes.items()},
        "quiet_seconds": 3,
    }
    nodes |= {role: Node(folder, role, name=role, settings=settings) for role in ("gateway", "worker", "web")}
    for node in nodes.values():
        stack.enter_context(node.launch())
    return {role: node.wait_until_up() for role, node in nodes.items()} | stores


def _cpu_s(fleet):
    """With children, since PostgreSQL has a process for each connection."""
    parents = {name: psutil.Process(each.process.pid) for name, each in fleet.items()}
    return {
        name: sum(sum(p.cpu_times()[:4]) for p in [each, *each.children()]) for name, each in parents.items()
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(run(Path(scratch), *map(int, sys.argv[1:])), indent=1))
