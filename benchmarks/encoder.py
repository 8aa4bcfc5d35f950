"""How near the detectability graph runs to this machine's matrix-multiply rate, on one core.

`python -m benchmarks.encoder BUNDLE SCANS...` sets the built-in observer beside another bundle's instead, for its
time and for its AUCs on the held-out patients among the scans.
"""

import math
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from threadpoolctl import threadpool_limits

from benchmarks.reading import best_time
from reconiq.measures.ct.aucs import auc_ske, auc_sks
from reconiq.measures.ct.patches import PATCH_PIXELS
from reconiq.runtime.bundle import Bundle
from reconiq.runtime.session import open_session
from reconiq.scoring.observer import GRAPH, LearnedObserver
from reconiq_training.detectability.corpus import is_held_out, lung_scans
from reconiq_training.onnx_export import to_onnx

_PATCHES = 64  # in one batch
_SIDE = 1024  # of the square matrices that measure the machine's peak rate


def multiply_adds(graph: bytes) -> int:
    """The graph's multiply-adds for one patch.

    A convolution uses each weight once for each output pixel, and a matrix product uses each weight once.
    """
    model = onnx.load_from_string(graph).graph
    weights = {tensor.name: np.prod(tensor.dims) for tensor in model.initializer}
    shapes = {value.name: value.type.tensor_type.shape.dim for value in (*model.value_info, *model.output)}
    return sum(
        int(max(weights.get(name, 0) for name in node.input))
        * (math.prod(side.dim_value for side in shapes[node.output[0]][2:]) if node.op_type == "Conv" else 1)
        for node in model.node
        if node.op_type in ("Conv", "Gemm", "MatMul")
    )


def peak_gflops() -> float:
    """One core's rate on a large float32 matrix product, in NumPy or ONNX Runtime, whichever is faster."""
    matrix = np.random.default_rng(0).random((_SIDE, _SIDE), np.float32)
    layer = to_onnx(torch.nn.Linear(_SIDE, _SIDE), (torch.tensor(matrix),), ["x"], "y", ({},))
    with threadpool_limits(1):
        products = partial(np.matmul, matrix, matrix), partial(open_session(layer).run, None, {"x": matrix})
        return 2e-9 * _SIDE**3 / min(best_time(product, 10)["wall_s"] for product in products)


def patch_seconds(*graphs: bytes) -> list[float]:
    """Each graph's best time for one patch. They take turns, so that a change of load affects all alike."""
    patches = np.random.default_rng(0).normal(-850, 50, (_PATCHES, PATCH_PIXELS, PATCH_PIXELS))
    runs = [
        partial(open_session(each).run, None, {"patches_hu": patches.astype(np.float32)}) for each in graphs
    ]
    rounds = [[timeit.timeit(run, number=10) for run in runs] for _ in range(25)]
    return (np.min(rounds, axis=0) / 10 / _PATCHES).tolist()


def measure() -> dict[str, float]:
    graph = Bundle.default("detectability").file(GRAPH)
    (seconds,) = patch_seconds(graph)
    return {
        "patch_us": 1e6 * seconds,
        "gflops": 2e-9 * multiply_adds(graph) / seconds,
        "peak_gflops": peak_gflops(),
    }


def against(other: Path, *scans: Path) -> None:
    bundles = Bundle.default("detectability"), Bundle.open(other)
    unseen = [scan for patient, scan in lung_scans(scans) if is_held_out(patient)]
    aucs = []
    for bundle, seconds in zip(bundles, patch_seconds(*(each.file(GRAPH) for each in bundles)), strict=True):
        observer = LearnedObserver(bundle)
        aucs.append([[each(scan, observer).measure.value for each in (auc_ske, auc_sks)] for scan in unseen])
        print(
            f"{observer.version}: {1e6 * seconds:.2f} µs a patch, mean AUCs {np.mean(aucs[-1], axis=0).round(3)}"
        )
    print(f"The least lead in any of {len(unseen)} series: {np.subtract(*aucs).min(axis=0).round(3)}")


if __name__ == "__main__":
    against(*map(Path, sys.argv[1:]))
