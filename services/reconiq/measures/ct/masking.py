"""Recognising skin whose surrounding air has been replaced by a constant.

Couch removal, de-identification and research pipelines all mask the background. A scanned edge fades into its
air, even where that air is free of noise, but a mask ends it with a step. The numbers are empirical, and are
checked on public scans that were masked at several thresholds and margins (tests/measures/test_skin.py).
"""

import numpy as np

from reconiq.volume import Image, Mask

# The edge itself is cut if this share of a strip's lines step by this much, within the first distance of the
# surface, into a value that lasts to the second. A sharp kernel's clipped undershoot does not last so long.
_CUT_SHARE, _CUT_STEP_HU, _CUT_MM = 0.8, 60, (2.5, 5.5)
# By these looser limits, the edge may be whole but the true level of the air is not seen.
_NO_AIR_SHARE, _NO_AIR_STEP_HU, _NO_AIR_MM = 0.5, 15, (7.0, np.inf)


def find_masking(hu: Image, distance_mm: Image) -> tuple[Mask, Mask]:
    """For strips of (strip, line, pixel): whether each one's edge is cut short, and whether it lacks real air."""
    return (
        (_steps_hu(hu, distance_mm, *_CUT_MM) > _CUT_STEP_HU).mean(axis=1) > _CUT_SHARE,
        (_steps_hu(hu, distance_mm, *_NO_AIR_MM) > _NO_AIR_STEP_HU).mean(axis=1) > _NO_AIR_SHARE,
    )


def _steps_hu(hu: Image, distance_mm: Image, within_mm: float, until_mm: float) -> Image:
    """(strip, line): the size of the step into the constant that each line has reached at `until_mm`.

    It is 0 if that step is not within `within_mm` of the surface.
    """
    steps_hu = np.zeros(hu.shape[:2], np.float32)
    seen = distance_mm < until_mm
    # In noisy air nearly every line still varies beyond `within_mm`, and needs no closer look.
    varies = (hu[:, :, 1:] != hu[:, :, :-1]) & seen[:, :, 1:] & (distance_mm[:, :, :-1] >= within_mm)
    even = ~varies.any(axis=2)
    hu, distance_mm, seen, lines = hu[even], distance_mm[even], seen[even], np.arange(np.count_nonzero(even))
    above_hu = (hu - hu[lines, seen.sum(axis=1) - 1, None]) * seen
    last = hu.shape[1] - 1 - (above_hu[:, ::-1] != 0).argmax(axis=1)
    steps_hu[even] = np.abs(above_hu[lines, last]) * (distance_mm[lines, last] < within_mm)
    return steps_hu
