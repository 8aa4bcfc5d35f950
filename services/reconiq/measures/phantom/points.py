"""The modulation transfer function (MTF) from the image of a thin wire or a small bead.

The image of such a point is the point spread function. Its Hankel transform is the MTF, averaged over all
directions. The limits here are our own choice.
"""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.phantom.discs import Surround, surround
from reconiq.measures.phantom.falloff import Falloff, frequencies_per_mm, taper
from reconiq.volume import FloatArray, Image

_LEAST_PEAK_HU, _LEAST_PEAK_SDS = 100, 15
_WIDEST_MM = 2.5  # A spot that is wider at half its height may be a pin, such as the Catphan's of 3 mm.
_MOST_ELONGATION = 1.4  # A longer spot is a ramp, or two beads.
_REACH_WIDTHS, _LEAST_REACH_MM = 3, 3.5  # The window reaches this many widths, to take in a kernel's ringing.
_BACKGROUND_RATIO = 1.4  # The background is a ring from the window's reach to this multiple of it.
_MOST_CANDIDATES = 24  # in each slice
_BLANKS, _BLANK_DIRECTIONS = 6, 10
_CEILING_HU, _NEAR_CEILING_HU = 3071, 3000  # Scanners filter after they clip, so a clipped peak may be lower.
_LIKE_WIDTH_RATIO = 1.2  # A spot that is this much wider than most is a larger object.
_RING_MM = 0.01


class Point(NamedTuple):
    """A wire or bead in the slice with this index. `width_mm` is its full width at half its height."""

    slice: int
    centre_mm: FloatArray
    width_mm: float


class PointSpread(NamedTuple):
    mtf: Falloff
    points: list[Point]


def measure_points(
    slices: dict[int, Image], pixel_mm: tuple[float, float], spots: list[Point]
) -> PointSpread:
    """The MTF of those of these wires and beads that are not clipped. The slices are keyed by their index."""
    highest_hu = max((float(image.max()) for image in slices.values()), default=0)
    points = [spot for spot in spots if not _is_clipped(slices[spot.slice], pixel_mm, spot, highest_hu)]
    if not points:
        clipped = (
            "the wire or bead is clipped at the top of the CT scale; use the extended scale or thicker slices"
        )
        raise Unmeasurable(clipped)
    width_mm = float(np.quantile([point.width_mm for point in points], 0.25))
    points = [point for point in points if point.width_mm <= _LIKE_WIDTH_RATIO * width_mm]
    reach_mm = _reach_mm(width_mm)
    # The same window is laid on blank places near each point, to see what the noise alone would add.
    rings = sum(
        np.array(
            [_rings(near, reach_mm) for near in _with_blanks(slices[point.slice], pixel_mm, point, reach_mm)]
        )
        for point in points
    )
    frequency_per_mm = frequencies_per_mm(pixel_mm)
    phases = 2 * np.pi * np.outer(np.arange(np.shape(rings)[1]) * _RING_MM, frequency_per_mm)
    signal, *blanks = rings @ np.interp(phases, *_bessel_table())
    if signal[0] <= 0:
        raise Unmeasurable("the wire or bead is lost in its background")
    replicates = signal + np.array(blanks) / np.sqrt(_BLANKS - 1)
    return PointSpread(Falloff(frequency_per_mm, signal / signal[0], replicates / replicates[:, :1]), points)


def _reach_mm(width_mm: float) -> float:
    return max(_REACH_WIDTHS * width_mm, _LEAST_REACH_MM)


def find_points(index: int, image: Image, pixel_mm: tuple[float, float]) -> list[Point]:
    """The brightest small spots that have nothing else round them."""
    window = np.ones([2 * round(_WIDEST_MM / size) + 1 for size in pixel_mm], np.uint8)
    # Opening removes whatever is smaller than its window, and so leaves the background.
    height = cv2.morphologyEx(image, cv2.MORPH_TOPHAT, window)
    peaks = np.argwhere((image == cv2.dilate(image, window)) & (height > _LEAST_PEAK_HU))
    spots: list[Point] = []
    for peak in peaks[np.argsort(-height[tuple(peaks.T)], kind="stable")[:_MOST_CANDIDATES]]:
        is_new = all(np.hypot(*(peak * pixel_mm - each.centre_mm)) > _WIDEST_MM for each in spots)
        if is_new and (spot := _spot(index, image, pixel_mm, peak * pixel_mm)):
            spots.append(spot)
    return spots


