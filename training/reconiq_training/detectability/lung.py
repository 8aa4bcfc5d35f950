"""Patches of lung for training, at more doses, kernels, thicknesses and pixel sizes than the data has."""

from dataclasses import replace

import cv2
import numpy as np

from reconiq.measures.ct.nodules import nodule_patches
from reconiq.measures.ct.patches import PATCH_PIXEL_MM, PATCH_PIXELS, lung_patches
from reconiq.measures.ct.resolution import FREQUENCY_PER_MM
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.ct.slices import FLOOR_HU, CtSlice
from reconiq_training.detectability.alteration import THICKNESS_FACTORS, Alteration
from reconiq_training.detectability.examples import VARIANTS, Examples

_SLICES_PER_VARIANT = 6
_MOST_NOISE_HU, _MOST_BOOST, _RAMP_SHARE = 120, 5, 0.8


def lung_examples(
    scan: CtScan, patient: int, count: int, rng: np.random.Generator, pixels: int = PATCH_PIXELS
) -> Examples:
    """Cut about `count` patches. A third are as scanned, and the rest as another protocol might show them."""
    parts = []
    for variant in range(VARIANTS):
        slices = [ct_slice for ct_slice in scan.lung_slices if ct_slice.lung.any()] or scan.lung_slices
        slices = [slices[i] for i in rng.permutation(len(slices))[:_SLICES_PER_VARIANT]]
        mtf, thickness_mm = scan.resolution.mtf, scan.thickness_mm
        if variant % 3:
            alteration = Alteration.drawn(rng, _MOST_NOISE_HU, _MOST_BOOST, _RAMP_SHARE)
            slices = _rescanned(slices, alteration, rng)
            mtf = mtf * alteration.gain(FREQUENCY_PER_MM)
            thickness_mm *= rng.uniform(*THICKNESS_FACTORS)
        hu = lung_patches(slices, max(200, count // VARIANTS), pixels).hu
        hu = hu[rng.permutation(len(hu))[: count // VARIANTS]]
        margin = (pixels - PATCH_PIXELS) // 2
        nodules = np.pad(nodule_patches(mtf, thickness_mm), [(0, 0), (margin,) * 2, (margin,) * 2])
        parts.append(Examples.of_one_condition(hu, nodules, patient))
    return Examples.joined(parts)


def _rescanned(slices: list[CtSlice], alteration: Alteration, rng: np.random.Generator) -> list[CtSlice]:
    """The slices with the alteration, and perhaps with larger pixels."""
    shape, (row_mm, column_mm) = slices[0].hu.shape, slices[0].pixel_mm
    # The patch grid is fixed, so a coarser matrix shows only as interpolation between fewer samples.
    coarsening = max(1.0, rng.uniform(0.3, 1.4) * PATCH_PIXEL_MM / row_mm)
    size = (round(shape[1] / coarsening), round(shape[0] / coarsening))
    pixel_mm = (row_mm * shape[0] / size[1], column_mm * shape[1] / size[0])
    altered = alteration.applied([each.hu for each in slices], (row_mm, column_mm), rng)
    resized = (
        cv2.resize(hu.clip(FLOOR_HU) if alteration.boost else hu, size, interpolation=cv2.INTER_CUBIC)
        for hu in altered
    )
    return [
        replace(each, hu=np.asarray(hu, np.float32), pixel_mm=pixel_mm)
        for each, hu in zip(slices, resized, strict=True)
    ]
