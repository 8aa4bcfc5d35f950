"""The band of frequencies that an MR image really holds, along each of its axes.

The scanner samples a limited part of k-space, filters it, and often interpolates to smaller pixels. Anatomy and
noise both pass through that filter, so the image's own spectrum shows it. The spectrum of short lines of pixels is
fitted with

    MTF(f)² × (anatomy / f^slope + noise) + floor,    where MTF(f) = 2^-(f / f50)^order.

An order of 2 is a Gaussian blur, and a high one is the sharp edge of the sampled k-space. The floor is whatever was
added after the filter, such as rounding. Lines through quiet tissue show mostly noise, and busy ones mostly anatomy.
Each kind gives a spectrum, and one MTF must explain both. Frequencies here are in cycles per pixel.
"""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reconiq.errors import Unmeasurable
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.mr.slices import Air, MrSlice
from reconiq.volume import FloatArray, Image

NYQUIST = 0.5
# A line has one of these lengths in pixels, and at most this share of the image's side.
_LENGTHS = np.array([16, 24, 32, 44, 52, 62, 74, 88, 104, 124, 148, 176, 208, 248, 296, 352])
_LONGEST_SHARE = 0.4
_MOST_LINES, _FEWEST_LINES = 1500, 40
# These bins of a line's spectrum are fitted. The lower ones hold the shape of the body and the shading of the coil.
_LOWEST_BIN, _BINS = 3, 22
# The bins reach `_HEADROOM` times the frequency below which lies `_REACH_SHARE` of the gradient's power.
_HEADROOM, _REACH_SHARE = 1.5, 0.9
_ORDERS = np.array([2, 3, 4.5, 7, 11, 18, 40])
_GENTLE_ORDERS = 3  # So many of the orders are gentle.
_HARD_ORDER, _FEWEST_INNER_BINS = 14, 7  # From this order on, a gentle filter is sought inside the edge too.
_SLOPES = np.array([1.5, 2.2, 3, 4])  # A sharp edge gives 2, and one that is oblique to the slice gives more.
_CLIPPED_SHARE = 0.998  # Tissue whose median is this near to the image's maximum has been clipped.
_MODEL_ERROR = 0.03  # No fit is trusted to a smaller relative error than this.
_FLOOR_DOUBT = 0.25  # This relative error is charged to a Gaussian filter that needs a high floor.


@dataclass(frozen=True)
class Band:
    """The filter along one axis.

    f50: where its MTF falls to half. Beyond `NYQUIST`, the pixels limit the resolution, and the filter does not.
    log_sd: the SD of the logarithm of f50 among the filters that explain the spectrum.
    misfit: the root mean square of the relative error of the best fit.
    edges: (line, 3), the slice index, row and column of the middle of the busiest lines.
    inner: a gentle filter inside this one's hard edge, if it clearly has the lower f50 and so sets the resolution.
    """

    f50: float
    order: float
    log_sd: float
    misfit: float
    edges: NDArray[np.intp]
    inner: "Band | None" = None

    def mtf(self, per_pixel: FloatArray) -> FloatArray:
        return _mtf(per_pixel, self.f50, self.order)


class _Model(NamedTuple):
    """What depends only on the length of the lines.

    transform: (pixel, 2 × bin), which takes a line to the real and then the imaginary parts of its spectrum.
    anatomy, noise, floor: the expected spectra, as (filter, slope, bin), (filter, bin) and (bin,).
    """

    transform: Image
    anatomy: FloatArray
    noise: FloatArray
    floor: FloatArray


@once_per_scan
def bands(scan: MrScan) -> tuple[Band, Band]:
    """The filters from row to row and from column to column, in the standard pose."""
    if scan.volume.acquisition.lossy:
        raise Unmeasurable("lossy compression alters noise and fine detail; score the original series")
    if 2 * sum(each.signal > _CLIPPED_SHARE * each.image.max() for each in scan.slices) > len(scan.slices):
        raise Unmeasurable(
            "most of the object is clipped at the highest grey level, which alters noise and edges"
        )
    return _band(scan.slices, 0), _band(scan.slices, 1)


def _mtf(per_pixel: FloatArray, f50: FloatArray | float, order: FloatArray | float) -> FloatArray:
    return np.asarray(np.exp2(-np.minimum((per_pixel / f50) ** order, 40)))


def _band(slices: list[MrSlice], axis: int) -> Band:
    """Fit one axis, with lines so long that the band fills most of the bins.

    That makes the fit the same whatever the interpolation, and keeps it out of the empty frequencies beyond.
    """
    lengths = _LENGTHS[: max(1, np.count_nonzero(_LONGEST_SHARE * max(slices[0].image.shape) >= _LENGTHS))]
    spectra = _spectra(slices, axis, int(lengths[lengths <= 2 * _BINS][-1]))
    while longer := [
        int(each) for each in lengths if spectra.length < each <= _BINS / (_HEADROOM * spectra.reach)
    ]:
        try:
            spectra = _spectra(slices, axis, longer[-1])
        except Unmeasurable:
            break
    return _fit(spectra)


