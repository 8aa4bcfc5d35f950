"""Which pairs a rater sees next: mostly those that the model is least sure of."""

import random
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from reconiq.ranking.studies.tables import reserved_pairs
from reconiq.ranking.tables import pairs, votes

# The four numbers below are our own choice.
# This share of showings repeats an earlier pair, to measure how consistent the rater is.
REPEAT_SHARE = 0.1
# This share is drawn from all unseen pairs, so that the model is also corrected where it is sure but wrong.
RANDOM_SHARE = 0.2
# The other showings are drawn from this many unseen pairs with the closest scores. Raters then vote on many of the
# same pairs, but not in one fixed order.
LEAST_SURE = 20
# At least this many votes lie between two showings of a pair, so that the second is not answered from memory.
REPEAT_GAP = 10


@dataclass(frozen=True)
class Ballot:
    """One showing of a pair to a rater. Its image ids are hashes of pixels, so they do not reveal either source."""

    id: str
    pair: str
    left: str
    right: str
    reference: str | None


def next_ballots(
    connection: sa.Connection,
    rater: str,
    modality: str,
    count: int,
    *,
    waiting: Collection[str] = (),
    rng: random.Random | None = None,
) -> list[Ballot]:
    """Up to `count` ballots for a rater, with the sides chosen at random.

    `waiting` holds the ids of the pairs that the rater's browser already has, which are not offered again. An empty
    list means that the rater has no unseen pair left.
    """
    rng = rng or random.Random()
    taken = list(waiting)
    ballots = []
    for _ in range(count):
        offered = sa.select(pairs).where(pairs.c.modality == modality, pairs.c.id.not_in(taken))
        offered = offered.where(pairs.c.id.not_in(reserved_pairs))
        row = _draw(connection, offered, rater, rng)
        if row is None:
            break
        taken.append(row.id)
        left, right = rng.sample([row.first, row.second], 2)
        ballots.append(Ballot(f"v{secrets.token_hex(12)}", row.id, left, right, row.reference))
    return ballots


def _draw(
    connection: sa.Connection, offered: sa.Select[Any], rater: str, rng: random.Random
) -> sa.Row[Any] | None:
    own = sa.select(votes.c.pair_id).where(votes.c.rater == rater)
    unseen = offered.where(pairs.c.id.not_in(own))
    least_sure = unseen.order_by(sa.func.abs(pairs.c.lead).nulls_last(), pairs.c.id).limit(LEAST_SURE)
    candidates = connection.execute(least_sure).all()
    if not candidates:
        return None
    roll = rng.random()
    if roll < REPEAT_SHARE:
        once = own.group_by(votes.c.pair_id).having(sa.func.count() == 1)
        recent = own.order_by(votes.c.id.desc()).limit(REPEAT_GAP)
        pool = offered.where(pairs.c.id.in_(once), pairs.c.id.not_in(recent))
    elif roll < REPEAT_SHARE + RANDOM_SHARE:
        pool = unseen
    else:
        return rng.choice(candidates)
    return connection.execute(pool.order_by(sa.func.random()).limit(1)).first() or rng.choice(candidates)
