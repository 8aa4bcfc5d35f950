"""Typed words that are not known radiology. Each is stored as a placeholder, until several patients admit it.

A word's placeholder never changes, and protocols and charts are told apart by the text as it is stored. Admitting
a word therefore changes only how that text is shown.
"""

import hmac
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, TypeVar

import sqlalchemy as sa

from reconiq.acquisition.typed import PLACEHOLDER, TYPED_FIELDS, Piece, masked, pieces
from reconiq.database.engine import Database
from reconiq.database.schema import Id, metadata
from reconiq.database.secrets import secret
from reconiq.fleet.tables import protocols
from reconiq.volume import Acquisition

PATIENTS = 3  # who must each bring a word before it is admitted; our own choice
_MARK_BYTES = 2  # enough to tell three patients apart, and too few to find one by trying names

words = sa.Table(
    "words",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("digest", sa.Text, unique=True),  # the keyed hash of `key`
    # The word in lower case. It is held once the word is admitted, and for a word that an earlier release stored,
    # until that is purged.
    sa.Column("key", sa.Text, unique=True),
    sa.Column("shown", sa.Text),  # as it was typed; empty until it is admitted
    sa.Column("patients", sa.JSON, nullable=False),  # the hashed marks of each patient who has brought it
    sqlite_autoincrement=True,
)

T = TypeVar("T")


class Words:
    """`key` is the node's accession key. A node that has none keeps a key in the database."""

    def __init__(self, database: Database, key: bytes | None) -> None:
        self._database, self._key = database, key or b""

    def writing(self, lock: str) -> AbstractContextManager[sa.Connection]:
        """The transaction in which to call the other methods. The key is fetched first, since that may write."""
        self._key = self._key or secret(self._database, "words")
        return self._database.write(lock=lock)

    def _digest(self, *parts: str) -> str:
        return hmac.new(self._key, "\0".join(("word", *parts)).encode(errors="replace"), "sha256").hexdigest()

    def mask(
        self, connection: sa.Connection, acquisitions: Iterable[Acquisition], marks: Collection[str]
    ) -> dict[str, str]:
        """The form in which to store each typed text of one patient's series.

        `marks` are the patient's IDs and the parts of their name. Without any, the patient does not count.
        """
        texts = dict.fromkeys(text for made in acquisitions for text in typed_in(made).values())
        met = {piece.key: piece for text in texts for piece in pieces(text)}
        # Known words are looked up too, so that one which an older vocabulary lacked keeps its placeholder.
        digests = {self._digest(key): key for key in met}
        rows = connection.execute(words.select().where(words.c.digest.in_(digests) | words.c.key.in_(met)))
        stored = {row.key or digests[row.digest]: row for row in rows}
        for key, piece in met.items():
            if not (piece.known or key in stored):
                new = words.insert().values(digest=self._digest(key), patients=[])
                stored[key] = connection.execute(new.returning(words)).one()
            if key in stored and stored[key].shown is None:
                self._count(connection, stored[key], piece, marks)
        numbers = {key: row.id for key, row in stored.items()}
        return {text: masked(text, lambda piece: numbers.get(piece.key)) for text in texts}

    def forget_spellings(self, connection: sa.Connection) -> int:
        """Keep only the keyed hash of each word that an earlier release stored and that is not admitted."""
        held = sa.select(words.c.id, words.c.key).where(words.c.shown.is_(None), words.c.key.is_not(None))
        rows = [{"word": row.id, "digest": self._digest(row.key)} for row in connection.execute(held)]
        if rows:
            connection.execute(
                words.update().where(words.c.id == sa.bindparam("word")).values(key=None), rows
            )
        return len(rows)

    def _count(self, connection: sa.Connection, row: Any, piece: Piece, marks: Collection[str]) -> None:
        """Count a patient who shares no mark with an earlier one.

        One person under several IDs thus counts once, and so do all the people with one surname.
        """
        ours = {self._digest(piece.key, mark)[: 2 * _MARK_BYTES] for mark in marks}
        is_new = bool(ours) and not piece.personal and all(map(ours.isdisjoint, row.patients))
        this = words.update().where(words.c.id == row.id)
        if piece.known or (is_new and len(row.patients) + 1 >= PATIENTS):
            connection.execute(this.values(key=piece.key, shown=piece.text, patients=[]))
            placeholder = f"[word {row.id}]"
            renamed = protocols.update().values(
                name=sa.func.replace(protocols.c.name, placeholder, piece.text)
            )
            connection.execute(renamed.where(protocols.c.name.contains(placeholder)))
        elif is_new:
            connection.execute(this.values(patients=[*row.patients, sorted(ours)]))


def typed_in(acquisition: Acquisition) -> dict[str, str]:
    return {name: text for name in TYPED_FIELDS if (text := getattr(acquisition, name))}


def with_texts(acquisition: Acquisition, forms: dict[str, str]) -> Acquisition:
    """The acquisition with each typed text in the form that `forms` gives for it."""
    changes: dict[str, Any] = {name: forms[text] for name, text in typed_in(acquisition).items()}
    return replace(acquisition, **changes)


def revealed(connection: sa.Connection, stored: T) -> T:
    """Text, or lists and dictionaries that hold some, with each admitted word in place of its placeholder."""
    numbers = {int(number) for number in PLACEHOLDER.findall(str(stored))}
    if not numbers:
        return stored
    admitted = sa.select(words.c.id, words.c.shown).where(words.c.id.in_(numbers), words.c.shown.is_not(None))
    shown = {row.id: row.shown for row in connection.execute(admitted)}

    def reveal(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: reveal(each) for name, each in value.items()}
        if isinstance(value, list):
            return [reveal(each) for each in value]
        if type(value) is str:
            return PLACEHOLDER.sub(lambda found: shown.get(int(found[1]), found[0]), value)
        return value

    return reveal(stored)
