"""The test objects in the series of a CT phantom. Each is looked for once, and raises `Absent` if it is not there."""

from contextlib import suppress

from reconiq.cores import map_slices
from reconiq.errors import Absent
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.ct.compression import check_ratio
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.phantom.falloff import Falloff
from reconiq.measures.phantom.inserts import Insert, InsertModule, measure_inserts
from reconiq.measures.phantom.points import PointSpread, find_points, measure_points
from reconiq.report import Anatomy
from reconiq.volume import Image

# These numbers are our choice. The first puts a few slices in each module of a whole Catphan. A bead shows in only
# one or two thin slices, so nearly all are searched for it.
_SEARCHED_FOR_INSERTS, _MOST_WITH_INSERTS = 24, 40
_SEARCHED_FOR_POINTS, _MOST_WITH_POINTS = 400, 24


@once_per_scan
def inserts_of(scan: CtScan) -> InsertModule:
    """The module of inserts, measured in all its slices, including those between the ones that showed it."""
    pixel_mm, occupied = _phantom_pixel_mm(scan), scan.survey.occupied
    searched = scan.survey.sample(_SEARCHED_FOR_INSERTS)
    module = measure_inserts(_images(scan, searched), pixel_mm)
    if len(searched) == len(occupied):
        return module
    places, step = [occupied.index(index) for index in module.indices], len(occupied) // len(searched)
    around = occupied[max(min(places) - step, 0) : max(places) + step + 1]
    return measure_inserts(_images(scan, scan.survey.sample(_MOST_WITH_INSERTS, around)), pixel_mm)


def transfers_of(scan: CtScan) -> list[tuple[Insert, Falloff]]:
    """The inserts that have a transfer function, by rising size of contrast. The list may be empty."""
    with suppress(Absent):
        module = inserts_of(scan)
        check_ratio(scan.volume.acquisition)
        pairs = zip(module.inserts, module.transfers, strict=True)
        found = [(insert, transfer) for insert, transfer in pairs if isinstance(transfer, Falloff)]
        return sorted(found, key=lambda pair: abs(pair[0].contrast_hu))
    return []


@once_per_scan
def points_of(scan: CtScan) -> PointSpread:
    """The MTF of the phantom's wires and beads."""
    pixel_mm, searched = _phantom_pixel_mm(scan), scan.survey.sample(_SEARCHED_FOR_POINTS)
    found = map_slices(lambda index: find_points(index, _image(scan, index), pixel_mm), searched)
    showing = {index: points for index, points in zip(searched, found, strict=True) if points}
    if not showing:
        raise Absent("no lone wire or bead stands out from the noise")
    check_ratio(scan.volume.acquisition)
    kept = scan.survey.sample(_MOST_WITH_POINTS, list(showing))
    return measure_points(
        _images(scan, kept), pixel_mm, [point for index in kept for point in showing[index]]
    )


def _phantom_pixel_mm(scan: CtScan) -> tuple[float, float]:
    pixel_mm = scan.pixel_mm
    if scan.anatomy is not Anatomy.PHANTOM:
        raise Absent("this is not a phantom")
    return pixel_mm


def _image(scan: CtScan, index: int) -> Image:
    return scan.survey.upright(scan.survey.image(index))


def _images(scan: CtScan, indices: list[int]) -> dict[int, Image]:
    return {index: _image(scan, index) for index in indices}
