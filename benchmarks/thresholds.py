"""The thresholds on real scans: MR against lesions inserted in k-space, and the effects of smoothing and of dose.

python -m benchmarks.thresholds DATA
"""

import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft, ndimage
from scipy.stats import spearmanr
from skimage.restoration import denoise_nl_means, denoise_tv_chambolle

from benchmarks.mr_faults import signal
from reconiq.errors import Unmeasurable
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.scans import scan_of
from reconiq.measures.thresholds.ct import lung_threshold_hu, threshold_hu
from reconiq.measures.thresholds.mr import threshold_percent
from reconiq.measures.thresholds.patches import Resampler
from reconiq.reading import read_volume
from reconiq.report import Task
from reconiq.runtime.bundle import Bundle
from reconiq.scoring.observer import LearnedObserver
from reconiq.volume import Image, Modality, Spacing, Volume
from reconiq_training.simulation.anatomy import Subject
from reconiq_training.simulation.protocol import Protocol
from reconiq_training.simulation.scanner import scan
from reconiq_training.validity.thresholds import tissue_factor

OBSERVER = LearnedObserver(Bundle.default("detectability"))
_CT = ("chest/lidc-0001", "chest/lidc-0002", "chest/lidc-0003", "chest/philips-soft", "chest/philips-sharp")
_CT += ("abdomen", "head", "phantoms/thorax", "phantoms/modulated")
_UNSEEN_BRAINS = ("mni-patient07", "patient04", "patient12", "patient19")
_APART_MM = 16  # Lesions lie on a grid of this step, clear of each other's patches.


class Sequence(NamedTuple):
    """An MR acquisition: the share of k-space along each axis, the share of that which is tapered, and the SNR."""

    band: float
    tapered: float
    snr: float
    thickness_mm: float = 4


def measured(measure: Callable, volume: Volume) -> float:
    try:
        return measure(scan_of(volume), OBSERVER).measure.value
    except Unmeasurable:
        return np.nan


def like(volume: Volume, images: Image, thickness_mm: float | None = None) -> Volume:
    spacing = Spacing(None, volume.spacing.row_mm, volume.spacing.column_mm)
    thickness_mm = thickness_mm or volume.thickness_mm or volume.spacing.slice_mm
    return Volume(
        images, *images.shape[1:], volume.modality, volume.units, spacing=spacing, thickness_mm=thickness_mm
    )


def some_slices(volume: Volume, count: int, margin: float = 0) -> Volume:
    indices = np.unique(
        np.linspace(margin * len(volume), (1 - margin) * (len(volume) - 1), count).astype(int)
    )
    return like(volume, np.stack([volume.image(int(index)) for index in indices]))


def acquired(images: Image, sequence: Sequence, noise_sd: float, seed: int) -> Image:
    """The magnitude images of these objects. Complex noise is added in k-space, which is cut and zero-filled."""
    down, across = (2 * np.abs(fft.fftfreq(side)) / sequence.band for side in images.shape[1:])
    taper = (np.interp(each, (1 - sequence.tapered - 1e-6, 1), (0, np.pi / 2)) for each in (down, across))
    window = np.outer(*(np.cos(each) ** 2 for each in taper))
    parts = np.random.default_rng(seed).standard_normal((*images.shape, 2), np.float32)
    noise = parts.view(np.complex64)[..., 0]
    k_space = fft.fft2(images, norm="ortho") + np.float32(noise_sd / np.sqrt(np.mean(window**2))) * noise
    return np.abs(fft.ifft2(k_space * window.astype(np.float32), norm="ortho"))


def _sphere(pixel_mm: float, thickness_mm: float) -> Image:
    """The share of each voxel that the default sphere fills, by counting points."""
    reach = int(Task().diameter_mm / 2 / pixel_mm) + 1
    x = ((np.arange(5 * (2 * reach + 1)) + 0.5) / 5 - reach - 0.5) * pixel_mm
    z = ((np.arange(20) + 0.5) / 20 - 0.5) * thickness_mm
    inside = x**2 + x[:, None] ** 2 + z[:, None, None] ** 2 < Task().diameter_mm ** 2 / 4
    return (
        inside.mean(axis=0).reshape(2 * reach + 1, 5, 2 * reach + 1, 5).mean(axis=(1, 3)).astype(np.float32)
    )


