"""The area under the ROC curve (AUC) of an observer's decision values, and its 95% interval."""

import numpy as np
from numpy.typing import NDArray

from reconiq.measures.common.intervals import Spread, clustered, half_width
from reconiq.report import Measure
from reconiq.volume import FloatArray


def placements(absent: FloatArray, present: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The placement values of the signal-absent and the signal-present scores.

    A score's placement value is the share of the other class against which it is correctly ordered, with a
    tie counting half. The mean of either array is the AUC.
    """

    def share_below(others: FloatArray, scores: FloatArray) -> FloatArray:
        ordered = np.sort(others)
        return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / (
            2 * len(ordered)
        )

    return 1 - share_below(present, absent), share_below(absent, present)


def auc(absent: FloatArray, present: FloatArray) -> float:
    """The Mann-Whitney estimate of the AUC: the chance that a signal-present score is the higher of a pair."""
    return float(placements(absent, present)[1].mean())


def auc_with_error(
    absent: FloatArray,
    present: FloatArray,
    absent_clusters: NDArray[np.integer],
    present_clusters: NDArray[np.integer],
) -> tuple[float, Spread]:
    """The AUC and its variance.

    The variance is DeLong's, from the placement values, but summed over clusters of correlated scores. Each
    score has a cluster label, and a cluster may hold both classes.
    """
    of_absent, of_present = placements(absent, present)
    value = float(of_present.mean())
    total = len(absent) + len(present)
    influence = np.r_[(of_absent - value) * total / len(absent), (of_present - value) * total / len(present)]
    return value, clustered(influence, np.r_[absent_clusters, present_clusters])


def auc_measure(
    absent: FloatArray,
    present: FloatArray,
    absent_clusters: NDArray[np.integer],
    present_clusters: NDArray[np.integer],
    *other_errors: Spread,
) -> Measure:
    """The AUC, with an interval that is symmetric on the logit scale. `other_errors` are on the AUC's own scale."""
    value, spread = auc_with_error(absent, present, absent_clusters, present_clusters)
    if value in (0, 1):
        # The classes do not overlap, so the variance is 0. By the rule of three, an event that none of n
        # clusters showed has a rate below 3 / n, with 95% confidence.
        margin = min(0.5, 3 / (spread.degrees_of_freedom + 1))
        return Measure(value, max(0, value - margin), min(1, value + margin))
    odds = value / (1 - value)
    # The logit's slope is 1 / (AUC (1 − AUC)). The cap keeps the exponential finite.
    factor = np.exp(min(half_width(spread, *other_errors) / (value * (1 - value)), 30))
    return Measure(value, min(value, odds / (odds + factor)), max(value, odds * factor / (odds * factor + 1)))
