"""The noise power spectrum of a single scan, from squares of even soft tissue.

Anatomy is strongest at low frequencies and faint at high ones. So the spectrum's level is the typical
high-frequency power over all the soft tissue, and its shape comes from the squares with least anatomy.
Those are chosen on the lowest frequencies and measured on the rest, since picking the squares of least
variance would pick those where the noise happens to be low.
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
from reconiq.volume import FloatArray, Image, Mask

SQUARE_MM = 18.0
_RING_PER_MM = 0.5 / SQUARE_MM
_MEASURED_FROM_PER_MM = 0.1
_SQUARES_PER_SLICE = 96
_FEWEST_SQUARES = 5
_TRIM = 0.2
_SPREAD_OF_NOISE = 11.0  # ninth decile over first; noise alone gives about 8
_LEAN_HU, _FAT_HU, _DENSEST_HU = -40.0, -160.0, 600.0
_FAT_WEIGHT = 0.2  # fat lies near the skin, where noise is lowest; it matters where lean tissue is short


@dataclass(frozen=True)
class Squares:
    """Candidates from one slice: their centres in pixels, mean HU, and (square, ring) spectra in HU² mm²."""

    centres: FloatArray
    mean_hu: FloatArray
    spectra: FloatArray


@dataclass(frozen=True)
class NoiseSpectrum:
    """A radial spectrum in HU² mm², on rings whose `ring_area` is in cycles² per mm².

    For each square: `influence` is what it adds to each ring's error, `levels` its noise power relative to
    the whole, `slices` its place in the list of slices, and `even` whether it shaped the spectrum.
    """

    frequency_per_mm: FloatArray
    ring_area: FloatArray
    rings: FloatArray
    influence: FloatArray
    levels: FloatArray
    even: Mask
    slices: NDArray[np.intp]
    centres: FloatArray
    clusters: NDArray[np.intp]

    def interpolator(self, frequency_per_mm: FloatArray) -> FloatArray:
        """(frequency, ring) weights. Rings count by area: the thin ones lie on the axes, as streaks do."""
        reach = np.abs(frequency_per_mm[:, None] - self.frequency_per_mm) / (1.6 * _RING_PER_MM)
        weights = np.maximum(1 - reach, 0) * self.ring_area
        return weights / weights.sum(axis=1, keepdims=True).clip(1e-30)

    def nps_hu2_mm2(self, frequency_per_mm: FloatArray) -> FloatArray:
        return self.interpolator(frequency_per_mm) @ self.rings

    def log_spread(self, passband: FloatArray) -> Spread:
        """Uncertainty of the log of a filtered noise's SD. `passband` is its power gain summed over each ring."""
        return clustered(self.influence @ passband / (self.rings @ passband), self.clusters).scaled(0.5)

    @property
    def noise_hu(self) -> Measure:
        return positive_measure(np.sqrt(self.rings @ self.ring_area), self.log_spread(self.ring_area))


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
        usable &= variance <= 4 * np.quantile(variance[usable], 0.04) + 9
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

    if np.median(spectra @ area) < 0.3**2:  # rounding to whole HU alone gives 0.29
        raise Unmeasurable("the image holds no noise to measure")
    # Noise varies across the body and along it. High frequencies, where anatomy is faint, give its level.
    usual = np.median(spectra, axis=0)
    strong = frequency[usual >= 0.1 * usual[frequency >= _MEASURED_FROM_PER_MM].max()]
    high = np.clip(0.8 * strong.max(), 0.17, 0.3)  # lower for a smooth scan, which has no noise up there
    level = band(high, high + 0.25) + 1e-6 * spectra.mean()
    texture = band(max(_MEASURED_FROM_PER_MM, 0.47 * high), high) / level
    even = _without_anatomy(band(_RING_PER_MM, _MEASURED_FROM_PER_MM) / level, texture)
    used = texture <= 4 * np.median(texture[even])  # stronger anatomy reaches the high frequencies too
    spectra, level, even, owner = spectra[used], level[used], even[used], owner[used]
    centres = np.concatenate([squares.centres for squares in slices])[used]
    weights = np.where(mean_hu[used] > _LEAN_HU, 1, _FAT_WEIGHT)

    # A trimmed mean, so that streaks through the shoulders or from metal do not speak for the scan.
    logs = np.log(level)
    bounded = logs.clip(*np.quantile(logs, [_TRIM, 1 - _TRIM], weights=weights, method="inverted_cdf"))
    typical = np.exp(np.average(bounded, weights=weights))
    level_errors = (bounded - np.log(typical)) / (1 - 2 * _TRIM) * weights / weights.sum()
    shares = even * weights / np.sqrt(level)
    shares /= shares @ level
    spectra = _extended(spectra, shares @ spectra, spectra.sum(axis=0) / level.sum(), frequency, area)
    shape = shares @ spectra
    errors = shares[:, None] * (spectra - np.outer(level, shape)) + np.outer(level_errors, shape)

    blocks = np.c_[owner, centres * pixel_mm // (1.5 * SQUARE_MM)].astype(np.intp) @ [1 << 20, 1 << 10, 1]
    if len(np.unique(blocks[even])) < 3:
        blocks = np.arange(len(blocks))
    influence = errors * typical * len(errors)
    return NoiseSpectrum(
        frequency, area, typical * shape, influence, level / typical, even, owner, centres, blocks
    )


def _without_anatomy(structure: FloatArray, texture: FloatArray) -> Mask:
    """Take squares in order of structure for as long as their texture stays that of the evenest.

    Where structure varies no more than noise alone makes it, as in a phantom, every square is kept.
    """
    least, most = np.quantile(structure, [0.1, 0.9])
    if most < _SPREAD_OF_NOISE * least:
        return structure < 3 * most
    order = structure.argsort(kind="stable")
    evenest = min(len(order), max(2 * _FEWEST_SQUARES, len(order) // 12))
    running = np.cumsum(texture[order]) / np.arange(1, len(order) + 1)
    count = np.flatnonzero(running <= running[evenest - 1] * (1.05 + 0.35 / np.sqrt(evenest)))[-1] + 1
    return order.argsort() < count


def _extended(
    spectra: FloatArray, mean: FloatArray, unselected: FloatArray, frequency: FloatArray, area: FloatArray
) -> FloatArray:
    """Replace the lowest rings, on which the squares were chosen, by continuing the next ones.

    A rising spectrum, as of filtered back-projection, continues as a line, and a falling one, as of smoothed
    noise, as a Gaussian. Neither may pass what all the squares hold there, anatomy and all.
    """
    low = frequency < _MEASURED_FROM_PER_MM
    fitted = ~low & (frequency < 1.8 * _MEASURED_FROM_PER_MM)
    weights = np.sqrt(area[fitted])
    line = np.polyfit(frequency[fitted], mean[fitted], 1, w=weights)
    bell = np.polyfit(frequency[fitted] ** 2, np.log(mean[fitted] + 1e-30), 1, w=weights)
    continued = (
        np.polyval(line, frequency[low]) if line[0] > 0 else np.exp(np.polyval(bell, frequency[low] ** 2))
    )
    ceiling = 1.25 * np.r_[unselected[1], unselected[low][1:]]
    share = spectra[:, fitted] @ area[fitted]
    spectra[:, low] = np.outer(share / (mean[fitted] @ area[fitted]), continued.clip(0, ceiling))
    return spectra
