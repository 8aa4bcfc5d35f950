"""Placing the square ROIs in soft tissue from which the shape of the NPS is estimated.

The numbers are empirical, and belong to the estimator in `noise`, which says what it was tuned on.
"""

from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reconiq.measures.ct.periodogram import ROI_MM, periodogram
from reconiq.measures.ct.slices import CtSlice
from reconiq.volume import FloatArray, Image, Mask

_SOFT_TISSUE_HU = (-160.0, 600.0)  # The mean of an ROI lies between fat and contrast-enhanced blood.
_STEP_SHARE = 0.42  # ROIs are this share of their side apart, so that neighbours overlap by about half.
_MOST_ROIS_PER_SLICE = 96
# An ROI holds gross anatomy if the variance of its cells exceeds this multiple of the variance at this quantile
# of the slice's soft tissue, by more than this margin.
_GROSS_VARIANCE_RATIO, _QUIET_QUANTILE, _GROSS_MARGIN_HU2 = 6, 0.08, 9
_MOST_KURTOSIS_ROIS = 96
_KURTOSIS_QUANTILE = 0.15
# For Gaussian noise, that quantile is below 3 by this number divided by the ROI's side in pixels.
_KURTOSIS_SHORTFALL = 5.5


class Rois(NamedTuple):
    """The ROIs of one slice or of several.

    source_slices: (ROI,), the position of each ROI's slice in the list of sampled slices.
    centres: (ROI, 2), the row and column in pixels.
    spectra: (ROI, ring), the radial periodograms in HU² mm².
    log_fine_power: (ROI,), the mean of `noise_level.log_fine_power` under each ROI's window.
    """

    source_slices: NDArray[np.intp]
    centres: FloatArray
    spectra: FloatArray
    log_fine_power: FloatArray

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def subset(self, chosen: Mask) -> Self:
        return type(self)(
            self.source_slices[chosen],
            self.centres[chosen],
            self.spectra[chosen],
            self.log_fine_power[chosen],
        )


def find_rois(source_slice: int, ct_slice: CtSlice, log_fine_power: Image, side_mm: float = ROI_MM) -> Rois:
    """Place ROIs on a regular grid, wherever the slice holds soft tissue without gross anatomy."""
    plan = periodogram(ct_slice.pixel_mm, side_mm)
    size = plan.window.shape
    # The footprint is the odd number of cells that is nearest to nine tenths of an ROI's side, but at least 3.
    footprint = max(3, 2 * round((0.9 * side_mm / ct_slice.cell_mm - 1) / 2) + 1)
    step = max(1, round(_STEP_SHARE * side_mm / ct_slice.cell_mm))
    cells = np.argwhere(_usable_cells(ct_slice, footprint)[::step, ::step]) * step
    if len(cells) > _MOST_ROIS_PER_SLICE:
        cells = cells[np.arange(_MOST_ROIS_PER_SLICE) * len(cells) // _MOST_ROIS_PER_SLICE]
    # The hundredth of a pixel makes a corner that falls between two pixels always round the same way.
    corners = np.rint(ct_slice.to_pixels(cells.astype(float)) - np.subtract(size, 1) / 2 + 0.01).astype(int)
    in_image = ((corners >= 0) & (corners + size <= ct_slice.hu.shape)).all(axis=1)
    if not in_image.any():
        return Rois(np.empty(0, np.intp), np.empty((0, 2)), np.empty((0, len(plan.ring_area))), np.empty(0))

    corners, cells = corners[in_image], cells[in_image]
    # A Gaussian whose σ is a fifth of the ROI's side weights the cells much as the window weights power.
    under_window = cv2.GaussianBlur(log_fine_power, (footprint, footprint), 0.2 * side_mm / ct_slice.cell_mm)
    return Rois(
        np.full(len(corners), source_slice, np.intp),
        corners + np.subtract(size, 1) / 2,
        plan.spectra(sliding_window_view(ct_slice.hu, size)[corners[:, 0], corners[:, 1]]),
        under_window[tuple(cells.T)].astype(float),
    )


def _usable_cells(ct_slice: CtSlice, footprint: int) -> Mask:
    """The cells on which an ROI that is `footprint` cells wide may be centred."""
    mean_hu = cv2.blur(ct_slice.coarse, (footprint, footprint))
    variance_hu2 = cv2.blur(ct_slice.coarse**2, (footprint, footprint)) - mean_hu**2
    with_margin = np.ones((footprint + 2,) * 2, np.uint8)
    inside = cv2.erode(ct_slice.body.view(np.uint8), with_margin).view(np.bool_)
    usable = inside & (mean_hu > _SOFT_TISSUE_HU[0]) & (mean_hu < _SOFT_TISSUE_HU[1])
    if usable.any():
        quiet_hu2 = np.quantile(variance_hu2[usable], _QUIET_QUANTILE)
        usable &= variance_hu2 <= _GROSS_VARIANCE_RATIO * quiet_hu2 + _GROSS_MARGIN_HU2
    return usable


def noise_kurtosis(slices: list[CtSlice], rois: Rois, side_mm: float = ROI_MM) -> float:
    """The kurtosis of the finest diagonal detail, at a low quantile of the ROIs.

    Anatomy raises the kurtosis in some ROIs, but an edge-preserving reconstruction raises it in all of them.
    Gaussian noise has a kurtosis of 3, and reads about 2.75 here because of the low quantile. A smaller ROI
    would read lower still, so its result is scaled to what one of `ROI_MM` would give.
    """
    pixel_mm = slices[0].pixel_mm
    rows, columns = size = periodogram(pixel_mm, side_mm).window.shape
    picks = np.unique(np.arange(_MOST_KURTOSIS_ROIS) * len(rois.centres) // _MOST_KURTOSIS_ROIS)
    corners = np.rint(rois.centres[picks] - np.subtract(size, 1) / 2).astype(int)
    rois_hu = np.array(
        [
            slices[i].hu[y : y + rows, x : x + columns]
            for i, (y, x) in zip(rois.source_slices[picks], corners, strict=True)
        ]
    )
    power = np.square(np.diff(np.diff(rois_hu, axis=1), axis=2), dtype=np.float64)
    kurtoses = (power**2).mean(axis=(1, 2)) / (power.mean(axis=(1, 2)) ** 2 + 1e-12)
    usual, here = (
        3 - _KURTOSIS_SHORTFALL / np.sqrt(periodogram(pixel_mm, side).window.size)
        for side in (ROI_MM, side_mm)
    )
    return float(np.quantile(kurtoses, _KURTOSIS_QUANTILE) * usual / here)
