"""Denoisers that work on neighbourhoods of pixels.

Each takes a (row, column) image in HU, a threshold in HU below which it treats a difference as noise, and a
size from 0 to 1 that sets how far it reaches. Their constants only spread the bank over what scanners may do.
"""

import cv2
import numpy as np
from skimage.restoration import denoise_tv_chambolle

from reconiq.volume import Image

_OFFSET_HU = 1400  # OpenCV's non-local means needs unsigned values.


def blurred(hu: Image, sigma: float) -> Image:
    """A Gaussian blur whose σ is in pixels."""
    return np.asarray(cv2.GaussianBlur(hu, (0, 0), sigma), np.float32)


def _box(hu: Image, side: int) -> Image:
    return np.asarray(cv2.blur(hu, (side, side)), np.float32)


def _odd(size: float, least: int, most: int) -> int:
    return least + 2 * round(size * (most - least) / 2)


def gaussian(hu: Image, threshold_hu: float, size: float) -> Image:
    """A linear blur, as a softer kernel gives."""
    return blurred(hu, 0.4 + 1.2 * size)


def sharpened(hu: Image, threshold_hu: float, size: float) -> Image:
    """A linear unsharp mask, as a sharper kernel gives."""
    return hu + (0.3 + size) * (hu - blurred(hu, 1.2))


def bilateral(hu: Image, threshold_hu: float, size: float) -> Image:
    return np.asarray(cv2.bilateralFilter(hu, _odd(size, 5, 15), 2 * threshold_hu, 1 + 3 * size), np.float32)


def median(hu: Image, threshold_hu: float, size: float) -> Image:
    for _ in range(1 + int(2.5 * size)):
        hu = np.asarray(cv2.medianBlur(hu, 3 if size < 0.3 else 5), np.float32)
    return hu


def non_local_means(hu: Image, threshold_hu: float, size: float) -> Image:
    stored = (hu + _OFFSET_HU).clip(0, 6000).round().astype(np.uint16)
    search = _odd(size, 7, 15)
    return np.float32(-_OFFSET_HU) + cv2.fastNlMeansDenoising(
        stored, [threshold_hu], None, 3 if search % 4 == 3 else 5, search, cv2.NORM_L1
    ).astype(np.float32)


def total_variation(hu: Image, threshold_hu: float, size: float) -> Image:
    return np.asarray(denoise_tv_chambolle(hu, threshold_hu, max_num_iter=int(15 + 40 * size)), np.float32)


def diffusion(hu: Image, threshold_hu: float, size: float) -> Image:
    """Anisotropic diffusion, whose conductance falls as the step between two pixels grows."""
    hu = hu.copy()
    for _ in range(int(3 + 25 * size)):
        for image in (hu, hu.T):
            step = np.diff(image, axis=0)
            flow = 0.2 * step / (1 + (step / (0.8 * threshold_hu)) ** 2) ** (1 + (size > 0.5))
            image[:-1] += flow
            image[1:] -= flow
    return hu


def adaptive_wiener(hu: Image, threshold_hu: float, size: float) -> Image:
    """Shrink each pixel towards its local mean, by the share of the local variance that noise explains."""
    side = _odd(size, 3, 13)
    mean = _box(hu, side)
    variance = _box(hu * hu, side) - mean * mean
    return mean + (hu - mean) * (1 - threshold_hu**2 / np.maximum(variance, threshold_hu**2))


def guided(hu: Image, threshold_hu: float, size: float) -> Image:
    """The guided filter, with the image as its own guide."""
    side = _odd(size, 3, 11)
    mean = _box(hu, side)
    variance = np.maximum(_box(hu * hu, side) - mean * mean, 0)
    slope: Image = np.divide(variance, variance + (1.5 * threshold_hu) ** 2, dtype=np.float32)
    return _box(slope, side) * hu + _box((1 - slope) * mean, side)


def kuwahara(hu: Image, threshold_hu: float, size: float) -> Image:
    """Average the four squares that have the pixel at a corner, with most weight on the most even one."""
    side = _odd(size, 3, 7)
    mean = _box(hu, side)
    weight = (np.maximum(_box(hu * hu, side) - mean * mean, 0) / threshold_hu**2 + 0.1) ** -2
    shifts = [(down, right) for down in (-(side // 2), side // 2) for right in (-(side // 2), side // 2)]
    total, weights = (
        sum(np.roll(each, shift, (0, 1)) for shift in shifts) for each in (weight * mean, weight)
    )
    return np.asarray(total / weights, np.float32)


def morphological(hu: Image, threshold_hu: float, size: float) -> Image:
    """Open and close the image, but move no pixel by more than twice the threshold."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_odd(size, 3, 9),) * 2)
    both = (cv2.MORPH_OPEN, cv2.MORPH_CLOSE)
    smooth = [cv2.morphologyEx(cv2.morphologyEx(hu, a, disc), b, disc) for a, b in (both, both[::-1])]
    return hu + np.clip((smooth[0] + smooth[1]) / 2 - hu, -2 * threshold_hu, 2 * threshold_hu)


def flat_smoother(hu: Image, threshold_hu: float, size: float) -> Image:
    """Blur the image wherever a map of its edges shows none."""
    guide = blurred(hu, 1.5)
    edge = blurred(np.hypot(*np.gradient(guide)), 1 + size)
    flat = np.exp(-((edge / (0.35 * threshold_hu)) ** 2))
    return hu + flat * (blurred(hu, 1.2 + 4 * size) - hu)


def blob_eraser(hu: Image, threshold_hu: float, size: float) -> Image:
    """Remove whatever is faint and of a lesion's size, and leave much of the fine noise, so it looks natural."""
    inner = blurred(hu, 1.1 + 1.2 * size)
    blobs = inner - blurred(hu, 4 + 5 * size)
    strongest = cv2.dilate(np.abs(blobs), np.ones((_odd(size, 3, 7),) * 2, np.uint8))
    faint = 1 / (1 + (strongest / (1.3 * threshold_hu)) ** 6)
    fine_share = 0.7 * (7 * size % 1)  # The remainder varies this apart from the reach.
    return hu - faint * (blobs + fine_share * (hu - inner))
