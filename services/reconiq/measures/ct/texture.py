"""The local texture of soft tissue, from which `overstatement` tells what a reconstruction did to faint signals.

A linear reconstruction leaves the same noise beside an edge as in even tissue, and a fixed ratio of fine to
coarse noise. A denoiser that keeps the skin sharp must treat the two places differently. So each cell of the
coarse grid is described by its noise at several scales, and by how much structure lies in and around it.
"""

import cv2
import numpy as np

from reconiq.measures.ct.slices import CtSlice
from reconiq.volume import Image

FINE = 0  # This column of the descriptors holds the fine noise, measured along any edge.
POWERS = 13  # So many of the first columns are logarithms of a power in HU². The rest have no unit.
_TISSUE_HU = (-300.0, 500.0)  # Air and lung are left out because they may be clipped, and bone for its grain.
_LEAST_POWER_HU2 = 0.02
_SQUARE = np.ones((3, 3), np.uint8)


def cell_descriptors(ct_slice: CtSlice) -> Image:
    """The (cell, descriptor) texture of each cell of soft tissue."""
    tissue = ct_slice.body & (ct_slice.coarse > _TISSUE_HU[0]) & (ct_slice.coarse < _TISSUE_HU[1])
    tissue[[0, -1]] = tissue[:, [0, -1]] = False
    left, top, width, height = cv2.boundingRect(cv2.dilate(tissue.view(np.uint8), _SQUARE))
    if not width:
        return np.empty((0, POWERS + 2), np.float32)
    box = np.s_[top : top + height, left : left + width]
    (y0, x0), (y1, x1) = np.rint(
        np.array([(top, left), (top + height, left + width)]) * ct_slice.pixels_per_cell
    ).astype(int)
    hu, coarse, tissue = ct_slice.hu[y0:y1, x0:x1], ct_slice.coarse[box], tissue[box]

    def by_cell(image: np.ndarray) -> Image:
        return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), np.float32)

    # The octaves of a pyramid are tied to the pixels, as most denoisers are.
    smooth = cv2.GaussianBlur(hu, (5, 5), 0)
    half = cv2.resize(smooth, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    half_smooth = cv2.GaussianBlur(half, (5, 5), 0)
    fine, middle = hu - smooth, half - half_smooth
    along, across = _directional_powers(*map(by_cell, _gradient_products(fine)))
    middle_along, middle_across = _directional_powers(*map(by_cell, _gradient_products(middle)))
    finest = np.abs(cv2.sepFilter2D(fine, -1, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE))
    finest_power, finest_mean = by_cell(finest * finest), by_cell(finest)
    blurred = cv2.GaussianBlur(coarse, (5, 5), 0)
    span = np.square(cv2.dilate(coarse, _SQUARE) - cv2.erode(coarse, _SQUARE))
    lesion_band = np.square(by_cell(half_smooth) - blurred)
    powers = [
        along,
        across,
        middle_along,
        middle_across,
        finest_power,
        by_cell(middle * middle),
        lesion_band,
        cv2.blur(lesion_band, (3, 3)),
        span,
        cv2.dilate(span, _SQUARE, iterations=2),
        cv2.erode(cv2.blur(along, (2, 2)), _SQUARE, iterations=3),
        cv2.medianBlur(along, 5),
        cv2.medianBlur(middle_along, 5),
    ]
    logs = np.log(np.array([each[tissue] for each in powers]) + np.float32(_LEAST_POWER_HU2))
    peakedness = np.log((finest_power[tissue] + 1e-3) / (np.square(finest_mean[tissue]) + 1e-3))
    return np.vstack([logs, 4 * peakedness, coarse[tissue] / 100]).T.astype(np.float32)


_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32) / 2


def _gradient_products(band: np.ndarray) -> list[Image]:
    down, right = cv2.Sobel(band, -1, 0, 1, scale=0.25), cv2.Sobel(band, -1, 1, 0, scale=0.25)
    return [np.asarray(each, np.float32) for each in (down * down, right * right, down * right)]


def _directional_powers(down: Image, right: Image, mixed: Image) -> tuple[Image, Image]:
    """The eigenvalues of the structure tensor. The lesser is the power along an edge, which is nearly all noise."""
    mean, half_gap = (down + right) / 2, np.hypot((down - right) / 2, mixed)
    return np.maximum(mean - half_gap, 0), mean + half_gap
