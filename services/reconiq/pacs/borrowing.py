"""Scoring a CT stack with what its exam and its scanner's history can lend it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from reconiq.borrowed import Borrowed
from reconiq.errors import Unmeasurable
from reconiq.fleet.lending.lender import Lender
from reconiq.fleet.lending.standing import Member, Standing, Whose
from reconiq.reading.found import BAD_INPUT
from reconiq.report import Report, Status, Task
from reconiq.scoring.scorer import Scorer
from reconiq.volume import Slices, Volume

Opener = Callable[[Member], AbstractContextManager[Volume | None]]
"""Reads a stored stack's images for the length of a block, or gives None if they are gone."""


@dataclass
class BorrowingScorer:
    """The scorer of one stack. Its `standing` is brought up to date with what scoring finds.

    A stack that needs nothing is scored once. A loan or a twin costs one more scoring, because only the first
    shows what the stack lacks and how much noise it has.
    """

    scorer: Scorer
    lender: Lender
    opened: Opener
    standing: Standing
    whose: Whose

    def score(
        self,
        volume: Volume,
        *,
        task: Task | None = None,
        reference: Volume | None = None,
        borrowed: Borrowed | None = None,
    ) -> Report:
        """The node chooses the reference and the loans itself, so those that are given are not used."""
        first = self.lender.offer(self.standing, self.whose).borrowed
        alone = self.scorer.score(volume, task=task, borrowed=first)
        if alone.status is not Status.SCORED:
            return alone
        self.standing = self.standing.having_measured(alone)
        offer = self.lender.offer(self.standing, self.whose)
        self.standing = replace(self.standing, offered=offer.terms)
        for twin in offer.twins:
            if paired := self._paired(volume, task, twin, replace(offer.borrowed, transfer=[], inserts=[])):
                self.standing = self.standing.having_paired(paired, twin.standing)
                return replace(paired, borrowed=paired.borrowed | {"reference": twin.name})
        return (
            alone
            if offer.borrowed == first
            else self.scorer.score(volume, task=task, borrowed=offer.borrowed)
        )

    def _paired(self, volume: Volume, task: Task | None, twin: Member, borrowed: Borrowed) -> Report | None:
        """The report against this candidate, or None unless its pixels show that it is the conventional twin."""
        indices = self.standing.place.slices_in(twin.standing.place) or []
        try:
            with self.opened(twin) as whole:
                if whole is None or len(whole) != len(twin.standing.place.positions_mm):
                    return None
                # The reference takes the borrower's geometry, from which its own differs only by rounding.
                reference = replace(
                    volume,
                    slices=_Chosen(whole.slices, indices),
                    series_uid=whole.series_uid,
                    acquisition=whole.acquisition,
                    warnings=whole.warnings,
                )
                report = self.scorer.score(volume, task=task, reference=reference, borrowed=borrowed)
        except (*BAD_INPUT, Unmeasurable):  # A fault in the candidate must not cost this series its result.
            return None
        return report if "contrast_kept" in report.measures else None


@dataclass(frozen=True)
class _Chosen:
    """Some of a volume's slices."""

    slices: Slices
    indices: list[int]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> NDArray[Any]:
        return self.slices[self.indices[index]]
