"""The counts, quartiles and shares outside the limits of a group of exams."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reconiq.catalogue import definition, task_in
from reconiq.fleet.drift.scales import FOLLOWED, SIZE
from reconiq.fleet.limits.levels import QUANTITIES, Check
from reconiq.fleet.review.exams import DOSES, Exam

ORDER = (SIZE, *DOSES, *FOLLOWED)
_ON_A_PHANTOM = ("ctdivol_mgy", "dlp_mgy_cm")
_DOSE_DIGITS = {"ctdivol_mgy": 1, "ssde_mgy": 1, "dlp_mgy_cm": 0}


class Spread(NamedTuple):
    """Quartiles are interpolated between the sorted values, as by a spreadsheet's QUARTILE.INC."""

    exams: int
    lower: float
    median: float
    upper: float


@dataclass(frozen=True)
class Figure:
    """One quantity in this period and the one before, in either of which it may be absent.

    basis: the phantom of a dose, or the version of a measure. Values on different bases are never pooled.
    """

    quantity: str
    basis: str
    now: Spread | None
    before: Spread | None

    @property
    def lesion(self) -> str | None:
        return task_in(self.basis).in_words if self.quantity == "dprime" else None


class Share(NamedTuple):
    """How many exams lie outside a limit, of those that have both a limit and a value."""

    outside: int = 0
    judged: int = 0

    @property
    def value(self) -> float | None:
        return self.outside / self.judged if self.judged else None


class Tally(NamedTuple):
    """reports: the exams that have a dose report. above, below: against the reference levels, and the floors."""

    exams: int
    reports: int
    above: Share
    below: Share


def basis_of(exam: Exam, quantity: str) -> str:
    if quantity in _ON_A_PHANTOM:
        return f"{exam.phantom_cm} cm phantom" if exam.phantom_cm else "phantom not stated"
    return exam.series.versions.get(quantity, "") if exam.series else ""


def figures(now: Sequence[Exam], before: Sequence[Exam]) -> list[Figure]:
    """In the order of the quantities, and for each with the basis of the most exams first."""
    ours, theirs = _spreads(now), _spreads(before)
    found = [Figure(*key, ours.get(key), theirs.get(key)) for key in sorted(ours | theirs)]
    return sorted(found, key=lambda each: (ORDER.index(each.quantity), -(each.now.exams if each.now else 0)))


def _spreads(exams: Sequence[Exam]) -> dict[tuple[str, str], Spread]:
    values = defaultdict(list)
    for exam in exams:
        for quantity, value in exam.values.items():
            values[quantity, basis_of(exam, quantity)].append(value)
    return {
        key: Spread(len(each), *np.percentile(each, [25, 50, 75]).tolist()) for key, each in values.items()
    }


def tally(exams: Sequence[Exam], checks: dict[str, list[Check]]) -> Tally:
    """`checks` holds each exam's checks against the site's limits, by its Study Instance UID."""
    shares = []
    for floor in (False, True):
        verdicts = (
            [check.outside for check in checks[exam.study_uid] if QUANTITIES[check.quantity].floor == floor]
            for exam in exams
        )
        outside = [any(each) for each in verdicts if each]
        shares.append(Share(sum(outside), len(outside)))
    return Tally(len(exams), sum(exam.has_report for exam in exams), *shares)


def noun(quantity: str) -> str:
    return QUANTITIES[quantity].noun if quantity in DOSES else definition(quantity).label


def unit(quantity: str) -> str:
    return QUANTITIES[quantity].unit if quantity in DOSES else definition(quantity).unit.symbol


def heading(quantity: str) -> str:
    return ", ".join(filter(None, [noun(quantity), unit(quantity)]))


def number(value: float, quantity: str) -> str:
    digits = _DOSE_DIGITS[quantity] if quantity in DOSES else definition(quantity).digits
    return f"{value:z.{digits}f}".replace("-", "−")
