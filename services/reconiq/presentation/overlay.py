"""A slice as a picture, marked where the measures were taken and where artefacts were seen."""

from collections import Counter
from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from reconiq.errors import DamagedSlice
from reconiq.measures.ct.patches import PATCH_PIXEL_MM, PATCH_PIXELS
from reconiq.report import ArtefactKind, Report, Site
from reconiq.volume import Image, Units, Volume

# The colours are (red, green, blue), and were chosen to stay distinct under the common kinds of colour blindness.
SITE_COLOURS = {"noise": (0, 200, 140), "patches": (86, 180, 233), "edges": (255, 170, 0)}
SITE_MEANINGS = {"patches": "lung patches", "edges": "edges", "noise": "noise regions"}
SITE_COLOURS |= {"ghosting": (240, 228, 66), "uniformity": (0, 114, 178)}
SITE_MEANINGS |= {"ghosting": "ghosting regions", "uniformity": "uniformity regions"}
SITE_COLOURS |= {"inserts": (213, 94, 0), "points": (240, 228, 66)}
SITE_MEANINGS |= {"inserts": "inserts", "points": "wires or beads"}
ARTEFACT_COLOUR = (255, 90, 200)
_ARTEFACT_GAMMA = 0.6  # an MR slice with an artefact is brightened, since many are faint and lie in the dark
_SUBPIXEL_BITS = 3  # OpenCV takes the marks' coordinates as integers with this many fractional bits
# CT is shown through a curve of our own choice, which is steepest in soft tissue so that lung and liver both show.
# The curve is for display only, and affects no measure.
_CURVE_HU, _CURVE_GREY = [-1050, -160, 240, 1200], [0, 85, 225, 255]
_MR_PERCENTILES = [0.5, 99.5]  # these percentiles of an MR slice are shown as black and white


def artefact_marks(report: Report) -> dict[str, list[Site]]:
    """The lines that mark each of the report's artefacts, by kind. Each kind is marked in one slice."""
    return {each.kind: marks for each in report.artefacts if (marks := report.evidence.sites.get(each.kind))}


def measure_sites(report: Report) -> dict[str, list[Site]]:
    """The places where the report's measures were taken."""
    marked = artefact_marks(report)
    return {kind: sites for kind, sites in report.evidence.sites.items() if kind not in marked}


def key_slice(report: Report) -> int:
    """The one slice that stands for a series: where its first artefact is marked, or else its `measured_slice`."""
    return next((marks[0].slice for marks in artefact_marks(report).values()), measured_slice(report))


def measured_slice(report: Report) -> int:
    """The slice on which the most kinds of measure were taken, and of those the nearest to the middle.

    A phantom is shown by the plain slice on which its uniformity was taken, since its verdicts rest on that one.
    """
    if plain := report.evidence.sites.get("uniformity"):
        return plain[0].slice
    kinds = Counter(
        index for sites in measure_sites(report).values() for index in {site.slice for site in sites}
    )
    middle = report.slices // 2
    return max(sorted(kinds), key=lambda index: (kinds[index], -abs(index - middle)), default=middle)


def overlay(
    volume: Volume, index: int, sites: Mapping[str, Sequence[Site]] | None = None, *, side_pixels: int = 512
) -> NDArray[np.uint8] | None:
    """Slice `index` as a (row, column, RGB) picture in true proportion, whose longer side is `side_pixels`.

    The `sites` that lie in this slice are marked. The result is None if the slice is damaged, or may show burned-in
    text that could identify the patient.
    """
    if volume.acquisition.burned_in_text:
        return None
    try:
        grey = _windowed(volume.image(index), volume.units)
    except DamagedSlice:
        return None
    marks = [site for kind in ArtefactKind for site in (sites or {}).get(kind, ()) if site.slice == index]
    if marks and volume.units is Units.ARBITRARY:
        grey = np.rint(255 * (grey / 255) ** _ARTEFACT_GAMMA).astype(np.uint8)
    pixel_mm = np.array([volume.spacing.column_mm, volume.spacing.row_mm] if volume.spacing else [1.0, 1.0])
    extent_mm = pixel_mm * grey.shape[::-1]
    per_mm = side_pixels / extent_mm.max()
    size = np.maximum(1, np.rint(extent_mm * per_mm)).astype(int)
    scale = size / grey.shape[::-1]
    resized = cv2.resize(
        grey, size.tolist(), interpolation=cv2.INTER_AREA if scale.min() < 1 else cv2.INTER_CUBIC
    )
    picture = np.repeat(resized[..., None], 3, axis=2).astype(np.uint8)
    unit = 2**_SUBPIXEL_BITS
    for kind, colour in SITE_COLOURS.items():
        for site in (sites or {}).get(kind, ()):
            if site.slice != index:
                continue
            centre = ((np.array([site.column, site.row]) + 0.5) * scale - 0.5) * unit
            if kind == "patches":  # only the middle half is outlined, since whole patches would overlap
                half = PATCH_PIXELS * PATCH_PIXEL_MM / 4 * per_mm * unit
                first, last = np.rint([centre - half, centre + half]).astype(int).tolist()
                cv2.rectangle(picture, first, last, colour, 1, cv2.LINE_8, _SUBPIXEL_BITS)
            else:
                at = np.rint(centre).astype(int).tolist()
                cv2.circle(picture, at, 2 * unit, colour, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)
    ends = np.reshape([(site.column, site.row) for site in marks], (-1, 2))
    points = np.rint(((ends + 0.5) * scale - 0.5) * unit).astype(int).tolist()
    for first, last in zip(points[::2], points[1::2], strict=False):
        cv2.line(picture, first, last, ARTEFACT_COLOUR, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    return picture


def _windowed(image: Image, units: Units) -> NDArray[np.uint8]:
    if units is Units.HU:
        shades = np.interp(image, _CURVE_HU, _CURVE_GREY)
    elif units is Units.DISPLAY:
        shades = image.clip(0, 255)
    else:
        shades = np.interp(image, np.percentile(image, _MR_PERCENTILES), [0, 255])
    return np.rint(shades).astype(np.uint8)
