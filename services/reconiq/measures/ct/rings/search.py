"""The search for rings in a CT series, about each place where the centre of rotation may lie."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.ct.rings.centres import LARGEST_MM, guessed_circles
from reconiq.measures.ct.rings.circles import ARCS, scores, votes
from reconiq.measures.ct.rings.judging import Circle, examined, is_ring, recentred
from reconiq.measures.ct.rings.polar import STEP_MM, Polar, directions
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.ct.slices import CtSlice
from reconiq.report import Sighting
from reconiq.volume import FloatArray

_COARSEST_PIXEL_MM = 2
_SMALLEST_MM = 5
_APART_MM = 4  # Lines that are closer than this are one ring and its echo in the filter.
_MOST_RINGS = 5
_SHORTLIST_SHARE = 0.8  # A circle with this share of the score that it needs gets a closer look.
_MARK_MM, _MARK_SECTORS = 4, 2  # The marks keep this far from the ring, so as not to hide it.


def _needs(whole: float, arc: float) -> FloatArray:
    return np.array([whole] + [arc] * (len(ARCS) - 1))


# The scores that a ring needs, in SDs of chance. They rise with the number of circles that were tried.
_AT_A_KNOWN_CENTRE, _IN_ONE_SLICE, _AT_A_GUESSED_CENTRE = _needs(4.5, 5.2), _needs(5.5, 6), _needs(6.3, 7.5)
# A round thing with more contrast than this is anatomy or a device, unless it lies about a known centre.
_MOST_GUESSED_HU = 120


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


@once_per_scan
def rings_in(scan: CtScan) -> list[Circle]:
    """The rings of a series, with the clearest first."""
    if max(scan.pixel_mm) > _COARSEST_PIXEL_MM:
        raise Unmeasurable("the pixels are too large to show a ring")
    stated, last = scan.volume.rotation_centre, np.subtract(scan.slices[0].hu.shape, 1)
    centres = [last / 2 * scan.pixel_mm]
    if stated:
        centres.insert(0, scan.survey.pose.point(stated, scan.volume.shape[1:]) * scan.pixel_mm)
    return find_rings(scan.slices, centres)


def find_rings(slices: list[CtSlice], centres: list[FloatArray]) -> list[Circle]:
    """Try each of the known centres, the likeliest first, and then those that the pixels suggest."""
    slices = [each for each in slices if each.body.any()]
    if not slices:
        return []
    if found := _rings_about(slices, centres[0], _spread(slices, 6)):
        return found
    for centre in centres[1:]:
        is_new = np.hypot(*(centre - centres[0])) > STEP_MM
        if is_new and (found := _rings_about(slices, centre, _spread(slices, 2))):
            return found
    few = _spread(slices, 4)
    for centre, radius_mm in guessed_circles(few, 3):
        centre, radius_mm, score = recentred(few, centre, radius_mm, 1.5)
        if score < 0.6 * _AT_A_GUESSED_CENTRE[0]:
            continue
        circle = _confirmed(_Lead(centre, radius_mm, _spread(slices, 8), _AT_A_GUESSED_CENTRE))
        if circle and abs(circle.contrast_hu) <= _MOST_GUESSED_HU:
            return _distinct([circle, *_rings_about(slices, circle.centre, few)])
    return []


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
    if not len(cells) or distances_mm.min() > LARGEST_MM:
        return
    nearest_mm = max(0, np.floor(distances_mm.min()) - 10)
    polar = Polar.of(surveyed, centre, nearest_mm, min(distances_mm.max() + 5, LARGEST_MM))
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
    if score < lead.needs[0]:  # An arc, or a faint ring, cannot fix its own centre.
        centre, radius_mm = lead.centre, lead.radius_mm
    circle = examined(lead.slices, centre, radius_mm, lead.needs)
    return circle if circle.score >= lead.needs[circle.arc] and is_ring(circle, lead.slices[0]) else None


def _marks(circle: Circle) -> FloatArray:
    """(end, 2) in millimetres: dashes that run along both sides of the ring."""
    towards = directions(ARCS.shape[1]).T
    starts = np.flatnonzero(ARCS[circle.arc])[:: 2 * _MARK_SECTORS]
    ends = towards[np.c_[starts, starts + _MARK_SECTORS].ravel()]
    return circle.centre + np.concatenate([(circle.radius_mm + side * _MARK_MM) * ends for side in (-1, 1)])
