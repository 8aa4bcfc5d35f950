"""Scoring a series again when the rest of its exam has more to lend it, so that the order of arrival is moot."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from reconiq.database.schema import now
from reconiq.fleet.exams import ExamSeries
from reconiq.fleet.lending import records
from reconiq.fleet.lending.lender import Lender
from reconiq.fleet.lending.standing import Member
from reconiq.fleet.result import Result, ScoredSeries
from reconiq.fleet.store import ResultStore
from reconiq.pacs.backlog import State
from reconiq.pacs.reports.cover import Cover
from reconiq.pacs.reports.keeping import Covers
from reconiq.pacs.spool import Spool
from reconiq.pacs.tables import series
from reconiq.reading import Blob
from reconiq.report import Report


@dataclass(frozen=True)
class CoveredSeries(ScoredSeries):
    """A scored series with the covers that its stacks name, which must stay out of the result store."""

    covers: Mapping[str, Cover] = field(default_factory=dict, repr=False)


def series_of(stack: Member) -> ExamSeries:
    return ExamSeries(stack.study_uid, stack.whose.series_uid)


@dataclass(frozen=True)
class Holdings:
    """The results that the node has stored, and the images that it can still read.

    Those are in the spool or, during a backfill, among `files`.
    """

    store: ResultStore
    spool: Spool | None = None
    files: Mapping[ExamSeries, Sequence[Blob]] = field(default_factory=dict)

    def lender(self, study_uid: str | None) -> Lender:
        return Lender(self.store.database, study_uid, self.has)

    def has(self, member: Member) -> bool:
        """Whether the images that this stack's series was scored from can be read."""
        return len(self.files.get(series_of(member), ())) == member.whose.images or self.has_spooled(member)

    def has_spooled(self, member: Member) -> bool:
        return self.spool is not None and len(self.spool.names(series_of(member).key)) == member.whose.images

    @contextmanager
    def images(self, member: Member) -> Iterator[Sequence[Path | Blob]]:
        """The files of this stack's series, for the length of the block. There are none if they are gone."""
        if len(files := self.files.get(series_of(member), ())) == member.whose.images:
            yield files
        elif self.spool is None:
            yield ()
        else:
            with self.spool.checkout(series_of(member).key) as paths:
                yield paths if len(paths) == member.whose.images else ()

    def save(self, scored: CoveredSeries, *, rescore: bool = False) -> bool:
        """Store a series, and the covers of any reports that it owes. Returns whether it has new results."""
        stored = bool(self.store.save(scored, rescore=rescore))
        if stored and self.spool:
            its = ExamSeries(scored.study_uid, scored.series_uid)
            Covers(self.store.database, self.spool).keep(its, scored.covers)
        return stored

    def is_owed(self, current: Sequence[Result], images: int) -> bool:
        """Whether a series with these results, all of whose images are at hand, could now borrow more."""
        return images == current[0].images and current[0].series_uid in self.owed(current[0].study_uid)

    def save_revisit(self, scored: CoveredSeries) -> bool:
        """Store a series that was scored again because it was owed more, and return whether it has new results.

        It has none if the loan made no difference, so that the PACS gets no second report. Nor does it give up
        a twin whose images have since been deleted. Either way, the offer is recorded as taken.
        """
        current = {
            each.label: each for each in self.store.current(ExamSeries(scored.study_uid, scored.series_uid))
        }
        pairs = [(current[each.label], each) for each in scored.stacks if each.label in current]
        same = len(pairs) == len(scored.stacks) and all(
            _says_the_same(old.report, new.report) for old, new in pairs
        )
        unpaired = any("reference" in old.report.borrowed.keys() - new.report.borrowed for old, new in pairs)
        if not (same or unpaired) and self.save(scored, rescore=True):
            return True
        lender, fresh = self.lender(scored.study_uid), {each.label: each.standing for each in scored.stacks}
        taken = {}
        for member in lender.members:
            if member.whose.series_uid == scored.series_uid:
                standing = fresh.get(member.whose.label)
                # If the exam has changed since the scoring began, the series must stay owed.
                terms = (
                    standing.offered
                    if same and standing
                    else lender.offer(member.standing, member.whose).terms
                )
                taken[member.result_id] = replace(member.standing, offered=terms)
        with self.store.database.write() as connection:
            for result_id, standing in taken.items():
                records.update(connection, result_id, standing)
        return False

    def owed(self, study_uid: str | None) -> dict[str, Member]:
        """By series UID, a stack of each series of the exam that could now borrow more than it did."""
        lender = self.lender(study_uid)
        return {each.whose.series_uid: each for each in lender.members if lender.is_owed_more(each)}

    def out_of_reach(self, study_uid: str | None) -> int:
        """How many images of the exam could borrow more, were they and their twins all at hand."""
        lender = Lender(self.store.database, study_uid, at_hand=lambda _: True)
        owed = {
            each.whose.series_uid: each.whose.images for each in lender.members if lender.is_owed_more(each)
        }
        return sum(owed.values())

    def requeue_owed(self, study_uid: str | None) -> None:
        """Make the exam's received series due again if they are owed more.

        A worker's claim is ended, as it is by a late image, because that worker may have looked at the exam
        before it changed.
        """
        if not (
            owed := [series_of(each).key for each in self.owed(study_uid).values() if self.has_spooled(each)]
        ):
            return
        moment = now()
        due = {"due_at": moment, "complete_at": moment, "dispatched": False, "claim": None, "attempts": 0}
        with self.store.database.write() as connection:
            for key in sorted(owed):  # Gateways write rows in this order too, which avoids a deadlock.
                this = (series.c.series_uid == key) & series.c.state.in_([State.DONE, State.SCORING])
                connection.execute(series.update().where(this).values(state=State.WAITING, **due))


def _says_the_same(old: Report, new: Report) -> bool:
    return all(
        getattr(old, part) == getattr(new, part) for part in ("task", "measures", "unmeasured", "borrowed")
    )
