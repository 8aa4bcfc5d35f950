"""Lasting changes in the headers of a chart's exams, which are the first suspects when it moves."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, pairwise
from typing import Any

from reconiq.volume import Acquisition

Headers = dict[str, Any]

_WATCHED = {  # to its label and unit
    "kernel": ("kernel", ""),
    "algorithm": ("algorithm", ""),
    "thickness_mm": ("slice thickness", " mm"),
    "kvp": ("tube voltage", " kV"),
    "software": ("software", ""),
    "protocol": ("protocol", ""),
    "description": ("series description", ""),
    "sequence": ("sequence", ""),
    "echo_time_ms": ("echo time", " ms"),
    "repetition_time_ms": ("repetition time", " ms"),
    "inversion_time_ms": ("inversion time", " ms"),
}
_SETTLED_EXAMS = 3
_RESTLESS_SHARE = 0.2  # a setting that changes this often is chosen for each patient, like automatic kV


@dataclass(frozen=True)
class HeaderChange:
    """position: of the first exam with the new value, among those that were searched."""

    position: int
    at: datetime
    text: str


def headers_of(acquisition: Acquisition, thickness_mm: float | None) -> Headers:
    values = vars(acquisition) | {"thickness_mm": thickness_mm and round(thickness_mm, 3)}
    return {name: values[name] for name in _WATCHED if values[name] is not None}


def header_changes(times: Sequence[datetime], headers: Sequence[Headers]) -> list[HeaderChange]:
    changes = []
    for name, (label, unit) in _WATCHED.items():
        values = [exam.get(name) for exam in headers]
        runs = [list(run) for _, run in groupby(range(len(values)), values.__getitem__)]
        if len(runs) - 1 > _RESTLESS_SHARE * len(values):
            continue
        for before, after in pairwise(run[0] for run in runs if len(run) >= _SETTLED_EXAMS):
            if values[before] != values[after]:
                text = f"{label} {_shown(values[before], unit)} became {_shown(values[after], unit)}"
                changes.append(HeaderChange(after, times[after], f"{text} on {day(times[after])}"))
    return sorted(changes, key=lambda change: change.position)


def day(at: datetime) -> str:
    return f"{at.day} {at:%B %Y}"


def _shown(value: Any, unit: str) -> str:
    if value is None:
        return "(not stated)"
    return value if isinstance(value, str) else f"{value:g}{unit}"
