"""Calling the user's functions, and checking what they give back."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from reconiq.errors import InvalidInput
from reconiq.volume import Image, Modality

Method = Callable[[Any], Any]

_LARGEST_VALUE = 1e15  # The square of a pixel value must still fit in float32.
_LEAST_RANDOM_SHARE = (
    1e-4  # Two runs that differ by less than this share of the image's SD differ by rounding.
)
_COARSE_BLUR_PIXELS = 3.0
_LEAST_CORRELATION = 0.5
_HU_SLOPES = (0.02, 5.0)  # Output that follows HU more weakly or strongly than this is in some other unit.
_AIR_HU = -500
_NARROWEST_WINDOW_HU, _LARGEST_SHIFT_HU = 30, 4
_FURTHEST_SHIFT_PIXELS = 1.5


def called(name: str, method: Method, given: Any) -> Any:
    """The function's result. Whatever it raises becomes the cause of an `InvalidInput` that names it."""
    try:
        return method(given)
    except Exception as error:
        raise InvalidInput(
            f"{name} raised {type(error).__name__} on a {given.dtype} array of shape {given.shape}: {error}"
        ) from error


def checked_images(name: str, output: Any, shape: tuple[int, ...] | None = None) -> Image:
    """A copy of the output as finite float32 images. Complex images are taken by their magnitude."""
    try:
        images = np.asarray(output)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidInput(f"{name} must return a NumPy array, or what converts to one: {error}") from error
    if images.dtype.kind not in "iufc":
        found = f"an array of {images.dtype}" if isinstance(output, np.ndarray) else type(output).__name__
        raise InvalidInput(f"{name} must return an array of numbers, but returned {found}")
    if images.shape != shape and (shape or images.ndim != 3):
        raise InvalidInput(
            f"{name} returned the shape {images.shape}, but must return (slice, row, column)"
            + (f" on the scan's own grid, which is {shape}" if shape else "")
        )
    images = np.abs(images) if images.dtype.kind == "c" else images
    if not (float(images.min()) > -_LARGEST_VALUE and float(images.max()) < _LARGEST_VALUE):
        count = np.count_nonzero(~(np.abs(images.astype(float)) < _LARGEST_VALUE))
        raise InvalidInput(f"{name} returned NaN or infinite values in {count:,} of {images.size:,} voxels")
    return np.array(images, np.float32, order="C")


def check_same_picture(name: str, output: Image, original: Image, modality: Modality) -> None:
    """Raise `InvalidInput` if the output is turned, moved or in another unit, and so would seem to lose lesions."""
    after, before = (_coarse(each) for each in (output, original))
    likeness = _correlation(after, before)
    turns = {
        "upside down": after[:, ::-1],
        "mirrored": after[:, :, ::-1],
        "turned by 180°": after[:, ::-1, ::-1],
        "in the reverse order of slices": after[::-1],
    } | ({"transposed": after.swapaxes(1, 2)} if after.shape[1] == after.shape[2] else {})
    for words, turned in turns.items():
        # The turn must explain most of what the output as it stands leaves unexplained.
        if 1 - _correlation(turned, before) < (1 - likeness) / 4 - 1e-7:
            raise InvalidInput(f"{name} returned the images {words}; they must lie as the input does")
    if before.std() < original.std() / 2:
        return  # A uniform scan has no anatomy to compare.
    if likeness < _LEAST_CORRELATION:
        raise InvalidInput(f"{name} returned images that do not show the scan (correlation {likeness:.2f})")
    slope = likeness * float(after.std() / before.std())
    if modality is Modality.CT and not _HU_SLOPES[0] < slope < _HU_SLOPES[1]:
        raise InvalidInput(f"{name} must return HU, but its output changes by {slope:.2g} for each HU")
    if modality is Modality.CT and _is_for_display(output, original):
        raise InvalidInput(
            f"{name} must return HU, but its output lies between 0 and 255, as a display's does"
        )
    if (shift := _shift_pixels(output, original)) > _FURTHEST_SHIFT_PIXELS:
        raise InvalidInput(f"{name} moved the images by {shift:.0f} pixels; they must lie as the input does")


def _is_for_display(output: Image, original: Image) -> bool:
    """Whether CT came back as grey levels. HU that were cut to a brain window lie between 0 and 255 too."""
    low, high = float(output.min()), float(output.max())
    if original.min() >= _AIR_HU or low < 0 or high > 255:
        return False
    change = output - original.clip(low, high)
    within = change[(original > low) & (original < high)]
    if high - low < _NARROWEST_WINDOW_HU or not within.size:
        return True
    return bool(max(abs(np.median(within)), abs(change.mean())) > _LARGEST_SHIFT_HU)


def differ(first: Image, second: Image) -> bool:
    """Whether two outputs for one input differ by more than rounding."""
    return bool((first - second).std() > _LEAST_RANDOM_SHARE * first.std())


def _coarse(images: Image) -> Image:
    blurred = np.array([cv2.GaussianBlur(image, (0, 0), _COARSE_BLUR_PIXELS) for image in images])
    return np.asarray(blurred - blurred.mean(dtype=float).astype(np.float32))


def _correlation(first: Image, second: Image) -> float:
    def dot(one: Image, other: Image) -> float:
        return float(np.einsum("ijk,ijk->", one, other, dtype=float))

    return dot(first, second) / max((dot(first, first) * dot(second, second)) ** 0.5, 1e-300)


def _shift_pixels(output: Image, original: Image) -> float:
    """How far the middle slice was moved, from the peak of the correlation of its edges."""
    after, before = (
        np.fft.rfft2(cv2.Laplacian(cv2.GaussianBlur(each[len(each) // 2], (0, 0), 1.5), cv2.CV_32F))
        for each in (output, original)
    )
    shape = original.shape[1:]
    peak = np.array(np.unravel_index(np.fft.irfft2(after * before.conj(), shape).argmax(), shape))
    return float(np.hypot(*np.minimum(peak, shape - peak)))
