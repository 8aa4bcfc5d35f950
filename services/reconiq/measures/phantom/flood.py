"""Finding the slice of an MR phantom that holds only liquid, and telling the ACR's large phantom from others."""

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

_SEARCHED_SLICES = 12  # This takes in all eleven of the ACR's series.
# On any phantom, the large region is the outline shrunk as the ACR's is: from 190 mm to 160 mm.
_REGION_SCALE = 2 * acr.LARGE_REGION_RADIUS_MM / acr.DIAMETER_MM
# An insert within this share of the outline rules a slice out. Beyond it lie notches and air bubbles.
_CLEAR_SCALE = 0.7
# Across three cells, an insert changes the signal by more than this factor, and a coil's profile or a ghost by less.
_EDGE_RATIO = 1.25
_LEAST_AREA_SHARE = 0.9  # A sphere is measured near its equator.
_DIAMETER_TOLERANCE_MM = 6  # This allows for the cells' size, and for a scanner that fails the geometry test.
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
    found = {
        index: each for index in scan.survey.sample(_SEARCHED_SLICES) if (each := scan.phantom_in(index))
    }
    for index in _near_acr_slice_7(scan, found):
        if (outline := scan.phantom_in(index)) and (flood := _as_flood(scan.slice_at(index), outline)):
            radii = acr.LARGE_REGION_RADIUS_MM / np.array(scan.pixel_mm)
            region = circle(flood.section.centres(outline.centre), radii, 72)
            return flood._replace(region=region, is_acr=True)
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


def _near_acr_slice_7(scan: MrScan, found: dict[int, Outline]) -> list[int]:
    """The slices at about the place of the ACR's slice 7, with the nearest first. Another phantom has none.

    Slices 1 to 4 show a dark bar, so the plain section lies beyond the bar on the side with more slices.
    """
    spacing = scan.volume.spacing
    if not (spacing and (step_mm := spacing.slice_mm)):
        return []
    barred = [index for index, each in found.items() if _shows_acr_bar(scan.slice_at(index), each, scan)]
    if not barred:
        return []
    onward = 1 if np.mean(barred) < np.mean(list(found)) else -1
    first = min(barred) if onward > 0 else max(barred)
    off_mm = {
        index: abs(onward * (index - first) * step_mm - acr.SLICE_7_FROM_SLICE_1_MM)
        for index in scan.survey.occupied
    }
    return sorted(
        (index for index, off in off_mm.items() if off < _SLICE_TOLERANCE_MM), key=off_mm.__getitem__
    )


def _shows_acr_bar(section: MrSlice, outline: Outline, scan: MrScan) -> bool:
    """Whether a slice is a disc of the large phantom's size, with a dark bar along a diameter."""
    cell_mm = section.cell * np.array(scan.pixel_mm)
    diameter_mm = 2 * np.sqrt(cv2.contourArea(outline.corners.astype(np.float32)) * cell_mm.prod() / np.pi)
    if outline.roundness < 0.9 or abs(diameter_mm - acr.DIAMETER_MM) > _DIAMETER_TOLERANCE_MM:
        return False
    along = circle(np.zeros(2), np.ones(2), 120)[:60, None]  # (angle, 1, 2), at every 3° of a half turn
    across = along[..., ::-1] * [1, -1]

    def signal(aside_mm: float) -> FloatArray:
        """The (angle, point) values on lines of 150 mm that pass so far from the centre."""
        points = outline.centre + (along * np.linspace(-75, 75, 25)[:, None] + aside_mm * across) / cell_mm
        rows, columns = (points[..., axis].astype(np.float32) for axis in (0, 1))
        return np.asarray(cv2.remap(section.coarse, columns, rows, cv2.INTER_LINEAR))

    # The bar is 10 mm wide. In slice 1 its middle holds the bright ramps, so a line to either side may serve.
    bar = np.minimum.reduce([signal(-3), signal(0), signal(3)])
    dark = bar < 0.5 * np.minimum(signal(-11), signal(11))
    return bool(dark.mean(axis=1).max() > 0.8)
