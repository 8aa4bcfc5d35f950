"""Whether the d′ of one scan can be stood behind, and what must be taken off it for a denoiser.

`overstatement` predicts the chance of denoising and, given that, the logarithm of d′ over the truth. A scan that
looks conventional keeps its d′. One that looks denoised is corrected if the prediction is sure enough to put the
result within 0.6 to 1.25 times the truth, and otherwise gets no d′.

The limits began from cross-validation over the tuning patients and denoisers. They were then adjusted after seeing
the public scans and the errors in docs/validation/denoising.md, so those are no clean test of them.
"""

from typing import NamedTuple

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import Spread, assumed
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.ct.overstatement import Overstatement, estimate_overstatement, signs_of
from reconiq.measures.ct.scan import CtScan
from reconiq.report import Task

_ADVICE = "that takes a conventional reconstruction of the same exposure, given as the reference or sent to the node"
NOTABLE = 1.25  # A d′ that is this many times too high counts as wrong.
# Between these chances of denoising the scan may be either. Its correction is then phased in, and is capped at
# this logarithm, which leaves the d′ of a conventional scan within the allowed range.
_CHANCE, _MOST_UNSURE_CORRECTION = (0.6, 0.92), 0.3
_MOST_UNSURE_MEAN = 0.4  # The cap would leave too much of a larger prediction, so d′ is then withheld.
# Beyond these limits, the prediction is too unsure to correct by.
_MOST_SD, _LEAST_MEAN, _MOST_MEAN = 0.115, -0.4, 0.6
# A prediction below the first of these is ignored, and one above the second counts fully.
_TRIFLING_MEAN = (0.05, 0.15)
# The allowed range reaches further down than up. So this many times the SD's excess over a sure one is taken off too.
_CAUTION, _SURE_SD = 1.4, 0.08
_WIDENING = 1.8  # On patients that it has not seen, the errors of the network are this many times its SD.
_SLIGHT = 1.15  # A correction up to this factor serves any lesion.
# A larger one was learnt for the default lesion, and serves only lesions within these limits.
_LIKE_DIAMETER_MM, _LIKE_CONTRAST_HU = (4, 8), (10, 30)


class Correction(NamedTuple):
    """The `factor` by which d′ is divided, and the `error` that this adds to its logarithm."""

    factor: float
    error: Spread


@once_per_scan
def _predicted(scan: CtScan) -> Overstatement:
    return estimate_overstatement(signs_of(scan.slices, scan.noise, scan.resolution, scan.faint_resolution))


def is_surely_denoised(scan: CtScan) -> bool:
    return _predicted(scan).chance >= _CHANCE[1]


def correction_of(scan: CtScan) -> Correction:
    """The correction for the default lesion. This raises `Unmeasurable` if none can be stood behind."""
    return decide(_predicted(scan))


def decide(predicted: Overstatement) -> Correction:
    """Turn the network's prediction into a correction, or raise `Unmeasurable`."""
    chance, mean, sd = predicted
    share = float(np.interp(chance, _CHANCE, (0, 1)))
    correction = mean * np.interp(abs(mean), _TRIFLING_MEAN, (0, 1))
    if share == 0 or (share < 1 and mean < _MOST_UNSURE_MEAN):
        correction = np.clip(correction, 0, _MOST_UNSURE_CORRECTION)
    elif share == 1 and sd <= _MOST_SD and _LEAST_MEAN < mean < _MOST_MEAN:
        correction += _CAUTION * max(sd - _SURE_SD, 0)
    else:
        raise Unmeasurable(
            f"the image looks denoised, and one scan cannot show how much of a faint lesion is left: {_ADVICE}"
        )
    return Correction(float(np.exp(share * correction)), assumed(share * sd * _WIDENING))


def correction_for_task(scan: CtScan) -> Correction:
    """The same as `correction_of`, for the scan's own task."""
    correction = correction_of(scan)
    if not (1 / _SLIGHT < correction.factor < _SLIGHT or is_like_default(scan.task)):
        raise Unmeasurable(
            "the image looks denoised, and one scan shows what that does only to lesions of "
            "{} to {} mm and {} to {} HU: ".format(*_LIKE_DIAMETER_MM, *_LIKE_CONTRAST_HU)
            + _ADVICE
        )
    return correction


def looks_denoised(scan: CtScan) -> bool:
    """Whether the scan's d′ is withheld or notably corrected. A scan that cannot be judged does not."""
    try:
        _ = scan.faint_resolution
    except Unmeasurable:
        return False
    try:
        return correction_of(scan).factor > NOTABLE
    except Unmeasurable:
        return True


def is_like_default(task: Task) -> bool:
    (smallest, largest), (faintest, strongest) = _LIKE_DIAMETER_MM, _LIKE_CONTRAST_HU
    return smallest <= task.diameter_mm <= largest and faintest <= abs(task.contrast_hu) <= strongest
