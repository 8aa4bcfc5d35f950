"""Time reconiq's gRPC services beside PyTriton and MLServer. It takes about seven minutes on 2 cores."""

import argparse
import json
from pathlib import Path

from benchmarks.serving.measure import DEFAULT_PEERS, NAMES, measure

parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
parser.add_argument("--rows", nargs="+", choices=NAMES, default=NAMES, help="time only these")
parser.add_argument(
    "--out", type=Path, default=Path("build/serving.json"), help="where to write every figure"
)
parser.add_argument("--peers", type=Path, default=DEFAULT_PEERS, help="where the peers are installed")
parser.add_argument("--seconds", type=float, default=1.0, help="length of one timed run")
parser.add_argument("--rounds", type=int, default=5, help="timed runs of each setup; the median is kept")
arguments = parser.parse_args()
results = measure(arguments.peers, arguments.seconds, arguments.rounds, arguments.rows)
arguments.out.parent.mkdir(parents=True, exist_ok=True)
arguments.out.write_text(json.dumps(results, indent=1) + "\n")
for row in results["rows"]:
    values = ", ".join(f"{name} {row[name]:.5g}" for name in ("reconiq", *results["peers"]))
    unary = f", or {row['unary_advantage']:.2f}× with unary calls only" if "unary_advantage" in row else ""
    print(f"{row['work']}\n  {values} {row['unit']}: {row['advantage']:.2f}×{unary}")