class _Spectra(NamedTuple):
    """The power in each bin for the quietest and the busiest third of the lines, on arbitrary scales."""

    length: int
    quiet: FloatArray
    busy: FloatArray
    edges: NDArray[np.intp]

    @property
    def reach(self) -> float:
        """The frequency below which nearly all of the power in the busy lines' gradient lies."""
        frequencies = _frequencies(self.length)
        total = np.cumsum(self.busy * frequencies**2)
        return float(np.interp(_REACH_SHARE * total[-1], total, frequencies + 0.5 / self.length))


def _f50s(length: int) -> FloatArray:
    """The values of f50 that are tried."""
    return np.geomspace(0.2, 1.6, 64) * _frequencies(length)[-1]


def _frequencies(length: int) -> FloatArray:
    return np.arange(_LOWEST_BIN, min(length // 2, _BINS) + 1) / length


def _spectra(slices: list[MrSlice], axis: int, length: int) -> _Spectra:
    found = [_lines(each, axis, length, _MOST_LINES // len(slices)) for each in slices]
    lines, places = (np.concatenate(parts) for parts in zip(*found, strict=True))
    model = _model(length)
    bins = len(model.floor)
    parts = ((lines - lines[:, :1]) / np.float32(slices[0].signal) @ model.transform) ** 2
    power = parts[:, :bins] + parts[:, bins:]
    busyness = power.sum(axis=1)
    ranked = np.argsort(busyness)[np.count_nonzero(busyness <= 1e-12) :]
    if len(ranked) < _FEWEST_LINES:
        raise Unmeasurable("too little tissue is in view, or it shows neither detail nor noise")
    # Only ringing and artefacts make a spectrum rise with frequency, so any rise is cut off.
    quiet, busy = (
        np.minimum.accumulate((1 / busyness[kind]) @ power[kind] / model.floor)
        for kind in (ranked[: len(ranked) // 3], ranked[len(ranked) * 2 // 3 :])
    )
    return _Spectra(length, quiet, busy, places[ranked[-len(ranked) // 12 :]])


def _fit(spectra: _Spectra) -> Band:
    """Try every filter on the two spectra."""
    length, quiet, busy, edges = spectra
    model, bins = _model(length), len(quiet)
    f50s = _f50s(length)
    # White noise looks the same whether or not it passed a filter. So a gentle filter over a high floor would
    # explain any image whose anatomy is smooth, and it has to fit clearly better to be believed.
    height = quiet[-1] / np.interp(0.7 * f50s, _frequencies(length), quiet)
    doubt = np.outer(np.minimum(4 * height, 1), _FLOOR_DOUBT**2 * (2 / _ORDERS) ** 2).ravel()
    bare, floored = np.mean([_misfits(each * model.floor, model) for each in (quiet, busy)], axis=0)
    misfit = np.minimum(bare, floored + doubt).reshape(len(f50s), len(_ORDERS))
    band = _likeliest(misfit, f50s, bins, edges)
    inside = int(np.count_nonzero(_frequencies(length) < band.f50 * (1 - 2 / band.order) - 0.7 / length))
    if band.order < _HARD_ORDER or band.f50 >= NYQUIST or inside < _FEWEST_INNER_BINS:
        return band
    # Zero-filling leaves a hard edge, which hides any gentle filter from a fit over all the bins.
    inner = _Model(model.transform, *(part[..., :inside] for part in model[1:]))
    bare = np.mean([_misfits(each[:inside] * inner.floor, inner)[0] for each in (quiet, busy)], axis=0)
    gentle = _likeliest(bare.reshape(misfit.shape)[:, :_GENTLE_ORDERS], f50s, inside, edges)
    return replace(band, inner=gentle) if gentle.f50 * np.exp(gentle.log_sd) < band.f50 else band


def _likeliest(misfit: FloatArray, f50s: FloatArray, bins: int, edges: NDArray[np.intp]) -> Band:
    """The mean of the filters, each weighted by its likelihood, from their (f50, order) misfits."""
    profile = misfit.min(axis=1)
    least = max(profile.min(), 0)
    # These are Gaussian likelihoods. Neighbouring bins share their errors, so half of them count as independent.
    weights = np.exp(-0.5 * bins * (profile - least) / (least + _MODEL_ERROR**2))
    weights /= weights.sum()
    logs = np.log(np.minimum(f50s, NYQUIST))
    f50 = np.exp(weights @ np.log(f50s))
    return Band(
        f50=float(f50),
        order=float(np.exp(weights @ np.log(_ORDERS[misfit.argmin(axis=1)]))),
        log_sd=float(np.sqrt(weights @ (logs - weights @ logs) ** 2)),
        misfit=float(np.sqrt(least)),
        edges=edges,
    )


def _lines(mr_slice: MrSlice, axis: int, length: int, most: int) -> tuple[Image, NDArray[np.intp]]:
    """Up to `most` (line, pixel) lines along an axis that are centred in the body, and their places.

    None touches a mask or speckle, whose borders are sharper than anything that the scanner resolved.
    """
    cell = mr_slice.cell
    spoilt = ~mr_slice.body if mr_slice.background is Air.SPECKLED else mr_slice.blank
    reach = np.ones((2 * -(-length // (2 * cell)) + 1, 1), np.uint8)
    near = cv2.dilate(spoilt.view(np.uint8), reach.T if axis else reach, borderValue=(1,))
    cells = np.argwhere(mr_slice.body & (near == 0))
    centres = cells[np.linspace(0, len(cells) - 1, min(most, len(cells))).astype(int)] * cell + cell // 2
    columns = mr_slice.image.shape[1]
    along = (np.arange(length) - length // 2) * (1 if axis else columns)
    lines = mr_slice.image.ravel()[(centres @ [columns, 1])[:, None] + along]
    return lines, np.c_[np.full(len(centres), mr_slice.index), centres]


@functools.lru_cache(maxsize=16)
def _model(length: int) -> _Model:
    """Lines are differenced and then windowed, so that their strong low frequencies do not leak to the high ones."""
    steps = np.arange(length - 1)
    window = np.sin(np.pi * (steps + 1) / length) ** 2
    waves = window[:, None] * np.exp(-2j * np.pi * np.outer(steps, _frequencies(length)))
    transform = np.diff(np.eye(length), axis=1) @ waves
    # Each bin responds to a range of frequencies, through which the model's spectra are seen.
    fine = np.fft.fftfreq(4 * length)[1:]
    response = np.abs(np.fft.fft(transform, 4 * length, axis=0)[1:]) ** 2
    near = np.abs(fine) * length < _BINS + 8
    fine, response = fine[near], response[near]
    passed = (_mtf(np.abs(fine), _f50s(length)[:, None, None], _ORDERS[:, None]) ** 2).reshape(-1, len(fine))
    anatomy = (passed[:, None] / np.abs(fine) ** _SLOPES[:, None]) @ response
    return _Model(
        np.c_[transform.real, transform.imag].astype(np.float32),
        anatomy,
        passed @ response,
        response.sum(axis=0),
    )


def _misfits(spectrum: FloatArray, model: _Model) -> FloatArray:
    """The least mean squared relative error of each filter, as (2, filter): without a floor, and with one.

    The amounts of anatomy, noise and floor cannot be negative. With only three of them, it is quickest to solve
    for each subset in closed form, and to keep the best solution that is allowed.
    """
    spectrum = np.maximum(spectrum, 1e-7 * spectrum.max()).astype(np.float64)
    a, n, f = (
        x / np.sqrt((x * x).sum(-1, keepdims=True))
        for x in (model.anatomy / spectrum, model.noise[:, None] / spectrum, model.floor / spectrum)
    )
    an, af, nf = (a * n).sum(-1), a @ f, n @ f
    ya, yn, yf = a.sum(-1), n.sum(-1), f.sum()
    bare = _explained_by_two(ya, yn, an)
    explained = np.maximum(bare, np.maximum(_explained_by_two(ya, yf, af), _explained_by_two(yn, yf, nf)))
    ca = (1 - nf**2) * ya + (af * nf - an) * yn + (an * nf - af) * yf
    cn = (af * nf - an) * ya + (1 - af**2) * yn + (an * af - nf) * yf
    cf = (an * nf - af) * ya + (an * af - nf) * yn + (1 - an**2) * yf
    determinant = 1 + 1e-9 + 2 * an * af * nf - an**2 - af**2 - nf**2
    explained = np.maximum(
        explained, (ca * ya + cn * yn + cf * yf) / determinant * (ca > 0) * (cn > 0) * (cf > 0)
    )
    return np.asarray(1 - np.max([bare, explained], axis=2) / len(spectrum))


def _explained_by_two(first: FloatArray, second: FloatArray, overlap: FloatArray) -> FloatArray:
    """The sum of squares that two unit vectors explain, from their products with the data and with each other."""
    of_first, of_second = first - overlap * second, second - overlap * first
    both = (of_first * first + of_second * second) / (1 + 1e-9 - overlap**2)
    return np.where((of_first > 0) & (of_second > 0), both, np.maximum(first, second) ** 2)
