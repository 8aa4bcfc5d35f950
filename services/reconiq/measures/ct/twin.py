"""What a reconstruction does to faint signals, from a conventional reconstruction of the same exposure.

The noise that the two share is a probe. For Gaussian noise, the covariance of any filter's output with its
input is the filter's mean response to a faint signal (Stein's lemma). So the cross-spectrum of the pair, over
the spectrum of the conventional image, is the transfer function of a faint lesion.

A denoiser spares a strong signal more than a faint one, and the anatomy in a window is such a signal. So most
weight goes to the windows whose anatomy is as strong as the task's lesion.

The constants were tuned on the denoisers that `reconiq_training.denoising.bank` lists as `TUNED_ON`.
"""

from dataclasses import dataclass, replace

import numpy as np

from reconiq.cores import map_slices
from reconiq.errors import DamagedSlice, InvalidInput, Unmeasurable
from reconiq.measures.common.intervals import Spread, assumed, half_width, jackknifed
from reconiq.measures.common.reference import check_reference
from reconiq.measures.common.sphere import sphere_in_slice
from reconiq.measures.ct.dprime import lesion_spectrum
from reconiq.measures.ct.periodogram import Periodogram, periodogram
from reconiq.measures.ct.resolution import FREQUENCY_PER_MM
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.ct.sharing import check_sharing, may_be_noisier_copy
from reconiq.measures.ct.skin_doubt import kernel_variance_mm2
from reconiq.measures.ct.slices import FLOOR_HU, CtSlice
from reconiq.measures.ct.twin_spectra import LESION_RINGS, PairSpectra, even_tissue, pair_spectra
from reconiq.report import NO_REFERENCE, Measure
from reconiq.volume import FloatArray, Image

_FEWEST_WINDOWS = 12
_GROUPS = 8  # The jackknife leaves out this many groups of windows in turn.
_LIKE_POWER_LOG_SD = 0.35  # A window's weight is a Gaussian of this σ in the logarithm of its power.
_FULLY_WEIGHTED = 16  # However unlike the lesion they are, this many windows get the full weight.
# Structure that is larger than the lesion survives better, so its windows count for less.
_COARSE_PENALTY = 2
_MOST_SHORTFALL = 2.5  # The lesion may have this many times the power of the windows that stand for it.
_LINEAR = 0.1  # A reconstruction counts as linear if its `nonlinearity` is below this.
_NEIGHBOUR_RINGS = np.s_[2:5]  # Averaging across slices is measured here, where little anatomy joins them.
# The method's own errors grow as the fourth root of `nonlinearity`, up to these SDs, as they did in tuning.
_KEPT_SD, _LOG_DPRIME_SD = 0.07, 0.2


@dataclass(frozen=True)
class Pair:
    """What lies between a scan and its twin. Each curve is (1 + group, frequency), on `FREQUENCY_PER_MM`.

    The first row is from all the windows, and the others are the jackknife's.

    twin: the conventional reconstruction.
    gain: the factor by which a lesion's spectrum in the twin is multiplied.
    nps: the NPS of the processed scan, in HU² mm².
    nonlinearity: the share of the processed noise that no linear filter of the twin explains.
    may_be_noisier_copy: whether the spectra would be the same if the twin were the scan with noise added.
    """

    twin: CtScan
    gain: FloatArray
    nps: FloatArray
    nonlinearity: float
    may_be_noisier_copy: bool

    @property
    def contrast_kept(self) -> Measure:
        """The projection of the lesion, as the twin shows it, on its processed self."""
        twin = self.twin
        power = (lesion_spectrum(twin.task, twin.thickness_mm) * _kernel(twin)) ** 2 * FREQUENCY_PER_MM
        value, *replicates = self.gain @ power / power.sum()
        margin = half_width(jackknifed(np.array(replicates)), assumed(_KEPT_SD * self.nonlinearity**0.25))
        return Measure(max(value, 0), value - margin, max(value, 0) + margin)

    @property
    def is_linear(self) -> bool:
        return self.nonlinearity < _LINEAR

    @property
    def log_dprime_error(self) -> Spread:
        """The error that the method itself adds to the logarithm of d′."""
        return assumed(_LOG_DPRIME_SD * self.nonlinearity**0.25)


