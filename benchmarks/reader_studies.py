"""How often a reader study finds the true order, and how often its intervals hold the truth.

Simulated raters vote by a Bradley-Terry model in which each rater, and each case, shifts every method's score by
a Gaussian amount. The truth is the model that best fits endless raters and cases, which is found by quadrature.

    python -m benchmarks.reader_studies [STUDIES]
"""

import random
import sys
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from reconiq.ranking.studies.bradley_terry import Fit, Outcomes
from reconiq.ranking.studies.design import Contest, deal

SIZES = [(2, 5), (2, 20), (3, 10), (3, 40), (5, 5), (5, 20), (12, 4), (12, 50)]  # raters and cases
EFFECTS = [(0.0, 0.0), (0.5, 0.0), (0.0, 0.7), (0.3, 0.5), (0.7, 0.7)]  # the SDs for raters and for cases


class Panel(NamedTuple):
    """Simulated raters. `tie` is the reach, in log-odds, within which they call two images too similar."""

    raters: int
    cases: int
    rater_sd: float
    case_sd: float
    scores: tuple[float, ...] = (0.8, 0.0, -0.8)
    slices: int = 3
    tie: float = 0.3
    left_bias: float = 0.2
    dropping_out: bool = False  # whether each rater stops somewhere after a third of their pairs

    def truth(self) -> NDArray[np.float64]:
        nodes, weights = np.polynomial.hermite_e.hermegauss(60)
        shifts = nodes * np.sqrt(2 * (self.rater_sd**2 + self.case_sd**2))
        leads = np.subtract.outer(self.scores, self.scores)[..., None] + shifts
        edges = product((self.tie, -self.tie), (self.left_bias, -self.left_bias))
        won = np.mean([expit(leads + sum(edge)) for edge in edges], axis=0) @ weights / weights.sum()
        best = minimize(lambda s: -np.sum(won * log_expit(np.subtract.outer(s, s))), np.zeros(len(won))).x
        return np.asarray(best - best.mean())

    def vote(self, rng: np.random.Generator) -> Outcomes:
        hands = [_hand(len(self.scores), self.cases, self.slices, seat) for seat in range(self.raters)]
        if self.dropping_out:
            hands = [hand[: rng.integers(len(hand) // 3, len(hand) + 1)] for hand in hands]
        rater, case, left, right = np.concatenate(hands).T
        liking = (
            np.array(self.scores)
            + rng.normal(0, self.rater_sd, (self.raters, 1, len(self.scores)))
            + rng.normal(0, self.case_sd, (self.cases, len(self.scores)))
        )
        felt = (
            liking[rater, case, left]
            - liking[rater, case, right]
            + rng.logistic(self.left_bias, 1, len(case))
        )
        won = np.where(np.abs(felt) < self.tie, 0.5, felt > 0)
        return Outcomes(rater, case, left, right, won, np.ones(len(won)))


@cache
def _hand(methods: int, cases: int, slices: int, seat: int) -> NDArray[np.intp]:
    """The study's own design for one rater, as rows of rater, case, left method and right method."""
    contests = [
        Contest(0, str(number // slices), number, str(first), str(second))
        for number in range(cases * slices)
        for first, second in combinations(range(methods), 2)
    ]
    return np.array([
        [seat, int(each.case), *map(int, (each.second, each.first) if swapped else (each.first, each.second))]
        for each, swapped in deal(contests, seat, random.Random(seat))
    ])  # fmt: skip


class Rates(NamedTuple):
    """Shares of the studies. `naive` is the coverage of intervals that take every vote as independent."""

    order: float
    covered: float
    naive: float


def rates(panel: Panel, studies: int, seed: int = 0) -> Rates:
    rng, truth = np.random.default_rng(seed), panel.truth()
    methods, found = range(len(truth)), []
    for _ in range(studies):
        outcomes = panel.vote(rng)
        fit = Fit(outcomes, len(truth))
        scores = [fit.score(method) for method in methods]
        design = np.eye(len(truth))[outcomes.first] - np.eye(len(truth))[outcomes.second]
        expected = expit(design @ fit.scores)
        naive_sd = np.sqrt(
            np.diag(np.linalg.pinv((design.T * expected * (1 - expected)) @ design, rcond=1e-10))
        )
        found.append([
            np.array_equal(np.argsort(fit.scores), np.argsort(truth)),
            np.mean([(each.low or 0) <= true <= (each.high or 0) for each, true in zip(scores, truth, strict=True)]),
            np.mean(np.abs(fit.scores - truth) <= 1.96 * naive_sd),
        ])  # fmt: skip
    return Rates(*np.mean(found, axis=0))


def main(studies: int) -> None:
    print("Each cell: % of studies in the true order / % of intervals that cover / % of naive ones that do\n")
    print("| Raters | Cases |", " | ".join(f"SDs {rater:g}, {case:g}" for rater, case in EFFECTS), "|")
    print("|---" * (2 + len(EFFECTS)) + "|")
    for size in SIZES:
        cells = (rates(Panel(*size, *effects), studies, seed=1) for effects in EFFECTS)
        row = [*map(str, size), *(" / ".join(f"{100 * each:.0f}" for each in cell) for cell in cells)]
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
