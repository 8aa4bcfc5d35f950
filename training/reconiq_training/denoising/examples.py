"""The training examples: the signs of a scan, and how far its uncorrected d′ overstates the truth."""

import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image
from scipy import special

from reconiq.errors import Unmeasurable
from reconiq.measures.common.frequencies import radial_per_mm
from reconiq.measures.ct.overstatement import signs_of
from reconiq.measures.ct.routes import uncorrected_dprime
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.ct.slices import FLOOR_HU
from reconiq.report import Anatomy
from reconiq.synthetic.chest import chest_volume
from reconiq.volume import Image, Volume
from reconiq_training.denoising.bank import FILTERS, LINEAR, random_denoiser
from reconiq_training.denoising.corpus import Subject, Trial, volume_of
from reconiq_training.denoising.experiment import textured_noise
from reconiq_training.simulation.protocol import Algorithm
from reconiq_training.validity.design import Design
from reconiq_training.validity.scans import Archive
from reconiq_training.validity.truth import true_dprime

REAL = "real"
_COMMON = (Anatomy.CHEST, Anatomy.ABDOMEN, Anatomy.UNKNOWN)


class Example(NamedTuple):
    """`log_ratio` is the logarithm of d′ over the truth. `family` is the denoiser's, or `REAL`."""

    patient: int
    family: str
    signs: Image
    log_ratio: float

    @property
    def is_denoised(self) -> bool:
        return self.family not in (*LINEAR, REAL)


def examples_of_trial(trial: Trial, rng: np.random.Generator) -> Iterator[Example]:
    """An example of each outcome that has a d′.

    The ratio is taken relative to that of the scan without denoising, which cancels the errors that are due
    to the patient. A linear filter counts as right, because it cannot be told from another kernel.
    """
    as_stored = rng.random() < 0.6
    baseline = None
    for outcome in trial.outcomes:
        volume = trial.volume(outcome.stored)
        if as_stored:
            volume = replace(volume, slices=np.maximum(volume.voxels().round(), FLOOR_HU))
        try:
            signs, dprime = _measured(volume)
        except Unmeasurable:
            if baseline is None:
                return
            continue
        ratio, family = dprime / outcome.truth.dprime, outcome.denoiser.family
        baseline = baseline or ratio
        yield Example(
            trial.patient, family, signs, 0 if family in LINEAR else float(np.log(ratio / baseline))
        )


