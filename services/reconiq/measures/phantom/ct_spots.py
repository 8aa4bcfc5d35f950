"""Finding what is set into the base material of a CT phantom: rods, bars, wires and beads.

A `residual` is the coarse grid less the base material. The thresholds are empirical.
"""

from typing import NamedTuple

import cv2
import numpy as np

from reconiq.measures.ct.slices import CtSlice
from reconiq.volume import FloatArray, Image, Mask

STRONG_CONTRAST_HU = 45  # Anything fainter may be an artefact.
LARGEST_POINT_MM = 7.5
_LEAST_FAINT_HU, _FAINT_ROD_MM = 3.5, (8, 35)


class Spot(NamedTuple):
    """Something set into the base material. `centre` is its row and column in pixels."""

    centre: FloatArray
    diameter_mm: float
    contrast_hu: float
    is_round: bool


def spots_in(ct_slice: CtSlice, residual: FloatArray, differs: Mask) -> list[Spot]:
    """Each piece of the differing cells, measured on the pixels at half of its contrast."""
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(differs.view(np.uint8))
    per_cell, spots = ct_slice.pixels_per_cell, []
    for label in range(1, count):
        left, top, width, height, _ = boxes[label]
        piece = labels == label
        peak = residual[piece][np.abs(residual[piece]).argmax()]
        first = np.rint(np.array([top - 1, left - 1]).clip(min=0) * per_cell).astype(int)
        last = np.rint(np.array([top + height + 1, left + width + 1]) * per_cell).astype(int)
        patch = _smoothed(ct_slice, np.s_[first[0] : last[0], first[1] : last[1]], 0.6)
        patch = np.sign(peak) * (patch - np.median((ct_slice.coarse - residual)[piece]))
        level = float(patch.max()) if max(width, height) * ct_slice.cell_mm < 12 else abs(peak)
        if spot := _as_spot(patch > level / 2, first, ct_slice.pixel_mm, np.sign(peak), patch):
            spots.append(spot)
    return spots


def _as_spot(
    mask: Mask, corner: FloatArray, pixel_mm: tuple[float, float], sign: float, contrast: np.ndarray
) -> Spot | None:
    """The largest piece of a mask whose first pixel lies at `corner`."""
    count, labels, boxes, centres = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    if count < 2:
        return None
    label = 1 + int(boxes[1:, cv2.CC_STAT_AREA].argmax())
    piece, centre = labels == label, centres[label, ::-1]
    diameter_mm = 2 * np.sqrt(piece.sum() * np.prod(pixel_mm) / np.pi)
    # A disc's points lie at a mean squared distance of d² / 8, a square's 5% further, and any long shape's more.
    spread_mm2 = (((np.argwhere(piece) - centre) * pixel_mm) ** 2).sum(axis=1).mean()
    is_round = 8 * spread_mm2 / diameter_mm**2 < (1.03 if diameter_mm > 10 * max(pixel_mm) else 1.15)
    length_mm = diameter_mm if is_round else max(diameter_mm, np.sqrt(12 * spread_mm2))
    return Spot(corner + centre, float(length_mm), float(sign * np.median(contrast[piece])), bool(is_round))


def small_points(ct_slice: CtSlice, plain: Mask) -> list[Spot]:
    """Beads that are too small to lift a whole cell out of the noise."""
    if not plain.any():
        return []
    fine = _smoothed(ct_slice, np.s_[:, :], 0.4)
    size = fine.shape[::-1]
    fine -= cv2.resize(cv2.medianBlur(ct_slice.coarse, 3), size)
    within = cv2.resize(plain.view(np.uint8), size, interpolation=cv2.INTER_NEAREST).view(bool)
    least_hu = max(STRONG_CONTRAST_HU, 7 * float(cv2.meanStdDev(fine, mask=within.view(np.uint8))[1][0, 0]))
    borders, _ = cv2.findContours(
        (within & (fine > least_hu)).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    points = []
    for border in borders:
        (column, row), radius = cv2.minEnclosingCircle(border)
        diameter_mm = (2 * radius + 1) * max(ct_slice.pixel_mm)
        if diameter_mm < LARGEST_POINT_MM:
            points.append(
                Spot(np.array([row, column]), diameter_mm, float(fine[round(row), round(column)]), True)
            )
    return points


def faint_rods(ct_slice: CtSlice, residual: FloatArray, plain: Mask, noise: float) -> list[Spot]:
    """The rods of a low-contrast module, which would otherwise pass for a lack of uniformity."""
    smooth = cv2.medianBlur(residual.astype(np.float32), 3)
    raised = plain & (smooth > max(_LEAST_FAINT_HU, 1.4 * noise))
    count, labels = cv2.connectedComponents(raised.view(np.uint8))
    cell_mm = (ct_slice.cell_mm,) * 2
    large = np.flatnonzero(np.bincount(labels.ravel(), minlength=count)[1:] >= 9) + 1
    found = filter(None, (_as_spot(labels == label, np.zeros(2), cell_mm, 1, smooth) for label in large))
    return [
        each._replace(centre=ct_slice.to_pixels(each.centre))
        for each in found
        if _FAINT_ROD_MM[0] < each.diameter_mm < _FAINT_ROD_MM[1]
    ]


def _smoothed(ct_slice: CtSlice, window: tuple[slice, slice], sigma_mm: float) -> Image:
    rows, columns = sigma_mm / np.array(ct_slice.pixel_mm)
    return np.asarray(cv2.GaussianBlur(ct_slice.hu[window], (0, 0), sigmaX=columns, sigmaY=rows), np.float32)
