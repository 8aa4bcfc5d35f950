"""Print the figures in docs/validation/mr.md.

python -m tests.measures.mr_figures DATA_FOLDER
"""

import sys
import time
from pathlib import Path

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.mr.resolution import f50_per_mm
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.mr.snr import snr
from reconiq.reading import read_volume
from tests.measures import mr_scans as mr


def shown(measure, scan):
    try:
        return "{:.4g} ({:.4g} to {:.4g})".format(*vars(measure(scan).measure).values())
    except Unmeasurable as reason:
        return f"withheld: {reason}"


def summary(name, values):
    found = [value for value in values if value is not None]
    if found and isinstance(found[0], bool):
        print(f"  {name}: {sum(found)} of {len(found)}")
        return
    low, middle, high = np.quantile(found or [np.nan], [0, 0.5, 1])
    line = f"  {name}: {len(found)} of {len(values)} measured, median {middle:.3f}, {low:.3f} to {high:.3f}"
    if name == "snr, noise doubled":
        line += f", {sum(abs(2 * value - 1) <= 0.15 for value in found)} within 15% of a half"
    if "white noise" in name:
        line += f", {sum(value < 1 for value in found)} lowered"
    print(f"{line}, SD of the logarithm {np.log(found).std():.3f}")


def ratio(measure, expected):
    return measure and expected and measure.value / getattr(expected, "value", expected)


def patient_figures(images, spacing, seed):
    own_snr, own_f50 = (mr.taken(measure, images, spacing) for measure in (snr, f50_per_mm))
    doubled, fine, half_mm = (
        mr.with_noise_doubled(images, spacing, seed),
        mr.zero_filled(images),
        np.divide(spacing, 2),
    )
    figures = {
        "snr": own_snr and own_snr.value,
        "f50": own_f50 and own_f50.value,
        "snr, noise doubled": ratio(mr.taken(snr, doubled, spacing), own_snr),
        "f50, noise doubled": ratio(mr.taken(f50_per_mm, doubled, spacing), own_f50),
        "snr, interpolated": ratio(mr.taken(snr, fine, half_mm), own_snr),
        "f50, interpolated": ratio(mr.taken(f50_per_mm, fine, half_mm), own_f50),
    }
    for share in (0.0125, 0.025):
        noisy = abs(images + share * mr.signal_of(images) * mr.noise(images, seed))
        figures[f"snr, white noise of {share:.2%}"] = ratio(mr.taken(snr, noisy, spacing), own_snr)
    for name, mtf, f50 in (("cut", mr.box, 0.25), ("blurred", mr.gaussian, 0.15)):
        found = mr.taken(f50_per_mm, abs(mr.filtered(images, mtf(images, f50))).round(), (4, 1, 1))
        figures[f"f50 over the truth, {name}"] = ratio(found, f50)
        figures[f"interval holds, {name}"] = found and bool(found.low <= f50 <= found.high)
    return figures


def main(data):
    for folder in sorted((data / "repeats").iterdir()):
        first, second = (read_volume(folder / f"{name}.dcm") for name in ("first", "second"))
        truth = mr.two_image_snr(first.voxels(), second.voxels())
        print(f"{folder.name}: {truth:.1f};", *(shown(snr, MrScan(each)) for each in (first, second)))
    for path in [
        *sorted((data / "accelerated").iterdir()),
        *sorted((data / "acr").glob("*/")),
        data / "dicom/philips-t1",
    ]:
        volume, times = read_volume(path), []
        for _ in range(3):
            scan, start = MrScan(volume), time.process_time()
            results = [shown(measure, scan) for measure in (snr, f50_per_mm)]
            times.append(time.process_time() - start)
        print(f"{path.name}:", *results, f"in {1000 * min(times):.0f} ms")
    others = [*sorted((data / "brain").iterdir()), *sorted((data / "heart").glob("*/"))]
    groups = {
        "The last 50 spines": [
            (mr.spine(each), mr.SPINE_MM) for each in sorted((data / "spine").glob("*/"))[50:]
        ],
        "Heads and hearts": [mr.middle_slices(each, modality="MR") for each in others],
    }
    for name, patients in groups.items():
        print(name)
        rows = [patient_figures(*patient, seed) for seed, patient in enumerate(patients)]
        for key in rows[0]:
            summary(key, [row[key] for row in rows])


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "mr")
