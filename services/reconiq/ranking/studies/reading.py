"""A study as its raters meet it. Nothing that these functions return names a method, a case or a score."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from reconiq.database.engine import row_by_id
from reconiq.errors import InvalidInput, NotFound
from reconiq.ranking.sampling import Ballot
from reconiq.ranking.store import LOCK, RankingStore, insert_new
from reconiq.ranking.studies.tables import ballots, contests, raters, studies
from reconiq.ranking.tables import pairs, votes, withdrawals
from reconiq.ranking.vote import Vote
from reconiq.rpc.people import Forbidden

_CLOSED = "this study is closed, and its votes can no longer change"


class StudyClosed(InvalidInput):
    """The study takes no more votes."""


@dataclass(frozen=True)
class Invitation:
    """An open study, and how many of their `total` pairs one rater has `done`."""

    study: int
    name: str
    question: str
    modality: str
    done: int
    total: int


def has_open_studies(store: RankingStore) -> bool:
    with store.database.read() as connection:
        return bool(connection.scalar(sa.select(sa.exists().where(studies.c.closed_at.is_(None)))))


def invitations(store: RankingStore, rater: str) -> list[Invitation]:
    """The open studies to which a rater is invited."""
    about = (studies.c.id, studies.c.name, studies.c.question, studies.c.modality)
    query = (
        sa.select(*about, sa.func.count(votes.c.id), sa.func.count(ballots.c.ballot))
        .select_from(studies.join(raters).outerjoin(ballots))
        .outerjoin(votes, votes.c.ballot == ballots.c.ballot)
        .where(raters.c.name == rater, studies.c.closed_at.is_(None))
        .group_by(*about)
        .order_by(studies.c.id)
    )
    with store.database.read() as connection:
        return [Invitation(*row) for row in connection.execute(query)]


def invitation(store: RankingStore, study: int, rater: str) -> Invitation:
    """A rater's progress in one study, or an error that says why they cannot vote in it."""
    for each in invitations(store, rater):
        if each.study == study:
            return each
    with store.database.read() as connection:
        found = row_by_id(connection, studies.select(), studies.c.id, study)
    if found is None:
        raise NotFound("there is no such study")
    if found.closed_at:
        raise StudyClosed(_CLOSED)
    raise Forbidden(f"{rater} is not invited to this study; check the name's spelling with its organiser")


def study_ballots(
    store: RankingStore, study: int, rater: str, count: int, waiting: Collection[str] = ()
) -> list[Ballot]:
    """The rater's next ballots in the study's design. `waiting` holds the pairs that their browser already has."""
    invitation(store, study, rater)
    query = (
        sa.select(ballots.c.ballot, ballots.c.swapped, pairs)
        .select_from(raters.join(ballots).join(contests, contests.c.id == ballots.c.contest_id).join(pairs))
        .where(raters.c.study_id == study, raters.c.name == rater, pairs.c.id.not_in(waiting))
        .where(~sa.exists().where(votes.c.ballot == ballots.c.ballot))
        .order_by(ballots.c.position)
        .limit(count)
    )
    with store.database.read() as connection:
        rows = connection.execute(query).all()
    sides = [(row.second, row.first) if row.swapped else (row.first, row.second) for row in rows]
    return [
        Ballot(row.ballot, row.id, left, right, row.reference)
        for row, (left, right) in zip(rows, sides, strict=True)
    ]


def cast_shown(store: RankingStore, vote: Vote, stamp: str | None = None) -> None:
    """Store a vote from the ranking page, in a study or not. A vote that is sent again counts once.

    `stamp` is a random id that the page gives the vote. It keeps out a vote that arrives after its own undoing.
    """
    planned = (
        sa.select(raters.c.name, contests.c.pair_id, studies.c.closed_at)
        .select_from(studies.join(raters).join(ballots).join(contests, contests.c.id == ballots.c.contest_id))
        .where(ballots.c.ballot == vote.ballot)
    )
    with store.database.write(lock=LOCK) as connection:
        if stamp and connection.scalar(sa.select(sa.exists().where(withdrawals.c.id == stamp))):
            return
        if not connection.scalar(sa.select(sa.exists().where(pairs.c.id == vote.pair_id))):
            raise NotFound("there is no such pair")
        plan = connection.execute(planned).first()
        if plan and plan.name != vote.rater:
            raise Forbidden("this pair was dealt to another rater")
        if plan and plan.pair_id != vote.pair_id:
            raise InvalidInput("the vote is not on the pair that was dealt")
        if insert_new(connection, votes, [vars(vote)]) and plan and plan.closed_at:
            raise StudyClosed(_CLOSED)  # This rolls the new vote back.
        if connection.scalar(sa.select(votes.c.choice).where(votes.c.ballot == vote.ballot)) != vote.choice:
            raise InvalidInput("you have already voted otherwise on this pair, and that vote stands")


def undo(store: RankingStore, rater: str, ballot: str, stamp: str | None = None) -> None:
    """Withdraw a rater's own vote. A study then offers its ballot again.

    `stamp` is that of the vote. It is withdrawn only once, so that a late copy of an undo spares the next vote.
    """
    closed = (
        sa.select(studies.c.closed_at)
        .select_from(studies.join(raters).join(ballots))
        .where(ballots.c.ballot == ballot)
    )
    with store.database.write(lock=LOCK) as connection:
        if stamp and not insert_new(connection, withdrawals, [{"id": stamp}]):
            return
        if connection.scalar(closed):
            raise StudyClosed(_CLOSED)
        connection.execute(votes.delete().where(votes.c.rater == rater, votes.c.ballot == ballot))
