"""Make Hounsfield units from stored values, and tell whether values are on that scale."""

from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from reconiq.errors import DamagedSlice
from reconiq.volume import PADDING_HU, Mask, Slices

_LEAST_AIR_HU, _MOST_BONE_HU = -1100, 3071
_LEAST_BONE_HU = 1000
# A scale of 16 bits that is extended for metal ends near 32,000 HU, and -8,192 read as unsigned is 57,344.
_IMPOSSIBLE_HU = 48_000


def rescaled(stored: NDArray[Any], slope: float, intercept: float) -> NDArray[Any]:
    """A new array: int16, the cheapest to screen and send, where that is exact, or else float32."""
    if slope == 1 and intercept % 1 == 0 and stored.dtype.kind in "iu":
        low, high = int(stored.min()) + intercept, int(stored.max()) + intercept
        if low >= -(2**15) and high < 2**15 and abs(intercept) <= 2**16:
            # The casts may overflow int16, but the sum is known to fit, so modular arithmetic gets it right.
            whole = (
                stored.view(np.int16) if stored.dtype == np.uint16 else stored.astype(np.int16, copy=False)
            )
            return whole + np.array(int(intercept)).astype(np.int16)
    with np.errstate(over="ignore", invalid="ignore"):
        exact = stored if (slope, intercept) == (1, 0) else stored * np.float64(slope) + intercept
        values = exact.astype(np.float32)
    if not np.isfinite(values).all():
        raise DamagedSlice("it holds values that are not finite numbers")
    return values


def is_signed_after_all(stored: NDArray[Any], hu: NDArray[Any]) -> bool:
    """Whether 16-bit words that are labelled unsigned hold negative numbers, which read as impossible HU."""
    return stored.dtype == np.uint16 and hu.dtype != np.int16 and bool(hu.max() > _IMPOSSIBLE_HU)


def mark_padding(hu: NDArray[Any], tagged_hu: tuple[float, float] | None = None) -> NDArray[Any]:
    """Put `PADDING_HU` outside the field of view, in place.

    Without a tag, padding is a value far below air that fills corners of the image, or one as dense as bone that
    fills all four, which is what negative padding becomes when it is read as unsigned.
    """
    corners = sorted(hu[:: max(1, hu.shape[0] - 1), :: max(1, hu.shape[1] - 1)].ravel().tolist())
    if PADDING_HU != corners[0] < _LEAST_AIR_HU and corners.count(corners[0]) > (hu.dtype.kind == "i") + 1:
        _pad(hu, hu == corners[0])
    if min(hu.shape) > 1 and corners[0] == corners[3] > _LEAST_BONE_HU:
        tagged_hu = corners[0], corners[0]
    if tagged_hu is None or tagged_hu == (PADDING_HU, PADDING_HU):
        return hu
    low, high = tagged_hu
    padded = hu == low if low == high else (hu >= low) & (hu <= high)
    if high >= _LEAST_AIR_HU and low <= _MOST_BONE_HU:
        # Tissue may have this value too. The field of view is convex, so true padding runs unbroken to
        # an edge of the image along both its row and its column.
        padded = _reaching_a_side(padded) & _transposed(_reaching_a_side(_transposed(padded)))
    _pad(hu, padded)
    return hu


def _pad(hu: NDArray[Any], where: Mask) -> None:
    if hu.strides[1] == hu.itemsize < hu.strides[0]:  # OpenCV is four times as fast, but writes only by rows.
        cv2.copyTo(np.full_like(hu, PADDING_HU), where.view(np.uint8), hu)
    else:
        hu[where] = PADDING_HU


def _reaching_a_side(mask: Mask) -> Mask:
    """The runs of true pixels that start at the left or the right of their row."""
    width, mirrored = mask.shape[1], cv2.flip(mask.view(np.uint8), 1).view(bool)
    columns, is_full = np.arange(width, dtype=np.min_scalar_type(width)), mask.all(1)
    left, right = (
        np.where(is_full, width, each.argmin(1)).astype(columns.dtype) for each in (mask, mirrored)
    )
    return (columns < left[:, None]) | (columns >= width - right[:, None])


def _transposed(mask: Mask) -> Mask:
    return cv2.transpose(mask.view(np.uint8)).view(bool)


def sample_values(slices: Slices) -> NDArray[np.float32]:
    """The pixels of a few slices, the same ones whichever way the stack is stored."""
    last, images = len(slices) - 1, []
    for index in sorted({last // 4, last // 2, last - last // 2, last - last // 4}):
        try:
            images.append(np.ravel(slices[index]))
        except DamagedSlice as error:
            fault = error
    if not images:
        for index in range(0, last + 1, 1 + last // 32):
            with suppress(DamagedSlice):
                return np.ravel(slices[index]).astype(np.float32)
        raise DamagedSlice(f"the pixels cannot be used: {fault}")
    return np.concatenate(images, dtype=np.float32)


def share(values: NDArray[Any], low: float, high: float) -> float:
    return np.count_nonzero((values >= low) & (values < high)) / values.size


def is_hounsfield(values: NDArray[Any]) -> bool:
    """Whether there is a peak at air or lung, another at water or soft tissue, and a valley between."""
    air, valley, tissue = share(values, -1100, -800), share(values, -650, -350), share(values, -150, 150)
    denser = share(values, 150, np.inf)
    return air > max(0.005, valley / 2) and tissue > max(0.005, 1.5 * valley, denser / 2)


def is_airless_hounsfield(values: NDArray[Any], *, is_anatomy: bool) -> bool:
    """Whether values with a stated rescale could be HU, in a field of view that holds little or no air.

    Much of the image must be soft tissue or lung, and must vary as noisy tissue does: a map has one value
    wherever nothing was computed. A map's values may be as small as soft tissue's, so there must also be
    some fat, unless the header vouches that the image `is_anatomy`. The shares were chosen, not fitted.
    """
    values = values[values >= _LEAST_AIR_HU]  # without the padding
    tissue = values[(values >= -200) & (values < 300)]
    if not tissue.size or tissue.size / values.size + share(values, -950, -650) < 0.25:
        return False
    if np.unique(tissue, return_counts=True)[1].max() > 0.25 * tissue.size:
        return False
    is_windowed = values.min() >= 0 and 150 < values.max() <= 255
    return share(tissue, -200, -40) > 0.02 or (is_anatomy and not is_windowed)


def offset_advice(values: NDArray[Any]) -> str:
    """The end of a message, if one of the usual offsets would make these values HU."""
    offsets = [1000, 1024, 2048, 32768, -31768, -31744, -1024]
    fitting = [offset for offset in offsets if is_hounsfield(values - offset)]
    if not fitting:
        return ""
    return f"; as CT they would fit HU plus {' or '.join(map(str, fitting))}, which --hu-offset takes away"
