"""The noise power spectrum of a single scan, from squares of even soft tissue.

Picking the squares of least variance would pick those where the noise happens to be low. Anatomy is
strongest at the lowest frequencies and noise there is independent of noise elsewhere, so squares are
chosen on the lowest frequencies and measured on the rest.
"""

import functools
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reconiq.errors import Unmeasurable
from reconiq.measures.intervals import Spread, clustered, positive_measure
from reconiq.measures.section import Section
from reconiq.report import Measure
from reconiq.volume import FloatArray, Image

SQUARE_MM = 18.0
_RING_PER_MM = 0.5 / SQUARE_MM
_CHOSEN_BELOW_PER_MM = 0.07
_MEASURED_FROM_PER_MM = 0.1
_SQUARES_PER_SLICE = 96
_FEWEST_SQUARES = 5
_LEAN_HU, _FAT_HU, _DENSEST_HU = -40.0, -160.0, 400.0


@dataclass(frozen=True)
class Squares:
    """Candidates from one slice: their centres in pixels, mean HU, and (square, ring) spectra in HU² mm²."""

    centres: FloatArray
    mean_hu: FloatArray
    spectra: FloatArray


@dataclass(frozen=True)
class NoiseSpectrum:
    """The radial spectrum of each square that was kept. `ring_area` is in cycles² per mm²."""

    frequency_per_mm: FloatArray
    ring_area: FloatArray
    spectra: FloatArray
    slices: NDArray[np.intp]  # each square's place in the list of slices
    centres: FloatArray
    clusters: NDArray[np.intp]

    @property
    def nps_hu2_mm2(self) -> FloatArray:
        return self.spectra.mean(axis=0)

    def power(self, gain: FloatArray | float = 1.0) -> FloatArray:
        """Each square's noise variance after a filter of this power gain."""
        return self.spectra @ (gain * self.ring_area)

    def log_spread(self, gain: FloatArray | float = 1.0) -> Spread:
        """Uncertainty of the logarithm of the filtered noise's standard deviation."""
        power = self.power(gain)
        return clustered(power / power.mean(), self.clusters).scaled(0.5)

    @property
    def noise_hu(self) -> Measure:
        return positive_measure(np.sqrt(self.power().mean()), self.log_spread())


@dataclass(frozen=True)
class _Periodogram:
    """The fixed parts of the estimate, for one pixel size."""

    window: Image
    trends: Image  # orthonormal windowed constant and gradients, (3, pixel)
    to_rings: Image  # squared real FFT to HU² mm²
    frequency_per_mm: FloatArray
    ring_area: FloatArray


@functools.lru_cache(maxsize=32)
def _periodogram(pixel_mm: tuple[float, float]) -> _Periodogram:
    rows, columns = (max(6, round(SQUARE_MM / size)) for size in pixel_mm)
    y, x = np.meshgrid(*((np.arange(n) + 0.5) / n - 0.5 for n in (rows, columns)), indexing="ij")
    window = np.cos(np.pi * y) * np.cos(np.pi * x)
    trends = np.stack([window, window * y, window * x])
    trends /= np.sqrt((trends**2).sum(axis=(1, 2), keepdims=True))
    # What white noise of unit spectrum leaves at each frequency once the trends are removed.
    response = ((window**2).sum() - (np.abs(np.fft.rfft2(trends * window)) ** 2).sum(axis=0)) / np.prod(
        pixel_mm
    )
    radius = np.hypot(np.fft.fftfreq(rows, pixel_mm[0])[:, None], np.fft.rfftfreq(columns, pixel_mm[1]))
    twins = np.broadcast_to(
        np.where(2 * np.arange(radius.shape[1]) % columns == 0, 1, 2), radius.shape
    ).ravel()
    _, ring = np.unique(np.rint(radius.ravel() / _RING_PER_MM), return_inverse=True)
    members = np.eye(ring.max() + 1)[ring] * twins[:, None]
    return _Periodogram(
        window.astype(np.float32),
        trends.reshape(3, -1).astype(np.float32),
        (members / np.r_[np.inf, (response.ravel() @ members)[1:]]).astype(np.float32),  # the mean is gone
        radius.ravel() @ members / members.sum(axis=0),
        members.sum(axis=0) / (rows * columns * np.prod(pixel_mm)),
    )


