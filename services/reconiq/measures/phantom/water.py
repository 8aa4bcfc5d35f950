"""The CT number of water and its uniformity, from a central region and four near the edge, as the ACR takes them."""

from typing import NamedTuple

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import Spread, assumed, half_width
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.ct.evidence import profile
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.phantom.ct_modules import plainest, sections_of
from reconiq.measures.phantom.ct_section import Section
from reconiq.measures.phantom.ct_spots import STRONG_CONTRAST_HU
from reconiq.measures.phantom.outline import circle
from reconiq.report import Evidence, Finding, Measure, ModuleKind, Outcome, Site, Verdict
from reconiq.tolerances import PUBLISHED
from reconiq.volume import FloatArray

# The regions' radius and their distance from the axis follow the radius of the uniform material. At 100 mm they
# are the ACR's, which cover 400 mm² and lie one diameter from the edge. At 75 mm they are those usual on a Catphan.
_MATERIAL_MM, _RADIUS_MM, _DISTANCE_MM = (0, 75, 100, 1000), (0, 10, 11.3, 11.3), (0, 53, 66, 966)
_CLOCK = np.array([[-1, 0], [0, 1], [1, 0], [0, -1]])
_FEWEST_PIXELS = 20
# A solid that is further than this from 0 HU is a plastic. A liquid within a wall is water up to the second figure.
_SOLID_WATER_HU, _LIQUID_WATER_HU = 30, 80
_WATER_PHANTOM_MM = (140, 260)  # The limits are meant for phantoms of about a head's size.
_NOT_WATER = Verdict.not_assessed("a Catphan's uniform module is a plastic that only resembles water")
_MOST_CATPHAN_HU = 20
_UNKNOWN_MAKE = Verdict.not_assessed(
    "without its edge in view, the phantom may be a Catphan, which reads this high"
)
_OTHER_SIZE = Verdict.not_assessed("the published limit is for a round phantom of about 200 mm")


class _Regions(NamedTuple):
    """Round regions in some slices: their (slice, region) means, the SD of one mean, and their outlines."""

    sections: list[Section]
    means_hu: FloatArray
    error_hu: float
    sites: list[Site]


def water_hu(scan: CtScan) -> Finding:
    """The mean of the central region of the uniform module."""
    if not _is_water(sections := _uniform(scan)):
        raise Unmeasurable(
            f"the phantom reads {sections[0].background_hu:.0f} HU, so it is not filled with water"
        )
    regions = _regions(scan, with_periphery=False)
    along = regions.means_hu[:, 0]
    value, margin = _typical(along), half_width(_error(along, regions.error_hu))
    evidence = Evidence(
        profiles={"water_hu": profile([each.ct_slice for each in regions.sections], along)},
        sites={"uniformity": regions.sites},
    )
    verdict = PUBLISHED["water_hu"].verdict(value)
    if any(each.is_catphan for each in sections_of(scan)):
        verdict = _NOT_WATER
    elif (
        verdict.outcome is Outcome.FAIL
        and 0 < value < _MOST_CATPHAN_HU
        and all(each.radii_mm is None for each in sections)
    ):
        verdict = _UNKNOWN_MAKE
    return Finding(Measure(value, value - margin, value + margin), evidence, verdict=verdict)


def uniformity_hu(scan: CtScan) -> Finding:
    """The largest difference, of either sign, between a region near the edge and the central one."""
    regions = _regions(scan, with_periphery=True)
    differences = (regions.means_hu[:, 1:] - regions.means_hu[:, :1]).T
    worst = max(differences, key=lambda along: abs(_typical(along)))
    value, margin = abs(_typical(worst)), half_width(_error(worst, np.sqrt(2) * regions.error_hu))
    limit = PUBLISHED["uniformity_hu"]
    verdict = limit.verdict(value)
    widths_mm = 2 * np.array([each.radii_mm for each in regions.sections])
    if not _WATER_PHANTOM_MM[0] <= widths_mm.min() <= widths_mm.max() <= _WATER_PHANTOM_MM[1]:
        verdict = _OTHER_SIZE
    elif limit.most and value - margin < limit.most < margin:
        verdict = Verdict.not_assessed("the images are too noisy or too few to judge it; scan more slices")
    evidence = Evidence(sites={"uniformity": regions.sites})
    return Finding(Measure(value, value - margin, value + margin), evidence, verdict=verdict)


