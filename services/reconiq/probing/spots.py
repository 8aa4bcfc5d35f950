"""The places in one slice where a method's change stands out, at each of several sizes."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from reconiq.volume import Image, Mask

FLAGGED_FROM = 6.0
"""The least score of a place that is reported."""

# These limits were chosen on the tuning scans of `benchmarks.invented`.
_HABIT_SHARE = 0.8  # of the change that the method exceeds in a twentieth of the slice
_LEAST_SPREAD = 0.12  # of the input's noise: a change that is much fainter than the noise cannot be seen
_MOST_SPREAD = 2.0  # of the input's noise: a method that changes much everywhere is not excused by that
_EDGE_SHARE = 0.015  # of the anatomy's contrast nearby, by which a method may miss an edge
_REAL_FROM = 4.0  # what is removed must have stood this many SDs above the noise, or it may have been noise
_BANDS = (
    (0, 1.0),
    (0, 1.6),
    (1, 1.25),
    (1, 2.0),
    (2, 1.6),
)  # halvings of the image, and then an SD in its pixels
_SURROUND = 2.0  # a band is a Gaussian less another that is this many times as wide
_MOST_CANDIDATES = 300  # in each band of a slice


@dataclass(frozen=True)
class Spot:
    """A peak of the change in the band of this SD. `response` is its height, and `score` that over the spread."""

    score: float
    row: int
    column: int
    sd_pixels: float
    response: float


def spots(layers: Image, inside: Mask) -> list[Spot]:
    """The changes that stand out. `layers` are the input, the output and what no linear filter explains."""
    return _distinct([*_candidates(layers, inside)], layers[2])


def _candidates(layers: Image, inside: Mask) -> Iterator[Spot]:
    """The places that score enough in any band."""
    pyramid, noise, finer_sd = [list(layers)], np.inf, 0.0
    for halvings, sd in _BANDS:
        if halvings == len(pyramid):
            pyramid.append([cv2.pyrDown(layer) for layer in pyramid[-1]])
        step = 2**halvings
        given, got, rest = (_band(layer, sd) for layer in pyramid[halvings])
        if not (within := inside[::step, ::step]).any():
            break
        # The coarse bands hold more anatomy than noise, so there the noise is taken to fall as white noise does.
        expected = noise * finer_sd / (sd * step) if halvings else np.inf
        noise, finer_sd = min(_noise(given, within, sd), expected), sd * step
        # The change is the smaller of the two departures, from the input and from the linear filter, if they agree.
        moved = got - given
        change = np.minimum(abs(rest), abs(moved)) * (rest * moved > 0)
        # A band also answers beside a structure, where nothing has changed.
        level = cv2.GaussianBlur(pyramid[halvings][2], (0, 0), sd)
        change = np.minimum(change, np.maximum(level * np.sign(rest), 0))
        habit = float(np.percentile(change[within][::3], 95))
        least = min(max(_LEAST_SPREAD * noise, _HABIT_SHARE * habit), _MOST_SPREAD * noise)
        reach = np.ones((2 * round(2 * sd) + 1,) * 2, np.uint8)
        is_peak = (change > FLAGGED_FROM * least) & (change == cv2.dilate(change, reach))
        peaks = np.flatnonzero(is_peak & within)
        peaks = peaks[np.argsort(-change.flat[peaks])[:_MOST_CANDIDATES]]
        at = rows, columns = np.unravel_index(peaks, change.shape)

        usual = _spread_around(rest, within, rows, columns, sd).clip(least, _MOST_SPREAD * noise)
        scores = change[at] / np.hypot(usual, _EDGE_SHARE * cv2.dilate(abs(given), reach)[at])
        is_fainter = abs(got[at]) < abs(got[at] - rest[at])
        # A denoiser is meant to flatten noise, but a method that changes little else has no such excuse.
        is_real = abs(given[at]) > _REAL_FROM * min(noise, 3 * habit)
        for k in np.flatnonzero((scores >= FLAGGED_FROM) & (is_real | ~is_fainter)):
            row, column = int(rows[k]), int(columns[k])
            yield Spot(float(scores[k]), row * step, column * step, sd * step, change[row, column])


def _band(image: Image, sd: float) -> Image:
    return cv2.GaussianBlur(image, (0, 0), sd) - cv2.GaussianBlur(image, (0, 0), _SURROUND * sd)


def _noise(band: Image, within: Mask, sd: float) -> float:
    """The SD of a band in the quieter parts of the anatomy, but at least a thousandth of that in the busiest."""
    power = cv2.blur(band * band, (round(10 * sd),) * 2)[within][::5]
    quiet, busiest = np.sqrt(np.percentile(power, [20, 100]).clip(0))
    return float(max(quiet, 1e-3 * busiest, 1e-12))


def _spread_around(rest: Image, within: Mask, rows: np.ndarray, columns: np.ndarray, sd: float) -> np.ndarray:
    """The robust SD of the unexplained change round each place, leaving out the place itself."""
    down, across = np.mgrid[-9:10, -9:10].reshape(2, -1)
    ring = (np.hypot(down, across) > 4) & (np.hypot(down, across) < 9.5)
    there = tuple(
        (centres[:, None] + np.rint(sd * offsets[ring]).astype(int)).clip(0, size - 1)
        for centres, offsets, size in zip((rows, columns), (down, across), rest.shape, strict=True)
    )
    # Sorting puts the pixels outside the anatomy last, so that each median is of those within it.
    ordered = np.sort(np.where(within[there], abs(rest[there]), np.inf))
    return 1.4826 * ordered[np.arange(len(rows)), within[there].sum(axis=1) // 2]


def _distinct(candidates: list[Spot], rest: Image) -> list[Spot]:
    """The strongest candidate of each structure, which reaches as far as the change keeps half its height."""
    level, claimed = cv2.GaussianBlur(rest, (0, 0), 1.5), np.zeros(np.add(rest.shape, 2), np.uint8)
    kept = []
    for each in sorted(candidates, key=lambda each: -each.response):
        if claimed[each.row + 1, each.column + 1]:
            continue
        kept.append(each)
        height = float(level[each.row, each.column])
        below, above = (height / 2, 1e30) if height > 0 else (1e30, -height / 2)
        flags = 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY
        cv2.floodFill(level, claimed, (each.column, each.row), (0,), (below,), (above,), flags)
        cv2.circle(claimed, (each.column + 1, each.row + 1), round(3 * each.sd_pixels), (1,), cv2.FILLED)
    return kept


def is_invented(found: Spot, layers: Image) -> bool:
    """The outline of what was invented shows in the output, whereas that of what was removed shows in the input."""
    side = 2 * round(3 * found.sd_pixels) + 9
    cut_outs = (cv2.getRectSubPix(layer, (side, side), (found.column, found.row)) for layer in layers[1:])
    got, rest = (_band(each, max(1.0, found.sd_pixels / 2)) for each in cut_outs)
    weights = rest * cv2.GaussianBlur(rest * rest, (0, 0), 1.5)
    return bool((weights * got).sum() > 0.5 * (weights * rest).sum())
