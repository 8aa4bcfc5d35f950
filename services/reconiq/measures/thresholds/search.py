"""Finding the contrast at which an observer's area under the ROC curve (AUC) reaches `SEEN_AUC`."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import Spread, positive_measure
from reconiq.measures.common.roc import auc_with_error
from reconiq.report import Measure
from reconiq.volume import FloatArray

SEEN_AUC = 0.9
_SEEN_LOG_ODDS = np.log(SEEN_AUC / (1 - SEEN_AUC))
# The AUC's log-odds grow as a power of the contrast. It is 1.15 in Gaussian noise, and less among anatomy.
_USUAL_POWER, _POWERS = 1.0, (0.4, 1.6)
_LONGEST_STEP = np.log(3)
_LAST_STEP = 0.1  # The power law is trusted over this change in the contrast's logarithm.
_MOST_STEPS = 8


def find_threshold(
    decide: Callable[[float], FloatArray],
    clusters: NDArray[np.intp],
    guess: float,
    strongest: float,
    *log_errors: Spread,
) -> Measure:
    """Search from `guess`. `decide` gives each patch's decision value with a lesion of a contrast, which may be 0.

    `clusters` labels the patches that are not independent, and `log_errors` are further errors of the result's
    logarithm. This raises `Unmeasurable` if a lesion of the `strongest` contrast is not seen.
    """
    absent = decide(0)
    contrast, power, before = min(guess, strongest), _USUAL_POWER, None
    for _ in range(_MOST_STEPS):
        auc, error = auc_with_error(absent, decide(contrast), clusters, clusters)
        bounded = np.clip(auc, 0.51, 0.9999)
        level = np.log(np.log(bounded / (1 - bounded)) / _SEEN_LOG_ODDS)
        if before:
            power = np.clip((level - before[1]) / np.log(contrast / before[0]), *_POWERS)
        step = np.clip(-level / power, -_LONGEST_STEP, _LONGEST_STEP)
        if contrast == strongest and step > 0:
            break
        if abs(step) < _LAST_STEP:
            # An error of the AUC moves the contrast by this much, which is the reciprocal of the curve's slope.
            per_auc = 1 / (SEEN_AUC * (1 - SEEN_AUC) * _SEEN_LOG_ODDS * power)
            return positive_measure(contrast * np.exp(step), error.scaled(per_auc), *log_errors)
        before, contrast = (contrast, level), min(contrast * np.exp(step), strongest)
    raise Unmeasurable(
        f"no lesion of this size reaches an AUC of {SEEN_AUC} against this anatomy and noise, however strong it is"
    )