def _uniform(scan: CtScan) -> list[Section]:
    sections = plainest(scan)
    if sections[0].kind not in (ModuleKind.UNIFORM, ModuleKind.POINT):
        raise Unmeasurable("the slices show no uniform module")
    return sections


def _is_water(sections: list[Section]) -> bool:
    one = sections[len(sections) // 2]
    outer_mm, inner_mm = one.radii_mm, one.inner_mm
    has_wall = (
        outer_mm is not None and inner_mm is not None and inner_mm[0] < outer_mm[0] and not one.is_catphan
    )
    return abs(one.background_hu) <= (_LIQUID_WATER_HU if has_wall else _SOLID_WATER_HU)


@once_per_scan
def _regions(scan: CtScan, *, with_periphery: bool) -> _Regions:
    sections = _uniform(scan)
    if with_periphery and all(each.inner_mm is None for each in sections):
        raise Unmeasurable("needs a round phantom whose edge is in view")
    taken = []
    for section in sections:
        if section.inner_mm is None and with_periphery:
            continue
        inner_mm = np.full(2, _MATERIAL_MM[1]) if section.inner_mm is None else section.inner_mm
        radius_mm = float(np.interp(inner_mm.min(), _MATERIAL_MM, _RADIUS_MM))
        offsets_mm = np.vstack(
            [[0, 0], *[_CLOCK * np.interp(inner_mm, _MATERIAL_MM, _DISTANCE_MM)] * with_periphery]
        )
        centres = section.centre + offsets_mm / section.ct_slice.pixel_mm
        samples = [_pixels_within(section, centre, radius_mm) for centre in centres]
        if all(len(each) >= _FEWEST_PIXELS for each in samples):
            taken.append((section, samples, centres, radius_mm))
    if not taken:
        raise Unmeasurable("a region of interest would lie outside the field of view, or on a wire or bead")
    section, samples, centres, radius_mm = taken[len(taken) // 2]
    radii = radius_mm / np.array(section.ct_slice.pixel_mm)
    outlines = np.vstack([circle(centre, radii, 20) for centre in centres])
    return _Regions(
        [each[0] for each in taken],
        np.array([[pixels.mean(dtype=float) for pixels in each[1]] for each in taken]),
        # The noise of CT is weak at low frequencies, so a mean is about as sure as one of independent pixels.
        float(samples[0].std() * np.sqrt(max(1, 0.5 / np.prod(section.ct_slice.pixel_mm)) / len(samples[0]))),
        scan.survey.pose.sites(section.ct_slice.index, outlines, scan.volume.shape[1:]),
    )


def _pixels_within(section: Section, centre: FloatArray, radius_mm: float) -> FloatArray:
    """The values in a round region. There are none if it leaves the phantom or the field, or touches a bead."""
    ct_slice = section.ct_slice
    radii = radius_mm / np.array(ct_slice.pixel_mm)
    first, last = np.floor(centre - radii).astype(int), np.ceil(centre + radii).astype(int) + 1
    touches = any(
        abs(spot.contrast_hu) >= STRONG_CONTRAST_HU
        and spot.is_round
        and np.linalg.norm((spot.centre - centre) * ct_slice.pixel_mm) < radius_mm + spot.diameter_mm
        for spot in section.spots
    )
    if touches or (first < 0).any() or (last > ct_slice.hu.shape).any():
        return np.empty(0)
    rows, columns = np.mgrid[first[0] : last[0], first[1] : last[1]]
    within = np.hypot((rows - centre[0]) / radii[0], (columns - centre[1]) / radii[1]) <= 1
    values = ct_slice.hu[rows[within], columns[within]]
    return np.empty(0) if len(values) and values.min() < section.background_hu - 800 else values


def _typical(along: FloatArray) -> float:
    """The mean of the middle half of the slices' values, which ignores a slice at the joint with the next module."""
    quarter = len(along) // 4
    return float(np.sort(along)[quarter : len(along) - quarter].mean())


def _error(along: FloatArray, one_slice_hu: float) -> Spread:
    """The error of `_typical`, from the scatter of the slices, or from the noise if they are too few to show it."""
    if len(along) < 4:
        return assumed(max(one_slice_hu, float(along.std())) / np.sqrt(len(along)))
    return Spread(1.2 * float(along.var(ddof=1)) / len(along), len(along) - 1)
