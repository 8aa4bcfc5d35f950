"""How often a ring that is added to real patients is named, and what their air and fat read.

Run `python -m benchmarks.rings DATA`. Patients are split in two by a hash of their ID. The search was tuned on one
half, and this reports the other unless `--tuning` is given. docs/methods/rings.md holds the figures.
"""

import argparse
import hashlib
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom

from reconiq.errors import Unmeasurable
from reconiq.measures.ct.ct_numbers import air_hu, fat_hu
from reconiq.measures.ct.rings.search import ring
from reconiq.measures.scans import scan_of
from reconiq.reading import read_volume
from reconiq.volume import PADDING_HU, Volume

SERIES = (
    "chest-slices/*.dcm",
    "chest/*/",
    "one-scanner/*/",
    "abdomen",
    "head",
    "odd/abdomen",
    "odd/toshiba-axial/*",
)
# The name of each trial, where its centre is, and the ring's contrast in HU and share of a circle.
TRIALS = [
    *((f"headers, {hu} HU", "headers", hu, 1) for hu in (5, 10, 15, 20, 30)),
    ("headers, 20 HU half circle", "headers", 20, 0.5),
    ("middle of an array, 20 HU", "middle", 20, 1),
    *((f"anywhere in an array, {hu} HU", "anywhere", hu, 1) for hu in (20, 40)),
]


def distances_mm(volume: Volume, centre) -> np.ndarray:
    rows, columns = np.ogrid[: volume.rows, : volume.columns]
    return np.hypot(
        (rows - centre[0]) * volume.spacing.row_mm, (columns - centre[1]) * volume.spacing.column_mm
    )


def with_ring(volume: Volume, centre, radius_mm: float, contrast_hu: float, share: float = 1) -> Volume:
    """Add a ring about a (row, column) centre. Its profile is a Gaussian with an SD of 0.8 mm."""
    added = contrast_hu * np.exp(-0.5 * ((distances_mm(volume, centre) - radius_mm) / 0.8) ** 2)
    if share < 1:
        rows, columns = np.ogrid[: volume.rows, : volume.columns]
        added *= (np.arctan2(rows - centre[0], columns - centre[1]) + radius_mm) % (
            2 * np.pi
        ) < 2 * np.pi * share
    hu = volume.voxels()
    return replace(volume, slices=np.where(hu > PADDING_HU, hu + added.astype(np.float32), hu))


def radii_in(volume: Volume) -> tuple[float, ...]:
    sighting = ring(scan_of(volume))
    return sighting.radii_mm if sighting else ()


def patients(data: Path, *, tuning: bool):
    for path in sorted(path for pattern in SERIES for path in (data / "ct").glob(pattern)):
        header = pydicom.dcmread(next(path.glob("*.dcm")) if path.is_dir() else path, stop_before_pixels=True)
        if (hashlib.sha256(str(header.get("PatientID")).encode()).digest()[0] % 2 == 0) == tuning:
            volume = read_volume(path)
            kept = np.unique((2 * np.arange(16) + 1) * len(volume) // 32)
            slices = np.array([volume.image(index) for index in kept])
            yield path, replace(volume, slices=slices, positions_mm=None)


def is_named(volume: Volume, where: str, contrast_hu: float, share: float, rng: np.random.Generator) -> bool:
    """Add a bright or a dark ring through a random point of soft tissue, at 15 to 130 mm if there is any."""
    centre = np.subtract(volume.shape[1:], 1) / 2
    if where == "headers":  # They round the centre, so the true one is a little way off.
        centre = volume.rotation_centre + rng.uniform(-0.35, 0.35, 2) / volume.spacing.row_mm
    else:
        centre += (where == "anywhere") * rng.uniform(-30, 30, 2) / volume.spacing.row_mm
        volume = replace(volume, rotation_centre=None)
    through = distances_mm(volume, centre)[volume.image(len(volume) // 2) > -200]
    radius_mm = rng.uniform(
        max(15, np.quantile(through, 0.02)),
        max(np.quantile(through, 0.2), min(130, np.quantile(through, 0.8))),
    )
    found = radii_in(with_ring(volume, centre, radius_mm, contrast_hu * rng.choice([-1, 1]), share))
    return any(abs(each - radius_mm) < 2 for each in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--repeats", type=int, default=3, help="rings of each kind in each series")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    counts, values = defaultdict(lambda: ([], [])), defaultdict(list)
    for path, volume in patients(arguments.data, tuning=arguments.tuning):
        lone = len(volume) == 1
        for name, clean in ("headers", volume), ("array", replace(volume, rotation_centre=None)):
            scan = scan_of(clean)
            _, started = scan.slices, time.process_time()
            counts[f"clean, {name}"][lone].append(bool(sighting := ring(scan)))
            for measure in air_hu, fat_hu:
                with suppress(Unmeasurable):
                    values[measure.__name__] += [measure(scan).measure.value] * (name == "array")
            values[f"ms of CPU, {name}"] += [1000 * (time.process_time() - started)] * (len(volume) > 6)
            if sighting:
                print(f"accused: {path.parent.name}/{path.name}, {name}, at {sighting.radii_mm} mm")
        for name, *trial in TRIALS:
            counts[name][lone].extend(is_named(volume, *trial, rng) for _ in range(arguments.repeats))
    print("| Trial | Series | Lone slices |")
    for name, groups in counts.items():
        print(f"| {name} |", *(f"{sum(each)} of {len(each)} ({np.mean(each):.0%}) |" for each in groups))
    for name, each in values.items():
        print(
            f"{name}: {len(each)} series, mean {np.mean(each):.1f}, SD {np.std(each):.1f}, most {max(each):.1f}"
        )


if __name__ == "__main__":
    main()
