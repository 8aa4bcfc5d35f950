"""Reading a cut-off series' diameter from another series of the exam, over the same stretch of table.

The errors that are assumed here are our own choice. docs/methods/borrowing.md checks the intervals.
"""

from collections.abc import Iterable

import numpy as np

from reconiq.borrowed import LentDiameter
from reconiq.fleet.lending.standing import Member, Standing
from reconiq.measures.common.intervals import assumed, positive_measure

_LEAST_COVERED_SHARE = 0.9  # The lender must reach this share of the borrower's slices.
_BETWEEN_SERIES_SD = 0.015  # Breathing, contrast and the kernel move a diameter by about this share.
_UNCOVERED_SD = 0.15  # Beyond the lender's ends, the diameter is this uncertain.


def lent_diameter(borrower: Standing, members: Iterable[Member]) -> LentDiameter | None:
    """The loan with the narrowest interval, or None if no series of the exam covers the borrower."""
    loans = filter(None, (_loan(borrower, member) for member in members))
    return min(
        loans,
        key=lambda loan: (loan.diameter_mm.high / loan.diameter_mm.low, loan.diameter_mm.value, loan.source),
        default=None,
    )


def _loan(borrower: Standing, member: Member) -> LentDiameter | None:
    lender, wanted_mm = member.standing, np.array(borrower.place.positions_mm)
    if not (lender.diameter and len(wanted_mm) and _share_a_table(borrower, lender)):
        return None
    # A slice reaches half its thickness either way. A gap within the lender covers nothing.
    reach_mm = max(lender.place.thickness_mm or 0, _step_mm(lender.place.positions_mm)) / 2 + 0.05
    covered = abs(np.subtract.outer(wanted_mm, lender.place.positions_mm)).min(axis=1) <= reach_mm
    if covered.mean() < _LEAST_COVERED_SHARE:
        return None
    own, (sampled_mm, diameters_mm) = lender.diameter.measure, lender.diameter.curve
    value = float(np.interp(wanted_mm, sampled_mm, diameters_mm).mean())
    # The lender was measured in a few of its slices. Using only every other one shows what lies between them.
    halves = [
        np.interp(wanted_mm, sampled_mm[start::2], diameters_mm[start::2]).mean()
        for start in range(min(2, len(sampled_mm)))
    ]
    sds = (
        np.log(own.high / own.low) / 4,  # A 95% interval spans about four SDs.
        np.ptp(halves) / 2 / value,
        _BETWEEN_SERIES_SD,
        _UNCOVERED_SD * (1 - covered.mean()),
    )
    spreads = (assumed(float(sd)) for sd in sds)
    return LentDiameter(positive_measure(value, *spreads), f"{member.name}, over the same stretch of table")


def _share_a_table(borrower: Standing, lender: Standing) -> bool:
    """Whether equal positions are the same place in the patient, who may be moved between acquisitions.

    Some anonymisers give each series its own frame, so the same slices at the same moment count too.
    """
    if borrower.place.frame and borrower.place.frame == lender.place.frame:
        return True
    moment = borrower.acquisition.acquired_at
    return bool(
        moment and moment == lender.acquisition.acquired_at and borrower.place.slices_in(lender.place)
    )


def _step_mm(positions_mm: list[float]) -> float:
    return float(np.median(abs(np.diff(positions_mm)))) if len(positions_mm) > 1 else 0.0
