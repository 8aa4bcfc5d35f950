"""Water-equivalent diameter, after AAPM Report 220."""

import cv2
import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.edges import Outline
from reconiq.measures.intervals import Spread, positive_measure
from reconiq.measures.section import Section
from reconiq.report import Measure
from reconiq.volume import FloatArray

_MOST_RESTORED = 0.03  # of the diameter
_RESTORED_ERROR = 0.3  # relative standard deviation of what is restored
_CUT_TISSUE_DENSITY = 0.95  # mostly fat


def slice_diameter_mm(section: Section, outlines: list[Outline]) -> tuple[float, float]:
    """The diameter of what the slice shows, and with the tissue that the field of view cuts off restored."""
    # One cell more takes in the whole blurred edge; air adds nothing.
    region = cv2.dilate(section.body.view(np.uint8), np.ones((3, 3), np.uint8)).view(np.bool_)
    seen_mm2 = max(0.0, float((section.coarse[region] / 1000 + 1).sum(dtype=np.float64))) * section.cell_mm**2
    lost_mm2 = sum(_lost_mm2(outline.points * section.pixel_mm, outline.cut) for outline in outlines)
    return 2 * np.sqrt(seen_mm2 / np.pi), 2 * np.sqrt((seen_mm2 + _CUT_TISSUE_DENSITY * lost_mm2) / np.pi)


def mean_diameter(diameters_mm: FloatArray) -> Measure:
    """The mean over slices, from their (seen, restored) diameters in order along the patient."""
    seen, whole = diameters_mm.mean(axis=0)
    if not seen > 0:
        raise Unmeasurable("no patient or phantom in the field of view")
    restored = 1 - seen / whole
    if restored > _MOST_RESTORED:
        raise Unmeasurable("the field of view cuts off too much of the body")
    # On another scan the slices fall elsewhere, by up to about half of the step between those sampled.
    steps = np.diff(diameters_mm[:, 1]) / whole
    placing = (steps.sum() ** 2 / 12 + (steps**2).sum() / 4) / len(diameters_mm) ** 2
    return positive_measure(whole, Spread(placing + 0.0005**2 + (_RESTORED_ERROR * restored) ** 2, 30))


def _lost_mm2(points_mm: FloatArray, cut: np.ndarray) -> float:
    """Close each cut with the circular arc that continues the skin on either side, and take the area gained."""
    if cut.mean() > 0.7:
        return 1e6  # nothing is left to continue from
    ring = points_mm[:, 0] + 1j * points_mm[:, 1]
    ring, cut = np.roll(ring, -cut.argmin()), np.roll(cut, -cut.argmin())
    changes = np.flatnonzero(np.diff(cut, append=False)).reshape(-1, 2)
    lost = 0.0
    for before, last in changes:
        path = ring[np.arange(before, last + 2) % len(ring)]
        chord = path[-1] - path[0]
        arriving, leaving = path[0] - ring[before - 2], ring[(last + 3) % len(ring)] - path[-1]
        turns = np.angle([chord * np.conj(arriving), leaving * np.conj(chord)])
        turn = np.clip(np.abs(turns).mean(), 0.01, 2.0)
        under_arc = abs(chord) ** 2 * (turn - np.sin(turn) * np.cos(turn)) / (4 * np.sin(turn) ** 2)
        under_path = abs((np.conj(path) * np.roll(path, -1)).imag.sum()) / 2
        lost += max(0.0, under_arc - under_path)
    return lost
