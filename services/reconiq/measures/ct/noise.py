"""The noise power spectrum (NPS) of a single scan, at a typical place in its lean tissue.

Anatomy is strong at low frequencies and faint at high ones. The level of the NPS therefore comes from the
high-frequency power of the lean tissue (`noise_level`), and its shape from the ROIs that hold the least
anatomy (`rois` and `noise_shape`). Those ROIs are chosen on their lowest ring of frequencies and measured on
the other rings. Choosing the ROIs of least variance would select those in which the noise happens to be low.
Where a body has no room for the usual ROIs (`roi_size`), smaller ones are tried too.

The estimator was tuned on the tuning subjects (see the package's docstring), against the noise between their
repeat scans. It is also checked on the water discs, and against plain ROIs in a real uniform phantom.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import Spread, assumed, block_labels, clustered, positive_measure
from reconiq.measures.ct.noise_level import OVERLAP_INFLATION, NoiseLevel, log_fine_power, typical_level
from reconiq.measures.ct.noise_shape import (
    ANATOMY_RING,
    FEWEST_ROIS_TO_JUDGE,
    interpolate_nps,
    uniformity_weights,
    without_leakage,
)
from reconiq.measures.ct.periodogram import LEAKY_RINGS, ROI_MM, periodogram
from reconiq.measures.ct.roi_size import FEWEST_SLICES, NO_ROOM, choose_side, room_for_rois
from reconiq.measures.ct.rois import Rois, find_rois, noise_kurtosis
from reconiq.measures.ct.slices import CtSlice
from reconiq.report import Measure
from reconiq.volume import FloatArray, Image

# The corrections for heavy denoising start at the first `noise_kurtosis`, and apply in full from the second.
HEAVY_DENOISING_KURTOSIS = (5.0, 6.3)
_DENOISED_ROI_SHARE = 0.6  # After heavy denoising, this share of all ROIs is averaged.
_FEWEST_ROIS = 5
_LEAST_NOISE_HU = 0.3  # Rounding to whole HU alone gives a standard deviation of 1 / √12 = 0.29 HU.
_CLUSTER_MM = 1.5 * ROI_MM  # The ROIs in one block of this side overlap, and count as one sample.
_FEWEST_CLUSTERS = 3
_FEWEST_DEGREES = 5  # In any body, smaller ROIs are tried if the usual ones give fewer degrees of freedom.
# Smaller ROIs leave the SD uncertain by 7%, and the power by twice that.
_SMALL_ROI_ERROR = assumed(0.14)


@dataclass(frozen=True)
class NoiseSpectrum:
    """A radial NPS, with what is needed to give an interval for any quantity that is derived from it.

    frequency_per_mm, ring_area: (ring,), as in `Periodogram`.
    rings: (ring,), the NPS in HU² mm².
    level: the typical noise level that the NPS is scaled to.
    kurtosis: the `noise_kurtosis` of the most uniform ROIs.
    rois: the ROIs that were averaged for the shape.
    influence: (ROI, ring), each ROI's contribution to the relative error of each ring.
    clusters: (ROI,), a label that neighbouring ROIs share.
    degrees_of_freedom: those of the shape's error, from the effective number of clusters.
    """

    frequency_per_mm: FloatArray
    ring_area: FloatArray
    rings: FloatArray
    level: NoiseLevel
    kurtosis: float
    rois: Rois
    influence: FloatArray
    clusters: NDArray[np.intp]
    degrees_of_freedom: float

    def nps_hu2_mm2(self, frequency_per_mm: FloatArray) -> FloatArray:
        return interpolate_nps(frequency_per_mm, self.frequency_per_mm, self.rings)

    def log_sd_errors(self, frequency_per_mm: FloatArray, variance: FloatArray) -> list[Spread]:
        """The independent errors in the logarithm of the noise's standard deviation after a filter.

        `variance` is what each of the frequencies contributes to the variance of the filtered noise.
        """
        nearest = np.abs(frequency_per_mm[:, None] - self.frequency_per_mm).argmin(axis=1)
        ring_shares = np.bincount(nearest, variance, len(self.rings)) / variance.sum()
        between_clusters = clustered(self.influence @ ring_shares, self.clusters).variance
        shape_error = Spread(
            OVERLAP_INFLATION * between_clusters * (1 + 1 / self.degrees_of_freedom), self.degrees_of_freedom
        )
        # The logarithm of a standard deviation is half that of the variance, and so are its errors.
        return [error.scaled(0.5) for error in (shape_error, *self.level.errors)]

    @property
    def noise_hu(self) -> Measure:
        """The standard deviation of the noise, which is the square root of the integral of the NPS."""
        variance = self.rings * self.ring_area
        return positive_measure(np.sqrt(variance.sum()), *self.log_sd_errors(self.frequency_per_mm, variance))


def measure_noise(slices: list[CtSlice], cut_off: bool | None = None) -> NoiseSpectrum:
    """Estimate the NPS from the sampled slices, which are in order along the patient.

    `cut_off` says that the field of view leaves out much of the body's surface. Where that is not known, as in
    a reformat, the body's size is not known either, and smaller ROIs are used only if they do far better.
    """
    power_maps = [log_fine_power(ct_slice) for ct_slice in slices]
    room = room_for_rois(slices, cut_off)
    found: dict[float, NoiseSpectrum] = {}
    try:
        usual = found[ROI_MM] = _spectrum(slices, power_maps, ROI_MM, np.inf)
        if not room.is_cramped and usual.degrees_of_freedom >= _FEWEST_DEGREES:
            return usual
    except Unmeasurable:
        if not room.is_cramped or len(slices) < FEWEST_SLICES:
            raise
    for side_mm in room.margins:
        with suppress(Unmeasurable):
            found[side_mm] = _spectrum(slices, power_maps, side_mm, room.most_level_ratio)
    side_mm = choose_side(found, room)
    noise = found[side_mm]
    if side_mm == ROI_MM:
        return noise
    return replace(noise, level=noise.level._replace(errors=(*noise.level.errors, _SMALL_ROI_ERROR)))


def measure_plain_noise(slices: list[CtSlice]) -> NoiseSpectrum:
    """The NPS of slices whose bodies are all plain material, so that smaller ROIs would gain nothing."""
    return _spectrum(slices, [log_fine_power(ct_slice) for ct_slice in slices], ROI_MM, np.inf)


def _spectrum(
    slices: list[CtSlice], power_maps: list[Image], side_mm: float, level_ratio: float
) -> NoiseSpectrum:
    """The NPS from ROIs of one size. Its level is at most `level_ratio` times that of the most uniform ROIs."""
    pixel_mm = slices[0].pixel_mm
    plan = periodogram(pixel_mm, side_mm)
    rois_by_slice = [find_rois(i, ct_slice, power_maps[i], side_mm) for i, ct_slice in enumerate(slices)]
    rois = Rois.joined(rois_by_slice)
    if len(rois.spectra) < _FEWEST_ROIS or len(plan.ring_area) < LEAKY_RINGS:
        raise Unmeasurable(NO_ROOM)
    if np.median(rois.spectra @ plan.ring_area) < _LEAST_NOISE_HU**2:
        raise Unmeasurable("the image holds no noise to measure")

    level = typical_level(slices, power_maps, rois_by_slice)
    roi_levels = np.exp(rois.log_fine_power - level.log_fine_power)
    weights, only_noise, kurtosis = _weigh_rois(slices, rois, roi_levels, side_mm)
    kept = weights > 0
    rois, roi_levels, weights = rois.subset(kept), roi_levels[kept], weights[kept]
    # Fine anatomy fills the lean tissue of a small body, so there the level is held near that of the kept ROIs.
    excess = max(0.0, -np.average(np.log(roi_levels), weights=weights) - np.log(level_ratio))
    level = level._replace(log_fine_power=level.log_fine_power - excess)
    roi_levels = roi_levels * np.exp(excess)

    # In a patient, the ring on which the ROIs were chosen is biased, so the measurement starts above it.
    first_ring = ANATOMY_RING if only_noise else ANATOMY_RING + 1
    measured, influence, shares = _average_spectra(rois.spectra, roi_levels, weights, first_ring)
    clusters, degrees_of_freedom = _cluster_rois(rois, shares, pixel_mm)
    return NoiseSpectrum(
        frequency_per_mm=plan.frequency_per_mm,
        ring_area=plan.ring_area,
        rings=without_leakage(measured, plan.frequency_per_mm, first_ring),
        level=level,
        kurtosis=kurtosis,
        rois=rois,
        influence=influence,
        clusters=clusters,
        degrees_of_freedom=degrees_of_freedom,
    )


def _weigh_rois(
    slices: list[CtSlice], rois: Rois, roi_levels: FloatArray, side_mm: float
) -> tuple[FloatArray, bool, float]:
    """Each ROI's weight in the shape of the NPS, whether the ROIs hold only noise, and the noise's kurtosis."""
    shapes = rois.spectra / roi_levels[:, None]
    weights, only_noise = uniformity_weights(shapes, roi_levels, side_mm)
    anatomy = shapes[:, ANATOMY_RING]
    rank = anatomy.argsort(kind="stable").argsort()
    kurtosis = noise_kurtosis(slices, rois.subset((weights > 0) | (rank < FEWEST_ROIS_TO_JUDGE)), side_mm)
    # Heavy denoising leaves flat areas between blotches. The most uniform ROIs would then show only the flat
    # areas and miss the blotches, which are noise too, so more ROIs are let in.
    admitted = np.interp(kurtosis, HEAVY_DENOISING_KURTOSIS, (0, _DENOISED_ROI_SHARE))
    weights[anatomy < np.quantile(anatomy, admitted)] = 1
    return weights, only_noise, kurtosis


def _average_spectra(
    spectra: FloatArray, roi_levels: FloatArray, weights: FloatArray, first_ring: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Average (ROI, ring) spectra, and scale the average to the typical noise level.

    Returns the (ring,) average, the (ROI, ring) influence on its relative error, and each ROI's share of it.
    """
    # An ROI's level is itself noisy. Dividing by the level would bias the average up, and ignoring it would
    # bias the average down; dividing by its square root lets the two biases cancel.
    factors = weights / np.sqrt(roi_levels)
    factors /= factors @ roi_levels
    average = factors @ spectra + 1e-30
    influence = len(factors) * factors[:, None] * (spectra / average - roi_levels[:, None])
    influence[:, :first_ring] = influence[:, first_ring, None]  # These rings are extrapolated from it.
    return average, influence, factors * roi_levels


def _cluster_rois(
    rois: Rois, shares: FloatArray, pixel_mm: tuple[float, float]
) -> tuple[NDArray[np.intp], float]:
    """Label each ROI with its cluster, and give the degrees of freedom that the clusters amount to."""
    clusters = block_labels(rois.source_slices, rois.centres * pixel_mm, _CLUSTER_MM)
    if len(np.unique(clusters)) < _FEWEST_CLUSTERS:
        clusters = np.arange(len(clusters))
    cluster_shares = np.bincount(np.unique(clusters, return_inverse=True)[1], shares)
    # For shares that sum to 1, the effective number of samples is the reciprocal of their sum of squares.
    return clusters, max(2.0, 1 / float(cluster_shares @ cluster_shares) - 1)
