"""Print the figures in docs/validation/resolution.md and docs/validation/cut-off-and-small.md.

python -m tests.measures.figures DATA_FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from reconiq.errors import Unmeasurable
from reconiq.measures.ct.dprime import measure_dprime
from reconiq.measures.ct.noise import measure_noise
from reconiq.measures.ct.resolution import measure_resolution
from reconiq.measures.ct.scan import CtScan
from reconiq.reading import read_volume
from tests.measures.scans import (
    closed_form_dprime,
    coloured_noise,
    gaussian_spectrum,
    real,
    values,
    water_disc,
    with_voxels,
)
from tests.measures.test_small_fields import NOISE_HU, child, cropped, ramp

CHESTS = [f"chest/{name}" for name in ("lidc-0001", "lidc-0002", "lidc-0003", "philips-soft")]


def row(label, cells):
    print(f"| {label} | {' | '.join(cells)} |")


def ratio(found, name, truth):
    return f"{found[name] / truth:.2f}" if name in found else "withheld"


def scatter(label, volumes):
    """f50 among patients: from every usable skin as it is, and as reported."""
    plain, given = [], []
    for scan in map(CtScan, volumes):
        try:
            plain.append(
                replace(measure_resolution(scan.outlines, max(scan.pixel_mm)), doubt=None).f50_per_mm
            )
            given.append(scan.resolution.f50_per_mm)
        except Unmeasurable:
            continue
    for kind, measures in ("unchecked", plain), ("as reported", given):
        f50 = np.array([measure.value for measure in measures])
        held = sum(measure.low < np.median(f50) < measure.high for measure in measures)
        spread = f"{f50.min():.2f} to {f50.max():.2f}", f"{f50.std(ddof=1) / f50.mean():.1%}"
        row(f"{label}, {kind}", [f"{len(f50)} of {len(volumes)}", *spread, f"{held} of {len(f50)}"])


def in_circle(volume):
    radius = np.hypot(*np.indices(volume.slices.shape[1:]) - (volume.rows - 1) / 2)
    return with_voxels(volume, np.where(radius < volume.rows / 2, volume.slices, -2000))


def crops(data):
    for name in CHESTS:
        volume = real(data / "ct" / name, 16)
        squares = [cropped(volume, field_mm) for field_mm in (300, 250)]
        whole = values(volume)["dprime"]
        row(name, [ratio(values(each), "dprime", whole) for each in (*squares, *map(in_circle, squares))])


def crops_with_known_noise(data):
    """Only the noise's share in the error of d′, so the MTF is that of the water disc."""
    resolution = CtScan(water_disc(ramp)).resolution
    for label, spectrum in ("ramp", ramp), ("flat", gaussian_spectrum(NOISE_HU, 0.5)):
        found = []
        for name in CHESTS:
            volume = real(data / "ct" / name, 16)
            pixel_mm = volume.spacing.row_mm
            voxels = ndimage.gaussian_filter(volume.slices, (0, 1 / pixel_mm, 1 / pixel_mm))
            volume = with_voxels(volume, voxels + coloured_noise(voxels.shape, (pixel_mm,) * 2, spectrum, 0))
            whole, *cut = map(CtScan, (volume, cropped(volume, 300), cropped(volume, 250)))
            noises = whole.noise, *(each.noise for each in cut), measure_noise(cut[-1].slices, cut_off=False)
            found.append([measure_dprime(noise, resolution, whole.task, 5.0).value for noise in noises])
        ratios = np.transpose(found) / closed_form_dprime(spectrum)
        row(label, [f"{each.min():.2f} to {each.max():.2f}" for each in ratios])


def children(data):
    truth = closed_form_dprime(ramp, blur_mm=0.65)
    for name in *CHESTS, "phantoms/thorax", "abdomen":
        found = [values(child(data, name, scale)) for scale in (0.3, 0.36, 0.42, 0.6)]
        row(name, [f"{ratio(each, 'noise_hu', NOISE_HU)}, {ratio(each, 'dprime', truth)}" for each in found])


if __name__ == "__main__":
    data = Path(sys.argv[1])
    scatter("One scanner", [read_volume(path) for path in sorted((data / "ct/one-scanner").iterdir())])
    lone = [read_volume(path) for path in sorted((data / "ct/chest-slices").iterdir())]
    for kernel in "B20f", "STANDARD":
        scatter(f"Lone {kernel} slices", [each for each in lone if each.acquisition.kernel == kernel])
    for table in crops, crops_with_known_noise, children:
        print()
        table(data)
