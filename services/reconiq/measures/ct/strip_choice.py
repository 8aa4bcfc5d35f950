"""Choosing the strips of skin on which the MTF is measured.

Skin that slopes through the slice, or that is covered, makes a wider edge than the scanner's own. So the
steepest strips with the clearest air are used. The numbers are empirical; `resolution` says what they were
checked on.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import Unmeasurable
from reconiq.measures.ct.edge_spread import BINS_PER_PIXEL
from reconiq.measures.ct.edges import Outline
from reconiq.measures.ct.strips import REACH_MM
from reconiq.volume import FloatArray, Image, Mask

_FEWEST_STRIPS = 6
_STEEPEST_SHARE = 0.2  # This share of the strips of skin is used.
# If that is fewer than this number, it is made up with strips of at least this share of the best steepness.
_ENOUGH_STRIPS, _NEARLY_STEEPEST = 30, 0.93
# A strip's steepness is discounted by these factors if it has one neighbour that is skin, or none.
_ONE_NEIGHBOUR_FACTOR, _NO_NEIGHBOUR_FACTOR = 0.96, 0.9
_MOST_CREDIT_FACTOR = 1.06  # Steep neighbours can raise a strip's own steepness by this factor at most.
_CLOTH_BAND_MM = (0.7, 5.5)  # Cloth is sought at these distances from the skin.
MASKED = "the body's outline is not a scanned edge of skin: the background may have been masked"
_NO_EDGE = "too little clear skin-air edge in the field of view to measure the resolution"


class ChosenStrips(NamedTuple):
    """The strips to measure.

    indices: (strip,), in ascending order, counting through the strips of all the outlines in turn.
    hu, distance_mm: (strip, pixel), as in `Outline`.
    """

    indices: NDArray[np.intp]
    hu: Image
    distance_mm: Image


def choose_strips(outlines: list[Outline], pixel_mm: float) -> ChosenStrips:
    """Choose the steepest strips of bare skin, or raise `Unmeasurable` if there are too few."""
    if not outlines:
        raise Unmeasurable(_NO_EDGE)
    # Where most of the skin is masked, what is left is what the mask took in with it, such as cloth.
    if sum(outline.masked.sum() for outline in outlines) > sum(outline.skin.sum() for outline in outlines):
        raise Unmeasurable(MASKED)
    indices = _steepest(outlines)
    starts = np.cumsum([0, *(len(outline.hu) for outline in outlines[:-1])])
    chosen = list(zip(outlines, starts, np.split(indices, indices.searchsorted(starts[1:])), strict=True))
    hu = np.concatenate([outline.hu[own - start] for outline, start, own in chosen])
    distance_mm = np.concatenate([outline.distance_mm[own - start] for outline, start, own in chosen])
    bare = _has_clear_air(hu, distance_mm, pixel_mm)
    return ChosenStrips(indices[bare], hu[bare], distance_mm[bare])


def _steepest(outlines: list[Outline]) -> NDArray[np.intp]:
    steepness = np.concatenate([_steepness_of_neighbours(outline) for outline in outlines])
    ranked = np.argsort(-steepness, kind="stable")[: np.count_nonzero(steepness)]
    if len(ranked) < _FEWEST_STRIPS:
        raise Unmeasurable(_NO_EDGE)
    # The second steepest strip sets the standard, so that one outlier cannot.
    nearly_steepest = np.count_nonzero(steepness >= _NEARLY_STEEPEST * steepness[ranked[1]])
    count = max(round(_STEEPEST_SHARE * len(ranked)), min(_ENOUGH_STRIPS, nearly_steepest), _FEWEST_STRIPS)
    return np.sort(ranked[:count])


def _steepness_of_neighbours(outline: Outline) -> FloatArray:
    """Rate each strip of skin by the steepness of the strips beside it, in HU per mm. Other strips get 0.

    Ranking strips by their own steepness would select those that noise has steepened, and bias the MTF up.
    """
    own = np.where(outline.skin, outline.steepness, 0)
    before, after = np.roll(own, 1), np.roll(own, -1)
    steeper = np.maximum(before, after)
    rating = np.where(np.minimum(before, after) > 0, (before + after) / 2, _ONE_NEIGHBOUR_FACTOR * steeper)
    rating = np.where(steeper > 0, rating, _NO_NEIGHBOUR_FACTOR * own)
    return np.where(outline.skin, np.minimum(rating, _MOST_CREDIT_FACTOR * own), 0).clip(0)


def _has_clear_air(hu: Image, distance_mm: Image, pixel_mm: float) -> Mask:
    """Find the strips whose air is no further above the mean ESF than noise explains.

    Cloth can only raise the air, so the spread of the lowest strips shows the effect of noise alone.
    """
    bins = np.rint(distance_mm.clip(0, REACH_MM) / pixel_mm * BINS_PER_PIXEL).astype(np.intp)
    mean_hu = np.bincount(bins.ravel(), hu.ravel()) / np.bincount(bins.ravel()).clip(1)
    air = (distance_mm > _CLOTH_BAND_MM[0]) & (distance_mm < _CLOTH_BAND_MM[1])
    excess_hu = ((hu - mean_hu[bins]) * air).sum(axis=1) / air.sum(axis=1).clip(1)
    # These quantiles of a Gaussian lie one SD apart, so the limit is two SD and 1 HU above the upper one.
    low_hu, typical_hu = np.quantile(excess_hu, [0.1, 0.4])
    limit_hu = typical_hu + 2 * (typical_hu - low_hu) + 1
    # However much cloth there is, the five clearest strips are kept.
    return excess_hu <= max(limit_hu, np.sort(excess_hu)[_FEWEST_STRIPS - 2])
