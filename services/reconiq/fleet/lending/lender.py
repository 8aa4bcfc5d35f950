"""What the stored results can lend to a stack, and which stacks they could now lend more to."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import sqlalchemy as sa

from reconiq.borrowed import Borrowed, InsertRecord, LentResolution
from reconiq.database.engine import Database
from reconiq.fleet.lending import records, resolution, twins
from reconiq.fleet.lending.diameter import lent_diameter
from reconiq.fleet.lending.standing import Member, Standing, Whose, digest
from reconiq.fleet.lending.tables import standings
from reconiq.fleet.result import dated_at
from reconiq.fleet.tables import SCANNER_TAGS

_LIKE_PIXEL_RATIO = 1.3  # This is our own choice.


@dataclass(frozen=True)
class Offer:
    """What is lent to a stack, and the series to try as its twin.

    `terms` names each part. A stack is due to be scored again when its terms change.
    The terms of the exam's loans change with their values, and those of the history's do not, or else every new
    exam would reopen the old ones.
    """

    borrowed: Borrowed
    twins: list[Member]
    terms: list[str]


class Lender:
    """The exam of one study as it is stored now, and the history of its scanners.

    `at_hand` says whether a series' images can still be read, as a twin's must be.
    """

    def __init__(self, database: Database, study_uid: str | None, at_hand: Callable[[Member], bool]) -> None:
        self._database, self._study_uid, self._at_hand = database, study_uid, at_hand
        with database.read() as connection:
            self.members = records.of_exam(connection, study_uid)

    def offer(self, borrower: Standing, whose: Whose) -> Offer:
        """All that a stack may borrow. Until it has been measured, that is only a transfer."""
        others = [each for each in self.members if _is_another(each.whose, whose)]
        with self._database.read() as connection:
            scanner_id = records.scanner_of(connection, borrower.acquisition)
        alike = [each for each in others if each.scanner_id == scanner_id]
        borrowed, terms = self._transfer(borrower, scanner_id, alike)
        if inserts := self._inserts(borrower, scanner_id):
            borrowed = replace(borrowed, inserts=inserts)
            terms.append("transfer from phantoms")
        if "f50_per_mm" in borrower.lacks and borrower.resolution_key:
            if lent := self._resolution_of_exam(borrower, alike):
                terms.append(f"resolution {digest(asdict(lent))}")
            elif lent := self._resolution_of_history(borrower, scanner_id):
                terms.append("resolution from history")
            borrowed = replace(borrowed, resolution=lent)
        if "diameter_mm" in borrower.lacks and (diameter := lent_diameter(borrower, others)):
            borrowed = replace(borrowed, diameter=diameter)
            terms.append(f"diameter {digest(asdict(diameter))}")
        tried = twins.candidates(borrower, others) if borrower.measured else []
        tried = [each for each in tried if self._at_hand(each)]
        return Offer(
            borrowed, tried, terms + [f"twin {digest(each.whose, each.images_digest)}" for each in tried]
        )

    def is_owed_more(self, member: Member) -> bool:
        """Whether a stored stack's offer has changed in a way that could change its report."""
        standing = member.standing
        before, after = set(standing.offered), set(self.offer(standing, member.whose).terms)
        # A twin stays true when its images are deleted, and a stack that has one needs no other pair's transfer.
        changed = (after - before) | {term for term in before - after if not term.startswith("twin")}
        return any(not (standing.pair and term.startswith("transfer")) for term in changed)

    def _transfer(
        self, borrower: Standing, scanner_id: int | None, alike: list[Member]
    ) -> tuple[Borrowed, list[str]]:
        if (key := borrower.transfer_key) is None:
            return Borrowed(), []
        in_exam = [
            each
            for each in sorted(alike, key=lambda each: each.whose)
            if each.standing.pair
            and each.standing.transfer_key == key
            and not twins.may_be_reference(each.standing, borrower)
        ]
        earlier = self._history(standings.c.transfer_key == key, borrower, scanner_id)
        pairs = [each.standing.pair for each in in_exam + earlier if each.standing.pair]
        terms = [f"transfer {digest(each.whose, each.images_digest)}" for each in in_exam] + [
            "transfer from history"
        ] * bool(earlier)
        source = "this scanner's other pairs of reconstructions with these settings"
        return Borrowed(transfer=pairs, transfer_source=source), terms

    def _inserts(self, borrower: Standing, scanner_id: int | None) -> list[InsertRecord]:
        """An algorithm may work in pixels and not in mm, so the phantom's pixels must be about the same size."""
        if (key := borrower.insert_key) is None:
            return []
        phantoms = [
            each.standing for each in self._history(standings.c.transfer_key == key, borrower, scanner_id)
        ]
        pixel_mm = max(borrower.place.pixel_mm)
        return [
            each.insert
            for each in phantoms
            if each.insert
            and 1 / _LIKE_PIXEL_RATIO <= max(each.place.pixel_mm) / pixel_mm <= _LIKE_PIXEL_RATIO
        ]

    def _resolution_of_exam(self, borrower: Standing, alike: list[Member]) -> LentResolution | None:
        lenders = _able(
            [each for each in alike if each.standing.resolution_key == borrower.resolution_key], borrower
        )
        if not lenders:
            return None
        source = lenders[0].name if len(lenders) == 1 else f"{len(lenders)} other series of the exam"
        return _pooled(lenders, borrower, resolution.EXAM_SD, source)

    def _resolution_of_history(self, borrower: Standing, scanner_id: int | None) -> LentResolution | None:
        match = standings.c.resolution_key == borrower.resolution_key
        if not (lenders := _able(self._history(match, borrower, scanner_id), borrower)):
            return None
        source = f"this scanner's history with the kernel ({len(lenders)} series)"
        return _pooled(lenders, borrower, resolution.HISTORY_SD, source)

    def _history(
        self, match: sa.ColumnElement[bool], borrower: Standing, scanner_id: int | None
    ) -> list[Member]:
        """Series whose headers name no scanner are filed together, but may come from many, so they have none."""
        made = borrower.acquisition
        if scanner_id is None or not any(getattr(made, tag) for tag in SCANNER_TAGS):
            return []
        with self._database.read() as connection:
            return records.history(connection, match, scanner_id, self._study_uid, dated_at(made))


def _is_another(stack: Whose, borrower: Whose) -> bool:
    """A stack may borrow from the other stacks of its own series, unless they were read from other images."""
    same_series = stack.series_uid == borrower.series_uid
    return not same_series or (stack.label != borrower.label and stack.images == borrower.images)


def _able(lenders: list[Member], borrower: Standing) -> list[Member]:
    return [each for each in lenders if resolution.can_lend(each.standing, max(borrower.place.pixel_mm))]


def _pooled(lenders: list[Member], borrower: Standing, least_sd: float, source: str) -> LentResolution | None:
    return resolution.pooled(
        [each.standing for each in lenders], max(borrower.place.pixel_mm), least_sd, source
    )
