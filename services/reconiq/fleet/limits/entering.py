"""Storing a site's limits, which are always entered a whole protocol at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from reconiq.database.engine import Database
from reconiq.errors import InvalidInput
from reconiq.fleet import names
from reconiq.fleet.catalog import LOCK, LONGEST_NAME
from reconiq.fleet.decisions import Action, record
from reconiq.fleet.limits import flags
from reconiq.fleet.limits.levels import QUANTITIES, Limit, Limits, name_key, require_apart
from reconiq.fleet.limits.tables import limits
from reconiq.fleet.tables import protocols


def enter(database: Database, entered: Mapping[str, Sequence[Limit]], by: str | None = None) -> list[str]:
    """Replace the limits of each named protocol, and return the names that no exam has come with yet.

    An empty list removes a protocol's limits. Other protocols keep theirs. If anything is refused, nothing changes.
    """
    with database.write(lock=LOCK) as connection:
        known = connection.execute(sa.select(protocols, names.PROTOCOL.label("shown"))).all()
        site, seen, waiting = Limits.load(connection), dict[object, str](), []
        for name, its in entered.items():
            protocol = _protocol(known, name, its)
            if (other := seen.setdefault(protocol.id if protocol else name_key(name), name)) != name:
                raise InvalidInput(f"{other} and {name} are one protocol; give its limits under one name")
            require_apart(its)
            if protocol:
                _replace(connection, site.of(protocol.id), its, protocol.id, protocol.shown, by)
            else:
                old = [each for each in site.all if name_key(each.protocol) == name_key(name)]
                _replace(connection, old, its, None, name, by)
                waiting += [name] * bool(its)
        flags.refresh_firing(connection)
    return waiting


def _protocol(known: Sequence[sa.Row[Any]], name: str, its: Sequence[Limit]) -> sa.Row[Any] | None:
    """The protocol that has this name, or into which the one that has it was merged."""
    if not (0 < len(name) <= LONGEST_NAME + 20 and name.isprintable()):
        raise InvalidInput(f"a protocol's name must be 1 to {LONGEST_NAME} printable characters")
    by_id = {row.id: row for row in known}

    def heir(row: sa.Row[Any]) -> sa.Row[Any]:
        return heir(by_id[row.merged_into]) if row.merged_into else row

    named = [row for row in known if name_key(name) in (name_key(row.name), name_key(row.shown))]
    named = [row for row in named if not row.merged_into] or named
    modalities = {QUANTITIES[quantity].modality for limit in its for quantity in limit.values}
    if len(modalities) > 1:
        raise InvalidInput(f"{name} has limits for both CT and MR; SNR is for MR, and the others are for CT")
    fitting = {heir(row).id: heir(row) for row in named if modalities <= {row.modality}}
    if named and not fitting:
        raise InvalidInput(
            f"{name} is a protocol of {named[0].modality}; SNR is for MR, and the others are for CT"
        )
    if len(fitting) > 1:
        choices = ", ".join(row.shown for row in fitting.values())
        raise InvalidInput(f"several protocols are named {name}; give one of {choices}, or rename one")
    return next(iter(fitting.values()), None)


def _replace(
    connection: sa.Connection,
    old: Sequence[Limit],
    new: Sequence[Limit],
    protocol_id: int | None,
    name: str,
    by: str | None,
) -> None:
    new = sorted(new, key=lambda limit: limit.band.span)
    blank: dict[str, Any] = {"id": None, "protocol_id": None, "protocol": ""}
    if [replace(each, **blank) for each in old] == [replace(each, **blank) for each in new]:
        return
    connection.execute(limits.delete().where(limits.c.id.in_([limit.id for limit in old])))
    for limit in new:
        row = {"protocol_id": protocol_id, "protocol": name, "phantom_cm": limit.phantom_cm}
        connection.execute(limits.insert().values(**row, **limit.band._asdict(), **limit.values))
    bands = "; ".join(limit.text for limit in new)
    record(
        connection,
        Action.LIMITS,
        f"Set the limits of {name}: {bands}" if new else f"Removed the limits of {name}",
        by,
    )