def examples_as_scanned(subject: Subject, count: int, rng: np.random.Generator) -> Iterator[Example]:
    """Examples of a real scan, which is taken to be right: as it is, and as other protocols would show it."""
    scan = subject.scan
    yield from [Example(subject.patient, REAL, _measured(scan.volume)[0], 0)] * (count // 6 + 1)
    # A series has more to show than a lone slice, and heads and phantoms are few.
    for _ in range(count * (1 if len(scan.slices) == 1 else 2 if scan.anatomy in _COMMON else 10)):
        hu, pixel_mm = subject.slices(rng, rng.choice([1, 3, 8])), subject.pixel_mm
        if (draw := rng.random()) < 0.3:
            nps = scan.noise.nps_hu2_mm2(radial_per_mm(hu.shape[1:], (pixel_mm, pixel_mm)))
            white = rng.standard_normal(hu.shape, np.float32)
            hu += rng.uniform(0.2, 1.2) * scan.noise.noise_hu.value * textured_noise(white, nps)
        elif draw > 0.85:
            hu = _compressed(hu, rng.uniform(4, 10.5))
        elif draw < 0.45:
            hu += rng.uniform(0.3, 3) * scan.noise.noise_hu.value * _any_noise(hu.shape, rng)
        if len(hu) == 1 and rng.random() < 0.3:  # More of the same anatomy stands in for a longer series.
            hu = np.array([hu[0], hu[0, ::-1], hu[0, :, ::-1]])
        linear = random_denoiser(rng.choice(LINEAR, p=(0.6, 0.3, 0.1)), rng)
        hu = np.array([FILTERS[linear.family](image, 0, 0.6 * linear.size) for image in hu])
        if rng.random() < 0.5:  # Another field of view.
            zoom = np.exp(rng.uniform(-0.35, 0.5))
            hu = np.array(
                [cv2.resize(each, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_LANCZOS4) for each in hu]
            )
            pixel_mm /= zoom
        pixel_mm *= np.exp(rng.uniform(-0.25, 0.15))  # Another size of patient.
        try:
            signs, _ = _measured(volume_of(np.maximum(hu.round(), FLOOR_HU), pixel_mm, 3.0))
        except Unmeasurable:
            continue
        yield Example(subject.patient, REAL, signs, 0)


def examples_of_phantoms(count: int, rng: np.random.Generator) -> Iterator[Example]:
    """Examples of made-up objects in Gaussian noise of any texture, whose d′ is right by construction."""
    for _ in range(count):
        pixel_mm, side, slices = rng.uniform(0.4, 1), int(rng.integers(200, 320)), int(rng.integers(1, 4))
        if rng.random() < 0.25:
            field_mm, dose, seed = side * pixel_mm, np.exp(rng.uniform(-3, 2)), int(rng.integers(1000))
            hu = chest_volume(
                slices=slices,
                pixels=side,
                field_mm=field_mm,
                width_mm=0.8 * field_mm,
                lungs=seed % 2 > 0,
                dose=dose,
                seed=seed,
            ).voxels()
        else:
            y, x = np.ogrid[-side / 2 : side / 2, -side / 2 : side / 2]
            depth = rng.uniform(0.3, 0.45) * side - np.hypot(x, y * rng.choice([1, 1.3]))
            disc = 1000 * special.ndtr(depth / rng.uniform(0.5, 1.5)) - 1000
            hu = (disc + np.exp(rng.uniform(0.2, 4)) * _any_noise((slices, side, side), rng)).astype(
                np.float32
            )
        if rng.random() < 0.25:
            size = rng.uniform(0, 1.3)
            hu = np.array([FILTERS["sharpened"](image, 0, size) for image in hu])
        with suppress(Unmeasurable):
            yield Example(
                0, "none", _measured(volume_of(np.maximum(hu.round(), FLOOR_HU), pixel_mm, 3.0))[0], 0
            )


def _compressed(hu: Image, ratio: float) -> Image:
    """Images after the mild JPEG 2000 compression that an archive may apply, which leaves d′ as it was."""
    decoded = []
    for image in (hu - FLOOR_HU).round().clip(0, 4095).astype(np.uint16):
        stream = io.BytesIO()
        # The air around the body has been cropped, and it would have taken few of the bits.
        PIL.Image.fromarray(image).save(stream, "JPEG2000", irreversible=True, quality_layers=[0.7 * ratio])
        decoded.append(np.asarray(PIL.Image.open(stream)))
    return np.array(decoded, np.float32) + np.float32(FLOOR_HU)


def _any_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Image:
    """Gaussian noise of unit variance, which is white, smoothed or tomographic."""
    frequency = radial_per_mm(shape[1:], (1, 1))
    nps = frequency ** rng.choice([0, 1]) * np.exp(-((2 * np.pi * rng.uniform(0, 1.6) * frequency) ** 2))
    return textured_noise(rng.standard_normal(shape, np.float32), nps)


def examples_as_simulated(archive: Archive, count: int, rng: np.random.Generator) -> Iterator[Example]:
    """Examples of iterative reconstruction from projections, which no filter of the images quite imitates."""
    design, patient = Design(), zlib.crc32(archive.name.encode())
    for protocol in design.conditions:
        repeats = archive.repeats(protocol, design.repeats)
        truth = true_dprime(repeats, archive.subject.field_mm / protocol.pixels)
        is_linear = protocol.algorithm in (Algorithm.FBP, Algorithm.QUADRATIC)
        for _ in range(count // 3 if is_linear else count):
            # Each slice is drawn from any of the repeats, which makes a new scan.
            chosen = np.sort(rng.permutation(archive.slices)[: rng.choice([3, 5, archive.slices])])
            hu = repeats.absent[rng.integers(design.repeats, size=len(chosen)), chosen].astype(np.float32)
            try:
                signs, dprime = _measured(
                    volume_of(hu, archive.subject.field_mm / protocol.pixels, protocol.thickness_mm)
                )
            except Unmeasurable:
                continue
            yield (
                Example(patient, "none", signs, 0)
                if is_linear
                else Example(patient, protocol.algorithm, signs, float(np.log(dprime / truth)))
            )


def _measured(volume: Volume) -> tuple[Image, float]:
    """A scan's signs, and its d′ before any correction by the network."""
    scan = CtScan(volume)
    dprime = uncorrected_dprime(scan)
    return signs_of(scan.slices, scan.noise, scan.resolution, scan.faint_resolution), dprime.value
