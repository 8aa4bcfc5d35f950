"""Deleting a patient's pairs, or a study's, with their images and votes."""

from dataclasses import dataclass

import sqlalchemy as sa
from scipy.cluster.hierarchy import DisjointSet

from reconiq.ranking.store import LOCK, RankingStore
from reconiq.ranking.studies.tables import ballots, contests, raters, studies, versions
from reconiq.ranking.tables import images, pairs, votes

_AT_ONCE = 1000  # ids in one statement, well under each database's limit


@dataclass(frozen=True)
class Removal:
    """What would be deleted. `studies` are the names of those that would lose slices."""

    pairs: list[str]
    votes: int
    studies: list[str]


def of_patient(store: RankingStore, pair_id: str, *, slice_only: bool = False) -> Removal:
    """The pairs of this pair's subject, or only those of its slice.

    Pairs that share an image go together either way, since one scan may have been filed under two subjects.
    """
    store.pair(pair_id)
    linked = DisjointSet()
    with store.database.read() as connection:
        rows = connection.execute(sa.select(pairs)).all()
        for row in rows:
            linked.add(row.id)
            for clue in filter(None, (row.first, row.second, row.reference, not slice_only and row.subject)):
                linked.add(clue)
                linked.merge(row.id, clue)
        return _removal(connection, [row.id for row in rows if linked.connected(row.id, pair_id)])


def of_study(store: RankingStore, study: int) -> Removal:
    """The pairs of a study, but for those that another study also shows."""
    shown = sa.select(contests.c.pair_id).where(contests.c.pair_id.is_not(None))
    own = shown.where(contests.c.study_id == study).except_(shown.where(contests.c.study_id != study))
    with store.database.read() as connection:
        return _removal(connection, list(connection.scalars(own)))


def remove(store: RankingStore, removal: Removal, study: int | None = None) -> None:
    """Delete the pairs, and the study if one is given. Any other study loses their slices, for all methods alike."""
    with store.database.write(lock=LOCK) as connection:
        if store.database.is_sqlite:  # The pixels would otherwise stay in the file's free pages.
            connection.exec_driver_sql("PRAGMA secure_delete=ON")
        if study:
            _drop_slices(connection, contests.c.study_id == study)
            connection.execute(raters.delete().where(raters.c.study_id == study))
            connection.execute(studies.delete().where(studies.c.id == study))
        for some in _batches(removal.pairs):
            _drop_slices(connection, contests.c.pair_id.in_(some))
            connection.execute(votes.delete().where(votes.c.pair_id.in_(some)))
            connection.execute(pairs.delete().where(pairs.c.id.in_(some)))
        sides = (pairs.c.first, pairs.c.second, pairs.c.reference)
        shown = sa.union(*(sa.select(side).where(side.is_not(None)) for side in sides))
        connection.execute(images.delete().where(images.c.id.not_in(shown)))
    if store.database.is_sqlite:
        with store.database.read() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _removal(connection: sa.Connection, doomed: list[str]) -> Removal:
    cast, names = 0, set[str]()
    for some in _batches(doomed):
        cast += connection.execute(sa.select(sa.func.count()).where(votes.c.pair_id.in_(some))).scalar_one()
        touched = sa.select(contests.c.study_id).where(contests.c.pair_id.in_(some))
        names.update(connection.scalars(sa.select(studies.c.name).where(studies.c.id.in_(touched))))
    return Removal(doomed, cast, sorted(names))


def _drop_slices(connection: sa.Connection, of_contests: sa.ColumnElement[bool]) -> None:
    found = connection.execute(sa.select(contests.c.study_id, contests.c.slice).where(of_contests).distinct())
    for study, number in found.all():
        on_slice = (contests.c.study_id == study, contests.c.slice == number)
        dealt = ballots.c.contest_id.in_(sa.select(contests.c.id).where(*on_slice))
        connection.execute(ballots.delete().where(dealt))
        connection.execute(contests.delete().where(*on_slice))
        connection.execute(versions.delete().where(versions.c.study_id == study, versions.c.slice == number))


def _batches(ids: list[str]) -> list[list[str]]:
    return [ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE)]
