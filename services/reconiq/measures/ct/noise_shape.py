"""The shape of the NPS: which ROIs to average, and how to correct their average for the window.

The numbers are empirical, and belong to the estimator in `noise`, which says what it was tuned on.
"""

import numpy as np

from reconiq.measures.ct.periodogram import FIRST_RING_CYCLES, LEAKY_RINGS, ROI_MM, leakage
from reconiq.volume import FloatArray

ANATOMY_RING = 1  # Anatomy is strongest in this ring, the lowest that is measured, so it ranks the ROIs.
_MIDDLE_RING = 3  # Tomographic noise rises with frequency, so it is stronger here than in `ANATOMY_RING`.
FEWEST_ROIS_TO_JUDGE = 32  # Among fewer ROIs, anatomy could pass for noise.
# The ROIs hold only noise if the ninth decile of `ANATOMY_RING` is less than this multiple of its first decile.
# Noise alone gives about 6.
_NOISE_DECILE_RATIO = 9.0
# In such a scan, an ROI above this multiple of the ninth decile lies on an insert or a wall.
_INSERT_RATIO = 3
_FEWEST_BEST_ROIS, _BEST_SHARE = 8, 0.05  # So many of the most uniform ROIs always have some weight.
_STREAK_LEVEL = 2  # An ROI with more than this multiple of the typical noise power is penalised as streaked.
_DECONVOLUTION_STEPS = 2


def uniformity_weights(shapes: FloatArray, level: FloatArray, side_mm: float) -> tuple[FloatArray, bool]:
    """Weight each ROI from 0 to 1 by how little anatomy it holds, and say whether the ROIs hold only noise.

    `level` is each ROI's noise power as a multiple of the typical one, and `shapes` holds the (ROI, ring)
    spectra divided by it. In a uniform phantom the lowest ring varies no more than noise makes it, and
    nearly every ROI counts. In a patient, an ROI counts fully if its lowest ring is no stronger than a
    middle ring. Where few ROIs are so uniform, the next best make up the number with less weight.
    """
    anatomy = shapes[:, ANATOMY_RING] + 1e-30
    first_decile, ninth_decile = np.quantile(anatomy, [0.1, 0.9])
    # Smaller ROIs are tried only among dense anatomy, which can fill all of them alike and so pass for noise.
    can_judge = side_mm == ROI_MM and len(anatomy) >= FEWEST_ROIS_TO_JUDGE
    if can_judge and ninth_decile < _NOISE_DECILE_RATIO * first_decile:
        return (anatomy < _INSERT_RATIO * ninth_decile).astype(float), True
    anatomy = anatomy * np.maximum(1, level / _STREAK_LEVEL) ** 4  # Streaks have an NPS of their own.
    best = anatomy.argsort(kind="stable")[: max(_FEWEST_BEST_ROIS, round(_BEST_SHARE * len(level)))]
    weights = np.bincount(best, minlength=len(level)).astype(float)
    for _ in range(2):  # The limit and the weights depend on each other, so they are refined in turn.
        average = np.average(shapes, axis=0, weights=weights)
        limit = max(average[_MIDDLE_RING], anatomy[best[len(best) // 4]])
        if side_mm < ROI_MM:
            # A small ROI's middle ring lies beyond the peak of the NPS, so alone it would make a limit that only
            # the ROIs whose noise happens to be low could meet.
            limit = max(limit, average[ANATOMY_RING + 1])
        weights = (anatomy <= limit).astype(float)
        weights[best] = np.minimum(1, limit / anatomy[best]) ** 2
    return weights, False


def without_leakage(measured: FloatArray, frequency_per_mm: FloatArray, first_ring: int) -> FloatArray:
    """The (ring,) NPS that the window would blur into the measured one, from `first_ring` up.

    Each step scales the low rings by the ratio of the measurement to the blurred estimate. The rings below
    `first_ring` are not taken from the measurement, but extrapolated.
    """
    cycles, weights = leakage()
    leaking_per_mm = cycles * frequency_per_mm[1] / FIRST_RING_CYCLES
    nps, leaky = measured.copy(), np.s_[first_ring:LEAKY_RINGS]
    _extrapolate_below(first_ring, nps, frequency_per_mm)
    for _ in range(_DECONVOLUTION_STEPS):
        blurred = weights[first_ring - 1 :] @ interpolate_nps(leaking_per_mm, frequency_per_mm, nps)
        nps[leaky] *= measured[leaky] / blurred
        _extrapolate_below(first_ring, nps, frequency_per_mm)
    return nps


def _extrapolate_below(first_ring: int, nps: FloatArray, frequency_per_mm: FloatArray) -> None:
    """Overwrite each ring below `first_ring` from the two rings above it.

    A rising NPS, like that of filtered back-projection, continues as a straight line that is no steeper than
    a ramp through the origin. A falling NPS continues as a Gaussian.
    """
    for ring in reversed(range(first_ring)):
        here, near, far = frequency_per_mm[ring : ring + 3]
        rise = nps[ring + 2] / nps[ring + 1]
        if rise > 1:
            ratio = max(1 - (rise - 1) * (near - here) / (far - near), here / near, 1e-6)
        else:
            ratio = rise ** ((here**2 - near**2) / (far**2 - near**2))
        nps[ring] = nps[ring + 1] * ratio


def interpolate_nps(wanted_per_mm: FloatArray, frequency_per_mm: FloatArray, nps: FloatArray) -> FloatArray:
    """Interpolate between rings, by a line where the NPS rises and by a Gaussian where it falls.

    The result is zero beyond the last ring.
    """
    line = np.interp(wanted_per_mm, frequency_per_mm, nps, right=0)
    gaussian = np.exp(np.interp(wanted_per_mm**2, frequency_per_mm**2, np.log(nps)))
    upper = frequency_per_mm.searchsorted(wanted_per_mm).clip(1, len(nps) - 1)
    return np.where((nps[upper] < nps[upper - 1]) & (line > 0), gaussian, line)
