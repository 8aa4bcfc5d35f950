"""The noise of a CT phantom from square regions in its base material, as AAPM TG-233 takes it."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import assumed, jackknifed, positive_measure
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.ct.compression import check_ratio
from reconiq.measures.ct.evidence import sites
from reconiq.measures.ct.noise_shape import without_leakage
from reconiq.measures.ct.periodogram import LEAKY_RINGS, Periodogram, periodogram
from reconiq.measures.ct.rings.search import has_ring
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.phantom.ct_modules import plainest
from reconiq.measures.phantom.ct_section import Section
from reconiq.report import Evidence, Finding, Measure, Site
from reconiq.volume import FloatArray

# The largest side that fits is used. A spectrum's peak needs more detail than its area does.
_SPECTRUM_SIDES_MM, _SD_SIDES_MM = (32.0, 24.0, 16.0), (16.0, 11.0, 8.0)
_FEWEST_REGIONS, _MOST_REGIONS_PER_SLICE = 4, 32
_GROUPS = 8  # The intervals come from leaving out each of so many groups of regions.
_LEAST_NOISE_HU = 0.3  # Rounding to whole HU alone gives 0.29 HU.
_STRUCTURE_RATIO = 3  # A region with this many times the usual variance holds a structure.
_PEAK_SHARE = 0.7  # A parabola is fitted to the part of the spectrum above this share of its highest point.


class _Spectra(NamedTuple):
    """The (region, ring) spectra in HU² mm², and the centres of the regions."""

    plan: Periodogram
    rings: FloatArray
    sites: list[Site]


def nps_mean_per_mm(scan: CtScan) -> Finding:
    """The mean frequency of the radial NPS, weighted by its power."""
    return Finding(_of_spectrum(scan, lambda frequency, nps: float(frequency @ nps / nps.sum())))


def nps_peak_per_mm(scan: CtScan) -> Finding:
    """The frequency at which the radial NPS is highest."""
    return Finding(_of_spectrum(scan, _peak))


def noise_in_small_parts(scan: CtScan) -> Finding:
    """The noise's standard deviation in a phantom whose solid parts are too small for the usual regions."""
    spectra = _spectra(scan, _SD_SIDES_MM)
    measure = _estimated(
        spectra, lambda _, nps: float(np.sqrt(nps @ spectra.plan.ring_area)), model_error=0.04
    )
    return Finding(measure, Evidence(sites={"noise": spectra.sites}))


def _of_spectrum(scan: CtScan, statistic: Callable[[FloatArray, FloatArray], float]) -> Measure:
    if has_ring(scan):
        raise Unmeasurable("a ring adds power of its own to the noise spectrum")
    spectra = _spectra(scan, _SPECTRUM_SIDES_MM)
    kept = spectra.plan.frequency_per_mm <= 0.5 / max(scan.pixel_mm)
    return _estimated(spectra, lambda frequency, nps: statistic(frequency[kept], nps[kept]), model_error=0.01)


def _estimated(
    spectra: _Spectra, statistic: Callable[[FloatArray, FloatArray], float], model_error: float
) -> Measure:
    """A statistic of the mean spectrum. `model_error` is the relative error that more regions would not lessen."""
    frequency = spectra.plan.frequency_per_mm
    groups = np.arange(len(spectra.rings)) * _GROUPS // len(spectra.rings)

    def of(rings: FloatArray) -> float:
        return statistic(frequency, without_leakage(rings.mean(axis=0) + 1e-30, frequency, 1))

    replicates = np.log([of(spectra.rings[groups != group]) for group in np.unique(groups)])
    return positive_measure(of(spectra.rings), jackknifed(replicates), assumed(model_error))


