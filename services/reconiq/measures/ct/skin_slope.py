"""The blur that skin gains by sloping through the slice, which belongs to the patient and not to the scanner.

Skin that moves by s mm across the slice's thickness is smeared by the slice's sensitivity profile, scaled to a
width of s. The movement is seen by comparing each strip with the same pixels of the next slice.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reconiq.measures.ct.edges import Outline
from reconiq.volume import FloatArray, Image

# The variance of a sensitivity profile, as a share of its squared width at half maximum, is 1/12 if the profile
# is a rectangle and 0.18 if it is a Gaussian. Those of helical scans lie between the two.
_PROFILE_VARIANCE = 0.125
# Cloth lies below this band and fat above it, so only the skin crosses it.
_SURFACE_BAND_HU = (-850.0, -200.0)
_FURTHEST_MOVE_MM = 5.0
_STEP_HU = 1000.0
_STRIPS_PER_SAMPLE = 4  # Neighbouring strips are alike, so this many count as one sample. It is our choice.


class NextSlices(NamedTuple):
    """The slice that lies next to each sampled one.

    hu: for each sampled slice with an outline, the (strip of skin, pixel) values in the next slice.
    thickness_per_step: the slice thickness, divided by the distance between neighbouring slices.
    """

    hu: list[Image]
    thickness_per_step: float


def slope_variance_mm2(
    outlines_by_slice: list[list[Outline]],
    next_slices: NextSlices,
    chosen: NDArray[np.intp],
    whole_mm2: float,
) -> float:
    """The variance that slope adds to the line spread function of the `chosen` strips, out of `whole_mm2`.

    The stated geometry predicts how fast the blur grows with the skin's movement. The strips themselves may
    lower that rate, so that a stack whose slices are further apart than it says is not sharpened wrongly.
    """
    outlines = [outline for each in outlines_by_slice for outline in each]
    skin = np.concatenate([outline.skin for outline in outlines])
    pairs = zip(filter(None, outlines_by_slice), next_slices.hu, strict=True)
    moves_mm2 = np.concatenate([_movement_mm(*pair) for pair in pairs]) ** 2
    # A Gaussian edge's steepness is its step over √(2π) σ. The window that measures it adds a constant to σ².
    steepness = np.concatenate([outline.steepness for outline in outlines])[skin]
    variances_mm2 = (_STEP_HU / steepness.clip(min=1)) ** 2 / (2 * np.pi)
    predicted = _PROFILE_VARIANCE * next_slices.thickness_per_step**2
    move_mm2 = float(np.median(moves_mm2[np.flatnonzero(skin).searchsorted(chosen)]))
    # No edge is sharper than its slope allows, so slices that would make it so are not neighbours.
    if predicted * move_mm2 > whole_mm2:
        return 0.0
    return move_mm2 * float(np.clip(_fitted_rate(moves_mm2, variances_mm2, predicted), 0, predicted))


def _movement_mm(outlines: list[Outline], next_hu: Image) -> FloatArray:
    """(strip of skin,): how far the surface lies further out in the next slice."""
    low_hu, high_hu = _SURFACE_BAND_HU
    near = np.abs(np.concatenate([each.distance_mm[each.skin] for each in outlines])) < _FURTHEST_MOVE_MM
    own_hu = np.concatenate([each.hu[each.skin] for each in outlines])
    gained = (next_hu.clip(low_hu, high_hu) - own_hu.clip(low_hu, high_hu)) * near / (high_hu - low_hu)
    return 2 * _FURTHEST_MOVE_MM * gained.sum(axis=1) / near.sum(axis=1)


def _fitted_rate(x: FloatArray, y: FloatArray, predicted: float) -> float:
    """The slope of y against x by least squares, with a Gaussian prior of `predicted` give or take a half."""
    x, y = x - x.mean(), y - y.mean()
    scatter = _STRIPS_PER_SAMPLE * np.var(y - x * (x @ y) / (x @ x + 1e-12)) + 1e-12
    prior_weight = scatter / (predicted / 2) ** 2
    return float((x @ y + prior_weight * predicted) / (x @ x + prior_weight))