def true_percent(
    subject: Volume,
    sequence: Sequence,
    after: Callable[[Image], Image] = lambda images: images,
    grids: int = 24,
) -> float:
    """The threshold of lesions that take signal from the object before it is acquired, and processed by `after`.

    They are put on grids through the object's own tissue, each grid in a scan with its own noise.
    """
    objects, pixel_mm = subject.voxels(), subject.spacing.row_mm
    resampler, step = Resampler((pixel_mm, pixel_mm), Task().diameter_mm), round(_APART_MM / pixel_mm)
    smooth = ndimage.gaussian_filter(objects, (0, 1 / pixel_mm, 1 / pixel_mm))
    tissue = (smooth > 0.12 * np.percentile(smooth, 99)).astype(np.uint8)
    roomy = np.stack([cv2.distanceTransform(each, cv2.DIST_L2, 5) * pixel_mm > 4.5 for each in tissue])
    sphere, noise_sd = _sphere(pixel_mm, sequence.thickness_mm), signal(objects) / sequence.snr

    def factor(percent: float, count: int) -> float:
        pairs = []
        for seed in range(count):
            index, marks = seed % len(objects), np.zeros(objects.shape[1:], np.float32)
            row, column = step + np.random.default_rng(seed).integers(step, size=2)
            marks[row:-step:step, column:-step:step] = 1
            marks *= roomy[index]
            kept = 1 - percent / 100 * cv2.filter2D(marks, -1, sphere)
            scans = (acquired((objects[index] * each)[None], sequence, noise_sd, seed) for each in (1, kept))
            if marks.any():
                pairs.append([resampler.around(after(each)[0], np.argwhere(marks)) for each in scans])
        absent, present = (np.concatenate(each, dtype=np.float32) for each in zip(*pairs, strict=True))
        return tissue_factor(absent, present, OBSERVER.in_tissue(Modality.MR), relative=True) or np.nan

    first = 10 * factor(10, grids // 3)
    return first * factor(first, grids) if first < 100 else np.nan


def single_percent(
    subject: Volume, sequence: Sequence, after: Callable[[Image], Image] = lambda images: images
) -> float:
    images = acquired(subject.voxels(), sequence, signal(subject.voxels()) / sequence.snr, seed=999)
    return measured(threshold_percent, like(subject, after(images), sequence.thickness_mm))


def mr_subjects(data: Path, spines: int) -> Iterator[tuple[str, Volume]]:
    """Brains that were left out of training, and spines, of which none was trained on."""
    for name in _UNSEEN_BRAINS:
        yield "brain", some_slices(read_volume(data / f"mr/brain/{name}-t1.nii.gz", modality="MR"), 5, 0.3)
    for folder in sorted(each for each in (data / "mr/spine").iterdir() if each.is_dir())[:spines]:
        volumes = [
            read_volume(path, modality="MR", spacing=(4, 0.6875, 0.6875)) for path in sorted(folder.iterdir())
        ]
        yield "spine", like(volumes[0], np.concatenate([each.voxels() for each in volumes]))


def against_k_space(data: Path) -> None:
    sequences = [
        Sequence(band, tapered, snr, thickness_mm)
        for (band, tapered), (snr, thickness_mm) in itertools.product(
            ((0.5, 0), (0.75, 0), (0.9, 0.5), (1, 1)), ((6, 4), (12, 6), (25, 2), (50, 4))
        )
    ]
    found = {"brain": [], "spine": []}
    for number, (anatomy, subject) in enumerate(mr_subjects(data, spines=12)):
        for sequence in sequences if anatomy == "brain" else sequences[number % 3 :: 3]:
            found[anatomy].append((true_percent(subject, sequence), single_percent(subject, sequence)))
    for anatomy, pairs in (found | {"both": found["brain"] + found["spine"]}).items():
        truth, single = np.array([pair for pair in pairs if np.isfinite(pair).all()]).T
        errors = single / truth - 1
        print(
            f"MR {anatomy}: {len(truth)} of {len(pairs)} given, Spearman {spearmanr(truth, single).statistic:.3f}, "
            f"median error {np.median(abs(errors)):.1%} ({errors.min():+.0%} to {errors.max():+.0%})"
        )


def smoothers(pixel_mm: float, noise_sd: float) -> dict[str, Callable[[Image], Image]]:
    """Functions of (slice, row, column) images."""

    def each(smooth: Callable[[Image], Image]) -> Callable[[Image], Image]:
        return lambda images: np.stack([smooth(image) for image in images]).astype(np.float32)

    found = {
        f"Gaussian {mm} mm": each(lambda image, mm=mm: cv2.GaussianBlur(image, (0, 0), mm / pixel_mm))
        for mm in (0.4, 0.8, 1.5, 2.5)
    }
    return found | {
        "mean 3 × 3": each(lambda image: cv2.blur(image, (3, 3))),
        "median 3 × 3": each(lambda image: cv2.medianBlur(image, 3)),
        "median 5 × 5": each(lambda image: cv2.medianBlur(image, 5)),
        "bilateral": each(lambda image: cv2.bilateralFilter(image, 9, 2.5 * noise_sd, 2)),
        "total variation": each(lambda image: denoise_tv_chambolle(image, weight=noise_sd, max_num_iter=30)),
        "non-local means": each(
            lambda image: denoise_nl_means(image, 5, 5, h=0.8 * noise_sd, sigma=noise_sd)
        ),
    }


def smoothing(data: Path) -> None:
    cases = []
    for name in _CT:
        volume = some_slices(read_volume(data / "ct" / name), 6)
        cases.append((volume, CtScan(volume).noise.noise_hu.value, (threshold_hu, lung_threshold_hu)))
    for number, (_, subject) in enumerate(mr_subjects(data, spines=6)):
        sequence = Sequence(0.75, 0, (10, 25)[number % 2])
        noise_sd = signal(subject.voxels()) / sequence.snr
        cases.append(
            (like(subject, acquired(subject.voxels(), sequence, noise_sd, 0)), noise_sd, (threshold_percent,))
        )
    changes: dict[tuple[str, str], list[float]] = {}
    for volume, noise_sd, measures in cases:
        before = {measure: measured(measure, volume) for measure in measures}
        for label, smooth in smoothers(volume.spacing.row_mm, noise_sd).items():
            smoothed = like(volume, smooth(volume.voxels()))
            for measure in (each for each in measures if np.isfinite(before[each])):
                change = measured(measure, smoothed) / before[measure] - 1
                changes.setdefault((measure.__name__, label), []).append(change)
    for (name, label), found in sorted(changes.items()):
        given = [each for each in found if np.isfinite(each)]
        span = f"{min(given):+.0%} to {max(given):+.0%}" if given else ""
        print(f"{name}, {label}: {len(given)} of {len(found)} given {span}")


def quarter_dose(data: Path) -> None:
    """Simulated scans of three subjects, at doses from a low-dose chest's to an abdomen's."""
    subjects = {
        name: Subject.scanned(read_volume(data / "ct" / name)) for name in (_CT[0], "phantoms/thorax")
    }
    for name, subject in (subjects | {"procedural": Subject.procedural()}).items():
        found = [measured(threshold_hu, scan(subject, Protocol(mas), slices=6)) for mas in (160, 40, 10)]
        rises = ", ".join(f"{low / high - 1:+.0%}" for high, low in itertools.pairwise(found))
        print(f"{name} at 160, 40 and 10 mAs: {np.round(found, 1)} HU, {rises}")


if __name__ == "__main__":
    for part in (against_k_space, smoothing, quarter_dose):
        part(Path(sys.argv[1]))
