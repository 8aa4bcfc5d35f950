"""Finding the slice of an MR phantom that holds only liquid, and telling the ACR's large phantom from others."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.mr.slices import MrSlice
from reconiq.measures.phantom import acr
from reconiq.measures.phantom.outline import Outline, circle, filled
from reconiq.volume import FloatArray, Mask

_SEARCHED_SLICES = 12  # So many slices of another phantom are searched for a plain one.
# On any phantom, the large region is the outline shrunk as the ACR's is: from 190 mm to 160 mm.
_REGION_SCALE = 2 * acr.LARGE_REGION_RADIUS_MM / acr.DIAMETER_MM
# An insert within this share of the outline rules a slice out. Beyond it lie notches and air bubbles.
_CLEAR_SCALE = 0.7
# Across three cells, an insert changes the signal by more than this factor, and a coil's profile or a ghost by less.
_EDGE_RATIO = 1.25
_LEAST_AREA_SHARE = 0.9  # A sphere is measured near its equator.
_DIAMETER_TOLERANCE_MM = 6  # This allows for the cells' size, and for a scanner that fails the geometry test.
_LARGEST_ACR_PIXEL_MM = (
    2  # The ACR's series has pixels of 1 mm, and its limits are not for a coarse map or EPI.
)
_SLICE_TOLERANCE_MM = 15  # The ACR phantom's plain section takes in slices 6 and 7.


class Flood(NamedTuple):
    """A slice of plain liquid.

    region: the (corner, 2) rows and columns of the large region of interest, in pixels.
    edges: the cells beside a sharp change of signal, such as the wall, a notch or an air bubble.
    is_acr: whether it is slice 7 of the ACR's large phantom.
    """

    section: MrSlice
    region: FloatArray
    edges: Mask
    is_acr: bool


@once_per_scan
def flood_of(scan: MrScan) -> Flood:
    """The slice on which a phantom is measured. Raises `Unmeasurable` if each one holds inserts."""
    for index in _near_acr_slice_7(scan):
        if (outline := scan.phantom_in(index)) and (flood := _as_flood(scan.slice_at(index), outline)):
            radii = acr.LARGE_REGION_RADIUS_MM / np.array(scan.pixel_mm)
            region = circle(flood.section.centres(outline.centre), radii, 72)
            return flood._replace(region=region, is_acr=True)
    found = {
        index: each for index in scan.survey.sample(_SEARCHED_SLICES) if (each := scan.phantom_in(index))
    }
    largest = max((each.inside.sum() for each in found.values()), default=0)
    floods = [
        flood
        for index, outline in found.items()
        if outline.inside.sum() >= _LEAST_AREA_SHARE * largest
        and (flood := _as_flood(scan.slice_at(index), outline))
    ]
    if not floods:
        raise Unmeasurable("no slice shows a plain section of the phantom, without inserts")
    return floods[len(floods) // 2]


def _as_flood(section: MrSlice, outline: Outline) -> Flood | None:
    smooth, block = cv2.blur(section.coarse, (3, 3)), np.ones((3, 3), np.uint8)
    edges = cv2.dilate(smooth, block) >= _EDGE_RATIO * cv2.erode(smooth, block)
    centre, spokes = outline.centre, outline.corners - outline.centre
    if edges[filled(centre + _CLEAR_SCALE * spokes, edges.shape)].any():
        return None
    return Flood(section, section.centres(centre + _REGION_SCALE * spokes), edges, is_acr=False)


def _near_acr_slice_7(scan: MrScan) -> list[int]:
    """The slices at about the place of the ACR's slice 7, with the nearest first. Another phantom has none.

    Slices 1 to 4 show a dark bar, so the plain section lies beyond the bar on the side with more slices.
    """
    spacing, occupied = scan.volume.spacing, scan.survey.occupied
    if not (spacing and (step_mm := spacing.slice_mm)) or max(scan.pixel_mm) > _LARGEST_ACR_PIXEL_MM:
        return []
    if not (barred := [each.index for each in scan.slices if _shows_acr_bar(scan, each.index)]):
        return []
    onward = 1 if np.mean(barred) < np.mean(occupied) else -1
    last, stride = max(barred) if onward > 0 else min(barred), onward * max(1, round(5 / step_mm))
    while last + stride in occupied and _shows_acr_bar(scan, last + stride):
        last += stride
    off_mm = {
        index: abs(onward * (index - last) * step_mm - acr.SLICE_7_FROM_SLICE_4_MM) for index in occupied
    }
    return sorted(
        (index for index in occupied if off_mm[index] < _SLICE_TOLERANCE_MM), key=off_mm.__getitem__
    )


def _shows_acr_bar(scan: MrScan, index: int) -> bool:
    """Whether a slice is a disc of the large phantom's size, with a dark bar along a diameter."""
    section, outline = scan.slice_at(index), scan.phantom_in(index)
    if outline is None or outline.roundness < 0.9:
        return False
    cell_mm = section.cell * np.array(scan.pixel_mm)
    area_mm2 = cv2.contourArea(outline.corners.astype(np.float32)) * cell_mm.prod()
    if abs(2 * np.sqrt(area_mm2 / np.pi) - acr.DIAMETER_MM) > _DIAMETER_TOLERANCE_MM:
        return False
    rows, columns = (
        (centre + offsets_mm / side_mm).astype(np.float32).reshape(-1, offsets_mm.shape[-1])
        for centre, offsets_mm, side_mm in zip(outline.centre, _bar_probes_mm(), cell_mm, strict=True)
    )
    lines = cv2.remap(section.coarse, columns, rows, cv2.INTER_LINEAR).reshape(_bar_probes_mm().shape[1:])
    # In slice 1 the middle of the bar holds the bright ramps, so any of the three inner lines may be the dark one.
    dark = lines[1:-1].min(axis=0) < 0.5 * np.minimum(lines[0], lines[-1])
    return bool(dark.mean(axis=1).max() > 0.8)


@cache
def _bar_probes_mm() -> FloatArray:
    """(row or column, line, angle, point) places on five parallel lines, turned in steps of 3° about the centre.

    The bar is 10 mm wide, so the three inner lines fall within it, and the outer two beside it.
    """
    aside, angle, along = np.ix_(
        np.array([-11.0, -3, 0, 3, 11]), np.radians(np.arange(0, 180, 3)), np.linspace(-75, 75, 25)
    )
    return np.array(
        [along * np.sin(angle) + aside * np.cos(angle), along * np.cos(angle) - aside * np.sin(angle)]
    )
