"""Experiments on real scans, each with several denoisers, cached in a work folder so that a run can resume."""

import pickle
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reconiq.errors import DamagedSlice, InvalidInput, Unmeasurable
from reconiq.measures.common.frequencies import radial_per_mm
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.ct.slices import FLOOR_HU
from reconiq.reading import read
from reconiq.volume import Image, Modality, Spacing, Units, Volume
from reconiq_training.denoising.bank import FILTERS, Denoiser, Filter, random_denoiser
from reconiq_training.denoising.experiment import Experiment, Truth, textured_noise, tomographic_noise
from reconiq_training.denoising.networks import LearnedDenoiser, Residual, TwoScale

_STEPS_PER_HU = 8  # Images are cached as 16-bit integers with this many steps to one HU.
_AIR_MARGIN_MM = 16  # Scans are cropped to the body and this much air, which halves the work.
_MOST_SLICES = 3


@dataclass(frozen=True)
class Subject:
    """A real scan that has a resolution and a noise. `patient` is a checksum of who it shows."""

    patient: int
    scan: CtScan = field(repr=False)

    @property
    def pixel_mm(self) -> float:
        return self.scan.pixel_mm[0]

    def slices(self, rng: np.random.Generator, most: int = _MOST_SLICES) -> Image:
        """Some (slice, row, column) images in HU, cropped to the body."""
        sampled = self.scan.slices
        chosen = [sampled[i] for i in np.sort(rng.permutation(len(sampled))[:most])]
        cells = np.argwhere(np.any([each.body for each in sampled], axis=0))
        margin = _AIR_MARGIN_MM / self.pixel_mm
        top, left = np.maximum(sampled[0].to_pixels(cells.min(axis=0)) - margin, 0).astype(int)
        bottom, right = (sampled[0].to_pixels(cells.max(axis=0)) + margin).astype(int) + 1
        return np.maximum([each.hu[top:bottom, left:right] for each in chosen], np.float32(FLOOR_HU))


class Outcome(NamedTuple):
    """One denoiser's output, as it is cached, and the truth about it."""

    denoiser: Denoiser
    stored: NDArray[np.int16]
    truth: Truth


@dataclass(frozen=True)
class Trial:
    """One experiment on one patient. The first of its `outcomes` is the scan without any denoising.

    own_noise: whether the scan's own noise was left in. The truth then counts that noise as anatomy, so only
        its ratio to the first outcome's truth has a meaning.
    rescan: the undenoised scan with another draw of the added noise, as it is cached.
    """

    patient: int
    pixel_mm: float
    thickness_mm: float
    own_noise: bool
    outcomes: list[Outcome]
    rescan: NDArray[np.int16]

    def volume(self, stored: NDArray[np.int16]) -> Volume:
        return volume_of(np.divide(stored, _STEPS_PER_HU, dtype=np.float32), self.pixel_mm, self.thickness_mm)


def volume_of(hu: Image, pixel_mm: float, thickness_mm: float) -> Volume:
    spacing = Spacing(thickness_mm, pixel_mm, pixel_mm)
    return Volume(hu, hu.shape[1], hu.shape[2], Modality.CT, Units.HU, spacing, thickness_mm)


def subjects_in(paths: Sequence[Path]) -> list[Subject]:
    """The axial CT series with square pixels, of which a resolution and a noise can be measured."""
    subjects = []
    for found in read(paths):
        if found.volume is None:
            continue
        try:
            scan = CtScan(found.volume)
            _ = scan.thickness_mm, scan.resolution, scan.noise
        except (Unmeasurable, DamagedSlice):
            continue
        if np.isclose(*scan.pixel_mm):
            identity = found.patient or found.volume.series_uid or Path(found.source or "").name
            subjects.append(Subject(zlib.crc32(identity.encode()), scan))
    if not subjects:
        raise InvalidInput("no axial CT series with a measurable noise and resolution was found")
    return subjects