def measure_pair(scan: CtScan) -> Pair:
    """Compare a scan with its reference. This raises `Unmeasurable` unless the two are of one exposure."""
    twin = _twin_of(scan)
    plan = periodogram(twin.pixel_mm)
    sound = set(scan.survey.indices) - scan.survey.ruined.keys()
    slices = [each for each in twin.slices if each.index in sound]
    images = [_posed(twin, scan.survey.image(each.index)) for each in slices]
    share = _share_in_next_slice(twin)
    by_slice = map_slices(
        lambda i: pair_spectra(slices[i], images[i], _beside(twin, slices[i]) if share else None, plan),
        range(len(slices)),
    )
    if sum(len(each.rank) for each in by_slice) < _FEWEST_WINDOWS:
        raise Unmeasurable("too little soft tissue to compare the noise with the reference's in")
    spectra = PairSpectra(*map(np.concatenate, zip(*by_slice, strict=True)))

    groups = np.unique(spectra.cluster, return_inverse=True)[1] % _GROUPS
    left_out = np.unique(groups) if groups.any() else [-1, -1]
    samples = np.array([groups != each for each in (-1, *left_out)], float)
    even = even_tissue(spectra, samples, twin.noise, plan)
    check_sharing(even, slices, images)

    weights, shortfall = _lesion_weights(spectra, twin, plan)
    if shortfall > _MOST_SHORTFALL and even.nonlinearity > _LINEAR:
        raise Unmeasurable(
            "the reconstruction is not linear, and the scan holds no structure as strong as this lesion "
            "to show what it does to one"
        )
    weights = samples * weights + 1e-30
    gain = weights @ spectra.cross / (weights @ spectra.reference)
    if share:
        # A lesion reaches into the next slices, so what an algorithm draws from them is signal too.
        area = plan.ring_area[1:][_NEIGHBOUR_RINGS]
        cross, cross_beside, own, own_beside = (
            weights @ each[:, _NEIGHBOUR_RINGS] @ area
            for each in (spectra.cross, spectra.processed_beside, spectra.reference, spectra.reference_beside)
        )
        drawn = cross_beside - cross * own_beside / own
        gain += (share * drawn / (own + share * own_beside))[:, None]

    def on_grid(rings: FloatArray, at_zero: float | None = None) -> FloatArray:
        first = rings[:, :1] if at_zero is None else np.full((len(rings), 1), at_zero)
        return np.array(
            [np.interp(FREQUENCY_PER_MM, plan.frequency_per_mm, each) for each in np.hstack([first, rings])]
        )

    twin_nps = twin.noise.nps_hu2_mm2(FREQUENCY_PER_MM)
    nps = on_grid(even.gain**2) * twin_nps + on_grid(even.unexplained) * (twin_nps > 0)
    # Every reconstruction keeps the CT number of a large area, so the gain is 1 at zero frequency.
    return Pair(twin, on_grid(gain, 1), nps, even.nonlinearity, may_be_noisier_copy(even))


def _twin_of(scan: CtScan) -> CtScan:
    if scan.reference is None:
        raise Unmeasurable(NO_REFERENCE)
    _ = scan.pixel_mm
    try:
        check_reference(scan.volume, scan.reference)
    except InvalidInput as mismatch:
        raise Unmeasurable(str(mismatch)) from mismatch
    if not np.isclose(scan.reference.thickness_mm or scan.thickness_mm, scan.thickness_mm, rtol=0.02):
        raise Unmeasurable("the reference has another slice thickness")
    # A reference without a spacing of its own, such as an array, has the scan's.
    volume = replace(scan.reference, spacing=scan.volume.spacing, thickness_mm=scan.thickness_mm)
    try:
        twin = CtScan(volume, scan.task, borrowed=replace(scan.borrowed, transfer=[]))
        _ = twin.noise
    except (Unmeasurable, DamagedSlice) as reason:
        raise Unmeasurable(f"in the reference, {reason}") from reason
    return twin


def _posed(twin: CtScan, stored: Image) -> Image:
    return twin.survey.upright(np.maximum(stored, np.float32(FLOOR_HU)))


def _share_in_next_slice(twin: CtScan) -> float:
    """The lesion's amplitude in the slice beside its central one, as a share of that in the central one."""
    spacing = twin.volume.spacing
    if not (spacing and spacing.slice_mm) or len(twin.volume) < 2:
        return 0.0
    # A sphere's cross-section falls as a parabola of the distance from its centre.
    return max(0.0, 1 - (2 * spacing.slice_mm / twin.task.diameter_mm) ** 2)


def _beside(twin: CtScan, ct_slice: CtSlice) -> Image | None:
    readable = [index for index in (ct_slice.index - 1, ct_slice.index + 1) if index in twin.survey.indices]
    images = [_posed(twin, twin.survey.image(index)) for index in readable]
    return np.sum(images, axis=0, dtype=np.float32) if images else None


def _kernel(twin: CtScan) -> FloatArray:
    """The blur of the twin's kernel, from its noise. The skin would tell it better, but may be out of view."""
    return np.exp(-2 * kernel_variance_mm2(twin.noise) * (np.pi * FREQUENCY_PER_MM) ** 2)


def _lesion_weights(spectra: PairSpectra, twin: CtScan, plan: Periodogram) -> tuple[FloatArray, float]:
    """Each window's weight in the gain, and the power of lesion and noise over that of the weighted windows."""
    frequency, area = plan.frequency_per_mm[1:][LESION_RINGS], plan.ring_area[1:][LESION_RINGS]
    offsets_mm = [
        (np.arange(n) - (n - 1) / 2) * mm for n, mm in zip(plan.window.shape, twin.pixel_mm, strict=True)
    ]
    lesion = sphere_in_slice(np.hypot(offsets_mm[0][:, None], offsets_mm[1]), twin.task, twin.thickness_mm)
    blur = np.interp(frequency, FREQUENCY_PER_MM, _kernel(twin))
    lesion_power = plan.spectra(lesion[None].astype(np.float32))[0, 1:][LESION_RINGS] * blur**2
    wanted = (twin.noise.nps_hu2_mm2(frequency) + lesion_power) * area
    found = spectra.reference[:, LESION_RINGS] * area + 1e-6
    power = found.sum(axis=1)
    excess = np.log(power / wanted.sum())
    coarseness = np.maximum(np.log(found[:, 0] / wanted[0]) - excess, 0)
    misfit = (excess / _LIKE_POWER_LOG_SD) ** 2 / 2 + _COARSE_PENALTY * coarseness**2
    likeness = np.exp(np.clip(np.sort(misfit)[:_FULLY_WEIGHTED][-1] - misfit, -50, 0))
    # Dividing by the power makes each window count alike, whatever its strength.
    return likeness / power, float(np.exp(-np.average(excess, weights=likeness)))
