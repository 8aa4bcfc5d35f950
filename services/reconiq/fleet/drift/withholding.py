"""Whether a measure is withheld more often than it was in its baseline.

A withheld value leaves no residual, so the running average cannot see it. A denoiser that makes d′ unmeasurable
would otherwise leave the chart stable.
"""

import math
from functools import cache

import numpy as np

from reconiq.fleet.drift import ewma

# These constants are our own choices. With a baseline of 20 complete exams, the tail is reached at the sixth
# withheld exam in a row, and with one of 40 at the fourth.
_WINDOWS = (4, 6, 8, 16, ewma.WINDOW)  # numbers of latest exams that are tested
_TAIL = 1e-5


def severity(series: ewma.Series, position: int) -> float:
    """The evidence at this position, with 1 at the control limit and 0 if no recent exam lacks the measure."""
    oldest = max(ewma.baseline_end(position), position + 1 - ewma.WINDOW)
    if series.oldest is not None:
        oldest = max(oldest, series.oldest[position])
    recent = np.isnan(series.values[oldest : position + 1])
    if not recent.any():
        return 0.0
    usual = np.isnan(series.values[ewma.baseline_members(series.sound, position)])
    windows = (recent[-count:] for count in _WINDOWS)
    chance = min(_chance(int(usual.sum()), len(usual), int(each.sum()), len(each)) for each in windows)
    return math.log(chance) / math.log(_TAIL)


@cache
def _chance(withheld_then: int, exams_then: int, withheld_now: int, exams_now: int) -> float:
    """The chance of so many withheld values or more if nothing had changed, by Fisher's exact test."""
    exams, withheld = exams_then + exams_now, withheld_then + withheld_now
    ways = sum(
        math.comb(exams_now, count) * math.comb(exams_then, withheld - count)
        for count in range(withheld_now, min(withheld, exams_now) + 1)
    )
    return ways / math.comb(exams, withheld)
