"""The water-equivalent diameter of AAPM Report 220, with an estimate of what the field of view cuts off.

The diameter is that of the water cylinder which attenuates as much as the slice does: Dw = 2 √(Aw / π), where
the water-equivalent area Aw is the integral of HU / 1000 + 1 over the patient.

The correction for truncation is this project's own, and its constants are empirical. They are checked by
cropping four public scans, whose diameters must stay within 1% after a slight crop and be withheld after a deep one.
"""

import cv2
import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.grids import depth_mm
from reconiq.measures.common.intervals import Spread, positive_measure, slice_sampling_error
from reconiq.measures.ct.edges import Outline
from reconiq.measures.ct.slices import SURFACE_HU, CtSlice
from reconiq.report import Measure
from reconiq.volume import FloatArray, Mask

_MOST_RESTORED_SHARE = 0.035  # The diameter is withheld if more than this share of it had to be restored.
_MOST_EMPTY_SHARE = (
    0.2  # It is also withheld if no body can be outlined in more than this share of the slices.
)
_RESTORED_RELATIVE_SD = 0.3  # The restored part is taken to be this uncertain.
_LEAST_RELATIVE_SD = 0.0002  # This keeps the interval of a uniform cylinder from having no width.
_ASSUMED_DEGREES_OF_FREEDOM = (
    30  # Those two errors are assumed and not estimated, so they are nearly Gaussian.
)
_TRUNCATED_DENSITY = 0.95  # The tissue that is cut off is mostly fat, and has this density relative to water.

# If this length of lung lies open, a chest wall is missing, and this share of the area is counted as lost.
# That is enough to have the diameter withheld if it happens in many slices.
_OPEN_LUNG_MM, _CHEST_WALL_SHARE = 40, 0.2
_HEAVIEST_COUCH_RATIO = 3  # No couch has this multiple of the patient's water-equivalent area.
# An outline cannot be continued if more of it than this is truncated, or if it fills less of its convex hull.
_MOST_TRUNCATED_SHARE, _LEAST_SOLIDITY = 0.6, 0.82
# The arc meets its chord at this share of the angle at which the skin does, within these limits.
_ARC_ANGLE_SHARE, _ARC_ANGLE_LIMITS_RAD = 0.9, (0.01, 2.0)
# At least this multiple of a truncated stretch's squared length is lost, because the edge of a round field can
# follow the skin's own curve for a long way and still hide much tissue.
_LEAST_LOSS_RATIO = 0.04


def slice_diameter_mm(ct_slice: CtSlice, outlines: list[Outline]) -> tuple[float, float]:
    """The diameter of what the slice shows, and the diameter with the truncated tissue restored.

    Both are 0 if no solid body can be outlined.
    """
    # The body is grown by one cell to take in its whole blurred edge. The air that comes with it adds nothing.
    region = cv2.dilate(ct_slice.body.view(np.uint8), np.ones((3, 3), np.uint8)).view(np.bool_)
    cell_mm2 = ct_slice.cell_mm**2
    seen_mm2 = max(0.0, float((ct_slice.coarse[region] / 1000 + 1).sum(dtype=np.float64))) * cell_mm2
    lost_mm2 = sum(_lost_mm2(outline.points * ct_slice.pixel_mm, outline.truncated) for outline in outlines)
    if _open_lung_mm(ct_slice) > _OPEN_LUNG_MM:
        lost_mm2 += _CHEST_WALL_SHARE * seen_mm2
    outside_hu = ct_slice.coarse[~region & (ct_slice.coarse > SURFACE_HU)]
    if (outside_hu / 1000 + 1).sum() * cell_mm2 > _HEAVIEST_COUCH_RATIO * seen_mm2:
        seen_mm2 = lost_mm2 = 0.0  # The outline has missed most of the object, which is hollow or too thin.
    return 2 * np.sqrt(seen_mm2 / np.pi), 2 * np.sqrt((seen_mm2 + _TRUNCATED_DENSITY * lost_mm2) / np.pi)


