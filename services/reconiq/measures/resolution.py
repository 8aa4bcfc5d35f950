"""The scan's modulation transfer function, from the edge between skin and air.

Under the skin lie fat and muscle, so only the air side of the edge is used, mirrored about its centre.
"""

from dataclasses import dataclass

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.edges import REACH_MM, Outline
from reconiq.measures.intervals import jackknifed, positive_measure
from reconiq.report import Measure
from reconiq.volume import FloatArray, Image

FREQUENCY_PER_MM = np.linspace(0, 3, 301)
_STEEPEST_SHARE = 0.2
_FEWEST_STRIPS = 6
_ENOUGH_STRIPS = 30
_GROUPS = 10
_BINS_PER_PIXEL = 5
_SKIN_HU = 50.0
_SKIN_VARIES_HU = 25.0
_NO_EDGE = "too little clear skin-air edge in the field of view to measure the resolution"


@dataclass(frozen=True)
class Resolution:
    """`mtf` is on `FREQUENCY_PER_MM`; each of `replicates` is the same with one group of strips left out."""

    mtf: FloatArray
    replicates: FloatArray
    strips: list[FloatArray]  # for each slice, the (row, column) of the strips that were used

    @property
    def f50_per_mm(self) -> Measure:
        others = [_falls_to(mtf, 0.5) for mtf in self.replicates]
        return positive_measure(_falls_to(self.mtf, 0.5), jackknifed(np.log(others)))


def measure_resolution(slices: list[list[Outline]], pixel_mm: float) -> Resolution:
    """Pool the steepest strips: where skin slopes through the slice, its edge is wider than the scanner's."""
    outlines = [outline for outlines in slices for outline in outlines]
    if not outlines:
        raise Unmeasurable(_NO_EDGE)
    merit = np.concatenate([_merit(outline) for outline in outlines])
    ranked = np.argsort(-merit, kind="stable")[: np.count_nonzero(merit)]
    if len(ranked) < _FEWEST_STRIPS:
        raise Unmeasurable(_NO_EDGE)
    steep = np.count_nonzero(merit >= 0.93 * merit[ranked[1]])
    count = max(round(_STEEPEST_SHARE * len(ranked)), min(_ENOUGH_STRIPS, steep), _FEWEST_STRIPS)
    chosen = np.sort(ranked[:count])
    hu = np.concatenate([outline.hu for outline in outlines])[chosen]
    distance_mm = np.concatenate([outline.distance_mm for outline in outlines])[chosen]
    bare = _bare(hu, distance_mm, pixel_mm)
    chosen, hu, distance_mm = chosen[bare], hu[bare], distance_mm[bare]

    bin_mm = pixel_mm / _BINS_PER_PIXEL
    groups = _binned(hu, distance_mm, bin_mm, min(_GROUPS, len(hu)))
    total = groups.sum(axis=0)
    offset_mm = np.arange(0, REACH_MM - 1, bin_mm / 2) + bin_mm / 4
    angle = 2 * np.pi * FREQUENCY_PER_MM[:, None]
    # Integrating by parts spares the edge a noisy derivative.
    transform = angle * np.sin(angle * offset_mm) * bin_mm / 2
    raw = 1 - np.array([_air_side(sums, offset_mm) for sums in (total, *(total - groups))]) @ transform.T
    # Binning blurs by one sinc, and interpolating between bins by two more.
    raw /= np.sinc(np.minimum(FREQUENCY_PER_MM * bin_mm, 0.4)) ** 3
    if not all(0.05 < _falls_to(mtf, 0.5) < 0.85 / pixel_mm for mtf in raw):
        raise Unmeasurable("the body's outline is not a scanned edge: the background may have been masked")
    mtf, *replicates = map(_with_smooth_tail, raw)

    points = np.concatenate([outline.points for outline in outlines])[chosen]
    ends = np.cumsum([sum(len(outline.points) for outline in outlines) for outlines in slices])
    resolution = Resolution(mtf, np.array(replicates), np.split(points, np.searchsorted(chosen, ends[:-1])))
    if resolution.f50_per_mm.high > 1.4 * resolution.f50_per_mm.value:
        raise Unmeasurable("the stretches of skin in view disagree too much to give a resolution")
    return resolution


def _merit(outline: Outline) -> FloatArray:
    """The steepness of a strip's neighbours. Ranking it on its own would pick those that noise has steepened."""
    steepness = np.where(outline.skin, outline.steepness, 0)
    before, after = np.roll(steepness, 1), np.roll(steepness, -1)
    best = np.maximum(before, after)
    neighbours = np.where(np.minimum(before, after) > 0, (before + after) / 2, 0.96 * best)
    neighbours = np.where(best > 0, neighbours, 0.9 * steepness)
    return np.where(outline.skin, np.minimum(neighbours, 1.06 * steepness), 0).clip(0)


