"""How fast reconiq, Orthanc and pynetdicom's storage SCP take images from DCMTK's storescu.

Each syncs every image to disk before it answers. Also measured: how many series one core scores in a day.

python -m benchmarks.cstore [IMAGES_PER_SERIES]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil

from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from tests.node.nodes import Node
from tests.pacs.orthanc import orthanc
from tests.programs import free_port, program
from tests.servers import Process, eventually, listens

ROUNDS = 9  # a multiple of the three servers, so that each goes first equally often
SERIES = 4
# Orthanc at its fastest: no checksums or plug-ins, and a thread for each sender.
ORTHANC = {"SyncStorageArea": True, "StoreMD5ForAttachments": False, "DicomThreadsCount": 8, "Plugins": []}


def run(images: int = 300) -> dict:
    """Orthanc listens on every address, so the measuring is done where only loopback exists."""
    unshare = [program("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else [])]
    shell = ["sh", "-c", f'{program("ip")} link set lo up && exec "$@"', "sh"]
    code = f"import json, benchmarks.cstore as b; print(json.dumps(b.measure({images})))"
    # Without this DCMTK, in the sender and inside Orthanc, loses 40 ms an image to Nagle's algorithm.
    options = {"env": os.environ | {"TCP_NODELAY": "1"}, "cwd": Path(__file__).parents[1]}
    return json.loads(subprocess.check_output([*unshare, *shell, sys.executable, "-c", code], **options))


def measure(images: int) -> dict:
    chest = chest_volume(slices=images, thickness_mm=1.0)
    chest = replace(chest, slices=chest.voxels())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def fresh():
            """The same voxels under new UIDs. Nothing on this path caches by content."""
            paths = write_series(chest, folder / "outgoing")
            os.sync()
            return paths

        rows = _receiving(folder, fresh)
        return {
            "images": images,
            "receiving": [row for row in rows if row["server"] != "pynetdicom"],
            "upper_layer": [row for row in rows if row["server"] != "orthanc"],
            "scoring": _scoring(folder, fresh),
        }


def _receiving(folder, fresh):
    rows, pacs_port, library_port = [], free_port(), free_port()
    library_command = [sys.executable, "-m", "benchmarks.pynetdicom_scp", folder / "library", library_port]
    with (
        Node(folder, settings={"quiet_seconds": 3600}) as node,
        orthanc(folder / "orthanc", dicom_port=pacs_port, knows={}, **ORTHANC) as pacs,
        Process(library_command, folder / "library.log", lambda: listens(library_port)) as library,
    ):
        pacs_process = next(child for child in psutil.Process().children() if child.name() == "Orthanc")
        servers = {
            "reconiq": (node.dicom_port, psutil.Process(node.process.pid)),
            "orthanc": (pacs_port, pacs_process),
            "pynetdicom": (library_port, psutil.Process(library.process.pid)),
        }
        sent = 0
        for senders in (1, 8):
            trials = {name: [] for name in servers}
            for number in range(ROUNDS):  # The servers take turns, so that all meet the same load.
                sent += len(paths := fresh())
                order, first = [*servers.items()], number % len(servers)
                for name, (port, process) in order[first:] + order[:first]:
                    trials[name].append(_send(port, process, paths, senders))
                    os.sync()
            for name, timings in trials.items():
                wall_s, cpu_s = map(statistics.median, zip(*timings, strict=True))
                figures = {"images_per_s": len(paths) / wall_s, "cpu_ms_per_image": 1000 * cpu_s / len(paths)}
                orthanc_s = statistics.median(each for each, _ in trials["orthanc"])
                rows.append(
                    {"server": name, "senders": senders, **figures, "times_orthanc": orthanc_s / wall_s}
                )
        assert pacs.get("/statistics").json()["CountInstances"] == sent
        for spool in (node.data_dir, folder / "library"):
            assert len(list(spool.rglob("*.dcm"))) == sent
    return rows


def _scoring(folder, fresh):
    """All the node's CPU time, on one core, from the first C-STORE to the last stored result."""
    one_core = [program("taskset"), "--cpu-list", min(os.sched_getaffinity(0))]
    with Node(folder, name="one-core", prefix=one_core, settings={"quiet_seconds": 1}) as node:
        process, spent_s = psutil.Process(node.process.pid), []
        for done in range(1, SERIES + 2):
            paths, before_s = fresh(), _cpu_s(process)
            _send(node.dicom_port, process, paths, 1)
            eventually(lambda done=done: node.log.read_text().count("series stored") == done, 600)
            spent_s.append(_cpu_s(process) - before_s)
        assert node.get("/results.csv").text.count(",scored,") == SERIES + 1
    cpu_s = statistics.median(spent_s[1:])  # The first series warms the node up.
    return {"cpu_s_per_series": cpu_s, "series_per_day_per_core": 86400 / cpu_s}


def _send(port, process, paths, senders):
    started, before_s = time.perf_counter(), _cpu_s(process)
    command = [program("storescu"), "--required", "127.0.0.1", str(port)]
    running = [subprocess.Popen([*command, *paths[offset::senders]]) for offset in range(senders)]
    assert [each.wait() for each in running] == [0] * senders
    return time.perf_counter() - started, _cpu_s(process) - before_s


def _cpu_s(process):
    return sum(process.cpu_times()[:2])


if __name__ == "__main__":
    print(json.dumps(run(*map(int, sys.argv[1:])), indent=1))
