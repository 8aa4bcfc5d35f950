"""Finding a spike: one bad sample of k-space, which lays even stripes over a whole slice.

The stripes are one lone point in the slice's spectrum. Ringing from a straight edge is a ridge there, and a
phantom's grid is a row of harmonics, so a point counts only if nothing like it lies on its line from the centre.
"""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from reconiq.measures.common.frequencies import half_spectrum
from reconiq.measures.mr.scan import MrScan
from reconiq.report import Sighting
from reconiq.volume import FloatArray, Image, Mask

_SIDE_PIXELS = 128  # The stripes are everywhere, so only a square of this size is searched.
_LOWEST_PER_PIXEL = 0.05  # Wider stripes cannot be told from anatomy.
_CANDIDATE_RATIO = (
    4.2  # A point is looked at closely if it is this many times the mean of the 11 × 11 around it.
)
_PEAK_BINS, _AROUND_BINS = 2.5, 7  # The radius of a peak, and the half-width of its surroundings.
_OVER_MEDIAN = 7.5  # A spike is this many times the median of its surroundings,
_OVER_RIVALS = 2.3  # and this many times any point in them, or on its line from the centre.
_OVER_HARMONICS = 1.3  # Before edges are weighted down, it also exceeds the lower frequencies on that line.
# Ringing and the ripples of acceleration run along an axis. Stripes that do so must be this share of all detail.
_LEAST_SHARE_ON_AXIS = 0.2
_MOST_OVER_DARK = 2.5  # A spike's amplitude is at most 1 times the darkest level; the rest is a margin.


class Stripes(NamedTuple):
    """A wave with this (row, column) frequency in cycles per pixel, which is this share of the image's detail.

    added: False if the stripes are the object's own, as cardiac tags are.
    """

    share: float
    frequency: FloatArray
    added: bool


def sighting(scan: MrScan, found: dict[int, Stripes]) -> Sighting | None:
    """The spike, if any, given the stripes in each slice that has them."""
    if not (found := {index: each for index, each in found.items() if each.added}):
        return None
    survey = scan.survey
    index = max(found, key=lambda each: (each in survey.occupied, found[each].share))
    shape, clearest = np.array(survey.pose.view(survey.image(index)).shape), found[index]
    normal = clearest.frequency / np.hypot(*clearest.frequency)
    along, apart = shape.min() / 8 * normal[::-1] * [1, -1], shape.min() / 5 * normal
    ends = np.array([shape / 2 + step * apart + end * along for step in (-1, 0, 1) for end in (-1, 1)])
    return Sighting(sorted(found), scan.sites(index, ends))


def stripes_in(image: Image) -> Stripes | None:
    """The strongest wave in a slice, if it stands alone in the spectrum."""
    square = _brightest_square(image)
    detail = square - cv2.blur(square, (5, 5))
    # Edges are weighted down, because faint stripes show best where the tissue is even.
    activity = cv2.blur(np.abs(detail), (5, 5))
    evened = detail / (activity + np.float32(0.2 * cv2.mean(activity)[0] + 1e-30))
    spectrum = np.abs(half_spectrum(evened))
    spectrum *= (spectrum > _CANDIDATE_RATIO * cv2.blur(spectrum, (11, 11))) & _searched(square.shape)
    row, column = np.unravel_index(spectrum.argmax(), spectrum.shape)
    if not spectrum[row, column]:
        return None
    frequency = np.array([np.fft.fftfreq(square.shape[0])[row], column / square.shape[1]])
    if not (share := _share_if_alone(evened, detail, frequency)):
        return None
    kept = 1 - np.prod(
        np.sinc(5 * frequency) / np.sinc(frequency)
    )  # the share of this wave that is in `detail`
    amplitude = 2 * abs(half_spectrum(detail)[row, column]) / detail.size / kept
    own = _spares_the_dark(image, amplitude) or _is_grid(evened, frequency)
    return Stripes(share, frequency, added=not own)


