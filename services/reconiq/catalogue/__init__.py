"""The catalogue of measures: what each is called, how it is taken, and how its drift is charted.

Scoring, every output, the database, the control charts and the manual's table all read this package.
A new measure needs a function that returns a `Finding`, and an entry in `entries` or in `phantoms`.
"""

import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

from reconiq.catalogue.entries import ENTRIES
from reconiq.catalogue.inserts import INSERT_ENTRIES
from reconiq.catalogue.phantoms import CT_PHANTOM_ENTRIES
from reconiq.catalogue.searches import SEARCHES, Search
from reconiq.catalogue.types import (
    HOUNSFIELD,
    MILLIMETRE,
    NO_UNIT,
    PER_MILLIMETRE,
    PERCENT,
    Better,
    Definition,
    DriftScale,
    Method,
    Range,
    Unit,
)
from reconiq.report import Anatomy, Report, Task
from reconiq.volume import Modality

__all__ = [
    "CATALOGUE",
    "HOUNSFIELD",
    "MEASURES",
    "MILLIMETRE",
    "NO_UNIT",
    "PERCENT",
    "PER_MILLIMETRE",
    "SEARCHES",
    "Better",
    "Definition",
    "DriftScale",
    "Method",
    "Modality",
    "Range",
    "Search",
    "Unit",
    "definition",
    "in_order",
    "methods_for",
    "task_in",
    "versions_in",
]

T = TypeVar("T")

# Reports, tables and charts list the measures in this order.
CATALOGUE = [*ENTRIES, *CT_PHANTOM_ENTRIES, *INSERT_ENTRIES]

MEASURES = {entry.name: entry for entry in CATALOGUE}


def definition(name: str) -> Definition:
    """A newer server may send a measure that this release does not know. It is shown under its name."""
    return MEASURES.get(name) or Definition(name, name, "")


def in_order(by_name: Mapping[str, T]) -> dict[str, T]:
    """Entries keyed by measure, in the catalogue's order. Those that this release does not know come last."""
    return {name: by_name[name] for name in (*MEASURES, *by_name) if name in by_name}


def methods_for(modality: str | None, anatomy: Anatomy | None) -> Iterator[tuple[Definition, Method]]:
    """The measures that apply to a series, each with the method that takes it."""
    for entry in CATALOGUE:
        for each, method in entry.methods.items():
            if each == modality and method.applies_to(anatomy):
                yield entry, method


def versions_in(report: Report) -> dict[str, str]:
    """What produced each measure that applies to a report, such as "method 1, perceptual-ct 1.0.0".

    Two values of a measure may be compared only if this text is the same for both. So it also names the task of a
    measure that depends on one, unless that is the default.
    """
    versions = {}
    for entry, method in methods_for(report.modality, report.anatomy):
        versions[entry.name] = f"method {report.method_of(entry.name)}"
        if method.bundle in report.models:
            versions[entry.name] += f", {method.bundle} {report.models[method.bundle]}"
        if entry.uses_task and report.task and not report.task.is_default:
            versions[entry.name] += f", for {report.task.in_words}"
    return versions


def task_in(version: str) -> Task:
    """The task that a text from `versions_in` stands for."""
    found = re.search(r", for (\S+) mm at (\S+) HU", version)
    return Task(*map(float, found.groups())) if found else Task()
