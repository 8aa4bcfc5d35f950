"""Whether an artefact has begun to recur on a chart.

Each kind that the catalogue searches for has a trace of its own, with 1 for an exam that shows it and 0 for one that
does not. A new search is charted with no change here. A ring's trace holds its radius, and `rings` judges it.
"""

from collections.abc import Iterator
from typing import Any

from reconiq.catalogue import SEARCHES
from reconiq.fleet.drift import counting, ewma, rings
from reconiq.report import ArtefactKind, Report, Status

# These constants are our own choices, and benchmarks/mr_drift.py measures what they give. After a clean baseline of
# any length, the tail is reached at the third exam in a row. One or two patients never raise an alert.
_WINDOWS = (3, 6, 10, 20)  # numbers of latest exams that are tested
_TAIL = 7e-4
_FEWEST = 3


def values_of(report: Report) -> Iterator[dict[str, Any]]:
    """What a report adds to the traces of its chart's artefacts."""
    seen = {
        each.kind: rings.value_of(each) if each.kind == ArtefactKind.RING else 1.0
        for each in report.artefacts
    }
    for search in SEARCHES:
        if search.modality == report.modality and report.status is Status.SCORED:
            yield {
                "measure": search.kind.value,
                "version": f"search {search.version}",
                "value": seen.get(search.kind, 0.0),
                "diameter_mm": None,
            }


def recurrence(series: ewma.Series, position: int) -> counting.Excess:
    return counting.excess(series.values == 1, series, position, windows=_WINDOWS, tail=_TAIL, fewest=_FEWEST)


def phrase(kind: str, excess: counting.Excess) -> str:
    return f"{kind} in {excess.times} of the last {excess.exams} exams"
