"""The exams of a period that a physicist should look at one by one."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reconiq.fleet.drift.scales import CHARTED
from reconiq.fleet.drift.sides import FEWEST_EXAMS
from reconiq.fleet.limits.levels import Check
from reconiq.fleet.review.exams import Exam
from reconiq.fleet.review.figures import basis_of, noun

_FENCE = 3  # Tukey's outer fence lies this many interquartile ranges beyond a quartile
_LEAST_RATIO = 2  # where doses hardly vary, that fence is too close to mean anything
_FENCED = ("ctdivol_mgy", "dlp_mgy_cm")


class Outlier(NamedTuple):
    """`severity` is the logarithm of its largest ratio to a limit or to what is usual, and only orders a list."""

    exam: Exam
    scanner: str
    reasons: list[str]
    severity: float


def outliers(exams: Sequence[Exam], scanner: str, checks: dict[str, list[Check]]) -> list[Outlier]:
    """Of one scanner's exams, those far outside a limit, far from their chart, or far from the others' dose."""
    fences, found = _fences(exams), []
    for exam in exams:
        reasons = [(each.text, each.value / each.limit) for each in checks[exam.study_uid] if each.far]
        reasons += [*_far_from_chart(exam)] or _beyond_fences(exam, fences)
        if reasons:
            severity = max(abs(math.log(ratio)) if ratio > 0 else math.inf for _, ratio in reasons)
            found.append(Outlier(exam, scanner, [text for text, _ in reasons], severity))
    return found


def _far_from_chart(exam: Exam) -> Iterator[tuple[str, float]]:
    for name, (value, expected) in exam.far.items():
        scale = CHARTED[name]
        if scale.logarithmic:
            yield f"{scale.noun} is {value / expected:.2g} times the usual", value / expected
        else:
            yield f"{scale.noun} is {value:.2f}, where {expected:.2f} is usual", 1


def _fences(exams: Sequence[Exam]) -> dict[tuple[str, str], tuple[float, float]]:
    """The median and the upper fence of each dose, which is set on a logarithmic scale."""
    doses = defaultdict(list)
    for exam in exams:
        for quantity in _FENCED:
            if exam.values.get(quantity, 0) > 0:
                doses[quantity, basis_of(exam, quantity)].append(exam.values[quantity])
    fences = {}
    for key, values in doses.items():
        if len(values) >= FEWEST_EXAMS:
            lower, median, upper = np.percentile(values, [25, 50, 75]).tolist()
            fences[key] = median, max(upper * (upper / lower) ** _FENCE, _LEAST_RATIO * median)
    return fences


def _beyond_fences(exam: Exam, fences: dict[tuple[str, str], tuple[float, float]]) -> list[tuple[str, float]]:
    """A chart cannot judge an exam without images, its own first exams, or a DLP that repeated scans have raised."""
    found = []
    for quantity in _FENCED:
        median, fence = fences.get((quantity, basis_of(exam, quantity)), (1, math.inf))
        if (value := exam.values.get(quantity, 0)) > fence:
            found.append(
                (f"{noun(quantity)} is {value / median:.1f} times the period's median", value / median)
            )
    return found
