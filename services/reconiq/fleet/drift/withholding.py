"""Whether a measure is withheld more often than it was in its baseline.

A withheld value leaves no residual, so the running average cannot see it. A denoiser that makes d′ unmeasurable
would otherwise leave the chart stable.
"""

import numpy as np

from reconiq.fleet.drift import counting, ewma

# These constants are our own choices. With a baseline of 20 complete exams, the tail is reached at the sixth
# withheld exam in a row, and with one of 40 at the fourth.
_WINDOWS = (4, 6, 8, 16, ewma.WINDOW)  # numbers of latest exams that are tested
_TAIL = 1e-5


def severity(series: ewma.Series, position: int) -> float:
    """The evidence at this position, with 1 at the control limit and 0 if no recent exam lacks the measure."""
    return counting.excess(np.isnan(series.values), series, position, windows=_WINDOWS, tail=_TAIL).severity
