"""Making a study, inviting its raters, and closing or deleting it."""

import random
import secrets
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import sqlalchemy as sa

from reconiq.database.engine import row_by_id
from reconiq.database.schema import now
from reconiq.errors import InvalidInput, LimitExceeded, NotFound
from reconiq.ranking.pictures import Pair, Picture
from reconiq.ranking.store import LOCK, RankingStore, insert_pairs
from reconiq.ranking.studies.design import Contest, deal
from reconiq.ranking.studies.tables import ballots, contests, raters, studies, versions
from reconiq.ranking.tables import votes
from reconiq.ranking.vote import rater_name
from reconiq.volume import Modality

QUESTION = "Which image would you rather read?"
# These limits are our own choice. The last is about a week of one rater's reading.
LONGEST_NAME = 60
LONGEST_QUESTION = 200
MOST_METHODS = 16
MOST_PAIRS = 50_000


@dataclass(frozen=True)
class Slice:
    """One slice of a case as each method shows it. `metrics` gives each method's values by the metric's name."""

    subject: str
    pictures: Mapping[str, Picture]
    reference: Picture | None = None
    metrics: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


def create_study(
    store: RankingStore,
    name: str,
    modality: Modality,
    slices: Sequence[Slice],
    *,
    question: str = QUESTION,
    votes_each: int | None = None,
    models: str = "",
) -> int:
    """Store a whole study, or nothing, and return its id. `votes_each` is the most that a rater is asked for."""
    methods = list(slices[0].pictures) if slices else []
    check_size(len(methods), len(slices))
    if any(each.pictures.keys() != set(methods) for each in slices):
        raise InvalidInput("every slice of a study needs a picture from every method")
    if all(len({picture.id for picture in each.pictures.values()}) == 1 for each in slices):
        raise InvalidInput("the methods give identical pictures, so there is nothing to vote on")
    row = {"question": plain_text(question, "the question", LONGEST_QUESTION), "modality": modality}
    with store.database.write(lock=LOCK) as connection:
        row |= {"name": free_name(connection, name), "models": models}
        new = studies.insert().values(**row, votes_each=votes_each).returning(studies.c.id)
        study: int = connection.execute(new).scalar_one()
        for number, each in enumerate(slices):
            _insert_slice(connection, {"study_id": study, "slice": number}, each, modality)
    return study


def _insert_slice(connection: sa.Connection, key: dict[str, int], shown: Slice, modality: Modality) -> None:
    connection.execute(
        versions.insert().values(**key, subject=shown.subject),
        [{"method": method, "metrics": dict(shown.metrics.get(method, {}))} for method in shown.pictures],
    )
    rows, made = [], []
    # A pair's first image is the one with the lower id.
    for first, second in combinations(sorted(shown.pictures, key=lambda each: shown.pictures[each].id), 2):
        one, other = shown.pictures[first], shown.pictures[second]
        pair = Pair(one, other, shown.reference, modality, shown.subject) if one.id != other.id else None
        made += [pair] if pair else []
        rows.append({"first_method": first, "second_method": second, "pair_id": pair and pair.id})
    insert_pairs(connection, made)
    connection.execute(contests.insert().values(**key), rows)


