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
_STEEPEST_SHARE = 0.15
_FEWEST_STRIPS = 6
_ENOUGH_STRIPS = 20
_GROUPS = 10
_BINS_PER_PIXEL = 5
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
    if sum(outline.skin.sum() for outline in outlines) < _FEWEST_STRIPS:
        raise Unmeasurable(_NO_EDGE)
    merit = np.concatenate([_merit(outline) for outline in outlines])
    usable = np.count_nonzero(merit)
    count = min(usable, max(_ENOUGH_STRIPS, round(_STEEPEST_SHARE * usable)))
    chosen = np.sort(np.argsort(-merit, kind="stable")[:count])
    hu = np.concatenate([outline.hu for outline in outlines])[chosen]
    distance_mm = np.concatenate([outline.distance_mm for outline in outlines])[chosen]
    typical = _typical(hu, distance_mm, pixel_mm)
    if typical.sum() < _FEWEST_STRIPS:
        raise Unmeasurable(_NO_EDGE)
    chosen, hu, distance_mm = chosen[typical], hu[typical], distance_mm[typical]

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
    return Resolution(mtf, np.array(replicates), np.split(points, np.searchsorted(chosen, ends[:-1])))


def _merit(outline: Outline) -> FloatArray:
    """The steepness of a strip's neighbours. Ranking it on its own would pick those that noise has steepened."""
    steepness = np.where(outline.skin, outline.steepness, 0)
    before, after = np.roll(steepness, 1), np.roll(steepness, -1)
    best = np.maximum(before, after)
    neighbours = np.where(np.minimum(before, after) > 0, (before + after) / 2, 0.96 * best)
    neighbours = np.where(best > 0, neighbours, 0.9 * steepness)
    return np.where(outline.skin, np.minimum(neighbours, 1.06 * steepness), 0).clip(0)


def _typical(hu: Image, distance_mm: Image, pixel_mm: float) -> np.ndarray:
    """Strips whose air side is like the rest's. Clothes and sheets raise it."""
    bins = np.rint(distance_mm.clip(0, REACH_MM) / pixel_mm * _BINS_PER_PIXEL).astype(np.intp)
    mean = np.bincount(bins.ravel(), hu.ravel()) / np.bincount(bins.ravel()).clip(1)
    air = (distance_mm > 0.5) & (distance_mm < 5)
    excess = ((hu - mean[bins]) * air).sum(axis=1) / air.sum(axis=1).clip(1)
    excess -= np.median(excess)
    return np.abs(excess) <= 1 + 3.7 * np.median(np.abs(excess))


def _binned(hu: Image, distance_mm: Image, bin_mm: float, groups: int) -> FloatArray:
    """(group, 4, bin): the count, and the sums of distance, of HU and of being clipped."""
    half = int(REACH_MM / bin_mm)
    size = 2 * half + 1
    bins = np.rint(distance_mm / bin_mm).astype(np.intp) + half
    near = (bins >= 0) & (bins < size)
    bins += (np.arange(len(hu)) * groups // len(hu) * size)[:, None]
    hu, bins = hu[near], bins[near]
    sums = [np.bincount(bins, w, groups * size) for w in (None, distance_mm[near], hu, hu == hu.min())]
    return np.reshape(sums, (4, groups, size)).swapaxes(0, 1)


def _air_side(sums: FloatArray, offset_mm: FloatArray) -> FloatArray:
    """The edge at these distances from its centre, falling from 1 there to 0 in clear air."""
    sums = sums[:, sums[0] > 0]
    count, (x, hu, clipped) = sums[0], sums[1:] / sums[0]

    def edge(at_mm: FloatArray) -> FloatArray:
        return np.interp(at_mm, x, hu)

    # The standard deviation of a Gaussian blur that falls as quickly from -520 to -850 HU.
    sigma_mm = np.clip(_first_below(x[x >= 0], hu[x >= 0], -850.0), 0.15, 2.5)
    # The centre is the point about which the edge's shoulders balance, whatever the tissue's level.
    centres = np.linspace(-1, 1, 41) * sigma_mm
    arms = np.linspace(0.8, 1.6, 9) * sigma_mm
    near = np.linspace(-0.3, 0.3, 7) * sigma_mm
    imbalance = edge(centres[:, None] + near).mean(axis=1) - edge(centres[:, None] + np.r_[-arms, arms]).mean(
        axis=1
    )
    centre = _first_below(centres, imbalance, 0.0)

    reach_mm = np.clip(7 * sigma_mm, 3.5, REACH_MM - 2.5)
    far = x > centre + reach_mm
    if not far.any():
        raise Unmeasurable(_NO_EDGE)
    air = np.average(hu[far], weights=count[far])
    middle = edge(centre + near).mean()
    side = edge(centre + offset_mm)
    # Scanners clip at -1024 HU, which hides a sharp kernel's undershoot. Its twin survives on the tissue side.
    usual = np.average(clipped[far], weights=count[far])
    hidden = np.clip(
        2 * (np.interp(centre + offset_mm, x, clipped) - usual) / max(1 - usual, 0.2) - 0.5, 0, 1
    )
    side += hidden * np.minimum(2 * middle - edge(centre - offset_mm) - side, 0)
    taper = np.clip((reach_mm - offset_mm) / (0.35 * reach_mm), 0, 1)
    return (side - air) / (middle - air) * taper


def _first_below(x: FloatArray, y: FloatArray, level: float) -> float:
    """Where y first falls through the level; the nearer end of x if it does not."""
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
