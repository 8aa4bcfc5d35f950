"""The spectra of the same windows in two reconstructions, from which `twin` finds what lies between them."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reconiq.measures.common.intervals import block_labels
from reconiq.measures.ct.noise import NoiseSpectrum
from reconiq.measures.ct.periodogram import ROI_MM, Periodogram
from reconiq.measures.ct.slices import CtSlice
from reconiq.volume import FloatArray, Image, Mask

LESION_RINGS = np.s_[:3]  # These rings, up to about 0.2 cycles per mm, hold nearly all of a lesion's power.
_FINE_PER_MM = (0.2, 0.55)  # In this band, even tissue holds little but noise.
_NOISE_WINDOWS = 48  # The noise is taken from this many of each slice's windows, the most even ones.
_LEAN_HU, _SOFT_HU = (-40.0, 400.0), (-170.0, 600.0)
_EVEN_MM = 14.0  # A window is ranked by the range of HU in a square of this side about its centre.
_EVEN_WINDOWS, _OTHER_WINDOWS = 120, 30  # Each slice gives its most even windows, and a sample of the rest.
_FEWEST_LEAN_WINDOWS = 8  # A slice with fewer has its windows in any soft tissue.


class PairSpectra(NamedTuple):
    """The (window, ring) spectra in HU² mm² of one or more slices, without ring 0.

    reference, processed: the power of each reconstruction.
    cross: the real part of their cross-spectrum.
    reference_beside, processed_beside: the cross-spectrum of each with the reference's neighbouring slices.
    rank: (window,), each window's place in its slice by evenness, where 0 is the most even.
    cluster: (window,), a label that overlapping windows share.
    """

    reference: FloatArray
    processed: FloatArray
    cross: FloatArray
    reference_beside: FloatArray
    processed_beside: FloatArray
    rank: NDArray[np.intp]
    cluster: NDArray[np.intp]


def pair_spectra(
    reference: CtSlice, processed: Image, beside: Image | None, plan: Periodogram
) -> PairSpectra:
    """The spectra of one slice. `beside` is the sum of the reference's slices on either side, if they are near."""
    corners = _windows(reference, plan)

    def cut(image: Image) -> Image:
        return sliding_window_view(image, plan.window.shape)[tuple(corners.T)]

    def power(windows: Image) -> FloatArray:
        return plan.spectra(windows)[:, 1:] if len(windows) else np.empty((0, len(plan.ring_area) - 1))

    # The real part of a cross-spectrum follows from the power of the sum.
    x, y = cut(reference.hu), cut(processed)
    of_x, of_y = power(x), power(y)
    x_beside = y_beside = np.zeros_like(of_x)
    if beside is not None:
        z = cut(beside)
        of_z = power(z)
        x_beside, y_beside = (power(x + z) - of_x - of_z) / 2, (power(y + z) - of_y - of_z) / 2
    cluster = block_labels(np.full(len(x), reference.index), corners * reference.pixel_mm, 2 * ROI_MM)
    return PairSpectra(
        of_x, of_y, (power(x + y) - of_x - of_y) / 2, x_beside, y_beside, np.arange(len(x)), cluster
    )


class EvenTissue(NamedTuple):
    """The mean (sample, ring) spectra of the most even windows, scaled to the reference's typical noise.

    noise: (1, ring), the reference's NPS, which is its power without the anatomy.
    fine: (ring,), whether a ring holds little but noise.
    """

    reference: FloatArray
    processed: FloatArray
    cross: FloatArray
    noise: FloatArray
    fine: Mask

    @property
    def gain(self) -> FloatArray:
        """The linear filter that best turns the reference's noise into the processed one."""
        return self.cross / self.reference

    @property
    def unexplained(self) -> FloatArray:
        """The processed power that `gain` does not account for, less the share that the anatomy causes."""
        return np.maximum(self.processed - self.gain * self.cross, 0) * np.minimum(
            self.noise / self.reference, 1
        )

    @property
    def nonlinearity(self) -> float:
        """The unexplained share of the processed power, at a lesion's frequencies."""
        explained = (self.gain * self.cross / (self.processed + 1e-30))[0, LESION_RINGS]
        return float(np.clip(1 - explained.mean(), 0, 1))


def even_tissue(
    spectra: PairSpectra, samples: FloatArray, noise: NoiseSpectrum, plan: Periodogram
) -> EvenTissue:
    """Average the windows that each row of the (sample, window) `samples` admits."""
    frequency, area = plan.frequency_per_mm[1:], plan.ring_area[1:]
    nps = noise.nps_hu2_mm2(np.minimum(frequency, noise.frequency_per_mm[-1]))
    coarse_power = (spectra.reference + nps)[:, LESION_RINGS] @ area[LESION_RINGS]
    weights = (samples + 1e-9) * (spectra.rank < _NOISE_WINDOWS) / coarse_power
    fine = (frequency > min(_FINE_PER_MM[0], frequency[-1] / 2)) & (frequency < _FINE_PER_MM[1])
    weights *= nps[fine] @ area[fine] / (weights @ spectra.reference[:, fine] @ area[fine] + 1e-30)[:, None]
    return EvenTissue(
        weights @ spectra.reference + 1e-30,
        weights @ spectra.processed,
        weights @ spectra.cross,
        nps[None],
        fine,
    )


def _windows(ct_slice: CtSlice, plan: Periodogram) -> NDArray[np.intp]:
    """The (window, 2) first rows and columns of overlapping windows in lean tissue, the most even first."""
    smooth_hu = cv2.GaussianBlur(ct_slice.coarse, (0, 0), 1.5 / ct_slice.cell_mm)
    square = np.ones((2 * round(0.4 * _EVEN_MM / ct_slice.cell_mm) + 1,) * 2, np.uint8)
    least, most = cv2.erode(smooth_hu, square), cv2.dilate(smooth_hu, square)
    for low, high in (_LEAN_HU, _SOFT_HU):
        cells = 2 * np.argwhere((ct_slice.body & (least > low) & (most < high))[::2, ::2])
        corners = np.rint(
            ct_slice.to_pixels(cells.astype(float)) - np.subtract(plan.window.shape, 1) / 2 + 0.01
        ).astype(int)
        inside = ((corners >= 0) & (corners + plan.window.shape <= ct_slice.hu.shape)).all(axis=1)
        if inside.sum() >= _FEWEST_LEAN_WINDOWS:
            break
    order = (most - least)[tuple(cells[inside].T)].argsort(kind="stable")
    rest = order[_EVEN_WINDOWS:]
    chosen = np.r_[order[:_EVEN_WINDOWS], rest[:: max(1, len(rest) // _OTHER_WINDOWS)]]
    return np.asarray(corners[inside][chosen], np.intp)