def _is_grid(evened: Image, frequency: FloatArray) -> bool:
    """Whether like stripes cross these at right angles, as in a phantom's grid too fine to keep its harmonics."""
    side = min(evened.shape)
    fine = _padded_spectrum(evened[:side, :side])
    point = np.rint(frequency * 2 * side).astype(int)
    peak, crossing = (_at(fine, each + _offsets(2)).max() for each in (point, point[::-1] * [1, -1]))
    return bool(peak <= _OVER_RIVALS * crossing)


def _spares_the_dark(image: Image, amplitude: float) -> bool:
    """Whether part of the image is far darker than these stripes are deep.

    A spike adds its signal everywhere, even to air. Cardiac tags and a phantom's bars only take signal away.
    """
    unmasked = cv2.erode((image != 0).view(np.uint8), np.ones((7, 7), np.uint8)).view(bool)
    levels = cv2.blur(np.abs(image), (5, 5))[unmasked][::7]
    return bool(len(levels) and amplitude > _MOST_OVER_DARK * np.quantile(levels, 0.01))


def _brightest_square(image: Image) -> Image:
    """The part of the image around the centre of its signal."""
    step = max(1, min(image.shape) // 32)
    coarse = image[::step, ::step]
    moments = cv2.moments(np.ascontiguousarray(coarse - coarse.min()))
    centre = (round(step * moments[name] / (moments["m00"] or 1)) for name in ("m01", "m10"))
    top, left = (
        max(0, min(middle - _SIDE_PIXELS // 2, side - _SIDE_PIXELS))
        for middle, side in zip(centre, image.shape, strict=True)
    )
    return np.ascontiguousarray(image[top : top + _SIDE_PIXELS, left : left + _SIDE_PIXELS])


@functools.lru_cache(maxsize=8)
def _searched(shape: tuple[int, int]) -> Mask:
    return np.asarray(
        np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])) >= _LOWEST_PER_PIXEL
    )


def _share_if_alone(evened: Image, detail: Image, frequency: FloatArray) -> float:
    """The share of the detail that a wave of about this frequency makes up, or 0 unless it stands alone."""
    # Padding samples the spectrum twice as finely, so that no peak falls between bins.
    side = 2 * min(evened.shape)
    evened, detail = evened[: side // 2, : side // 2], detail[: side // 2, : side // 2]
    fine, point = _padded_spectrum(evened), np.rint(frequency * side).astype(int)
    near = point + _offsets(2)
    point = near[_at(fine, near).argmax()]
    peak, offsets = _at(fine, point), _offsets(2 * _AROUND_BINS)
    around = _at(fine, point + offsets[_apart(point + offsets, point, side)])
    share = float(peak / (np.abs(evened).sum() + 1e-30))
    if np.abs(point).min() <= 2 and share < _LEAST_SHARE_ON_AXIS:
        return 0
    if peak <= max(_OVER_MEDIAN * np.median(around), _OVER_RIVALS * around.max()):
        return 0
    radius = np.hypot(*point)
    ray = np.rint(np.arange(0.3 * radius, 1.5 * radius)[:, None] * point / radius).astype(int)
    ray = ray[_apart(ray, point, side)]
    if peak <= _OVER_RIVALS * _at(fine, ray).max(initial=0):
        return 0
    plain, lower = _padded_spectrum(detail), ray[np.hypot(*ray.T) < radius]
    return share if _at(plain, point) > _OVER_HARMONICS * _at(plain, lower).max(initial=0) else 0


def _padded_spectrum(square: Image) -> Image:
    side = 2 * len(square)
    # NumPy keeps to single precision, which is far faster, only if it scales the result.
    return np.asarray(np.abs(np.fft.fft2(square, (side, side), norm="forward")) * side**2)


def _offsets(reach: int) -> np.ndarray:
    """Every (row, column) step of up to `reach` bins."""
    return np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach


def _at(spectrum: Image, points: np.ndarray) -> Image:
    return spectrum[points[..., 0] % len(spectrum), points[..., 1] % len(spectrum)]


def _apart(points: np.ndarray, peak: np.ndarray, side: int) -> Mask:
    """Which points of a padded spectrum are clear of a peak and of its mirror image."""
    steps = (np.array([points - peak, points + peak]) + side // 2) % side - side // 2
    return np.asarray((np.hypot(steps[..., 0], steps[..., 1]) > 2 * _PEAK_BINS).all(axis=0))
