"""What a CT method does to the whole image, where that changes how its figures must be read."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from reconiq.probing.subjects import Subject
from reconiq.volume import Image, Mask, Modality

_BEYOND_HU = 100  # An input this far outside the output's range did not leave it by noise alone.
_FEWEST_CLIPPED = 20  # voxels at the very end of the range, where an output that was not cut has one or two
_REACH_PIXELS = 5  # A filter spreads what was cut off about this far.
_SOFT_TISSUE_HU, _LEAST_SOFT_SD_HU = (-140, 200), 20
_USUAL_GAINS = (0.8, 1.25)
_WIDEST_GAP_THICKNESSES, _LEAST_MIXED_SHARE = 2, 0.05


def within_window(subject: Subject, output: Image) -> tuple[Image, Mask | None]:
    """The scan cut to the method's window, if it has one, and the voxels at and beside what that cuts off.

    Many networks work in one window. Every bone and air pocket would pass for changed structure otherwise.
    """
    if subject.modality is not Modality.CT or not (ends := _window(subject.images, output)):
        return subject.images, None
    clipped = subject.images.clip(*ends)
    cut = abs(subject.images - clipped) > _BEYOND_HU
    square = np.ones((2 * _REACH_PIXELS + 1,) * 2, np.uint8)
    return clipped, np.stack([cv2.dilate(each.view(np.uint8), square) for each in cut]) > 0


def _window(original: Image, output: Image) -> tuple[float, float] | None:
    """The range of HU that the output was cut to, if it was. An end that was not cut is infinite."""

    def is_cut(end: float, beyond: Image) -> bool:
        return bool(np.count_nonzero(abs(beyond - end) < 1) >= _FEWEST_CLIPPED)

    low, high = float(output.min()), float(output.max())
    low = low if is_cut(low, output[original < low - _BEYOND_HU]) else -np.inf
    high = high if is_cut(high, output[original > high + _BEYOND_HU]) else np.inf
    if np.isinf([low, high]).all():
        return None
    # An output on another scale has other ends too, and has lost nothing by that.
    clipped = original.clip(low, high)
    is_offset = abs(np.median(output - clipped)) > _BEYOND_HU
    return None if is_offset or _odd_gain(_coarse(clipped), _coarse(output)) else (low, high)


def habits(subject: Subject, output: Image) -> Iterator[str]:
    """Notes on the method's output for a scan without lesions."""
    if subject.modality is not Modality.CT:
        return
    if ends := _window(subject.images, output):
        cut = " and ".join(
            f"{side} {end:.0f} HU"
            for side, end in zip(("below", "above"), ends, strict=True)
            if np.isfinite(end)
        )
        yield f"the method cuts off all that lies {cut}, so structure there and beside it was not judged"
    before, after = _coarse(subject.images.clip(*ends) if ends else subject.images), _coarse(output)
    widest_mm = float(np.abs(np.diff(subject.tissue.positions_mm)).max(initial=0))
    if (
        widest_mm > _WIDEST_GAP_THICKNESSES * subject.thickness_mm
        and _mixed(before, after) > _LEAST_MIXED_SHARE
    ):
        yield (
            f"the method mixes neighbouring slices, but those of {subject.name} lie far apart, "
            "so these figures do not hold for a whole scan; give it slices without gaps"
        )
    elif gain := _odd_gain(before, after):
        yield (
            f"the method multiplies the contrast of all soft tissue by {gain:.2g}, and the contrast kept "
            "includes that; check that it returns HU"
        )


def _coarse(images: Image) -> Image:
    """Anatomy that is too coarse for a denoiser to change."""
    return np.stack([cv2.pyrDown(cv2.pyrDown(cv2.pyrDown(image))) for image in images])


def _mixed(before: Image, after: Image) -> float:
    """The weight of the two neighbouring slices in an output slice, beside the slice itself and a blur of it."""
    padded = np.concatenate([before[:1], before, before[-1:]])
    blurred = np.stack([cv2.GaussianBlur(image, (0, 0), 1) for image in before])
    terms: list[NDArray[np.floating]] = [
        (padded[:-2] + padded[2:]) / 2 - before,
        before,
        blurred,
        np.ones_like(before),
    ]
    # Within soft tissue, so that a method that clips is still linear.
    soft = (before > _SOFT_TISSUE_HU[0]) & (before < _SOFT_TISSUE_HU[1])
    return float(np.linalg.lstsq(np.stack(terms, axis=-1)[soft], after[soft])[0][0])


def _odd_gain(before: Image, after: Image) -> float | None:
    """How the output follows the input from fat to muscle, away from bone and air, if that is not one to one."""
    soft = (before > _SOFT_TISSUE_HU[0]) & (before < _SOFT_TISSUE_HU[1])
    soft = np.stack([cv2.erode(each.view(np.uint8), np.ones((3, 3), np.uint8)) for each in soft]) > 0
    if not soft.any() or before[soft].std() < _LEAST_SOFT_SD_HU:
        return None
    gain = float(after[soft].std() / before[soft].std())
    return None if _USUAL_GAINS[0] < gain < _USUAL_GAINS[1] else gain
