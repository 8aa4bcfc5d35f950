"""The radial periodogram of a square ROI, which is one sample of the NPS.

An ROI is multiplied by a cosine window, and loses its mean and its two gradients. The power of its Fourier
transform is then averaged over rings of equal frequency. Ring 0 is the mean, and ring k lies at about k
cycles per ROI.
"""

import functools
from dataclasses import dataclass

import numpy as np

from reconiq.measures.common.frequencies import radial_per_mm
from reconiq.volume import FloatArray, Image

# The side of an ROI is an empirical compromise. A larger ROI would resolve lower frequencies, but fewer would
# fit between a patient's anatomical structures. `roi_size` says where smaller ones are used.
ROI_MM = 18.0
LEAKY_RINGS = 5  # The window's spectral leakage is corrected below this ring, and neglected from it up.
FIRST_RING_CYCLES = (1 + 2**0.5) / 2  # Ring 1 has four frequencies at 1 cycle per ROI, and four at √2.


@dataclass(frozen=True)
class Periodogram:
    """The parts of the estimate that depend only on the sizes of the pixel and the ROI.

    window: the (row, column) cosine window, which has the shape of an ROI.
    trends: (3, pixel), the windowed constant and two gradients, which are orthonormal.
    to_rings: (frequency, ring), which takes the flattened power of `rfft2` to the NPS in HU² mm².
    frequency_per_mm: the mean frequency of each ring.
    ring_area: the area of each ring in mm⁻², so that `nps @ ring_area` is a variance in HU².
    """

    window: Image
    trends: Image
    to_rings: Image
    frequency_per_mm: FloatArray
    ring_area: FloatArray

    def spectra(self, rois_hu: Image) -> FloatArray:
        """The (ROI, ring) spectra in HU² mm² of (ROI, row, column) images."""
        windowed = (rois_hu * self.window).reshape(len(rois_hu), -1)
        windowed -= windowed @ self.trends.T @ self.trends
        power = np.abs(np.fft.rfft2(windowed.reshape(rois_hu.shape))).reshape(len(rois_hu), -1) ** 2
        return (power @ self.to_rings).astype(float)


@functools.lru_cache(maxsize=32)
def periodogram(pixel_mm: tuple[float, float], side_mm: float = ROI_MM) -> Periodogram:
    """The estimator for images of this (row, column) spacing, and ROIs of this side."""
    rows, columns = (max(6, round(side_mm / size)) for size in pixel_mm)
    y, x = np.meshgrid(*((np.arange(n) + 0.5) / n - 0.5 for n in (rows, columns)), indexing="ij")
    window = np.cos(np.pi * y) * np.cos(np.pi * x)
    trends = np.stack([window, window * y, window * x])
    trends /= np.sqrt((trends**2).sum(axis=(1, 2), keepdims=True))
    # The response is the power that white noise of 1 HU² mm² leaves at each frequency, after detrending.
    removed = (np.abs(np.fft.rfft2(trends * window)) ** 2).sum(axis=0)
    response = ((window**2).sum() - removed) / np.prod(pixel_mm)
    radius = radial_per_mm((rows, columns), pixel_mm)
    # `rfft2` omits negative frequencies, so each of its columns counts twice, but for zero and Nyquist.
    counts = np.broadcast_to(np.where(2 * np.arange(radius.shape[1]) % columns == 0, 1, 2), radius.shape)
    # A ring is one frequency step wide, so that it samples every direction. Some thinner rings would lie
    # only on the axes, where streak artefacts put their power.
    step = 1 / np.sqrt(rows * columns * np.prod(pixel_mm))
    _, ring = np.unique(np.rint(radius.ravel() / step), return_inverse=True)
    members = np.eye(ring.max() + 1)[ring] * counts.reshape(-1, 1)
    # Detrending leaves nothing to measure in ring 0, so the infinite divisor sets it to zero.
    ring_response = np.r_[np.inf, (response.ravel() @ members)[1:]]
    return Periodogram(
        window.astype(np.float32),
        trends.reshape(3, -1).astype(np.float32),
        (members / ring_response).astype(np.float32),
        radius.ravel() @ members / members.sum(axis=0),
        members.sum(axis=0) * step**2,
    )


@functools.cache
def leakage() -> tuple[FloatArray, FloatArray]:
    """Which true frequencies each of the rings from 1 to `LEAKY_RINGS` − 1 takes its power from.

    Returns the frequencies in cycles per ROI, and (ring, frequency) weights that sum to 1 for each ring.
    In those units the window and the detrending are the same at any pixel size, so one small ROI serves.
    """
    side, padded = 16, 48
    plan = periodogram((ROI_MM / side,) * 2)
    bins = np.flatnonzero(plan.to_rings[:, 1:LEAKY_RINGS].any(axis=1))
    rows, columns = np.divmod(bins[:, None, None], side // 2 + 1)
    waves = np.exp(2j * np.pi * (rows * np.arange(side)[:, None] + columns * np.arange(side)) / side)
    waves -= (waves.reshape(len(bins), -1) @ plan.trends.T @ plan.trends).reshape(waves.shape)
    responses = np.abs(np.fft.fft2(waves * plan.window, (padded, padded))).reshape(len(bins), -1) ** 2
    weights = plan.to_rings[bins, 1:LEAKY_RINGS].T @ responses
    cycles = np.fft.fftfreq(padded, 1 / side)
    return np.hypot(cycles, cycles[:, None]).ravel(), weights / weights.sum(axis=1, keepdims=True)
