"""The search for rings in a CT series, about each place where the centre of rotation may lie."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.ct.rings.centres import guessed_circles
from reconiq.measures.ct.rings.circles import ARCS, scores, votes
from reconiq.measures.ct.rings.judging import Circle, examined, is_catphan_seam, is_ring, recentred
from reconiq.measures.ct.rings.polar import STEP_MM, Polar, directions
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.ct.slices import CtSlice
from reconiq.report import Anatomy, Sighting
from reconiq.volume import FloatArray

_COARSEST_PIXEL_MM = 2
_SMALLEST_MM, _LARGEST_MM = 5, 250
_APART_MM = 4  # Lines that are closer than this are one ring and its echo in the filter.
_MOST_RINGS = 5
_SHORTLIST_SHARE = 0.8  # A circle with this share of the score that it needs gets a closer look.
_MARK_MM, _MARK_SECTORS = 4, 2  # The marks keep this far from the ring, so as not to hide it.


def _needs(whole: float, arc: float) -> FloatArray:
    return np.array([whole] + [arc] * (len(ARCS) - 1))


# The scores that a ring needs, in SDs of chance. They rise with the number of circles that were tried.
_AT_A_KNOWN_CENTRE, _IN_ONE_SLICE = _needs(4.5, 5.2), _needs(5.5, 6)
_AT_A_SECOND_CENTRE, _AT_A_GUESSED_CENTRE = _needs(5.2, 6), _needs(6.3, 8)
_MOVED_CENTRE_SDS = 0.4
_ECHO_DRAWS_MM = 1
# About a guessed centre, a fainter line may be an organ's overshoot, and a stronger one a bone or a device.
_LEAST_GUESSED_MM, _LEAST_GUESSED_HU, _MOST_GUESSED_HU = 18, 6, 100
_USUAL_OFFSET_SHARE = 0.7  # A stated centre that is further towards the image's edge may be a lost origin.


class _Lead(NamedTuple):
    """A circle that deserves a closer look, with the slices to judge it on and the scores that it needs."""

    centre: FloatArray
    radius_mm: float
    slices: list[CtSlice]
    needs: FloatArray


def ring(scan: CtScan) -> Sighting | None:
    """The sampled slices that show a ring, the radii of the rings, and their marks in the clearest slice."""
    if not (found := rings_in(scan)):
        return None
    by_slice = np.array(
        [examined(scan.slices, each.centre, each.radius_mm, each.arc).by_slice for each in found]
    )
    showing = (by_slice >= by_slice.max(axis=1, keepdims=True) / 3).any(axis=0)
    clearest = scan.slices[int(by_slice[0].argmax())].index
    ends = np.concatenate([_marks(each) for each in found]) / scan.pixel_mm
    return Sighting(
        sorted(each.index for each, shows in zip(scan.slices, showing, strict=True) if shows),
        scan.survey.pose.sites(clearest, ends, scan.volume.shape[1:]),
        tuple(round(each.radius_mm, 1) for each in found),
    )


def has_ring(scan: CtScan) -> bool:
    """Whether a ring is seen. It is not in a series that cannot be searched."""
    try:
        return bool(rings_in(scan))
    except Unmeasurable:
        return False


@once_per_scan
def rings_in(scan: CtScan) -> list[Circle]:
    """The rings of a series, with the clearest first."""
    if max(scan.pixel_mm) > _COARSEST_PIXEL_MM:
        raise Unmeasurable("the pixels are too large to show a ring")
    stated, shape = scan.volume.rotation_centre, scan.volume.shape[1:]
    found = find_rings(scan.slices, scan.survey.pose.point(stated, shape) * scan.pixel_mm if stated else None)
    return [each for each in found if not (is_catphan_seam(each) and scan.anatomy is Anatomy.PHANTOM)]


def find_rings(slices: list[CtSlice], stated: FloatArray | None) -> list[Circle]:
    """Try the stated centre, then the middle of the image, and then the centres that the pixels suggest."""
    slices = [each for each in slices if each.body.any()]
    if not slices:
        return []
    middle = np.subtract(slices[0].hu.shape, 1) / 2 * slices[0].pixel_mm
    if found := _rings_about(slices, middle if stated is None else stated, _spread(slices, 6)):
        return found
    if stated is not None and np.hypot(*(middle - stated)) > 2 * STEP_MM:
        # Software that crops or resamples an image does not always keep its position true.
        found = _rings_about(slices, middle, _spread(slices, 2))
        if any(each.score >= _AT_A_SECOND_CENTRE[each.arc] for each in found):
            return found
    is_plausible = stated is not None and bool((abs(stated - middle) < _USUAL_OFFSET_SHARE * middle).all())
    return [] if is_plausible else _rings_anywhere(slices)


def _rings_anywhere(slices: list[CtSlice]) -> list[Circle]:
    few = _spread(slices, 4)
    for centre, radius_mm in guessed_circles(_spread(slices, 6), 3):
        centre, radius_mm, score = recentred(few, centre, radius_mm, 1.5)
        if score >= _SHORTLIST_SHARE * _AT_A_GUESSED_CENTRE[0]:
            found = _rings_about(slices, recentred(few, centre, radius_mm, 0.5)[0], few)
            if any(map(_needs_no_known_centre, found)):
                return found
    return []


def _needs_no_known_centre(circle: Circle) -> bool:
    """Whether a ring is too clear for chance, and unlike any round anatomy."""
    is_clear = circle.score >= _AT_A_GUESSED_CENTRE[circle.arc]
    is_ringlike = _LEAST_GUESSED_HU <= abs(circle.contrast_hu) <= _MOST_GUESSED_HU
    return is_clear and is_ringlike and circle.radius_mm >= _LEAST_GUESSED_MM


def _spread(slices: list[CtSlice], count: int) -> list[CtSlice]:
    picks = (2 * np.arange(count) + 1) * len(slices) // (2 * count)
    return [slices[pick] for pick in dict.fromkeys(picks.tolist())]


def _rings_about(slices: list[CtSlice], centre: FloatArray, surveyed: list[CtSlice]) -> list[Circle]:
    found = filter(None, map(_confirmed, _leads(slices, centre, surveyed)))
    return _distinct(sorted(found, key=lambda each: -each.score))


def _distinct(circles: list[Circle]) -> list[Circle]:
    kept: list[Circle] = []
    for circle in circles:
        if all(abs(circle.radius_mm - other.radius_mm) > _APART_MM for other in kept):
            kept.append(circle)
    return kept[:_MOST_RINGS]


def _leads(slices: list[CtSlice], centre: FloatArray, surveyed: list[CtSlice]) -> Iterator[_Lead]:
    """The radii that stand out in the surveyed slices together, or in one of them.

    A faulty channel in one row of the detector marks only some slices of an axial scan.
    """
    first = surveyed[0]
    cells = np.argwhere(np.any([each.body for each in surveyed], axis=0)[::2, ::2]) * 2.0
    distances_mm = np.hypot(*(first.to_pixels(cells) * first.pixel_mm - centre).T)
    if not len(cells) or distances_mm.min() > _LARGEST_MM:
        return
    nearest_mm = max(0, np.floor(distances_mm.min()) - 10)
    polar = Polar.of(surveyed, centre, nearest_mm, min(distances_mm.max() + 5, _LARGEST_MM))
    cast = votes(polar)
    shares = [abs(scores(cast.sum(axis=0), polar.radii_mm)) / _AT_A_KNOWN_CENTRE]
    if len(slices) > 1:
        shares += [_SHORTLIST_SHARE * abs(scores(each, polar.radii_mm)) / _IN_ONE_SLICE for each in cast]
    best = np.max(shares, axis=2) * (polar.radii_mm >= _SMALLEST_MM)
    for _ in range(2 * _MOST_RINGS):
        which, step = np.unravel_index(best.argmax(), best.shape)
        if best[which, step] < _SHORTLIST_SHARE:
            return
        radius_mm = float(polar.radii_mm[step])
        best[:, abs(polar.radii_mm - radius_mm) <= _APART_MM / 4] = 0
        if which:
            yield _Lead(centre, radius_mm, [surveyed[which - 1]], _IN_ONE_SLICE)
        else:
            yield _Lead(centre, radius_mm, slices, _AT_A_KNOWN_CENTRE)


def _confirmed(lead: _Lead) -> Circle | None:
    """The ring that a lead turns out to be, if any. Headers round the centre, so it may move by half a millimetre."""
    centre, radius_mm, score = recentred(_spread(lead.slices, 4), lead.centre, lead.radius_mm, 0.5)
    if score < lead.needs[0] + _MOVED_CENTRE_SDS:  # An arc, or a faint ring, cannot fix its own centre.
        centre, radius_mm = lead.centre, lead.radius_mm
    circle = examined(lead.slices, centre, radius_mm, lead.needs)
    if abs(radius_mm - lead.radius_mm) >= _ECHO_DRAWS_MM and not is_ring(circle, lead.needs[circle.arc]):
        # The score of a strong ring levels off, so that its echo in the filter may draw the fit away.
        circle = examined(lead.slices, centre, lead.radius_mm, lead.needs)
    return circle if is_ring(circle, lead.needs[circle.arc]) else None


def _marks(circle: Circle) -> FloatArray:
    """(end, 2) in millimetres: dashes that run along both sides of the ring."""
    towards = directions(ARCS.shape[1]).T
    starts = np.flatnonzero(ARCS[circle.arc])[:: 2 * _MARK_SECTORS]
    ends = towards[np.c_[starts, starts + _MARK_SECTORS].ravel()]
    return circle.centre + np.concatenate([(circle.radius_mm + side * _MARK_MM) * ends for side in (-1, 1)])
