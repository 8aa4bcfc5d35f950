"""Ghosting and uniformity of the ACR phantom, side by side with hazen: the values, and the time from files to both.

Run `python -m benchmarks.hazen FOLDER PYTHON`. FOLDER holds one folder for each scan, and PYTHON is the interpreter
of an environment with `hazen==2.0.0`, which is kept apart because it pins its own libraries. Each tool runs in one
process, and its time is the least processor time of three runs, without imports.
The last column is the time of `reconiq.score`, which also takes every other measure and looks for artefacts.
"""

import argparse
import json
import logging
import math
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

Values = tuple[float, float]


def by_hazen(folder: Path) -> Values:
    from hazenlib.tasks.acr_ghosting import ACRGhosting
    from hazenlib.tasks.acr_uniformity import ACRUniformity

    logging.disable()
    files = sorted(map(str, folder.iterdir()))
    found = [task(input_data=files).run().measurements for task in (ACRGhosting, ACRUniformity)]
    ghosting, uniformity = (float(each[0].value) if each else math.nan for each in found)
    return ghosting, uniformity


def by_reconiq(folder: Path) -> Values:
    from reconiq.measures.mr.ghosting import ghosting_percent
    from reconiq.measures.mr.scan import MrScan
    from reconiq.measures.phantom.uniformity import uniformity_percent
    from reconiq.reading import read_volume

    scan = MrScan(read_volume(folder))
    return ghosting_percent(scan).measure.value, uniformity_percent(scan).measure.value


def by_whole_report(folder: Path) -> Values:
    import reconiq

    measures = reconiq.score(folder)[0].measures
    return measures["ghosting_percent"].value, measures["uniformity_percent"].value


def timed(tool: Callable[[Path], Values], scans: Path) -> dict[str, list[float]]:
    rows = {}
    for folder in sorted(scans.glob("*/")):
        times_ms = []
        for _ in range(3):
            start = time.process_time()
            values = tool(folder)
            times_ms.append(1000 * (time.process_time() - start))
        rows[folder.name] = [*values, min(times_ms)]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hazen", description=__doc__)
    parser.add_argument("scans", type=Path)
    parser.add_argument("python", nargs="?", help="without it, print hazen's own figures as JSON")
    arguments = parser.parse_args()
    scans = arguments.scans.resolve()
    if not arguments.python:
        print(json.dumps(timed(by_hazen, scans)))
        return
    with tempfile.TemporaryDirectory() as scratch:  # hazen writes a log where it runs.
        command = [Path(arguments.python).absolute(), "-I", __file__, scans]
        output = subprocess.check_output(command, cwd=scratch, stderr=subprocess.DEVNULL)
    theirs = json.loads(output.splitlines()[-1])
    print("| Scan | Ghosting, % | hazen | Uniformity, % | hazen | Time, ms | hazen | Whole report, ms |")
    whole = timed(by_whole_report, scans)
    for name, ours in timed(by_reconiq, scans).items():
        cells = [
            "fails" if math.isnan(value) else f"{value:.{digits}f}"
            for pair, digits in zip(zip(ours, theirs[name], strict=True), (2, 1, 0), strict=True)
            for value in pair
        ]
        print(f"| `{name}` | {' | '.join(cells)} | {whole[name][-1]:.0f} |")


if __name__ == "__main__":
    main()
