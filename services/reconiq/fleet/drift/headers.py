"""Lasting changes in the headers of a chart's exams, which are the first suspects when it moves."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, pairwise
from typing import Any

from reconiq.volume import Acquisition

Headers = dict[str, Any]

# The fields of `Acquisition` that are watched, each with its label and unit.
_WATCHED = {
    "kernel": ("kernel", ""),
    "algorithm": ("algorithm", ""),
    "strength": ("algorithm strength", ""),
    "spectral": ("spectral image", ""),
    "ctdi_phantom_cm": ("CTDI phantom", " cm"),
    "thickness_mm": ("slice thickness", " mm"),
    "kvp": ("tube voltage", " kV"),
    "software": ("software", ""),
    "protocol": ("protocol", ""),
    "description": ("series description", ""),
    "sequence": ("sequence", ""),
    "echo_time_ms": ("echo time", " ms"),
    "repetition_time_ms": ("repetition time", " ms"),
    "inversion_time_ms": ("inversion time", " ms"),
    "field_strength_t": ("field strength", " T"),
    "coil_elements": ("coil elements", ""),
    "acceleration": ("acceleration", ""),
    "acceleration_method": ("acceleration method", ""),
    "acquired_pixel_mm": ("acquired pixel", " mm"),
    "averages": ("averages", ""),
    "pixel_bandwidth_hz": ("pixel bandwidth", " Hz"),
}
_SETTLED_EXAMS = 3  # a new value must last this long to count as a change
_RESTLESS_SHARE = 0.2  # a setting that changes this often is chosen for each patient, like automatic kV


@dataclass(frozen=True)
class HeaderChange:
    """`position` is that of the first exam with the new value, among those that were searched."""

    position: int
    at: datetime
    text: str


def headers_of(acquisition: Acquisition, thickness_mm: float | None) -> Headers:
    """A header that is not stated is None. One that is absent was not read by the release that stored it."""
    values = vars(acquisition) | {"thickness_mm": thickness_mm and round(thickness_mm, 3)}
    return {name: values[name] for name in _WATCHED}


def header_changes(times: Sequence[datetime], headers: Sequence[Headers]) -> list[HeaderChange]:
    changes = []
    for name, (label, unit) in _WATCHED.items():
        values = {position: exam[name] for position, exam in enumerate(headers) if name in exam}
        runs = [list(run) for _, run in groupby(values, values.__getitem__)]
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
