"""Whether something happens in more of a chart's latest exams than it did in its baseline."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from reconiq.fleet.drift import ewma
from reconiq.volume import Mask


class Excess(NamedTuple):
    """It happened `times` in the last `exams`. `severity` is the evidence, with 1 at the control limit."""

    severity: float = 0.0
    times: int = 0
    exams: int = 0


def excess(
    happened: Mask,
    series: ewma.Series,
    position: int,
    *,
    windows: Sequence[int],
    tail: float,
    fewest: int = 1,
) -> Excess:
    """The clearest excess at this position, among these numbers of latest exams.

    The limit is a chance of `tail`. A window in which it happened fewer than `fewest` times is no evidence.
    """
    oldest = max(ewma.baseline_end(position), position + 1 - max(windows))
    if series.oldest is not None:
        oldest = max(oldest, series.oldest[position])
    recent = happened[oldest : position + 1]
    if recent.sum() < fewest:
        return Excess()
    usual = happened[ewma.baseline_members(series.sound, position)]
    counts = [(int(recent[-window:].sum()), len(recent[-window:])) for window in windows]
    chance, count, exams = min(
        (_chance(int(usual.sum()), len(usual), *each), *each) for each in counts if each[0] >= fewest
    )
    return Excess(math.log(chance) / math.log(tail), count, exams)


@cache
def _chance(count_then: int, exams_then: int, count_now: int, exams_now: int) -> float:
    """The chance of so high a count or a higher one if nothing had changed, by Fisher's exact test."""
    exams, total = exams_then + exams_now, count_then + count_now
    ways = sum(
        math.comb(exams_now, count) * math.comb(exams_then, total - count)
        for count in range(count_now, min(total, exams_now) + 1)
    )
    return ways / math.comb(exams, total)
