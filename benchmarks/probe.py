"""The probe against closed forms and against two draws of the noise, and the time of its own work.

python -m benchmarks.probe DATA
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.integrate import quad
from scipy.special import spherical_jn

import reconiq
from reconiq import Task
from reconiq.reading import read_volume
from reconiq.synthetic.chest import chest_volume
from reconiq.volume import Image
from reconiq_training.denoising.bank import FILTERS
from reconiq_training.denoising.experiment import Experiment, tomographic_noise

_NOISE_HU, _F50_PER_MM = 30.0, 0.3
_FAMILIES = ("gaussian", "median", "bilateral", "non-local means", "blob eraser")


def smoothed(images: Image, sigma_pixels: float) -> Image:
    return np.array([cv2.GaussianBlur(image, (0, 0), sigma_pixels) for image in images])


def closed_form_kept(diameter_mm: float, blur_mm: float, sigma_mm: float) -> float:
    """The contrast that a Gaussian filter keeps of a ball within one slice, which the scanner blurred too."""

    def energy(variance_mm2: float) -> float:
        def ring(frequency: float) -> float:
            x = np.pi * diameter_mm * frequency
            return (
                frequency
                * (spherical_jn(1, x) / x) ** 2
                * np.exp(-2 * np.pi**2 * variance_mm2 * frequency**2)
            )

        return quad(ring, 1e-6, 2)[0]

    return energy(2 * blur_mm**2 + sigma_mm**2) / energy(2 * blur_mm**2)


def linear(data: Path) -> None:
    volume, errors = replace(read_volume(data / "ct/abdomen"), thickness_mm=8), []
    for sigma_mm in (0.8, 1.5, 3):
        result = reconiq.probe(
            lambda hu, mm=sigma_mm: smoothed(hu, mm / volume.spacing.row_mm),
            volume,
            [Task(size, -20) for size in (3, 5, 8)],
            thresholds=False,
            f50_per_mm=_F50_PER_MM,
        )
        for each in result.tasks:
            truth = closed_form_kept(each.task.diameter_mm, 0.1874 / _F50_PER_MM, sigma_mm)
            errors.append(each.contrast_kept.value / truth - 1)
    print(f"Gaussian filters against the closed form: {min(errors):+.1%} to {max(errors):+.1%}")


def nonlinear(data: Path) -> None:
    for name in ("abdomen", "head"):
        volume = read_volume(data / "ct" / name)
        pixel_mm, scan = volume.spacing.row_mm, np.maximum(volume.voxels()[:8], -1000)
        anatomy = np.array([cv2.bilateralFilter(image, 9, 45, 2) for image in scan])
        white = np.random.default_rng(0).standard_normal((2, *scan.shape), np.float32)
        noises = _NOISE_HU * tomographic_noise(white, _F50_PER_MM * pixel_mm)
        experiment = Experiment.of(anatomy, noises, pixel_mm, 5.0, _F50_PER_MM)
        for family in _FAMILIES:

            def denoise(hu: Image, draw: int = 0, family: str = family) -> Image:
                return np.array([FILTERS[family](image, _NOISE_HU, 0.5) for image in hu], np.float32)

            _, truth = experiment.run(denoise)
            options = {"spacing": (5, pixel_mm, pixel_mm), "f50_per_mm": _F50_PER_MM, "thresholds": False}
            found = reconiq.probe(denoise, experiment.first, Task(), modality="CT", **options).tasks[0]
            kept, dprime = found.contrast_kept.value, found.dprime_after.value
            print(
                f"{name}, {family}: contrast kept {kept:.2f} ({kept / truth.contrast_kept - 1:+.0%}), "
                f"d′ {dprime:.2f} ({dprime / truth.dprime - 1:+.0%})"
            )


def mr_thresholds(data: Path) -> None:
    """The probe adds lesions to one magnitude image. The truth takes them from the object, in many scans."""
    from benchmarks import thresholds  # It imports the simulator, which the tests of the probe do not need.

    sequence = thresholds.Sequence(band=0.75, tapered=0, snr=12)
    for _, subject in thresholds.mr_subjects(data, spines=0):
        noise_sd = thresholds.signal(subject.voxels()) / sequence.snr
        scan = thresholds.like(subject, thresholds.acquired(subject.voxels(), sequence, noise_sd, 999), 4)
        smoothers = thresholds.smoothers(subject.spacing.row_mm, noise_sd)
        before, changes = thresholds.true_percent(subject, sequence), []
        for name in ("Gaussian 0.8 mm", "median 5 × 5", "bilateral"):
            found = reconiq.probe(smoothers[name], scan, Task(5, -10)).tasks[0]
            truth = thresholds.true_percent(subject, sequence, smoothers[name]) / before
            change = found.threshold_after.value / found.threshold_before.value
            changes.append(f"{name} × {change:.2f} (true {truth:.2f})")
        print(f"MR threshold before {found.threshold_before.value / before - 1:+.0%};", ", ".join(changes))


def coverage(data: Path, scans: int = 30) -> None:
    """How often an interval holds the mean over many scans of one synthetic patient."""
    found = [
        reconiq.probe(
            lambda hu: np.array([cv2.medianBlur(image, 5) for image in hu]),
            chest_volume(slices=4, pixels=256, step_mm=10, lungs=False, noise_seed=seed),
            Task(5, -20),
            seed=seed,
        ).tasks[0]
        for seed in range(scans)
    ]
    for name in ("contrast_kept", "dprime_after", "dprime_ratio", "threshold_after"):
        measures = [getattr(each, name) for each in found]
        mean = np.mean([each.value for each in measures])
        print(f"{name}: {sum(each.low <= mean <= each.high for each in measures)} of {scans} intervals cover")


def own_time(data: Path) -> None:
    for slices in (10, 32):
        start = time.process_time()
        result = reconiq.probe(lambda hu: hu, data / "ct/chest/lidc-0001", slices=slices)
        print(
            f"{slices} slices: {time.process_time() - start:.1f} s of CPU, {len(result.trial.copies) + 1} calls"
        )


if __name__ == "__main__":
    for part in (own_time, linear, coverage, nonlinear, mr_thresholds):
        part(Path(sys.argv[1]))
