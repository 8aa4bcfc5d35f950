"""Typed text holds a placeholder for each word that is not known radiology.

Stored text is put into the same form as new text, so that protocols and charts carry on. Nothing is lost: the
words move to the table `words`, where they stay unseen until they are admitted or `reconiq purge` removes them.
"""

import hashlib
import json
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import sqlalchemy as sa
from alembic import op

from reconiq.acquisition.typed import TYPED_FIELDS, Piece, masked
from reconiq.acquisition.words import plain

revision = "0013"
down_revision = "0012"

_BATCH = 1000  # rows
_CHANGE = re.compile(r"(protocol|series description) (.*) became (.*)( on \d+ \w+ \d+)")
Mask = Callable[[str], str]


def upgrade() -> None:
    words = op.create_table(
        "words",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("digest", sa.Text()),
        sa.Column("key", sa.Text()),
        sa.Column("shown", sa.Text()),
        sa.Column("patients", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_words")),
        sa.UniqueConstraint("digest", name=op.f("uq_words_digest")),
        sa.UniqueConstraint("key", name=op.f("uq_words_key")),
        sqlite_autoincrement=True,
    )

    @cache
    def enter(key: str) -> int:
        new = words.insert().values(key=key, patients=[]).returning(words.c.id)
        return int(op.get_bind().execute(new).scalar_one())

    def number_of(piece: Piece) -> int | None:
        return None if piece.known else enter(piece.key)

    mask: Mask = lru_cache(100_000)(lambda text: masked(text, number_of))
    names, descriptions = _mask_results(mask)
    _mask_charts(mask, descriptions, _mask_protocols(mask, names))


def _mask_results(mask: Mask) -> tuple[dict[str, str], dict[str, str]]:
    """Gives the new fingerprint of each protocol that changes, and the new form of each description that does."""
    fingerprints, descriptions = {}, {}

    def result(row: Any) -> dict[str, Any]:
        before, after = row.acquisition, _fields(mask, row.acquisition)
        old, new = (each.get("protocol") or each.get("body_part") for each in (before, after))
        if old != new:
            fingerprints[_fingerprint(row.modality, old)] = _fingerprint(row.modality, new)
        if before.get("description") != after.get("description"):
            descriptions[plain(before["description"])] = after["description"]
        columns = {
            name: getattr(row, name) and mask(getattr(row, name))
            for name in ("description", "contrast_agent")
        }
        return {"acquisition": after, **columns}

    _rewrite("results", "id", result, "modality", "description", "contrast_agent", as_json=("acquisition",))
    return fingerprints, descriptions


def _mask_protocols(mask: Mask, fingerprints: dict[str, str]) -> dict[str, str]:
    """Gives the new form of each name that changes. A name that the physicist gave stays."""
    names = {}

    def protocol(row: Any) -> dict[str, Any]:
        if row.fingerprint != _fingerprint(row.modality, row.name):
            return {"fingerprint": fingerprints.get(row.fingerprint, row.fingerprint)}
        names[row.name] = name = mask(row.name)
        return {"name": name, "fingerprint": _fingerprint(row.modality, name)}

    _rewrite("protocols", "id", protocol, "fingerprint", "name", "modality")
    return {old: new for old, new in names.items() if old != new}


def _mask_charts(mask: Mask, descriptions: dict[str, str], protocols: dict[str, str]) -> None:
    def described(text: str) -> str:
        """A description may be followed by a stack's label or a plane, which were not typed."""
        parts = text.split()
        for count in range(len(parts), 0, -1):
            if new := descriptions.get(plain(" ".join(parts[:count]))):
                return " ".join([new, *parts[count:]])
        return text

    def change(text: str) -> str:
        if not (found := _CHANGE.fullmatch(text)):
            return text
        before, after = (each if each == "(not stated)" else mask(each) for each in found.group(2, 3))
        return f"{found[1]} {before} became {after}{found[4]}"

    def shift(stored: dict[str, Any] | None) -> dict[str, Any] | None:
        return stored and stored | {"changes": [*map(change, stored["changes"])]}

    def point(row: Any) -> dict[str, Any]:
        return {"headers": _fields(mask, row.headers), "shift": shift(row.shift)}

    def decision(row: Any) -> dict[str, Any]:
        summary = row.summary
        for old in sorted(protocols, key=len, reverse=True):
            summary = summary.replace(f", {old}, ", f", {protocols[old]}, ")
        for old, new in roles.items():
            summary = summary.replace(f", {old}", f", {new}")
        return {"summary": summary, "shift": shift(row.shift)}

    def chart(row: Any) -> dict[str, Any]:
        # An MR chart is named by its description only if there is no sequence, with which a technique begins.
        sequence = (row.technique or "").partition(", ")[0]
        if row.role != row.family or (sequence and row.family.startswith(sequence)):
            return {}
        roles[row.family] = name = described(row.family)
        return {"family": name, "role": name}

    roles: dict[str, str] = {}
    _rewrite("charts", "id", chart, "family", "role", "technique")
    _rewrite(
        "reconstructions", "id", lambda row: {"description": plain(described(row.description))}, "description"
    )
    _rewrite("chart_points", "result_id", point, as_json=("headers", "shift"))
    _rewrite("alerts", "id", lambda row: {"changes": [*map(change, row.changes)]}, as_json=("changes",))
    _rewrite("decisions", "id", decision, "summary", as_json=("shift",))


def _fields(mask: Mask, tags: dict[str, Any]) -> dict[str, Any]:
    return tags | {name: mask(tags[name]) for name in TYPED_FIELDS if tags.get(name)}


def _fingerprint(modality: str | None, name: str | None) -> str:
    words = [(part or "").casefold().split() for part in (modality, name)]
    return hashlib.sha256(json.dumps(words).encode()).hexdigest()


def _rewrite(
    name: str,
    key: str,
    new_values: Callable[[Any], dict[str, Any]],
    *text: str,
    as_json: tuple[str, ...] = (),
) -> None:
    """Update each row of a table for which `new_values` gives other values than it has."""
    columns = [
        *map(sa.column, (key, *text)),
        *(sa.column(each, sa.JSON(none_as_null=True)) for each in as_json),
    ]
    table, connection, last = sa.table(name, *columns), op.get_bind(), 0
    batch = table.select().order_by(table.c[key]).limit(_BATCH)
    while rows := connection.execute(batch.where(table.c[key] > last)).all():
        changed = []
        for row in rows:
            old = row._asdict()
            last = old.pop(key)
            if (new := old | new_values(row)) != old:
                changed.append(new | {"changed_row": last})
        if changed:
            connection.execute(table.update().where(table.c[key] == sa.bindparam("changed_row")), changed)
