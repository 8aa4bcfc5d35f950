"""Bradley-Terry scores, with 95% intervals that treat both the raters and the cases as samples.

The model says that method i is preferred to method j with probability 1 / (1 + exp(s_j − s_i)). It is fitted to
all votes together, so a score describes a rater and a case that are both drawn at random.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reconiq.measures.common.student import t_quantile

Floats = NDArray[np.float64]
Labels = NDArray[np.intp]
_MOST_STEPS = 200
# With few raters the estimated variance can vanish by chance, so it is held to this share of the variance of
# independent votes. The share was chosen on simulated studies like those of benchmarks/reader_studies.py.
_LEAST_SHARE = 0.5


class Outcomes(NamedTuple):
    """One entry for each vote. Raters, cases and methods are numbered from 0.

    `won` is 1 if the `first` method was preferred, 0 if the `second` was, and a half for a tie.
    """

    rater: Labels
    case: Labels
    first: Labels
    second: Labels
    won: Floats
    weight: Floats


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. There is no interval without two raters and two cases."""

    value: float
    low: float | None = None
    high: float | None = None

    def as_share(self) -> "Estimate":
        """The probability that these log-odds stand for."""
        low, high = (None if end is None else float(_logistic(end)) for end in (self.low, self.high))
        return Estimate(float(_logistic(self.value)), low, high)


def are_linked(outcomes: Outcomes, methods: int) -> bool:
    """Whether a chain of votes joins every two methods. Otherwise their scores have no common scale."""
    design = _design(np.unique(np.c_[outcomes.first, outcomes.second], axis=0), methods)
    return len(design) > 0 and int(np.linalg.matrix_rank(design)) == methods - 1


class Fit:
    """The scores of methods that `are_linked`. They add up to zero."""

    def __init__(self, outcomes: Outcomes, methods: int) -> None:
        ordered = np.sort(np.c_[outcomes.first, outcomes.second], axis=1)
        won = np.where(outcomes.first < outcomes.second, outcomes.won, 1 - outcomes.won)
        _, examples, self._match = np.unique(ordered @ [methods, 1], return_index=True, return_inverse=True)
        design = _design(ordered[examples], methods)
        counts, wins = (np.bincount(self._match, each) for each in (outcomes.weight, outcomes.weight * won))
        self.scores = np.zeros(methods)
        for _ in range(_MOST_STEPS):
            expected = _logistic(design @ self.scores)
            information = counts * expected * (1 - expected)
            # (match, method): how far one more win than expected moves each score.
            self._pull = design @ np.linalg.pinv(
                (design.T * information) @ design, hermitian=True, rcond=1e-10
            )
            # Firth's correction adds, to each match, its leverage in votes that are split evenly. It removes the
            # bias of a small study, and keeps the score of a method that never lost finite.
            leverage = information * np.sum(self._pull * design, axis=1)
            step = (wins - counts * expected + leverage * (0.5 - expected)) @ self._pull
            self.scores += step / max(2, np.abs(step).max())  # Half steps converge even on a single vote.
            if np.abs(step).max() < 1e-7:
                break
        self._surprise = outcomes.weight * (won - expected[self._match])
        self._added = leverage * (expected**2 + (1 - expected) ** 2) / 2  # the added votes' squared surprise
        self._weight = outcomes.weight
        self._rater, self._case, self._cell = (
            np.unique(each, return_inverse=True)[1]
            for each in (
                outcomes.rater,
                outcomes.case,
                outcomes.rater * (outcomes.case.max() + 1) + outcomes.case,
            )
        )

    def score(self, method: int) -> Estimate:
        return self._estimate(np.eye(len(self.scores))[method])

    def lead(self, method: int, other: int) -> Estimate:
        """One method's score minus another's, which is the log-odds that it is preferred."""
        unit = np.eye(len(self.scores))
        found = self._estimate(unit[method] - unit[other])
        if found.low is None or found.high is None:
            return found
        # Votes that all agree cannot show how alike one rater's votes on one case are, so those may count as one.
        # No interval is surer than the exact binomial one for that many votes that all agree.
        share = 0.025 ** (1 / (int(self._cell.max()) + 1))
        surest = float(np.log(share / (1 - share)))
        return Estimate(found.value, min(found.low, surest), max(found.high, -surest))

    def _estimate(self, contrast: Floats) -> Estimate:
        """The interval comes from how much each rater's votes, and each case's, pull on the estimate.

        The variance between raters and the variance between cases each include the noise of single votes, so that
        noise is taken out once. This is the two-way analysis of variance behind multi-reader multi-case studies.
        """
        value = float(contrast @ self.scores)
        if not (self._rater.any() and self._case.any()):
            return Estimate(value)
        pull = self._pull @ contrast
        influence = self._surprise * pull[self._match]
        # Votes that all agree show no scatter, but they are still few. The added votes stand for that.
        alone = float(influence @ influence + self._added @ pull**2)
        influence -= self._weight * influence.sum() / self._weight.sum()
        (raters, rater_df), (cases, case_df), (cells, _) = (
            self._between(influence, each) for each in (self._rater, self._case, self._cell)
        )
        # The scatter of the cells, each one rater on one case, holds a part of the other two variances.
        total_df = rater_df * case_df + rater_df + case_df
        noise = max((cells * total_df - raters * rater_df - cases * case_df) / (rater_df * case_df), 0)
        variance = max(raters + cases - min(noise, raters, cases), _LEAST_SHARE * alone)
        # These are Satterthwaite's degrees of freedom, except that the scatter which single votes would cause is
        # known well and costs none. That allowance shrinks to nothing at two raters or two cases, where a real
        # difference between them cannot be told from it.
        known = alone * (1 - 1 / min(rater_df, case_df))
        doubt = raters * max(raters - known, 0) / rater_df + cases * max(cases - known, 0) / case_df
        half = t_quantile(max(variance**2 / max(doubt, 1e-30), 1)) * variance**0.5
        return Estimate(value, value - half, value + half)

    def _between(self, influence: Floats, groups: Labels) -> tuple[float, float]:
        """The variance that groups of votes show, and its degrees of freedom. Unequal groups count as fewer."""
        totals, shares = (
            np.bincount(groups, influence),
            np.bincount(groups, self._weight) / self._weight.sum(),
        )
        return float(np.sum(totals**2 / (1 - shares))), max(1 / float(shares @ shares) - 1, 1)


def _design(matches: Labels, methods: int) -> Floats:
    """A (match, method) matrix that holds 1 for each match's first method and −1 for its second."""
    unit = np.eye(methods)
    return np.asarray(unit[matches[:, 0]] - unit[matches[:, 1]])


def _logistic(log_odds: Floats | float) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(np.divide(log_odds, 2)))
