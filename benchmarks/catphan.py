"""The public Catphan modules, side by side with pylinac: the CT numbers, and the time from files to them.

Run `python -m benchmarks.catphan FOLDER PYTHON`. FOLDER holds `catphan-inserts` and `catphan-uniform`, and PYTHON is
the interpreter of an environment with `pylinac==3.49.0` and `pyjpegls`. A time is the least processor time of nine
runs in one process, without imports. The whole report also takes every other measure and looks for artefacts.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import reconiq
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.phantom.insert_findings import insert_hu
from reconiq.measures.phantom.water import uniformity_hu, water_hu
from reconiq.reading import read_volume

REPEATS = 9
INSERTS = {
    "air": "Air",
    "pmp": "PMP",
    "polyethylene": "LDPE",
    "polystyrene": "Poly",
    "acrylic": "Acrylic",
    "delrin": "Delrin",
    "teflon": "Teflon",
}


def inserts(folder: Path) -> dict[str, float]:
    scan = CtScan(read_volume(folder))
    return {name: insert_hu(scan, name).measure.value for name in INSERTS}


def inserts_by_pylinac(regions: dict[str, list[float]]) -> dict[str, float]:
    return {name: regions[theirs][0] for name, theirs in INSERTS.items()}


def uniform(folder: Path) -> dict[str, float]:
    scan = CtScan(read_volume(folder))
    return {"centre": water_hu(scan).measure.value, "uniformity": uniformity_hu(scan).measure.value}


def uniform_by_pylinac(regions: dict[str, list[float]]) -> dict[str, float]:
    centre_hu = regions["Center"][0]
    return {"centre": centre_hu, "uniformity": max(abs(hu - centre_hu) for hu, _ in regions.values())}


MODULES = {"inserts": (inserts, inserts_by_pylinac), "uniform": (uniform, uniform_by_pylinac)}


def least_ms(work: Callable[[], object]) -> float:
    times_ms = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        times_ms.append(1000 * (time.process_time() - start))
    return min(times_ms)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.catphan", description=__doc__)
    parser.add_argument("phantoms", type=Path)
    parser.add_argument("python", type=Path)
    arguments = parser.parse_args()
    peer = [arguments.python, "-I", "-W", "ignore", Path(__file__).with_name("pylinac_peer.py")]
    for kind, (ours, from_regions) in MODULES.items():
        folder = arguments.phantoms / f"catphan-{kind}"
        theirs = json.loads(subprocess.check_output([*peer, kind, folder, str(REPEATS)]))
        expected = from_regions(theirs["regions"])
        print(f"| {kind} | reconiq | pylinac | Difference |\n|---|---|---|---|")
        for name, hu in ours(folder).items():
            print(f"| {name}, HU | {hu:.1f} | {expected[name]:.1f} | {hu - expected[name]:+.1f} |")
        our_ms, their_ms = least_ms(partial(ours, folder)), 1000 * theirs["seconds"]
        print(f"| Time, ms | {our_ms:.0f} | {their_ms:.0f} | {their_ms / our_ms:.1f} times as fast |")
        print(f"| Whole report, ms | {least_ms(partial(reconiq.score, folder)):.0f} | | |\n")


if __name__ == "__main__":
    main()