def _bare(hu: Image, distance_mm: Image, pixel_mm: float) -> np.ndarray:
    """The strips with the clearest air. Clothes only ever raise it, so the low side shows what noise does."""
    bins = np.rint(distance_mm.clip(0, REACH_MM) / pixel_mm * _BINS_PER_PIXEL).astype(np.intp)
    mean = np.bincount(bins.ravel(), hu.ravel()) / np.bincount(bins.ravel()).clip(1)
    air = (distance_mm > 0.7) & (distance_mm < 5.5)
    excess = ((hu - mean[bins]) * air).sum(axis=1) / air.sum(axis=1).clip(1)
    low, typical = np.quantile(excess, [0.1, 0.4])
    return excess <= max(typical + 2 * (typical - low) + 1, np.sort(excess)[_FEWEST_STRIPS - 2])


def _binned(hu: Image, distance_mm: Image, bin_mm: float, groups: int) -> FloatArray:
    """(group, 3, bin): the count, and the sums of distance and of HU."""
    half = int(REACH_MM / bin_mm)
    size = 2 * half + 1
    bins = np.rint(distance_mm / bin_mm).astype(np.intp) + half
    near = (bins >= 0) & (bins < size)
    bins += (np.arange(len(hu)) * groups // len(hu) * size)[:, None]
    hu, bins = hu[near], bins[near]
    sums = [np.bincount(bins, w, groups * size) for w in (None, distance_mm[near], hu)]
    return np.array(sums, np.float64).reshape(3, groups, size).swapaxes(0, 1)


def _air_side(sums: FloatArray, offset_mm: FloatArray) -> FloatArray:
    """The edge at these distances from its centre, falling from 1 there to 0 in clear air."""
    sums = sums[:, sums[0] > 0]
    x, hu = sums[1:] / sums[0]

    def edge(at_mm: FloatArray) -> FloatArray:
        return np.interp(at_mm, x, hu)

    # The standard deviation of the Gaussian blur that falls as quickly through the edge's middle.
    sigma_mm = np.clip((_first_below(x, hu, -720.0, 0) - _first_below(x, hu, -320.0, -3)) / 1.05, 0.15, 2.0)
    reach_mm = np.clip(4.5 * sigma_mm, 3.0, REACH_MM - 2.5)
    far = x > reach_mm
    air = np.quantile(np.convolve(hu[far], np.ones(_BINS_PER_PIXEL) / _BINS_PER_PIXEL, "valid"), 0.4)
    deep = edge(-reach_mm - np.linspace(0, 2.5, 20)).mean()
    surface = _SKIN_HU if deep < -40 else min(deep, 3 * _SKIN_HU)
    peak = edge(-np.linspace(1.5, 3, 7)[:, None] * sigma_mm + np.linspace(-0.2, 0.2, 5)).mean(axis=1).max()
    overshoot = max(0.0, peak - max(deep, surface) - _SKIN_VARIES_HU)

    # The centre is the point about which the edge's shoulders balance. A sharp kernel's shoulder may be
    # clipped, and then the centre is drawn to where it usually is: halfway from air to skin.
    centres = np.linspace(-1, 1, 41) * sigma_mm
    arms = np.linspace(0.8, 1.6, 9) * sigma_mm
    near = np.linspace(-0.3, 0.3, 7) * sigma_mm
    levels = edge(centres[:, None] + near).mean(axis=1)
    imbalance = levels - edge(centres[:, None] + np.r_[-arms, arms]).mean(axis=1)
    centre = _first_below(centres, imbalance + (0.05 + overshoot / 60) * (levels - (air + surface) / 2), 0.0)

    middle = edge(centre + near).mean()
    side = edge(centre + offset_mm)
    # Scanners clip at -1024 HU, which hides a sharp kernel's undershoot. Its twin survives in the tissue.
    twin = 2 * middle - edge(centre - offset_mm)
    side += min(1, overshoot / 60) * np.minimum(twin - side, 0)
    side = (side - air) / (middle - air)
    # No kernel holds an edge this high so far out: that is cloth.
    widths = offset_mm / (1.35 * sigma_mm)
    side = np.minimum(side, np.maximum(np.exp(-0.8 * widths - 0.32 * widths**2), 0.02))
    return side * np.clip((reach_mm - offset_mm) / (0.3 * reach_mm), 0, 1)


def _first_below(x: FloatArray, y: FloatArray, level: float, start: float = -np.inf) -> float:
    """Where y first falls through the level, from `start` on; the nearer end of x if it does not."""
    x, y = x[x >= start], y[x >= start]
    below = np.flatnonzero(y < level)
    if not len(below) or below[0] == 0:
        return float(x[0] if len(below) else x[-1])
    i = below[0]
    return float(x[i - 1] + (x[i] - x[i - 1]) * (y[i - 1] - level) / (y[i - 1] - y[i]))


def _falls_to(mtf: FloatArray, level: float) -> float:
    return _first_below(FREQUENCY_PER_MM, mtf, level)


def _with_smooth_tail(mtf: FloatArray) -> FloatArray:
    """Continue the curve below 0.25, where an observer could take the estimate's noise for signal."""
    f50 = _falls_to(mtf, 0.5)
    f25 = min(_falls_to(mtf, 0.25), 1.8 * f50)
    power = np.clip(np.log(2) / np.log(f25 / f50), 2, 6)
    return np.where(f25 > FREQUENCY_PER_MM, mtf, 0.25 ** np.minimum((FREQUENCY_PER_MM / f25) ** power, 40))
