"""The resolution of a CT phantom at high contrast, from a wire or bead, or else from its strongest insert."""

from contextlib import suppress
from typing import NamedTuple

from reconiq.errors import Absent, Unmeasurable
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.phantom.falloff import Falloff
from reconiq.measures.phantom.insert_findings import edge_sites
from reconiq.measures.phantom.objects import inserts_of, points_of, transfers_of
from reconiq.report import Evidence, Finding, Site

# These limits are our choice.
_HIGH_CONTRAST_HU = 500
_LEAST_SHARE_OF_EDGE = 0.85  # A point whose f50 is further below an edge's has a width of its own.
_LEAST_SHARE_OF_WALL = 0.7  # A wall's f50 is less sure, because its layers can make it look sharper.
_MOST_CYCLES_PER_PIXEL = 0.4  # A wall that seems sharper than this may be a mask, and judges nothing.


class _Source(NamedTuple):
    mtf: Falloff
    sites: dict[str, list[Site]]


def f50_per_mm(scan: CtScan) -> Finding:
    """The frequency at which the MTF falls to one half. This raises `Absent` if there is no test object for it."""
    mtf, sites = _source(scan)
    return Finding(mtf.falls_to(0.5), Evidence(curves={"mtf": mtf.curve}, sites=sites))


def f10_per_mm(scan: CtScan) -> Finding:
    """The frequency at which the same MTF falls to one tenth."""
    return Finding(_source(scan).mtf.falls_to(0.1))


@once_per_scan
def _source(scan: CtScan) -> _Source:
    edge = _of_strongest_insert(scan)
    if edge is None:
        return _unless_wider_than_wall(scan, _of_points(scan))
    with suppress(Unmeasurable):
        point = _of_points(scan)
        if point.mtf.falls_to(0.5).value > _LEAST_SHARE_OF_EDGE * edge.mtf.falls_to(0.5).value:
            return point
    return edge


def _unless_wider_than_wall(scan: CtScan, point: _Source) -> _Source:
    """A speck in the water, or a faulty detector's dot at the centre of rotation, can pass for a wire."""
    try:
        wall_per_mm = scan.own_resolution.f50_per_mm.value
    except Unmeasurable:
        return point
    is_resolved = wall_per_mm * max(scan.pixel_mm) <= _MOST_CYCLES_PER_PIXEL
    if is_resolved and point.mtf.falls_to(0.5).value < _LEAST_SHARE_OF_WALL * wall_per_mm:
        raise Unmeasurable("the spot is more blurred than the phantom's wall, so it is no thin wire or bead")
    return point


def _of_points(scan: CtScan) -> _Source:
    mtf, points = points_of(scan)
    pose, shape = scan.survey.pose, scan.volume.shape[1:]
    sites = [
        site
        for each in points
        for site in pose.sites(each.slice, each.centre_mm[None] / scan.pixel_mm, shape)
    ]
    return _Source(mtf, {"points": sites})


def _of_strongest_insert(scan: CtScan) -> _Source | None:
    """A dense insert is preferred to air, whose undershoot the bottom of the CT scale may cut off."""
    with suppress(Absent):
        strong = [pair for pair in transfers_of(scan) if abs(pair[0].contrast_hu) >= _HIGH_CONTRAST_HU]
        if strong:
            insert, transfer = max(strong, key=lambda pair: pair[0].contrast_hu)
            return _Source(transfer, {"edges": edge_sites(scan, inserts_of(scan), insert)})
    return None
