"""CT whose values were clipped, by a display window or by a narrow pixel type.

Clipping removes noise, so clipped tissue would pass for the quietest in the scan. If only bone and contrast are
clipped, they are kept out of the measures. If soft tissue or air is clipped, the measures are withheld.

The limits are empirical, from the public scans clipped at many levels (tests/measures/test_faulty_values.py).
"""

from dataclasses import replace

import cv2
import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.ct.slices import CtSlice
from reconiq.volume import Image

_PADDING_BELOW_HU = -1450
_PILE_SHARE = (
    0.002  # Values are clipped at an extreme if this share of the sample, at least, lies exactly there.
)
_FEWEST_IN_PILE = 4
_DRAWN_SHARE = (
    0.95  # An image that is nearly all air and one other value was drawn without noise, not clipped.
)
_HIGHEST_FLOOR_HU = -960  # Scanners clip air at -1024 or -1000 HU. A higher floor cuts into lung and skin.
_BONE_HU = 900  # A higher ceiling is harmless. Under a lower one, clipped tissue is marked with this value.
_LOWEST_CEILING_HU = 140  # A lower ceiling cuts into enhanced organs, or the noise of plain ones.
_SOFT_TISSUE_HU, _CLEAR_SDS = 60, 3  # A ceiling must also lie this many SDs of noise above soft tissue.
# In fewer slices than this, enhanced blood may be the only even tissue, so the ceiling must lie above it.
_FEWEST_SLICES, _BLOOD_HU = 3, 450


def ceiling_hu(samples: Image) -> float | None:
    """The level at which a (slice, pixel) sample is clipped from above, or None if that is above bone.

    This raises `Unmeasurable` if the clipping reaches soft tissue or air.
    """
    values = samples[samples >= _PADDING_BELOW_HU]
    if not len(values) or (low := float(values.min())) == (high := float(values.max())):
        return None
    if np.mean((values == low) | (values == high)) > _DRAWN_SHARE and low <= _HIGHEST_FLOOR_HU:
        return None
    least = max(_FEWEST_IN_PILE, _PILE_SHARE * len(values))

    def is_pile(extreme: float) -> bool:
        # A noisy tail thins out towards its end, so the extreme must outnumber the next few values together.
        distance = np.abs(values - extreme)
        return bool(np.count_nonzero(distance == 0) > max(least, np.count_nonzero(distance <= 3) / 2))

    is_topped = high < _BONE_HU and is_pile(high)
    if low >= 0 and high == 255:
        raise Unmeasurable("the values are grey levels from 0 to 255, and not HU; score the original series")
    if low > _HIGHEST_FLOOR_HU and is_pile(low):
        window = f"to a window of {low:g} to {high:g}" if is_topped else f"from below at {low:g}"
        raise Unmeasurable(f"the values are clipped {window} HU, so air is lost; score the original series")
    if is_topped and high < _LOWEST_CEILING_HU:
        raise _clipped(high)
    return high if is_topped else None


def check_headroom(ceiling_hu: float | None, noise_hu: float, slices: int) -> None:
    """Raise `Unmeasurable` if the ceiling spoils an estimate of this much noise from this many slices."""
    if ceiling_hu is None:
        return
    has_little_choice = slices < _FEWEST_SLICES and ceiling_hu < _BLOOD_HU
    if has_little_choice or ceiling_hu < _SOFT_TISSUE_HU + _CLEAR_SDS * noise_hu:
        raise _clipped(ceiling_hu)


def with_clipped_marked(ct_slice: CtSlice, ceiling_hu: float | None) -> CtSlice:
    """Make the clipped cells of the coarse grid as dense as bone, so that no ROI is placed on them."""
    if ceiling_hu is None:
        return ct_slice
    clipped = (ct_slice.hu >= ceiling_hu).astype(np.float32)
    share = cv2.resize(clipped, ct_slice.coarse.shape[::-1], interpolation=cv2.INTER_AREA)
    return replace(ct_slice, coarse=ct_slice.coarse + share**2 * np.float32(_BONE_HU - ceiling_hu))


def _clipped(ceiling_hu: float) -> Unmeasurable:
    return Unmeasurable(
        f"the values are clipped at {ceiling_hu:zg} HU, which removes noise from soft tissue; "
        "score the original series"
    )