def _peak(frequency: FloatArray, nps: FloatArray) -> float:
    smooth = np.convolve(np.r_[nps[0], nps, nps[-1]], [0.25, 0.5, 0.25], "valid")
    top = int(smooth.argmax())
    if not 1 < top < len(nps) - 2:
        raise Unmeasurable("the noise spectrum has no peak among the frequencies that the pixels resolve")
    # The weights fall to nothing at the edge of the part, so that the fit does not jump as a ring enters it.
    weights = (smooth / smooth[top] - _PEAK_SHARE).clip(min=0)
    weights[top - 1 : top + 2] += 0.01
    bend, slope, _ = np.polyfit(frequency, nps, 2, w=weights)
    fitted = frequency[weights > 0]
    if bend >= 0 or not fitted[0] < -slope / (2 * bend) < fitted[-1]:
        raise Unmeasurable("the noise spectrum has no clear peak")
    return float(-slope / (2 * bend))


@once_per_scan
def _spectra(scan: CtScan, sides_mm: tuple[float, ...]) -> _Spectra:
    check_ratio(scan.volume.acquisition)
    sections = plainest(scan)
    sections = sections[:: -(-len(sections) // 16)]
    for side_mm in sides_mm:
        plan = periodogram(scan.pixel_mm, side_mm)
        size = plan.window.shape
        corners = [_corners(each, size) for each in sections]
        if sum(map(len, corners)) >= _FEWEST_REGIONS and len(plan.ring_area) > LEAKY_RINGS:
            break
    else:
        raise Unmeasurable(f"the phantom has too little plain material for regions of {sides_mm[-1]:g} mm")
    slices = [each.ct_slice for each in sections]
    rings = np.vstack(
        [
            plan.spectra(sliding_window_view(ct_slice.hu, size)[found[:, 0], found[:, 1]])
            for ct_slice, found in zip(slices, corners, strict=True)
            if len(found)
        ]
    )
    variance = rings @ plan.ring_area
    if np.median(variance) < _LEAST_NOISE_HU**2:
        raise Unmeasurable("the image holds no noise to measure")
    kept = variance < _STRUCTURE_RATIO * np.median(variance)
    owners = np.repeat(np.arange(len(slices)), [*map(len, corners)])
    centres = np.vstack(corners) + np.subtract(size, 1) / 2
    return _Spectra(plan, rings[kept], sites(scan, slices, owners[kept], centres[kept]))


def _corners(section: Section, size: tuple[int, ...]) -> np.ndarray:
    """The (region, 2) first pixels of regions in the plain material. They overlap by half, from the axis out."""
    ct_slice = section.ct_slice
    plain = cv2.resize(section.plain.view(np.uint8), ct_slice.hu.shape[::-1], interpolation=cv2.INTER_NEAREST)
    if section.is_hollow:  # Its parts are only a few cells wide, so their edges are found on the pixels.
        level = np.abs(cv2.blur(ct_slice.hu, (5, 5)) - section.background_hu) < 12
        plain = cv2.dilate(plain, np.ones(2 * np.rint(ct_slice.pixels_per_cell).astype(int) + 1, np.uint8))
        plain = cv2.erode(plain & level.view(np.uint8), np.ones((5, 5), np.uint8))
    for spot in section.spots:
        if spot.is_round:
            reach = round((spot.diameter_mm / 2 + 2) / min(ct_slice.pixel_mm))
            cv2.circle(plain, np.rint(spot.centre[::-1]).astype(int).tolist(), reach, (0,), cv2.FILLED)
    fits = cv2.erode(
        plain, np.ones(size, np.uint8), anchor=(0, 0), borderType=cv2.BORDER_CONSTANT, borderValue=(0,)
    )
    step = max(1, min(size) // 8)
    places = np.argwhere(fits[::step, ::step]) * step
    places = places[
        np.linalg.norm(places + np.divide(size, 2) - section.centre, axis=1).argsort(kind="stable")
    ]
    chosen: list[np.ndarray] = []
    while len(places) and len(chosen) < _MOST_REGIONS_PER_SLICE:
        chosen.append(places[0])
        places = places[(2 * np.abs(places - places[0]) >= size).any(axis=1)]
    return np.array(chosen, int).reshape(-1, 2)