def _spot(index: int, image: Image, pixel_mm: tuple[float, float], peak_mm: FloatArray) -> Point | None:
    near = surround([image], pixel_mm, peak_mm[None], _BACKGROUND_RATIO * _reach_mm(_WIDEST_MM))
    distance_mm = near.distance_mm
    around = near.hu[(distance_mm > _WIDEST_MM * 1.2) & (distance_mm < _WIDEST_MM * 2.4)]
    if not len(around):
        return None
    hu = near.hu - np.median(around)
    peak_hu, noise_hu = hu[distance_mm.argmin()], 1.48 * np.median(abs(around - np.median(around)))
    if peak_hu < max(_LEAST_PEAK_HU, _LEAST_PEAK_SDS * noise_hu):
        return None
    # The part of a Gaussian spot above a fifth of its height has a variance of 0.459 of the whole spot's.
    weights = np.maximum(hu - peak_hu / 5, 0) * (distance_mm < _WIDEST_MM * 1.2)
    shift_mm = weights @ near.offsets_mm / weights.sum()
    offsets_mm = near.offsets_mm - shift_mm
    variances = (
        np.linalg.eigvalsh((offsets_mm.T * weights) @ offsets_mm / weights.sum()) + max(pixel_mm) ** 2 / 24
    )
    width_mm = float(2.355 * np.sqrt(variances.mean() / 0.459))
    if width_mm > _WIDEST_MM or variances[1] > _MOST_ELONGATION**2 * variances[0]:
        return None
    outer_mm, centre_mm = _BACKGROUND_RATIO * _reach_mm(width_mm), peak_mm + shift_mm
    if (centre_mm < outer_mm).any() or (centre_mm + outer_mm > np.multiply(image.shape, pixel_mm)).any():
        return None
    # A kernel's ringing is the same in every direction, and a neighbour or an edge is not.
    distance_mm = np.hypot(*offsets_mm.T)
    skirt = (distance_mm > 1.5 * width_mm) & (distance_mm < outer_mm)
    rings = (distance_mm[skirt] / max(pixel_mm)).astype(np.intp)
    uneven_hu = hu[skirt] - (np.bincount(rings, hu[skirt]) / np.maximum(np.bincount(rings), 1))[rings]
    is_alone = abs(uneven_hu).max(initial=0) < 4.5 * noise_hu + 0.04 * peak_hu
    return Point(index, centre_mm, width_mm) if is_alone else None


def _is_clipped(image: Image, pixel_mm: tuple[float, float], point: Point, highest_hu: float) -> bool:
    top = surround([image], pixel_mm, point.centre_mm[None], max(point.width_mm, *pixel_mm)).hu
    # Four pixels tie only if the point lies exactly between them, and has no noise.
    return bool(
        _NEAR_CEILING_HU < top.max() <= highest_hu <= _CEILING_HU + 1 or (top == highest_hu).sum() > 4
    )


def _with_blanks(
    image: Image, pixel_mm: tuple[float, float], point: Point, reach_mm: float
) -> list[Surround]:
    """The point's pixels, and then those of the plainest places round it that lie within the image."""
    outer_mm = _BACKGROUND_RATIO * reach_mm
    angles = np.linspace(0, 2 * np.pi, _BLANK_DIRECTIONS, endpoint=False)
    places_mm = point.centre_mm + (reach_mm + outer_mm) * np.c_[np.sin(angles), np.cos(angles)]
    places_mm = places_mm.clip(outer_mm, np.multiply(image.shape, pixel_mm) - outer_mm)
    own, *blanks = (
        surround([image], pixel_mm, place[None], outer_mm) for place in (point.centre_mm, *places_mm)
    )
    return [own, *sorted(blanks, key=lambda blank: np.ptp(blank.hu))[:_BLANKS]]


def _rings(near: Surround, reach_mm: float) -> FloatArray:
    """The windowed CT numbers above the background, summed in thin rings."""
    distance_mm = near.distance_mm
    within = distance_mm <= reach_mm
    above_hu = (near.hu[within] - near.hu[~within].mean()) * taper(distance_mm[within] / reach_mm)
    rings = np.rint(distance_mm[within] / _RING_MM).astype(np.intp)
    return np.bincount(rings, above_hu, round(reach_mm / _RING_MM) + 1).astype(np.float64)


@functools.cache
def _bessel_table() -> tuple[FloatArray, FloatArray]:
    """The Bessel function J₀, which is the mean of cos(x sin θ)."""
    x = np.arange(0, 240, 0.05)
    return x, np.cos(np.outer(x, np.sin((np.arange(80) + 0.5) * np.pi / 160))).mean(axis=1)
