"""The routes to d′, with the best first.

They are through a twin, a phantom's own insert, earlier pairs, the scanner's phantom scans, and from the scan alone.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from reconiq.acquisition.algorithms import is_linear
from reconiq.borrowed import InsertRecord, PairRecord
from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import Spread, assumed, jackknifed, log_spread, positive_measure
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.ct.denoised import (
    NOTABLE,
    correction_for_task,
    correction_of,
    is_like_default,
    is_surely_denoised,
    looks_denoised,
)
from reconiq.measures.ct.dprime import measure_dprime, npwe
from reconiq.measures.ct.edge_spread import first_below
from reconiq.measures.ct.evidence import curve
from reconiq.measures.ct.insert_transfer import insert_transfer
from reconiq.measures.ct.resolution import FREQUENCY_PER_MM
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.ct.twin import Pair, measure_pair
from reconiq.report import Anatomy, Curve, Measure
from reconiq.volume import FloatArray

_CURVE_STEP = 2  # The reported curves keep every second frequency.
# A pair speaks for a later scan only if their noise is alike in this band, in level and in texture.
_LIKENESS_PER_MM = np.linspace(0.175, 0.425, 6)
_LIKE_NOISE_RATIO, _LIKE_TEXTURE_LOG_SD = 1.25, 0.25
_MTF_LOG_SD = 0.03  # The skin's MTF gives the contrast of a small lesion to about this share.
_LOAN_LOG_SD = 0.17  # One patient's transfer gives another's d′ to about this share.
_STRONGER_INSERT_LOG_SD = 0.08  # This is our allowance for an insert whose contrast is not the lesion's.
# Denoisers that left a faint insert less than this share of a strong edge's f50 had their d′ overstated up to twice.
_MILD_F50_SHARE = 0.85
_PHANTOM_SOURCE = "the low-contrast insert of this scanner's phantom scans with these settings"


class Route(NamedTuple):
    """d′, the scan whose noise it follows from slice to slice, and what the report should say of it.

    `mtf` is the transfer function of a faint lesion on `FREQUENCY_PER_MM`, and `mtf_error` is the error in the
    logarithm of the contrast that it lets through.
    """

    dprime: Measure
    noise_source: CtScan
    mtf: FloatArray
    mtf_error: Spread
    curves: dict[str, Curve]
    borrowed: dict[str, str]
    correction: float = 1.0  # The factor by which the d′ of one scan was divided, to allow for denoising.

    @property
    def is_through_pair(self) -> bool:
        """Whether a twin or earlier pairs showed the transfer function, which the report then has as a curve."""
        return "twin_nps" in self.curves


@once_per_scan
def best_route(scan: CtScan) -> Route:
    for route in (_through_twin, _through_insert, _through_earlier_pairs, _through_phantom_scans):
        with suppress(Unmeasurable):
            return route(scan)
    return _alone(scan)


@once_per_scan
def trusted_pair(scan: CtScan) -> Pair:
    """The scan's pair, unless the reference is not the conventional one of the two."""
    pair = measure_pair(scan)
    if pair.may_be_noisier_copy and not looks_denoised(scan):
        raise Unmeasurable(
            "the reference is the image with more noise added, and not another reconstruction of it"
        )
    is_noisier = (pair.nps[0] - pair.twin.noise.nps_hu2_mm2(FREQUENCY_PER_MM)) @ FREQUENCY_PER_MM > 0
    # A denoised reference has already lost some of the lesion, so the image would seem to keep too much of it.
    # A mere doubt of the reference counts only if the pair, too, looks the wrong way round.
    if looks_denoised(pair.twin) and (is_surely_denoised(pair.twin) or (is_noisier and not pair.is_linear)):
        raise Unmeasurable("the reference looks denoised, and must be the conventional reconstruction")
    return pair


def check_insertion(scan: CtScan) -> None:
    """Raise `Unmeasurable` if a lesion that is added to the images would be clearer than a real one."""
    try:
        added = uncorrected_dprime(scan).value
    except Unmeasurable:
        return  # Without even soft tissue there is nothing to judge by.
    try:
        is_sound = added < NOTABLE * best_route(scan).dprime.value
    except Unmeasurable:
        is_sound = not looks_denoised(scan)
    if not is_sound:
        raise Unmeasurable(
            "the image looks denoised, so a nodule added to it would be clearer than a real one"
        )


@once_per_scan
def uncorrected_dprime(scan: CtScan) -> Measure:
    """d′ from the NPS and the MTF, before any allowance by the network."""
    return measure_dprime(scan.noise, scan.faint_resolution, scan.task, scan.thickness_mm)


def _alone(scan: CtScan) -> Route:
    measure, (factor, error) = uncorrected_dprime(scan), correction_for_task(scan)
    if error.variance:
        measure = positive_measure(measure.value / factor, log_spread(measure), error)
    mtf, mtf_error = scan.faint_resolution.mtf / factor, assumed(np.sqrt(_MTF_LOG_SD**2 + error.variance))
    return Route(measure, scan, mtf, mtf_error, {}, scan.resolution_loan("dprime"), factor)


