"""Whether a chart's latest exams show a ring at one radius.

A detector channel draws its ring at the same radius in every patient, and anatomy that is mistaken for a ring does
not. So this needs no baseline, and a scanner that has a ring from its first exam does not learn it as normal.
"""

from typing import NamedTuple

import numpy as np

from reconiq.fleet.drift import ewma
from reconiq.report import Artefact

# These constants are our own choices.
_WINDOW, _FEWEST = 10, 3  # So many of the latest exams are looked at, and so many of them raise an alert.
_SAME_RADIUS_MM = 2
_NO_RADIUS = 1.0  # This stands for a ring whose radius was not given. No search reports one so small.


class Recurrence(NamedTuple):
    """`severity` is 1 at the limit. `odd` is true for each exam of the trace that has a ring at the radius."""

    severity: float
    phrase: str
    odd: np.ndarray


def value_of(ring: Artefact) -> float:
    """A ring's value on its trace. Of several rings, the smallest is the one that most patients would show."""
    return min(ring.radii_mm, default=_NO_RADIUS)


def recurrence(series: ewma.Series, position: int) -> Recurrence:
    """The commonest radius among the latest exams at this position, leaving out those before a repair."""
    oldest = max(position + 1 - _WINDOW, 0 if series.oldest is None else series.oldest[position])
    recent = series.values[oldest : position + 1]
    seen = recent[recent > 0]
    if not len(seen):
        return Recurrence(0.0, "", np.zeros(len(series.values), bool))
    alike = abs(seen - seen[:, None]) <= _SAME_RADIUS_MM
    radius_mm = seen[alike.sum(axis=1).argmax()]
    odd = (series.values > 0) & (abs(series.values - radius_mm) <= _SAME_RADIUS_MM)
    at = np.flatnonzero(odd[oldest : position + 1])
    where = "" if radius_mm == _NO_RADIUS else f" at one radius, {np.median(recent[at]):.0f} mm,"
    phrase = f"ring{where} in {len(at)} of the last {len(recent) - at[0]} exams"
    return Recurrence((len(at) - 1) / (_FEWEST - 1), phrase, odd)
