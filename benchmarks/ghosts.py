"""How often a ghost is named and a phantom recognised, on real scans with simulated faults and harmless oddities.

Run `python -m benchmarks.ghosts DATA`, where DATA is the folder of public scans.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.mr.artefacts.ghost import ghost_copy
from reconiq.measures.mr.ghosting import ghosting_percent
from reconiq.measures.mr.scan import MrScan
from reconiq.reading import read_volume
from reconiq.report import Anatomy
from reconiq.volume import Modality, Spacing, Units, Volume

_MOST_SLICES = 11  # Longer series are thinned, since only a few slices are sampled anyway.


def signal_of(image: np.ndarray) -> float:
    sparse = image[:, ::3, ::3]
    return float(np.median(sparse[sparse > 0.25 * np.percentile(sparse, 99)]))


def noisy(image: np.ndarray, share: float = 0.02) -> np.ndarray:
    """The magnitude after complex noise is added, which also fills a masked background."""
    real, imaginary = np.random.default_rng(0).standard_normal((2, *image.shape), np.float32)
    sd = share * signal_of(np.abs(image))
    return np.hypot(image.real + sd * real, image.imag + sd * imaginary)


def ghosted(image: np.ndarray, strength: complex, axis: int = 2, shift: float = 0.5) -> np.ndarray:
    return image + strength * np.roll(image, round(shift * image.shape[axis]), axis)


def ramp(image: np.ndarray, axis: int) -> np.ndarray:
    """From 0 to 1 along an axis, in a shape that broadcasts over the image."""
    return np.linspace(0, 1, image.shape[axis], dtype="f4").reshape((-1, 1) if axis == 1 else -1)


def speckled(image: np.ndarray) -> np.ndarray:
    signal = signal_of(image)
    return np.where(
        image > 0.15 * signal, image, np.random.default_rng(0).uniform(0, 2 * signal, image.shape)
    )


def striped(image: np.ndarray) -> np.ndarray:
    rows, columns = np.indices(image.shape[1:])
    return np.abs(image + 0.06 * signal_of(image) * np.exp(2j * np.pi * (0.13 * rows + 0.21 * columns)))


def zipped(image: np.ndarray) -> np.ndarray:
    image, row = image.copy(), round(0.4 * image.shape[1])
    image[:, row] += signal_of(image) * np.random.default_rng(0).rayleigh(0.5, image[:, row].shape)
    return image


Change = Callable[[np.ndarray], np.ndarray]
HARMLESS: dict[str, Change] = {
    "as acquired": lambda image: image,
    "2% noise": noisy,
    "8% noise": lambda image: noisy(image, 0.08),
    "saturation band": lambda image: noisy(image * np.where(ramp(image, 1) < 0.3, 0.06, 1)),
    "surface coil": lambda image: noisy(image * np.exp(-2.5 * ramp(image, 1))),
    "curved border": lambda image: (
        noisy(image) * (abs(ramp(image, 2) - 0.5) < 0.49 - 0.2 * (ramp(image, 1) - 0.5) ** 2)
    ),
    "speckled background": speckled,
    "smoothed": lambda image: np.array([cv2.GaussianBlur(each, (0, 0), 2) for each in image]),
    "spike": striped,
    "zipper": zipped,
}
GHOSTS: dict[str, Change] = {
    **{f"{level:.1%} ghost": lambda image, a=level: ghosted(image, a) for level in (0.1, 0.03, 0.025, 0.015)},
    "10%, then noise": lambda image: noisy(ghosted(image, 0.1)),
    "4%, then noise": lambda image: noisy(ghosted(image, 0.04)),
    "10% in quadrature, then noise": lambda image: noisy(ghosted(image, 0.1j)),
    "10% at 0.3 of the field, then noise": lambda image: noisy(ghosted(image, 0.1, 1, 0.3)),
}


def scans(data: Path) -> Iterator[tuple[str, Volume]]:
    for folder in sorted((data / "mr/spine").iterdir()):
        voxels = np.array([cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(folder.iterdir())])
        spacing = Spacing(4, 0.6875, 0.6875)
        yield "spines", Volume(voxels, *voxels.shape[1:], Modality.MR, Units.ARBITRARY, spacing, 4)
    for path in [*sorted((data / "rated/mr").rglob("*.nii.gz")), *sorted((data / "mr/brain").iterdir())]:
        yield "heads", read_volume(path, modality="MR")
    for folder in sorted((data / "mr/acr").glob("*/")):
        yield "ACR phantoms", read_volume(folder)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ghosts", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public scans")
    arguments = parser.parse_args()
    found = defaultdict(list)
    for group, volume in scans(arguments.data):
        kept = np.unique(np.linspace(0, len(volume) - 1, _MOST_SLICES).astype(int))
        voxels = np.array([volume.image(index) for index in kept])
        for name, change in (HARMLESS | GHOSTS).items():
            scan = MrScan(replace(volume, slices=change(voxels).astype("f4"), labels=()))
            try:
                percent = ghosting_percent(scan).measure.value
            except Unmeasurable:
                percent = np.nan
            found[group, name].append(
                (ghost_copy(scan) is not None, scan.anatomy is Anatomy.PHANTOM, percent)
            )
    print(
        "| Scans | Change | Count | Ghost named | Taken for a phantom | Measured | Median, % | Largest, % |"
    )
    for (group, name), rows in found.items():
        named, phantoms, percents = np.array(rows).T
        values = percents[np.isfinite(percents)]
        levels = f"{np.median(values):.2f} | {values.max():.2f}" if len(values) else " | "
        print(
            f"| {group} | {name} | {len(rows)} | {named.sum():.0f} | {phantoms.sum():.0f} | {len(values)} | {levels} |"
        )


if __name__ == "__main__":
    main()
