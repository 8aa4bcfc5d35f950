"""Combining the perceptual scores of a few slices into the score of a series. Scores are log-odds."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from reconiq.measures.common.intervals import Spread, half_width
from reconiq.measures.common.ruined import BLANK
from reconiq.measures.common.survey import Survey
from reconiq.perception.sampling import sampled_slices, unusual_slices
from reconiq.report import Measure

# An outlier is listed among the worst slices if its score differs from its neighbours' by more than this.
# The limit is our choice: at a difference of 1, the better image is preferred 73% of the time.
_CLEAR_JUMP_LOG_ODDS = 1.0
_WORST_SLICES = 3  # Low scores fill the list up to this length.
_MOST_RUINED = 20  # The list names at most this many ruined slices, and a warning counts them all.
_JUMPS = "its perceptual score jumps from its neighbours'"
_LOW = "among the lowest perceptual scores of the slices that were sampled"
# The bundle's `repeat_sd` is not estimated from this series, so its error is treated as nearly Gaussian.
_REPEAT_DEGREES_OF_FREEDOM = 100


class SliceScore(NamedTuple):
    """One image's score, and the area of the patient in it, counted in the cells that the model judges."""

    score: float
    area: float


def series_measure(
    survey: Survey, scores: Mapping[int, SliceScore], reformats: Sequence[SliceScore], repeat_sd: float
) -> Measure:
    """The mean score of the slices and the reformats, weighted by the area of the patient in each.

    `scores` is keyed by slice index. A sampled slice stands for its share of the typical slices, but an outlier
    stands only for itself, and a ruined slice for its share of those.
    The interval covers the sampling of slices, and the standard deviation `repeat_sd`
    of one slice's score between repeated scans.
    """
    sampled = [scores[index] for index in sampled_slices(survey) if index in scores] + [*reformats]
    unusual = {index: count for index, count in unusual_slices(survey).items() if index in scores}
    typical = max(len(survey.occupied) - len(unusual.keys() - survey.ruined.keys()), len(sampled))
    values, areas = np.transpose(sampled + [scores[index] for index in unusual])
    weights = areas * [*[typical / max(len(sampled), 1)] * len(sampled), *unusual.values()]
    weights /= weights.sum()
    independent = min(1 / (weights @ weights), _independent_slices(survey))
    spreads = [Spread(repeat_sd**2 / independent, _REPEAT_DEGREES_OF_FREEDOM)]
    if len(sampled) > 1:
        # The sample is evenly spread, so slow changes of anatomy add no error. The variance is therefore taken
        # from successive differences, and corrected for the share of the slices that was sampled.
        variance = np.mean(np.diff(values[: len(sampled)]) ** 2) / 2
        spreads.append(Spread(variance / len(sampled) * (1 - len(sampled) / typical), len(sampled) - 1))
    value = float(weights @ values)
    margin = half_width(*spreads)
    return Measure(value, value - margin, value + margin)


def worst_slices(
    survey: Survey, scores: Mapping[int, SliceScore], score: Callable[[int], SliceScore | None]
) -> dict[int, str]:
    """The worst slices with their reasons: the ruined ones, outliers whose scores jump, and then low scores.

    Scores follow the anatomy along a series, so a corrupted slice need not have the lowest. `score` scores one
    more slice by its index, and gives None if the slice shows no patient.
    """
    jumps = {}
    for index in survey.outliers:
        if index in survey.ruined:
            continue
        position = survey.indices.index(index)
        near = [
            other
            for other in survey.indices[max(position - 1, 0) : position + 2]
            if other not in survey.outliers and other not in survey.ruined
        ]
        if around := [found.score for found in map(score, near) if found]:
            if index in scores:
                jumps[index] = min(abs(scores[index].score - other) for other in around)
            elif len(around) == 2:  # The slice is blank, but both its neighbours show the patient.
                jumps[index] = np.inf
    corrupted = [index for index in jumps if jumps[index] > _CLEAR_JUMP_LOG_ODDS]
    worst = dict(islice(survey.ruined.items(), _MOST_RUINED))
    for index in sorted(corrupted, key=lambda index: -jumps[index]):
        worst[index] = _JUMPS if index in scores else BLANK
    for index in sorted(scores, key=lambda index: scores[index].score):
        if len(worst) < _WORST_SLICES:
            worst.setdefault(index, _LOW)
    return worst


def _independent_slices(survey: Survey) -> float:
    """The number of slices that the series would hold if none overlapped, and so none shared noise."""
    volume = survey.volume
    step_mm = volume.spacing and volume.spacing.slice_mm
    apart = min(step_mm / volume.thickness_mm, 1) if step_mm and volume.thickness_mm else 1
    return 1 + (len(survey.indices) - 1) * apart