def find_squares(section: Section) -> Squares:
    """Soft-tissue squares with no gross structure, overlapping by up to about half."""
    plan = _periodogram(section.pixel_mm)
    size = plan.window.shape
    cells = (2 * round((0.9 * SQUARE_MM / section.cell_mm - 1) / 2) + 1,) * 2
    mean = cv2.blur(section.coarse, cells)
    variance = cv2.blur(section.coarse**2, cells) - mean**2
    inside = cv2.erode(section.body.view(np.uint8), np.ones((cells[0] + 2,) * 2, np.uint8)).view(np.bool_)
    usable = inside & (mean > _FAT_HU) & (mean < _DENSEST_HU)
    if usable.any():
        usable &= variance <= 6 * np.quantile(variance[usable], 0.08) + 9
    step = max(1, round(0.42 * SQUARE_MM / section.cell_mm))
    grid = np.argwhere(usable[::step, ::step]) * step
    if len(grid) > _SQUARES_PER_SLICE:
        grid = grid[np.arange(_SQUARES_PER_SLICE) * len(grid) // _SQUARES_PER_SLICE]
    corners = np.rint(section.to_pixels(grid) - np.subtract(size, 1) / 2 + 0.01).astype(int)
    corners = corners[((corners >= 0) & (corners + size <= section.hu.shape)).all(axis=1)]
    if not len(corners):
        return Squares(np.empty((0, 2)), np.empty(0), np.empty((0, len(plan.ring_area))))

    squares = sliding_window_view(section.hu, size)[corners[:, 0], corners[:, 1]]
    windowed = (squares * plan.window).reshape(len(squares), -1)
    windowed -= windowed @ plan.trends.T @ plan.trends
    spectra = (
        np.abs(np.fft.rfft2(windowed.reshape(squares.shape))).reshape(len(squares), -1) ** 2 @ plan.to_rings
    )
    return Squares(corners + np.subtract(size, 1) / 2, squares.mean(axis=(1, 2)), spectra.astype(np.float64))


def measure_noise(slices: list[Squares], pixel_mm: tuple[float, float]) -> NoiseSpectrum:
    plan = _periodogram(pixel_mm)
    frequency, area = plan.frequency_per_mm, plan.ring_area
    spectra = np.concatenate([squares.spectra for squares in slices])
    mean_hu = np.concatenate([squares.mean_hu for squares in slices])
    owner = np.repeat(np.arange(len(slices)), [len(squares.spectra) for squares in slices])
    if len(spectra) < _FEWEST_SQUARES or frequency.max() < 2.5 * _MEASURED_FROM_PER_MM:
        raise Unmeasurable("too little even soft tissue to measure the noise in")

    def band(start: float, end: float) -> FloatArray:
        weights = area * ((frequency >= start) & (frequency < end))
        return spectra @ weights / weights.sum()

    structure = band(_RING_PER_MM, _CHOSEN_BELOW_PER_MM)
    beside, texture = band(_MEASURED_FROM_PER_MM, 0.19), band(_MEASURED_FROM_PER_MM, 0.35)
    if np.median(spectra @ area) < 0.3**2:  # rounding to whole HU alone gives 0.29
        raise Unmeasurable("the image holds no noise to measure")
    # Noise differs from slice to slice, so each square is judged against its own slice.
    level = np.full(len(spectra), np.quantile(texture, 0.3) + 1e-9)
    for place in np.flatnonzero(np.bincount(owner) >= 12):
        level[owner == place] = np.quantile(texture[owner == place], 0.3) + 1e-9
    structure, beside, texture = structure / level, beside / level, texture / level

    # Fat lies near the skin, where noise is lowest, and is used only where lean tissue is short.
    lean = mean_hu > _LEAN_HU
    pool = lean if lean.sum() >= max(3 * _FEWEST_SQUARES, 0.1 * len(lean)) else np.ones_like(lean)
    evenest = np.sort(structure[pool])[min(pool.sum() - 1, max(2 * _FEWEST_SQUARES, pool.sum() // 6))]
    kept = pool & (structure <= evenest)
    for _ in range(2):
        kept = pool & (structure <= max(evenest, 2.5 * beside[kept].mean()))
        kept &= texture <= 2.3 * np.median(texture[kept])

    centres = np.concatenate([squares.centres for squares in slices])[kept]
    blocks = np.c_[owner[kept], centres * pixel_mm // (1.5 * SQUARE_MM)].astype(np.intp) @ [
        1 << 20,
        1 << 10,
        1,
    ]
    if len(np.unique(blocks)) < 3:
        blocks = np.arange(len(blocks))
    return NoiseSpectrum(
        frequency, area, _extended(spectra[kept], frequency, area), owner[kept], centres, blocks
    )


def _extended(spectra: FloatArray, frequency: FloatArray, area: FloatArray) -> FloatArray:
    """Replace the lowest rings, which anatomy and shading share, by the line that the next ones lie on.

    The line may fall to zero, as in filtered back-projection, or stay level, as in smoothed noise.
    """
    low = frequency < _MEASURED_FROM_PER_MM
    fitted = ~low & (frequency < 2 * _MEASURED_FROM_PER_MM)
    mean = spectra.mean(axis=0)
    slope, at_zero = np.polyfit(frequency[fitted], mean[fitted], 1, w=np.sqrt(area[fitted]))
    joint = max(at_zero + slope * _MEASURED_FROM_PER_MM, 0)
    line = np.interp(frequency[low], [0, _MEASURED_FROM_PER_MM], [np.clip(at_zero, 0, 2 * joint), joint])
    share = spectra[:, fitted] @ area[fitted]
    spectra[:, low] = np.outer(share / share.mean(), line)
    return spectra
