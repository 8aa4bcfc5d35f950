"""The level of the NPS, from the power at high frequencies, where anatomy is faint.

The numbers are empirical, and belong to the estimator in `noise`, which says what it was tuned on.
"""

from typing import NamedTuple

import cv2
import numpy as np

from reconiq.measures.common.intervals import Spread, slice_sampling_error
from reconiq.measures.ct.rois import Rois
from reconiq.measures.ct.slices import CtSlice
from reconiq.volume import FloatArray, Image, Mask

# Variances are multiplied by this factor, because neighbouring cells and overlapping ROIs share some noise.
OVERLAP_INFLATION = 1.4
# A Gaussian of this σ and two Laplacians make a band-pass filter that peaks at 1 / πσ = 0.58 cycles per mm.
_BAND_PASS_SIGMA_MM = 0.55
_LEAN_TISSUE_HU = (-40.0, 400.0)  # Muscle, organs and blood lie in this range, and fat lies below it.
_LEAN_SMOOTHING_MM = 2  # Tissue is classified after a Gaussian of this σ has suppressed the noise.
_LARGEST_RANGE_HU = 100.0  # A cell is at a boundary if the 3 × 3 cells around it span more than this.
_UNIFORM_SHARE = 0.4  # The level is taken from this share of each slice's lean cells, the most uniform ones.
_FEWEST_CELLS = 60  # With fewer lean cells in the whole sample, the level is taken from the ROIs.
_FEWEST_CELLS_PER_SLICE = 20  # A slice with fewer has no point in the profile of noise along the patient.


class NoiseLevel(NamedTuple):
    """How noisy a typical place in the lean tissue is.

    log_fine_power: the mean of `log_fine_power` over the most uniform lean tissue.
    by_slice: each slice's noise power as a multiple of the typical one, keyed by its position in the list of
        sampled slices. A slice with too little lean tissue is left out.
    errors: the independent errors of `log_fine_power`.
    """

    log_fine_power: float
    by_slice: dict[int, float]
    errors: tuple[Spread, ...]


def log_fine_power(ct_slice: CtSlice) -> Image:
    """The logarithm of the band-passed image's power in each cell. Only differences between cells matter."""
    rows, columns = np.power(ct_slice.pixel_mm, -2.0)
    laplacian = np.array([[0, rows, 0], [columns, -2 * (rows + columns), columns], [0, rows, 0]], np.float32)
    sigma = np.divide(_BAND_PASS_SIGMA_MM, ct_slice.pixel_mm)
    size = 2 * np.ceil(2.5 * sigma).astype(int) + 1
    fine = cv2.GaussianBlur(ct_slice.hu, (size[1], size[0]), sigmaX=sigma[1], sigmaY=sigma[0])
    fine = cv2.filter2D(cv2.filter2D(fine, -1, laplacian), -1, laplacian)
    power = cv2.resize(np.square(fine, out=fine), ct_slice.coarse.shape[::-1], interpolation=cv2.INTER_AREA)
    return np.log(power + 1e-4, dtype=np.float32)


def typical_level(slices: list[CtSlice], power_maps: list[Image], rois: list[Rois]) -> NoiseLevel:
    """Average the noise over the slices, given the `log_fine_power` and the ROIs of each one.

    The mean is geometric, so that streaks through the shoulders or from metal do not dominate it.
    """
    lean = [_lean_cells_by_uniformity(*given) for given in zip(slices, power_maps, strict=True)]
    if sum(map(len, lean)) < _FEWEST_CELLS:  # The body is nearly all fat, or is a phantom unlike water.
        samples = [each.log_fine_power for each in rois]
    else:
        samples = [logs[: round(_UNIFORM_SHARE * len(logs))] for logs in lean]
    pooled = np.concatenate(samples)
    typical = float(pooled.mean())
    enough = min(_FEWEST_CELLS_PER_SLICE, max(map(len, samples)))
    by_slice = {
        i: float(np.exp(logs.mean() - typical)) for i, logs in enumerate(samples) if len(logs) >= enough
    }
    # The mean is uncertain because the cells are noisy, and because a rescan would sample other slices.
    cell_error = Spread(OVERLAP_INFLATION * pooled.var() / len(pooled), len(pooled) - 1)
    slice_influence = np.array([(logs - typical).sum() for logs in samples]) * len(samples) / len(pooled)
    return NoiseLevel(typical, by_slice, (cell_error, slice_sampling_error(slice_influence)))


class LeanCells(NamedTuple):
    """The cells well inside muscle, organ or blood, and the range of HU over the 3 × 3 cells around every cell."""

    cells: Mask
    range_hu: Image


def lean_cells(ct_slice: CtSlice) -> LeanCells:
    """Find the lean tissue of a slice.

    Fat is left out because it lies near the skin, where the noise is about a third lower than it is in the
    organs in which lesions are sought (docs/validation/validity.md).
    """
    smooth_hu = cv2.GaussianBlur(ct_slice.coarse, (0, 0), _LEAN_SMOOTHING_MM / ct_slice.cell_mm)
    neighbours = np.ones((3, 3), np.uint8)
    least, most = cv2.erode(smooth_hu, neighbours), cv2.dilate(smooth_hu, neighbours)
    in_range = (least > _LEAN_TISSUE_HU[0]) & (most < _LEAN_TISSUE_HU[1])
    return LeanCells(ct_slice.body & in_range & (most - least < _LARGEST_RANGE_HU), most - least)


def _lean_cells_by_uniformity(ct_slice: CtSlice, power_map: Image) -> FloatArray:
    """The `log_fine_power` of each lean cell, with the most uniform cell first."""
    lean, range_hu = lean_cells(ct_slice)
    # The local range of HU is divided by the cube root of the local noise power. At a low dose the range is
    # mostly noise, so ranking by the range alone would select the quietest cells and bias the level down.
    nonuniformity = np.log(range_hu[lean] + 1e-3) - cv2.blur(power_map, (5, 5))[lean] / 3
    return power_map[lean].astype(np.float64)[nonuniformity.argsort(kind="stable")]
