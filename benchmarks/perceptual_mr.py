"""Check what moves `perceptual` on whole MR series, and what does not.

    python -m benchmarks.perceptual_mr FOLDER...

Each folder is read as `reconiq score` reads it. A row gives, for one change, how many series it lowered, and the
median and largest change in score. docs/validation/perceptual.md has the figures.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from reconiq.measures.scans import scan_of
from reconiq.perception.corruptions import corrupt
from reconiq.perception.findings import perceptual
from reconiq.perception.model import PerceptualModel
from reconiq.reading import read
from reconiq.runtime.bundle import Bundle
from reconiq.volume import Modality, Volume

_MOST_SLICES = 6  # A longer series is thinned to so many slices.


def changed(voxels: np.ndarray, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """Faults and harmless changes of a (slice, row, column) volume. Only motion and ripple are made as in training."""
    rng = np.random.default_rng(seed)
    signal = np.median(voxels[voxels > 0.25 * np.percentile(voxels, 99)])
    noise = signal * (rng.standard_normal((*voxels.shape, 2)) @ [1, 1j])
    rows, columns = np.indices(voxels.shape[1:])
    yield "noise of 1% of the signal", abs(voxels + 0.01 * noise)
    yield "noise of 2.5%", abs(voxels + 0.025 * noise)
    yield "zipper of 50%", abs(voxels + 0.5 * noise * (rows == int(rng.uniform(0.3, 0.7) * len(rows))))
    down, across = rng.uniform(0.1, 0.3, 2)
    yield "spike of 6%", abs(voxels + 0.06 * signal * np.exp(2j * np.pi * (down * rows + across * columns)))
    yield "ghost of 10%", voxels + 0.1 * np.roll(voxels, voxels.shape[2] // 2, axis=2)
    for kind in ("ripple", "motion"):
        yield f"{kind} at severity 0.3", np.stack([corrupt(one, "MR", {kind: 0.3}, rng) for one in voxels])
    grown = (ndimage.binary_dilation(one > 0.15 * signal, iterations=3, border_value=0) for one in voxels)
    patient = np.stack([ndimage.binary_fill_holes(one) for one in grown])
    yield "masked background", voxels * patient
    yield "speckled background", np.where(patient, voxels, rng.uniform(0, 2 * signal, voxels.shape))
    yield "saturation band", voxels * np.clip((abs(rows / len(rows) - 0.78) - 0.06) / 0.02, 0.05, 1)
    yield (
        "empty curved border",
        voxels * (np.hypot(rows / len(rows) - 0.5, columns / rows.shape[1] - 0.5) < 0.58),
    )


def shifts(volume: Volume, score: Callable[[Volume], float], seed: int) -> dict[str, float]:
    """How far each change moves the score of a series."""
    count = min(len(volume), _MOST_SLICES)
    picks = (2 * np.arange(count) + 1) * len(volume) // (2 * count)
    voxels = np.stack([volume.image(int(index)) for index in picks])

    def scored(own: np.ndarray) -> float:
        return score(replace(volume, slices=own.astype(np.float32), positions_mm=None))

    clean = scored(voxels)
    return {name: scored(own) - clean for name, own in changed(voxels, seed)}


def show(found: list[dict[str, float]]) -> None:
    for name in found[0]:
        own = np.array([one[name] for one in found])
        print(
            f"| {name} | {sum(own < 0)} of {len(own)} | {np.median(own):.2f} | {own.min():.2f} to {own.max():.2f} |"
        )


def main(folders: list[Path]) -> None:
    model = PerceptualModel(Bundle.default("perceptual-mr"))
    volumes = [one.volume for one in read(folders, modality=Modality.MR) if one.volume]
    show(
        [
            shifts(volume, lambda one: perceptual(scan_of(one), model).measure.value, seed)
            for seed, volume in enumerate(volumes)
        ]
    )


if __name__ == "__main__":
    main([*map(Path, sys.argv[1:])])
