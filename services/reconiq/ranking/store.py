"""Pairs and votes in the node's database. Nothing is kept in memory, so any replica can serve any rater."""

import hmac
from collections.abc import Collection, Iterable
from dataclasses import fields
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from reconiq.database.engine import Database, upsert
from reconiq.database.secrets import secret
from reconiq.errors import NotFound
from reconiq.ranking.pictures import Pair, digest
from reconiq.ranking.studies.tables import reserved_pairs
from reconiq.ranking.tables import images, pairs, votes
from reconiq.ranking.vote import Vote

LOCK = "ranking"  # held while pairs are deleted, and by whatever must not see one half gone


class RankingStore:
    def __init__(self, database: Database) -> None:
        self.database = database

    def subject(self, identity: str) -> str:
        """An opaque label for a patient or exam. The hash is keyed, since a plain hash of a short ID can be guessed."""
        return digest("s", hmac.digest(self._key, identity.encode(), "sha256"))

    @cached_property
    def _key(self) -> bytes:
        return secret(self.database, "ranking subjects")

    def add(self, pair: Pair, *, refile: bool = False) -> bool:
        """Store a pair with its images, and return whether it is new. `refile` gives an old one this subject."""
        with self.database.write() as connection:
            if refile:
                connection.execute(pairs.update().where(pairs.c.id == pair.id).values(subject=pair.subject))
            return bool(insert_pairs(connection, [pair]))

    def cast(self, cast: Iterable[Vote]) -> int:
        """Store the votes in one transaction, and return how many were new. A ballot counts only once."""
        with self.database.write() as connection:
            return insert_new(connection, votes, [vars(vote) for vote in cast])

    def png(self, image_id: str) -> bytes:
        with self.database.read() as connection:
            png = connection.scalar(sa.select(images.c.png).where(images.c.id == image_id))
        if png is None:
            raise NotFound("there is no such image")
        return bytes(png)

    def pair(self, pair_id: str) -> sa.Row[Any]:
        with self.database.read() as connection:
            row = connection.execute(sa.select(pairs).where(pairs.c.id == pair_id)).first()
        if row is None:
            raise NotFound("there is no such pair")
        return row

    def present(self, pair_ids: Collection[str]) -> set[str]:
        """Those of the pairs that have not been removed."""
        with self.database.read() as connection:
            return set(connection.scalars(sa.select(pairs.c.id).where(pairs.c.id.in_(pair_ids))))

    def voted_pairs(self) -> dict[str, sa.Row[Any]]:
        with self.database.read() as connection:
            rows = connection.execute(sa.select(pairs).where(pairs.c.id.in_(sa.select(votes.c.pair_id))))
            return {row.id: row for row in rows}

    def pair_counts(self) -> dict[str, int]:
        """The number of pairs of each modality that anyone may rank, which leaves out those of open studies."""
        query = sa.select(pairs.c.modality, sa.func.count()).group_by(pairs.c.modality)
        query = query.where(pairs.c.id.not_in(reserved_pairs))
        with self.database.read() as connection:
            return dict(connection.execute(query.order_by(pairs.c.modality)).all())

    def pair_total(self) -> int:
        with self.database.read() as connection:
            return connection.execute(sa.select(sa.func.count(pairs.c.id))).scalar_one()

    def votes(self) -> list[Vote]:
        """Every vote, in the order in which they were stored."""
        query = sa.select(*(votes.c[field.name] for field in fields(Vote))).order_by(votes.c.id)
        with self.database.read() as connection:
            return [Vote(*row) for row in connection.execute(query)]

    def vote_count(self, rater: str) -> int:
        with self.database.read() as connection:
            return connection.execute(sa.select(sa.func.count()).where(votes.c.rater == rater)).scalar_one()


def insert_pairs(connection: sa.Connection, new: list[Pair]) -> int:
    """Store pairs with their images, and return how many of the pairs were new."""
    pngs = {picture.id: picture.png for pair in new for picture in pair.pictures}
    insert_new(connection, images, [{"id": name, "png": png} for name, png in pngs.items()])
    rows = [
        dict(zip(("first", "second"), pair.in_order, strict=True))
        | {"id": pair.id, "modality": pair.modality, "subject": pair.subject}
        | {"reference": pair.reference and pair.reference.id}
        for pair in new
    ]
    return insert_new(connection, pairs, rows)


def insert_new(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> int:
    insert = upsert(connection, table).on_conflict_do_nothing().returning(table.c.id)
    return len(connection.execute(insert, rows).all()) if rows else 0