def mean_diameter(diameters_mm: FloatArray) -> Measure:
    """Average the (slice, 2) results of `slice_diameter_mm`, which are in order along the patient."""
    if (diameters_mm[:, 0] == 0).mean() > _MOST_EMPTY_SHARE:
        raise Unmeasurable("no solid patient or phantom can be outlined in the field of view")
    diameters_mm = diameters_mm[diameters_mm[:, 0] > 0]
    seen_mm, whole_mm = diameters_mm.mean(axis=0)
    restored_share = 1 - seen_mm / whole_mm
    if restored_share > _MOST_RESTORED_SHARE:
        raise Unmeasurable("the field of view cuts off too much of the body")
    assumed_error = Spread(
        _LEAST_RELATIVE_SD**2 + (_RESTORED_RELATIVE_SD * restored_share) ** 2, _ASSUMED_DEGREES_OF_FREEDOM
    )
    return positive_measure(whole_mm, slice_sampling_error(diameters_mm[:, 1] / whole_mm), assumed_error)


def _open_lung_mm(ct_slice: CtSlice) -> float:
    """The length over which a lung reaches the body's outline or the image's border."""
    rim = ct_slice.body & (depth_mm(ct_slice.body, ct_slice.cell_mm) < ct_slice.cell_mm)
    on_border = ct_slice.lung[[0, -1]].sum() + ct_slice.lung[:, [0, -1]].sum()
    return (np.count_nonzero(rim & ct_slice.lung) + on_border) * ct_slice.cell_mm


def _lost_mm2(points_mm: FloatArray, truncated: Mask) -> float:
    """The area that is missing beyond the truncated stretches of an outline of (strip, 2) points."""
    if not truncated.any():
        return 0.0
    # A morphological closing joins the stretches that are up to four strips apart.
    widened = np.any([np.roll(truncated, shift) for shift in range(-2, 3)], axis=0)
    truncated = np.all([np.roll(widened, shift) for shift in range(-2, 3)], axis=0)
    polygon = points_mm.astype(np.float32)
    area_mm2, hull_mm2 = cv2.contourArea(polygon), cv2.contourArea(cv2.convexHull(polygon))
    if truncated.mean() > _MOST_TRUNCATED_SHARE or area_mm2 < _LEAST_SOLIDITY * hull_mm2:
        # Too little skin is left to continue, or the outline runs into a lung. As much is counted as lost as
        # is seen, which weighs heavily towards withholding the diameter.
        return area_mm2
    # The points become complex numbers, and the ring is turned to start on skin so that no stretch wraps round.
    ring_mm = np.roll(points_mm[:, 0] + 1j * points_mm[:, 1], -truncated.argmin())
    truncated = np.roll(truncated, -truncated.argmin())
    lost_mm2 = 0.0
    for before, last in np.flatnonzero(np.diff(truncated, append=False)).reshape(-1, 2):
        lost_mm2 += _beyond_stretch_mm2(ring_mm, before, last)
    return lost_mm2


def _beyond_stretch_mm2(ring_mm: np.ndarray, before: int, last: int) -> float:
    """The area between one truncated stretch and the circular arc that continues the skin on either side.

    `ring_mm` holds the outline's points as complex numbers. The stretch runs from `before` + 1 to `last`.
    """
    path = ring_mm[np.arange(before, last + 2) % len(ring_mm)]
    chord = path[-1] - path[0]
    # The strips next to the stretch may straddle its corners, so the skin's direction is taken beyond them.
    arriving = ring_mm[before - 1] - ring_mm[before - 3]
    leaving = ring_mm[(last + 4) % len(ring_mm)] - ring_mm[(last + 2) % len(ring_mm)]
    angles = np.angle([chord * np.conj(arriving), leaving * np.conj(chord)])
    angle = np.clip(_ARC_ANGLE_SHARE * np.abs(angles).mean(), *_ARC_ANGLE_LIMITS_RAD)
    # Both areas are measured from the chord, the first as a circular segment and the second as a polygon.
    under_arc = abs(chord) ** 2 * (angle - np.sin(angle) * np.cos(angle)) / (4 * np.sin(angle) ** 2)
    under_path = abs((np.conj(path) * np.roll(path, -1)).imag.sum()) / 2
    return max(under_arc - under_path, _LEAST_LOSS_RATIO * np.abs(np.diff(path)).sum() ** 2)