def full_bank(subjects: Sequence[Subject], work: Path, steps: int) -> dict[str, Filter]:
    """Every family's filter, with the two networks trained on these subjects."""
    rng = np.random.default_rng(0)
    clean = [image for each in subjects for image in _without_noise(each.slices(rng), each)]
    work.mkdir(parents=True, exist_ok=True)
    kinds: dict[str, type[Residual | TwoScale]] = {
        "residual network": Residual,
        "two-scale network": TwoScale,
    }
    return FILTERS | {
        name: LearnedDenoiser(kind, clean, work / f"{kind.__name__}-{steps}.pt", steps)
        for name, kind in kinds.items()
    }


def trials(
    subjects: Sequence[Subject],
    families: Sequence[Sequence[str]],
    bank: Mapping[str, Filter],
    work: Path,
    slices: int = _MOST_SLICES,
    own_noise_share: float = 0.5,
    repainted: bool = False,
) -> Iterator[Trial]:
    """Run one trial for each list of `families`, on the subjects in turn.

    In `own_noise_share` of them, noise is added to the scan's own. The rest smooth the patient and give it fresh noise.
    """
    for number, chosen in enumerate(families):
        subject = subjects[number % len(subjects)]
        seed = zlib.crc32(repr((number, subject.patient, tuple(chosen))).encode())
        path = work / f"{seed:08x}.trial"
        if not path.exists():
            try:
                trial = _run(
                    subject, chosen, bank, np.random.default_rng(seed), slices, own_noise_share, repainted
                )
            except Unmeasurable:
                continue
            path.with_suffix(".part").write_bytes(pickle.dumps(trial))
            path.with_suffix(".part").replace(path)
        yield pickle.loads(path.read_bytes())


def _without_noise(hu: Image, subject: Subject) -> Image:
    spread_hu = 2.5 * subject.scan.noise.noise_hu.value
    return np.array([cv2.bilateralFilter(image, 9, spread_hu, 2) for image in hu])


def _run(
    subject: Subject,
    families: Sequence[str],
    bank: Mapping[str, Filter],
    rng: np.random.Generator,
    slices: int,
    own_noise_share: float,
    repainted: bool,
) -> Trial:
    hu, pixel_mm, scan = subject.slices(rng, slices), subject.pixel_mm, subject.scan
    own_hu, f50_per_mm = scan.noise.noise_hu.value, scan.resolution.f50_per_mm.value
    white, paint = rng.standard_normal((2, 2, *hu.shape), np.float32)
    if own_noise := bool(rng.random() < own_noise_share):
        added_hu = own_hu * rng.uniform(0.4, 1.6)
        nps = scan.noise.nps_hu2_mm2(radial_per_mm(hu.shape[1:], (pixel_mm, pixel_mm)))
        noises, noise_hu = textured_noise(white, nps), float(np.hypot(own_hu, added_hu))
        # The two draws share the scan's own noise, so they share as much of a made-up texture.
        paint = (added_hu * paint + own_hu * rng.standard_normal(hu.shape, np.float32)) / noise_hu
    else:
        hu = _without_noise(hu, subject)
        noise_hu = added_hu = max(rng.uniform(10, 45), own_hu)
        noises = tomographic_noise(white, f50_per_mm * pixel_mm * rng.uniform(0.85, 1.25))
    thickness_mm = min(scan.thickness_mm, 3.0)
    experiment = Experiment.of(hu, np.float32(added_hu) * noises, pixel_mm, thickness_mm, f50_per_mm)

    def outcome(denoiser: Denoiser) -> Outcome:
        out, truth = experiment.run(lambda images, draw: denoiser(images, noise_hu, paint[draw], bank))
        return Outcome(denoiser, _stored(out), truth)

    denoisers = (Denoiser("none"), *(random_denoiser(family, rng, repainted) for family in families))
    outcomes = list(map(outcome, denoisers))
    return Trial(subject.patient, pixel_mm, thickness_mm, own_noise, outcomes, _stored(experiment.second))


def _stored(hu: Image) -> NDArray[np.int16]:
    return np.asarray((hu * _STEPS_PER_HU).clip(-32768, 32767).round(), np.int16)
