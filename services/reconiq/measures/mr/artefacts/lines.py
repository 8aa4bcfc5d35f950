"""Finding a zipper: a line of noise that crosses the whole image.

Interference at one radio frequency lands at one place along the readout, and is spread all along the
phase-encoding direction. Anatomy also has straight lines, but they are smooth along their length, or short.
"""

import functools
import math

import cv2
import numpy as np

from reconiq.measures.mr.scan import MrScan
from reconiq.report import Sighting
from reconiq.volume import Image

_PARTS = 8  # A line is judged in this many parts.
_FEWEST_PARTS = 3  # So many of them must lie outside any mask, with something on both sides.
_GAPS = (
    2,
    5,
)  # A line is compared with those this many pixels to each side, so it may be up to 7 pixels wide.
_MOST_PART_RATIO = 3.0  # No part counts for more, so that a few very rough ones cannot carry the line.
_LEAST_RATIO = 1.7  # A line is a zipper if it is this many times as rough as its neighbours in one slice,
_LEAST_LASTING_RATIO = 1.4  # or this many times in half the slices of a long series.
_USUAL_SIDE = 120  # Shorter lines scatter more, so the limit for one slice is raised for them.
_BORDER_SHARE = 0.03  # Distortion correction leaves a ragged edge in this share of the lines at each side.
_LEAST_TRACE_RATIO = 1.2  # A lasting zipper is then listed for each slice in which it reaches this ratio.
# A row of rods in a phantom is rough only in places. By chance, a pixel is rougher than both neighbours once in three.
_LEAST_UNBROKEN_SHARE, _CONFIRMING_SLICES = 0.55, 5
_LEAST_EVENNESS = 0.62  # The median of the detail along a line, over its mean. Noise gives 0.85.
_LEAST_FLANKED_SHARE = 0.25  # So much of a line must have neighbours that are not masked.


def sighting(scan: MrScan, ratios: Image) -> Sighting | None:
    """The zipper, if any, given the `line_ratios` of the survey's readable slices."""
    survey = scan.survey
    alone = _LEAST_RATIO * max(1, _USUAL_SIDE / min(scan.volume.shape[1:])) ** 0.5
    named = ratios > alone
    occupied = ratios[np.isin(survey.indices, survey.occupied)]
    least = max(_LEAST_LASTING_RATIO, 1 + (alone - 1) / len(occupied) ** 0.5)
    named |= (2 * (occupied > least).sum(axis=0) > len(occupied)) & (ratios > _LEAST_TRACE_RATIO)
    for line in np.flatnonzero(named.any(axis=0)).tolist():
        clearest = np.argsort(-ratios[:, line])[: min(named[:, line].sum(), _CONFIRMING_SLICES)]
        shares = [_unbroken_share(scan, survey.indices[place], line) for place in clearest]
        named[:, line] &= np.mean(shares) > _LEAST_UNBROKEN_SHARE
    if not named.any():
        return None
    # A slice with the patient in it makes the better picture.
    shown = np.isin(survey.indices, survey.occupied)[:, None] + 0.01
    place, line = np.unravel_index((ratios * named * shown).argmax(), ratios.shape)
    index = survey.indices[place]
    rows, columns = survey.pose.view(survey.image(index)).shape
    is_row, margin = line < rows, max(rows, columns) / 50
    middle, length = (line, columns) if is_row else (line - rows, rows)
    ends = np.array([(middle + side, end) for side in (-margin, margin) for end in (0, length - 1)])
    slices = sorted(np.compress(named.any(axis=1), survey.indices).tolist())
    return Sighting(slices, scan.sites(index, ends if is_row else ends[:, ::-1]))


def line_ratios(slices: list[tuple[Image, Image]]) -> Image:
    """How far each line stands out, given each slice's `roughness`, as (slice, line) with the rows first."""
    return np.concatenate([_ratios(np.stack(rough, axis=1)) for rough in zip(*slices, strict=True)], axis=1)


def _unbroken_share(scan: MrScan, index: int, line: int) -> float:
    """The share of a line's pixels that are rougher than both neighbours, or 0 if it is mostly masked or uneven."""
    image = scan.survey.pose.view(scan.survey.image(index))
    image, line = (image, line) if line < len(image) else (image.T, line - len(image))
    first = max(0, line - max(_GAPS) - 1)
    detail, line = _detail(np.ascontiguousarray(image[first : line + max(_GAPS) + 2])), line - first
    shares = [0.0]
    for gap in (gap for gap in _GAPS if gap <= line < len(detail) - gap):
        beside = detail[[line - gap, line + gap]]
        flanked = beside.min(axis=0) > 0
        along = detail[line, flanked]
        if flanked.mean() >= _LEAST_FLANKED_SHARE and np.median(along) > _LEAST_EVENNESS * along.mean():
            shares.append(float((along > beside.max(axis=0)[flanked]).mean()))
    return max(shares)


def _detail(image: Image) -> Image:
    """The size of the second difference in both directions, which leaves little of anatomy or a straight edge."""
    return np.abs(cv2.Sobel(image, cv2.CV_32F, 2, 2, ksize=3))


def roughness(image: Image) -> tuple[Image, Image]:
    """The mean size of the finest detail in each row, and in each column, as (part, line) arrays."""
    detail = _detail(image)
    return _averaging(image.shape[1]) @ detail.T, _averaging(image.shape[0]) @ detail


@functools.lru_cache(maxsize=8)
def _averaging(length: int) -> Image:
    """The (part, pixel) matrix that averages each part of a line."""
    member = np.arange(length) * _PARTS // length == np.arange(_PARTS)[:, None]
    return np.asarray(member / member.sum(axis=1, keepdims=True), np.float32)


def _ratios(rough: Image) -> Image:
    """How many times rougher each (slice, line) is than both its neighbours, from (part, slice, line) roughness.

    The ratio is the geometric mean of two: that of the mean part, and that of the second least part.
    """
    best = np.zeros_like(rough[0])
    # Without a floor, a few stray pixels in a masked background would be infinitely rougher than their neighbours.
    usual = rough.mean(axis=(0, 2))[:, None]
    floor = 0.2 * usual + np.float32(1e-30)
    for gap in _GAPS:
        line, before, after = rough[..., gap:-gap], rough[..., : -2 * gap], rough[..., 2 * gap :]
        beside = np.maximum(before, after)
        masked = line + beside == 0
        parts = (line + floor) / (beside + floor)
        counted = (~masked).sum(axis=0, dtype=np.float32).clip(min=1)
        mean = np.exp(np.log(np.minimum(parts, _MOST_PART_RATIO)).sum(axis=0) / counted)
        least = second = np.full_like(mean, 1e6)
        for part in np.where(masked, least, parts):
            least, second = np.minimum(least, part), np.minimum(second, np.maximum(least, part))
        flanked = (np.minimum(before, after) > 0).sum(axis=0) >= _FEWEST_PARTS
        best[:, gap:-gap] = np.maximum(best[:, gap:-gap], np.sqrt(mean * second) * flanked)
    border = math.ceil(_BORDER_SHARE * best.shape[1])
    best[:, :border] = best[:, -border:] = 0
    # Ringing beside a mask's straight edge stands out from the air, but is far smoother than the slice as a whole.
    return np.asarray(best * (rough.mean(axis=0) > 0.5 * usual), np.float32)
