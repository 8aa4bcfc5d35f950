"""Patches of even tissue for training, from CT or MR, for spheres of many sizes and at many protocols."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.mr.snr import checked_noise
from reconiq.measures.thresholds import ct, mr
from reconiq.measures.thresholds.patches import Region
from reconiq.measures.thresholds.sphere import Setting, usual_contrast
from reconiq_training.detectability.alteration import THICKNESS_FACTORS, Alteration
from reconiq_training.detectability.examples import VARIANTS, Examples

_DIAMETERS_MM = (3, 12)
_SLICES_PER_VARIANT = 4
_MOST_NOISE = 4  # The added noise is up to this many times the scan's own.
_MOST_BOOST = 1.5
_CT_RAMP_SHARE = 0.8  # MR noise never has back-projection's ramp.


def tissue_setting(scan: CtScan | MrScan) -> Setting:
    """The setting that the scan's threshold is found in. This raises `Unmeasurable` if it has none."""
    return ct.soft_tissue_of(scan) if isinstance(scan, CtScan) else mr.even_tissue_of(scan)


def tissue_examples(scan: CtScan | MrScan, patient: int, count: int, rng: np.random.Generator) -> Examples:
    """Cut up to about `count` patches. Each condition's sphere is about as faint as can be seen in it."""
    own, parts = tissue_setting(scan), []
    noise_sd, ramp_share = (
        (scan.noise.noise_hu.value, _CT_RAMP_SHARE)
        if isinstance(scan, CtScan)
        else (float(np.median(checked_noise(scan).sd)), 0)
    )
    for variant in range(VARIANTS):
        setting, diameter_mm = own, scan.task.diameter_mm
        if variant % 3:
            setting = _altered(
                own, Alteration.drawn(rng, _MOST_NOISE * noise_sd, _MOST_BOOST, ramp_share), rng
            )
        if variant:
            diameter_mm = round(float(np.exp(rng.uniform(*np.log(_DIAMETERS_MM)))), 1)
        with suppress(Unmeasurable):  # The pixels may be too large for this size, or the tissue too small.
            patches, sphere = setting.trial(diameter_mm, max(200, count // VARIANTS))
            values = patches.values[rng.permutation(len(patches.values))[: count // VARIANTS]]
            lesion = usual_contrast(sphere) * sphere
            parts.append(
                Examples.of_one_condition(values / np.float32(patches.clutter), lesion[None], patient)
            )
    return Examples.joined(parts)


def _altered(setting: Setting, alteration: Alteration, rng: np.random.Generator) -> Setting:
    def regions(least_mm: float) -> list[Region]:
        found = [each for each in setting.regions(least_mm) if each.cells.any()]
        found = [found[i] for i in rng.permutation(len(found))[:_SLICES_PER_VARIANT]]
        images = alteration.applied([each.image for each in found], setting.pixel_mm, rng) if found else []
        return [each._replace(image=image) for each, image in zip(found, images, strict=True)]

    return replace(
        setting,
        regions=regions,
        mtf=lambda down, across: setting.mtf(down, across) * alteration.gain(np.hypot(down, across)),
        thickness_mm=setting.thickness_mm * rng.uniform(*THICKNESS_FACTORS),
    )
