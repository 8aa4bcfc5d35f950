"""A close look at one circle: its exact centre and radius, and whether it is a ring, an edge or chance."""

from dataclasses import dataclass

import numpy as np

from reconiq.measures.ct.rings.circles import ARCS, scores, smoothness, votes
from reconiq.measures.ct.rings.polar import SECTORS, STEP_MM, TO_SECTORS, Polar
from reconiq.measures.ct.slices import CtSlice
from reconiq.volume import FloatArray, Image

_BAND_MM = 9  # So much is unrolled on each side of the circle.
_ECHO_MM = 3.5  # The filter spreads a ring this far.
_MIDDLE = round(_BAND_MM / STEP_MM)
_NEAR = np.arange(-8, 9)  # the steps of radius whose votes are moved with the centre
_FLANK_STEPS, _BESIDE_STEPS = 5, 12
_QUIETEST_HU = 10
_LEAST_BALANCE = 0.25
# Vertebrae and great vessels are round and lie near the axis, so a small, lopsided line needs a higher score.
_ROUND_ANATOMY_MM, _CLEAR_BALANCE, _ROUND_ANATOMY_SDS = 30, 0.55, 1.5
# Healthy scanners draw rings of 1 or 2 HU, which show in the average of a quiet phantom's slices.
_LEAST_HU = 3
_SEAM_RADIUS_MM, _SEAM_TOLERANCE_MM, _SEAM_HU = 75, 3, -20  # The public Catphans' seams read −25 to −60 HU.
_SHIFTS = np.mgrid[-2:3, -2:3].reshape(2, -1).T / 2


@dataclass(frozen=True, eq=False)
class Circle:
    """A thin circular line.

    arc: its row in `ARCS`.
    score: in SDs of chance. It is positive whether the line is bright or dark.
    contrast_hu: its height over the lower of its two flanks, which is negative for a dark line.
    balance: that height as a share of the steepest concentric edge nearby. It is 1 for a ring, and 0 for a step.
    by_slice: the score of `arc` in each slice.
    """

    centre: FloatArray
    radius_mm: float
    arc: int
    score: float
    contrast_hu: float
    balance: float
    by_slice: FloatArray


def recentred(
    slices: list[CtSlice], centre: FloatArray, radius_mm: float, reach_mm: float
) -> tuple[FloatArray, float, float]:
    """The centre within `reach_mm` along each axis, and the radius, that fit a line best, with its score."""
    polar = Polar.of(slices, centre, radius_mm - _BAND_MM, radius_mm + _BAND_MM)
    # Moving the centre a little moves each sector along its radius, so the slices are not unrolled again.
    shifts = _SHIFTS * reach_mm
    steps = np.rint(shifts @ TO_SECTORS / STEP_MM).astype(int)
    at = (_MIDDLE + _NEAR[:, None] + steps[:, None]) * SECTORS + np.arange(SECTORS)
    radii_mm = radius_mm + _NEAR * STEP_MM
    found = abs(scores(votes(polar).sum(axis=0).take(at), radii_mm, ARCS[:1])[:, 5:-5, 0])
    shift, step = np.unravel_index((found - 0.05 * np.hypot(*_SHIFTS.T)[:, None]).argmax(), found.shape)
    return centre + shifts[shift], float(radii_mm[5 + step]), float(found[shift, step])


def examined(slices: list[CtSlice], centre: FloatArray, radius_mm: float, choice: FloatArray | int) -> Circle:
    """Measure the line on a circle. `choice` is its arc, or else the score that each arc needs to be chosen."""
    polar = Polar.of(slices, centre, radius_mm - _BAND_MM, radius_mm + _BAND_MM)
    cast = votes(polar)
    summed = cast.sum(axis=0)
    beside = summed[abs(polar.radii_mm - radius_mm) > _ECHO_MM]
    found = scores(summed, polar.radii_mm)[_MIDDLE] / smoothness(beside, radius_mm)
    arc = choice if isinstance(choice, int) else int((abs(found) / choice).argmax())
    sign = np.sign(found[arc])
    by_slice = sign * scores(cast, polar.radii_mm, ARCS[arc : arc + 1])[:, _MIDDLE, 0]
    inside = polar.inside[:, _MIDDLE] > 0.5
    showing = by_slice >= by_slice.max() / 3
    height_hu, balance = _shape(sign * polar.hu, inside & (ARCS[arc] > 0) & showing[:, None])
    return Circle(centre, radius_mm, arc, float(abs(found[arc])), float(sign * height_hu), balance, by_slice)


def is_ring(circle: Circle, needed_score: float) -> bool:
    """Whether a line is no chance, and has the shape of a ring and not that of an edge or its overshoot."""
    if circle.radius_mm < _ROUND_ANATOMY_MM and circle.balance < _CLEAR_BALANCE:
        needed_score += _ROUND_ANATOMY_SDS
    is_line = circle.balance >= _LEAST_BALANCE and abs(circle.contrast_hu) >= _LEAST_HU
    return is_line and circle.score >= needed_score


def is_catphan_seam(circle: Circle) -> bool:
    """A Catphan's modules sit in its housing with a fine gap, which only its place and depth tell from a ring."""
    return abs(circle.radius_mm - _SEAM_RADIUS_MM) < _SEAM_TOLERANCE_MM and circle.contrast_hu < _SEAM_HU


def _shape(hu: Image, where: np.ndarray) -> tuple[float, float]:
    """The height and the balance of a bright line, from its slope at the quieter (slice, sector) places."""
    profiles = hu.transpose(1, 0, 2)[_MIDDLE - _BESIDE_STEPS - 2 : _MIDDLE + _BESIDE_STEPS + 3, where]
    if not profiles.size:
        return 0.0, 0.0
    climbs = profiles[4:] - profiles[:-4]
    weights = 1 / ((climbs * climbs).mean(axis=0) + _QUIETEST_HU**2)
    climb = climbs @ weights / weights.sum()
    rise = climb[_BESIDE_STEPS - _FLANK_STEPS : _BESIDE_STEPS].max()
    fall = -climb[_BESIDE_STEPS + 1 : _BESIDE_STEPS + _FLANK_STEPS + 1].min()
    height = max(0.0, float(min(rise, fall)))
    return height, height / max(float(abs(climb).max()), 1e-6)
