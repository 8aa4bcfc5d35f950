"""The names under which scanners and protocols are shown. Entries that share a name and a modality get a suffix."""

import re

import sqlalchemy as sa

from reconiq.fleet.tables import protocols, scanners


def _shown(table: sa.Table, detail: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
    other = table.alias()
    shared = sa.exists().where(
        sa.func.lower(other.c.name) == sa.func.lower(table.c.name),
        other.c.modality == table.c.modality,
        other.c.id != table.c.id,
        other.c.merged_into.is_(None),
    )
    suffix = " (" + detail + "no. " + sa.cast(table.c.id, sa.Text) + ")"
    return sa.case((shared.correlate(table), table.c.name + suffix), else_=table.c.name)


SCANNER = _shown(scanners, sa.func.coalesce("serial " + scanners.c.serial_number + ", ", ""))
PROTOCOL = _shown(protocols, sa.literal(""))


def name_order(name: str) -> list[str | int]:
    """A key that sorts names as people do: in any letter case, and with CT 2 before CT 10."""
    pieces = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(piece) if place % 2 else piece.strip() for place, piece in enumerate(pieces)]
