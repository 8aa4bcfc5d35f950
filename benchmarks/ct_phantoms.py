"""Recognition and noise on the real CT series: `python -m benchmarks.ct_phantoms DATA`."""

import sys
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reconiq.measures.ct.reformats import noise_in_any_plane
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.phantom.ct_recognition import is_phantom
from reconiq.reading import read
from reconiq.report import Anatomy

# The kind of module in each series is model-labelled, from its pictures.
PHANTOMS = {
    "ct/phantoms/catphan-uniform": "uniform",
    "ct/phantoms/catphan-inserts": "inserts",
    "ct/phantoms/catphan-beads": "point",
    "ct/phantoms/wire": "point",
    "ct/phantoms/water-learned": "uniform",
    "ct/phantoms/modulated": "uniform",
    "ct/odd/tilted-export/S2010": "other",
}
PATIENTS = [
    *("ct/chest", "ct/chest-slices", "ct/abdomen", "ct/head", "ct/one-scanner", "ct/phantoms/thorax"),
    *("ct/odd/abdomen", "ct/odd/toshiba-axial", "ct/odd/ge-reformats", "ct/odd/unknown-vr.dcm"),
]


def scans(path):
    return (CtScan(each.volume) for each in read(path) if each.volume is not None)


def plain_sd_hu(scan):
    """The median SD in squares of 10 mm, less a plane, that lie within 50 mm of the middle and hold one material."""
    hu, side = scan.volume.voxels().astype(float), round(10 / scan.pixel_mm[0])
    squares = sliding_window_view(hu, (side, side), axis=(1, 2))[:, :: side // 2, :: side // 2]
    places_mm = (np.indices(squares.shape[1:3]) * (side // 2) + (side - hu.shape[1]) / 2) * scan.pixel_mm[0]
    pixels = squares[:, np.hypot(*places_mm) < 50].reshape(-1, side**2)
    pixels = pixels[(pixels.min(axis=1) > -400) & (pixels.max(axis=1) < 500)]
    plane = np.c_[np.ones(side**2), np.indices((side, side)).reshape(2, -1).T]
    sds = (pixels - pixels @ np.linalg.pinv(plane).T @ plane.T).std(axis=1)
    return np.median(sds[sds < 2 * np.quantile(sds, 0.1)])


def main(data):
    print("| Series | Modules | `noise_hu` | Plain regions, HU |\n|---|---|---|---|")
    for folder in PHANTOMS:
        (scan,) = scans(data / folder)
        kinds = ", ".join(each.kind for each in scan.modules) or "not recognised"
        print(
            f"| `{folder}` | {kinds} | {noise_in_any_plane(scan).measure.value:.2f} | {plain_sd_hu(scan):.2f} |"
        )
    mistaken, costs_ms = 0, []
    for scan in (each for folder in PATIENTS for each in scans(data / folder) if not each.is_reformat):
        mistaken += scan.anatomy is Anatomy.PHANTOM
        runs = timeit.repeat(partial(is_phantom, scan.slices), timer=time.thread_time, repeat=3, number=1)
        costs_ms.append(1000 * np.median(runs))
    print(f"{mistaken} of {len(costs_ms)} other series are taken for phantoms.")
    print(
        f"Recognition takes {np.median(costs_ms):.2f} ms at the median, and {max(costs_ms):.2f} ms at most."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
