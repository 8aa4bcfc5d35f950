"""The threshold of a dark sphere in even tissue, which is found in the same way for CT and for MR."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import Spread
from reconiq.measures.common.scan import Scan
from reconiq.measures.thresholds.patches import (
    EvenPatches,
    Mtf,
    Region,
    Resampler,
    centre_less_surround,
    even_patches,
)
from reconiq.measures.thresholds.search import find_threshold
from reconiq.report import ContrastDetail, Evidence, Finding, Measure
from reconiq.volume import Image, Modality

_PATCHES = 800  # This number trades the width of the interval against time.
_USUAL_RESPONSE = (
    2.0  # A lesion that can just be seen stands out from its surroundings by about this many clutters.
)
CLEARANCE_MM = 2.0  # A lesion's edge lies at least this far inside its tissue.

Decide = Callable[[Image], Image]
"""Takes (patch, row, column) patches, in units of their clutter, to (patch,) decisions. Higher means present."""


class TissueObservers(Protocol):
    def in_tissue(self, modality: Modality) -> Decide:
        """The observer for even tissue of this modality. This raises `Unmeasurable` if there is none."""
        ...


@dataclass(frozen=True)
class Setting:
    """What a modality must say about a scan, for spheres to be put into it.

    regions: takes a depth in mm to each sampled slice's cells that lie so far inside the tissue.
    relative: whether contrast is in percent of the local signal, and not in the image's unit.
    strongest: the greatest contrast that is tried.
    log_errors: the errors in the threshold's logarithm, besides that from the choice of patches.
    noise_floor: the SD of the noise in a magnitude image, or 0. Such noise lifts a signal A to about √(A² + σ²),
        which takes some of the contrast from a lesion in dim tissue.
    """

    regions: Callable[[float], list[Region]]
    pixel_mm: tuple[float, float]
    thickness_mm: float
    mtf: Mtf
    relative: bool
    strongest: float
    log_errors: tuple[Spread, ...] = ()
    noise_floor: float = 0

    def trial(self, diameter_mm: float, count: int = _PATCHES) -> tuple[EvenPatches, Image]:
        """The patches for a sphere of this size, and the dark sphere of unit contrast as they would show it."""
        resampler = Resampler(self.pixel_mm, diameter_mm)
        patches = even_patches(self.regions(diameter_mm / 2 + CLEARANCE_MM), resampler, count, self.relative)
        kept = 1 - np.mean(np.minimum(self.noise_floor / patches.levels, 0.8) ** 2) if self.noise_floor else 1
        return patches, np.float32(-kept) * resampler.sphere(self.mtf, self.thickness_mm)


def usual_contrast(sphere: Image) -> float:
    """About the least contrast that can be seen, in units of the clutter, given the sphere of unit contrast."""
    return _USUAL_RESPONSE / float(-centre_less_surround(sphere[None])[0])


def sphere_threshold(setting: Setting, diameter_mm: float, decide: Decide) -> Measure:
    patches, sphere = setting.trial(diameter_mm)
    clutter = patches.clutter
    background = patches.values / np.float32(clutter)
    return find_threshold(
        lambda contrast: decide(background + np.float32(contrast / clutter) * sphere),
        patches.clusters,
        usual_contrast(sphere) * clutter,
        setting.strongest,
        *setting.log_errors,
    )


def sphere_finding(scan: Scan, setting: Setting, decide: Decide) -> Finding:
    """The threshold at the task's size, with the contrast-detail curve if the task asks for it."""
    measure = sphere_threshold(setting, scan.task.diameter_mm, decide)
    if not scan.wants_contrast_detail:
        return Finding(measure)
    points, warnings = {}, []
    for diameter_mm in ContrastDetail.DIAMETERS_MM:
        try:
            points[diameter_mm] = vars(sphere_threshold(setting, diameter_mm, decide))
        except Unmeasurable as reason:
            warnings.append(f"the contrast-detail curve has no point at {diameter_mm:g} mm: {reason}")
    return Finding(measure, Evidence(curves=ContrastDetail.curves(points)), warnings)
