"""Time folders that each hold one DICOM series through every way into reconiq, beside a plain pydicom loop.

python -m benchmarks.interfaces FOLDER...

The figures are CPU seconds. Those of `reconiq score` and `reconiq ingest` include the start of their process. The
node is already running, and its figure is for everything from the first C-STORE to the stored result.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import psutil

import reconiq
from benchmarks.reading import best_time, pydicom_loop, write_form
from tests.node.nodes import Node
from tests.programs import RECONIQ, program
from tests.servers import eventually


def command_cpu_s(*arguments) -> float:
    with tempfile.TemporaryDirectory() as data:
        before_s = sum(os.times()[2:4])
        environment = os.environ | {"RECONIQ_DATA_DIR": data}
        subprocess.run([RECONIQ, *arguments], env=environment, capture_output=True, check=True)
        return sum(os.times()[2:4]) - before_s


def node_cpu_s(node: Node, folder: Path) -> float:
    process, stored = psutil.Process(node.process.pid), node.log.read_text().count("series stored")

    def spent_s():
        return sum(sum(each.cpu_times()[:2]) for each in [process, *process.children(recursive=True)])

    before_s = spent_s()
    send = [program("dcmsend"), "--quiet", "127.0.0.1", str(node.dicom_port), *folder.iterdir()]
    subprocess.run(send, env={"TCP_NODELAY": "1"}, check=True)
    eventually(lambda: node.log.read_text().count("series stored") > stored, 600)
    return spent_s() - before_s


def measure(folders: list[Path]):
    with tempfile.TemporaryDirectory() as scratch, Node(Path(scratch), settings={"quiet_seconds": 1}) as node:
        node_cpu_s(node, write_form("jpeg-ls", 12, Path(scratch, "warm-up")))
        for folder in folders:
            figures = {
                "pydicom": best_time(partial(pydicom_loop, folder), 1)["cpu_s"],
                "python": best_time(partial(reconiq.score, folder), 2)["cpu_s"],
                "score": command_cpu_s("score", folder),
                "ingest": command_cpu_s("ingest", folder),
                "node": node_cpu_s(node, folder),
            }
            yield {"folder": folder.name} | {name: round(cpu_s, 2) for name, cpu_s in figures.items()}


if __name__ == "__main__":
    for row in measure([*map(Path, sys.argv[1:])]):
        print(json.dumps(row), flush=True)