def check_size(methods: int, slices: int) -> None:
    if not 2 <= methods <= MOST_METHODS:
        raise InvalidInput(f"a study compares 2 to {MOST_METHODS} methods, not {methods}")
    if (count := slices * methods * (methods - 1) // 2) > MOST_PAIRS:
        raise LimitExceeded(f"a study holds up to {MOST_PAIRS:,} pairs, not {count:,}; use fewer slices")


def plain_text(text: str, what: str, longest: int = LONGEST_NAME) -> str:
    """Typed text on one line, with single spaces."""
    tidy = " ".join(unicodedata.normalize("NFC", text).split())
    if not (0 < len(tidy) <= longest and tidy.isprintable()):
        raise InvalidInput(f"{what} must be 1 to {longest} printable characters")
    return tidy


def free_name(connection: sa.Connection, name: str) -> str:
    """A new study's name as it is stored. Names that differ only in letter case are the same."""
    name = plain_text(name, "a study's name")
    if name.casefold() in map(str.casefold, connection.scalars(sa.select(studies.c.name))):
        raise InvalidInput(f"there is already a study named {name}")
    return name


def find_study(store: RankingStore, wanted: str | int | None) -> sa.Row[Any]:
    """The study with this name, in any letter case, or with this id. With neither, the only study."""
    with store.database.read() as connection:
        if isinstance(wanted, int):
            if found := row_by_id(connection, studies.select(), studies.c.id, wanted):
                return found
            raise NotFound("there is no such study")
        rows = connection.execute(studies.select().order_by(studies.c.id)).all()
    name = wanted and plain_text(wanted, "a study's name").casefold()
    named = [row for row in rows if not name or row.name.casefold() == name]
    if len(named) == 1:
        return named[0]
    if not rows:
        raise NotFound("there is no study yet; make one with `reconiq votes study create`")
    raise NotFound(f"name one of these studies: {', '.join(row.name for row in rows)}")


def invite(store: RankingStore, study: int, names: Iterable[str]) -> list[str]:
    """Deal each new rater their ballots, and return the names as stored. Inviting someone again changes nothing."""
    wanted = list(dict.fromkeys(map(rater_name, names)))
    found = find_study(store, study)
    if found.closed_at:
        raise InvalidInput("this study is closed; reopen it first")
    with store.database.write(lock=LOCK) as connection:
        seated = list(connection.scalars(sa.select(raters.c.name).where(raters.c.study_id == study)))
        shown = contests_of(connection, study, contests.c.pair_id.is_not(None))
        for seat, name in enumerate([each for each in wanted if each not in seated], len(seated)):
            new = raters.insert().values(study_id=study, name=name).returning(raters.c.id)
            rater = connection.execute(new).scalar_one()
            hand = deal(shown, seat, random.Random())[: found.votes_each]
            rows = [
                {
                    "ballot": f"v{secrets.token_hex(12)}",
                    "position": at,
                    "contest_id": each.id,
                    "swapped": side,
                }
                for at, (each, side) in enumerate(hand)
            ]
            if rows:
                connection.execute(ballots.insert().values(rater_id=rater), rows)
    return wanted


def contests_of(connection: sa.Connection, study: int, *only: sa.ColumnElement[bool]) -> list[Contest]:
    same_slice = (versions.c.study_id == contests.c.study_id) & (versions.c.slice == contests.c.slice)
    methods = (contests.c.first_method, contests.c.second_method)
    query = (
        sa.select(contests.c.id, versions.c.subject, contests.c.slice, *methods)
        .join(versions, same_slice & (versions.c.method == contests.c.first_method))
        .where(contests.c.study_id == study, *only)
        .order_by(contests.c.id)
    )
    return [Contest(*row) for row in connection.execute(query)]


def uninvite(store: RankingStore, study: int, name: str) -> None:
    """Take back an invitation, such as a misspelt one. A rater who has voted stays, so no result can be pruned."""
    theirs = (raters.c.study_id == study) & (raters.c.name == rater_name(name))
    with store.database.write(lock=LOCK) as connection:
        if (rater := connection.scalar(sa.select(raters.c.id).where(theirs))) is None:
            raise NotFound(f"{rater_name(name)} is not invited to this study")
        dealt = ballots.c.rater_id == rater
        if connection.scalar(sa.select(sa.exists().where(dealt, votes.c.ballot == ballots.c.ballot))):
            raise InvalidInput(f"{rater_name(name)} has voted, and stays in the study")
        connection.execute(ballots.delete().where(dealt))
        connection.execute(raters.delete().where(theirs))


def set_closed(store: RankingStore, study: int, closed: bool) -> None:
    with store.database.write(lock=LOCK) as connection:
        when = sa.func.coalesce(studies.c.closed_at, sa.literal(now(), studies.c.closed_at.type))
        connection.execute(
            studies.update().where(studies.c.id == study).values(closed_at=when if closed else None)
        )
