"""Time reconiq beside its peers and write docs/validation/performance.md. Use an idle machine.

Each part's figures are kept in build/performance.json, so that single parts can be timed again.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jinja2

from benchmarks import cstore, encoder, header_parser, other_work, pages, processes, reading
from benchmarks.serving import measure as serving
from benchmarks.serving import series as served
from reconiq.cores import usable_cores

ROOT = Path(__file__).parents[1]
KEPT = ROOT / "build/performance.json"
PLUG_INS = ["pylibjpeg==2.1.0", "pylibjpeg-libjpeg==2.5.0", "pylibjpeg-openjpeg==2.6.0"]


def series(peers: Path) -> dict:
    """In a process that can see pydicom's usual plug-ins. One is GPL, so they stay out of reconiq's environment."""
    if not (plug_ins := peers / "pylibjpeg").exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", plug_ins, *PLUG_INS], check=True
        )
    command = [sys.executable, "-m", "benchmarks.reading", "uncompressed", *reading.ENCODERS]
    lines = subprocess.check_output(
        command, env=os.environ | {"PYTHONPATH": str(plug_ins)}, cwd=ROOT
    ).splitlines()
    return {row["form"]: row for row in map(json.loads, lines)}


PARTS = {
    "serving": lambda: serving.measure(arguments.peers, arguments.seconds, arguments.rounds),
    "remote": lambda: list(served.remote()),
    "real": lambda: list(served.real(arguments.data)),
    "server_cores": lambda: list(map(served.by_cores, served.SLICES)),
    "series": lambda: series(arguments.peers),
    "headers": header_parser.measure,
    "start_up": processes.start_up,
    "lengths": lambda: [processes.by_length(slices) for slices in (300, 3000)],
    "by_cores": processes.by_cores,
    "encoder": encoder.measure,
    "cstore": cstore.run,
    "other": lambda: list(other_work.measure()),
    "pages": pages.measure,
}
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS, help="time only these")
parser.add_argument("--peers", type=Path, default=serving.DEFAULT_PEERS, help="where the peers are installed")
parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="the public scans")
parser.add_argument("--seconds", type=float, default=1.0, help="length of one timed run beside the peers")
parser.add_argument("--rounds", type=int, default=5, help="timed runs of each setup; the median is kept")
arguments = parser.parse_args()
if "real" in arguments.parts and not arguments.data.is_dir():
    parser.error("--data must name the folder of public scans")
figures = json.loads(KEPT.read_text()) if KEPT.exists() else {}
figures["cores"] = usable_cores()
figures["cpu"] = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
KEPT.parent.mkdir(exist_ok=True)
for name in arguments.parts:
    figures[name] = PARTS[name]()
    print(name, json.dumps(figures[name]), flush=True)
    KEPT.write_text(json.dumps(figures, indent=1) + "\n")
if missing := [name for name in PARTS if name not in figures]:
    print("The page will be written once these parts have been timed too:", *missing)
else:
    template = jinja2.Template(
        (ROOT / "benchmarks/performance.md.jinja").read_text(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    (ROOT / "docs/validation/performance.md").write_text(template.render(figures))