def _through_twin(scan: CtScan) -> Route:
    """The twin's own d′, times the change that the pair shows. Nothing rests on the processed scan's skin."""
    pair = trusted_pair(scan)
    twin = pair.twin
    # The twin is given as conventional, so a mere doubt of that does not move its d′.
    before = _alone(twin).dprime if is_surely_denoised(twin) else uncorrected_dprime(twin)
    mtfs = twin.faint_resolution.mtf * pair.gain
    (value, *replicates), _ = npwe(mtfs, pair.nps, scan.task, scan.thickness_mm)
    correction = before.value / uncorrected_dprime(twin).value
    errors = log_spread(before), jackknifed(np.log(replicates)), pair.log_dprime_error
    return Route(
        positive_measure(value * correction, *errors),
        twin,
        mtfs[0] * correction,
        assumed(np.sqrt(_MTF_LOG_SD**2 + pair.log_dprime_error.variance)),
        _curves(scan, faint_mtf=mtfs[0] * correction, twin_nps=pair.nps[0]),
        twin.resolution_loan("dprime"),
    )


def _through_insert(scan: CtScan) -> Route:
    """A phantom's d′. The transfer function is reported, and so can be lent, if the insert is like the lesion."""
    resolution, _, is_like_lesion = insert_transfer(scan)
    measure = measure_dprime(scan.noise, resolution, scan.task, scan.thickness_mm)
    error = assumed(_MTF_LOG_SD if is_like_lesion else _STRONGER_INSERT_LOG_SD)
    curves = _curves(scan, faint_mtf=resolution.mtf) if is_like_lesion else {}
    return Route(
        positive_measure(measure.value, log_spread(measure), error), scan, resolution.mtf, error, curves, {}
    )


def _through_phantom_scans(scan: CtScan) -> Route:
    """The scan's own noise, with the median transfer function of the lent phantoms whose noise is like it.

    An algorithm may spare a large insert and still flatten a small lesion. So the loan never raises the d′ that the
    scan gives alone, and stands in for one that is withheld only if the insert was nearly as sharp as a strong edge.
    """
    alike = [each for each in scan.borrowed.inserts if _noise_ratio(scan, each)]
    if not (alike and scan.anatomy is not Anatomy.PHANTOM and _may_be_processed(scan)):
        raise Unmeasurable("no phantom scan is like this one")
    mtfs = np.array([np.interp(FREQUENCY_PER_MM, *each.faint_mtf, right=0) for each in alike])
    mtf = np.median(mtfs, axis=0)
    nps = scan.noise.nps_hu2_mm2(FREQUENCY_PER_MM)
    (value, *others), variance = npwe(np.vstack([mtf, mtfs]), nps, scan.task, scan.thickness_mm)
    error = assumed(max(_LOAN_LOG_SD, np.log(others).std()))
    try:
        if (alone := _alone(scan)).dprime.value <= value:
            return alone
    except Unmeasurable:
        strong_per_mm = np.median([each.f50_per_mm.value for each in alike])
        if first_below(FREQUENCY_PER_MM, mtf, 0.5) < _MILD_F50_SHARE * strong_per_mm:
            raise
    measure = positive_measure(value, error, *scan.noise.log_sd_errors(FREQUENCY_PER_MM, variance[0]))
    return Route(measure, scan, mtf, error, _curves(scan, faint_mtf=mtf), {"dprime": _PHANTOM_SOURCE})


def _through_earlier_pairs(scan: CtScan) -> Route:
    """The median d′ that the lent pairs give, with each one's noise scaled to this scan's."""
    scaled = [(pair, ratio) for pair in scan.borrowed.transfer if (ratio := _noise_ratio(scan, pair))]
    if not (scaled and is_like_default(scan.task) and _may_be_processed(scan)):
        raise Unmeasurable("no earlier pair is like this scan")
    mtfs = np.array([np.interp(FREQUENCY_PER_MM, *pair.faint_mtf, right=0) for pair, _ in scaled])
    nps = np.array([ratio * np.interp(FREQUENCY_PER_MM, *pair.twin_nps, right=0) for pair, ratio in scaled])
    logs = np.log(npwe(mtfs, nps, scan.task, scan.thickness_mm)[0])
    errors = assumed(max(_LOAN_LOG_SD, logs.std())), log_spread(scan.noise.noise_hu)
    return Route(
        positive_measure(np.exp(np.median(logs)), *errors),
        scan,
        np.median(mtfs, axis=0),
        errors[0],
        _curves(scan, faint_mtf=np.median(mtfs, axis=0), twin_nps=np.median(nps, axis=0)),
        {"dprime": scan.borrowed.transfer_source},
    )


def _may_be_processed(scan: CtScan) -> bool:
    """Headers that declare no method are shared by the conventional series, so then the pixels must show one."""
    made = scan.volume.acquisition
    if made.strength or (made.algorithm and not is_linear(made.algorithm, None)):
        return True
    try:
        return correction_of(scan).factor != 1
    except Unmeasurable:
        return True


def _noise_ratio(scan: CtScan, pair: PairRecord | InsertRecord) -> float | None:
    """This scan's noise power over that of the lender, or None if the two are not alike."""
    frequency = _LIKENESS_PER_MM[min(pair.nps.x[-1], 0.5 / max(scan.pixel_mm)) >= _LIKENESS_PER_MM]
    if len(frequency) < 2:
        return None
    logs = np.log(
        (scan.noise.nps_hu2_mm2(frequency) + 1e-3) / (np.abs(np.interp(frequency, *pair.nps)) + 1e-3)
    )
    is_alike = abs(logs.mean()) < 2 * np.log(_LIKE_NOISE_RATIO) and logs.std() < _LIKE_TEXTURE_LOG_SD
    return float(np.exp(logs.mean())) if is_alike else None


def _curves(scan: CtScan, **spectra: FloatArray) -> dict[str, Curve]:
    kept = np.flatnonzero(0.5 / max(scan.pixel_mm) >= FREQUENCY_PER_MM)[::_CURVE_STEP]
    return {name: curve(FREQUENCY_PER_MM[kept], values[kept]) for name, values in spectra.items()}
