"""What each study holds and how far its raters have come. None of it tells how they voted."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from reconiq.ranking.store import RankingStore
from reconiq.ranking.studies.tables import ballots, raters, studies, versions
from reconiq.ranking.tables import votes
from reconiq.ranking.vote import spelling
from reconiq.rpc.people import Person, Right


class Reader(NamedTuple):
    name: str
    done: int
    total: int
    last_voted: datetime | None


@dataclass(frozen=True)
class Progress:
    id: int
    name: str
    question: str
    modality: str
    models: str
    is_closed: bool
    methods: list[str]
    cases: int
    slices: int
    raters: list[Reader]

    @property
    def done(self) -> int:
        return sum(each.done for each in self.raters)

    @property
    def total(self) -> int:
        return sum(each.total for each in self.raters)

    def is_blind_to(self, person: Person) -> bool:
        """Whether the methods and the result must be kept from someone, because they may yet vote in the study.

        Someone who may rate and has no name on their token could be any of its raters.
        """
        if self.is_closed:
            return False
        if person.name is None:
            return person.may(Right.RATE)
        return spelling(person.name) in [each.name for each in self.raters]


def progress_of(store: RankingStore, only: int | None = None) -> list[Progress]:
    """Every study, the newest first, or `only` the one with this id."""
    listed = studies.select().order_by(studies.c.id.desc())
    with store.database.read() as connection:
        found = []
        for row in connection.execute(listed.where(studies.c.id == only) if only else listed).all():
            own = versions.c.study_id == row.id
            methods = sorted(connection.scalars(sa.select(versions.c.method).where(own).distinct()))
            counts = sa.select(
                sa.func.count(versions.c.subject.distinct()), sa.func.count(versions.c.slice.distinct())
            )
            cases, slices = connection.execute(counts.where(own)).one()
            readers = connection.execute(
                sa.select(raters.c.name, sa.func.count(votes.c.id), sa.func.count(ballots.c.ballot))
                .add_columns(sa.func.max(votes.c.voted_at))
                .select_from(raters.outerjoin(ballots).outerjoin(votes, votes.c.ballot == ballots.c.ballot))
                .where(raters.c.study_id == row.id)
                .group_by(raters.c.name)
                .order_by(raters.c.name)
            )
            about = (row.id, row.name, row.question, row.modality, row.models, row.closed_at is not None)
            found.append(Progress(*about, methods, cases, slices, [Reader(*each) for each in readers]))
        return found
