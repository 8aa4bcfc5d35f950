"""A site's reference levels for dose and floors for quality, and how an exam stands against them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import sqlalchemy as sa

from reconiq.errors import InvalidInput
from reconiq.fleet.limits.tables import limits
from reconiq.fleet.tables import protocols

# These are our own choices. A reference level describes a protocol's typical exam, so many sound exams exceed it.
FAR_ABOVE = 2.0  # times a reference level
FAR_BELOW = FAR_ABOVE**-0.5  # of a floor; it is what half the dose does to d′


class Quantity(NamedTuple):
    """Something that a site can limit.

    floor: its limit is the least that is acceptable, and not the most.
    by_phantom: its value depends on the CTDI phantom.
    """

    noun: str
    unit: str = ""
    floor: bool = False
    by_phantom: bool = False
    modality: str = "CT"

    def amount(self, value: float) -> str:
        return f"{value:{',.0f' if value >= 100 else '.3g'}} {self.unit}".rstrip()


QUANTITIES = {
    "ctdivol_mgy": Quantity("CTDIvol", "mGy", by_phantom=True),
    "ssde_mgy": Quantity("SSDE", "mGy"),
    "dlp_mgy_cm": Quantity("DLP", "mGy·cm", by_phantom=True),
    "dprime": Quantity("d′", floor=True),
    "snr": Quantity("SNR", floor=True, modality="MR"),
}


class Band(NamedTuple):
    """The water-equivalent diameters from `from_mm` up to, but not including, `to_mm`. None leaves an end open."""

    from_mm: float | None = None
    to_mm: float | None = None

    @property
    def span(self) -> tuple[float, float]:
        return self.from_mm or 0, self.to_mm or math.inf

    @property
    def title(self) -> str:
        if self.from_mm and self.to_mm:
            return f"{self.from_mm:g} to {self.to_mm:g} mm"
        if self.to_mm:
            return f"under {self.to_mm:g} mm"
        return f"{self.from_mm:g} mm and over" if self.from_mm else "all sizes"

    def holds(self, diameter_mm: float | None) -> bool:
        """An unknown size lies only in the band of all sizes."""
        low, high = self.span
        return self == ALL_SIZES if diameter_mm is None else low <= diameter_mm < high


ALL_SIZES = Band()
BANDS = tuple(Band(*ends) for ends in pairwise((None, 200, 250, 300, 350, None)))
"""The bands in which to describe a protocol that has none of its own."""


@dataclass(frozen=True)
class Limit:
    """The limits of one protocol in one size band.

    protocol_id: None while no exam has come with the protocol's name.
    values: a level or a floor for some of `QUANTITIES`.
    phantom_cm: the CTDI phantom that the levels of CTDIvol and DLP refer to, or None for any.
    """

    protocol_id: int | None
    protocol: str
    band: Band
    values: Mapping[str, float]
    phantom_cm: int | None = None
    id: int | None = None

    @property
    def text(self) -> str:
        values = (
            f"{each.noun} {'at least ' * each.floor}{self.values[name]:g} {each.unit}".rstrip()
            for name, each in QUANTITIES.items()
            if name in self.values
        )
        phantom = f" ({self.phantom_cm} cm phantom)" if self.phantom_cm else ""
        return f"{self.band.title}{phantom}: {', '.join(values)}"


@dataclass(frozen=True)
class Check:
    """One of an exam's values beside the limit that applies to it."""

    quantity: str
    value: float
    limit: float
    band: Band

    @property
    def outside(self) -> bool:
        return self.value < self.limit if QUANTITIES[self.quantity].floor else self.value > self.limit

    @property
    def far(self) -> bool:
        ratio = self.value / self.limit
        return ratio <= FAR_BELOW if QUANTITIES[self.quantity].floor else ratio >= FAR_ABOVE

    @property
    def text(self) -> str:
        quantity, ratio = QUANTITIES[self.quantity], self.value / self.limit
        amount = f"{ratio:.1f} times" if ratio >= FAR_ABOVE else f"{ratio:.0%} of"
        limit = f"{'floor' if quantity.floor else 'reference level'} of {quantity.amount(self.limit)}"
        return f"{quantity.noun} of {quantity.amount(self.value)} is {amount} the {limit} ({self.band.title})"


def name_key(name: str) -> str:
    """What two spellings of one protocol's name share."""
    return " ".join(name.casefold().split())


class Limits:
    """Every limit of the site, under the protocol that it applies to.

    newly_matched: those that were entered before their protocol's first exam, and are still stored by name alone.
    """

    def __init__(self, entered: Iterable[Limit], by_name: Collection[int] = ()) -> None:
        self.all = sorted(entered, key=lambda limit: (name_key(limit.protocol), limit.band.span))
        self.newly_matched = [limit for limit in self.all if limit.protocol_id and limit.id in by_name]
        self._by_protocol: dict[int | None, list[Limit]] = defaultdict(list)
        for limit in self.all:
            self._by_protocol[limit.protocol_id].append(limit)

    @classmethod
    def load(cls, connection: sa.Connection) -> Self:
        """A protocol that has no limits of its own takes those of the first that was merged into it."""
        if not (rows := connection.execute(sa.select(limits)).all()):
            return cls([])
        listed = sa.select(*protocols.c["id", "name", "merged_into"]).order_by(protocols.c.id)
        known = {row.id: row for row in connection.execute(listed)}
        named = {name_key(row.name): row.id for row in reversed(known.values())}
        owned = defaultdict(list)
        for row in rows:
            owned[row.protocol_id or named.get(name_key(row.protocol))].append(row)

        def heir(protocol_id: int) -> int:
            return heir(into) if (into := known[protocol_id].merged_into) else protocol_id

        waiting = owned.pop(None, [])
        owners = sorted(filter(None, owned), key=lambda owner: (heir(owner) != owner, owner))
        in_force = {heir(owner): owned[owner] for owner in reversed(owners)}
        placed = [(each, known[each].name, row) for each, its in in_force.items() for row in its]
        entered = (
            Limit(
                protocol_id,
                name,
                Band(row.from_mm, row.to_mm),
                {each: getattr(row, each) for each in QUANTITIES if getattr(row, each)},
                row.phantom_cm,
                row.id,
            )
            for protocol_id, name, row in (*placed, *((None, row.protocol, row) for row in waiting))
        )
        return cls(entered, {row.id for row in rows if row.protocol_id is None})

    def of(self, protocol_id: int | None) -> list[Limit]:
        """A protocol's limits, in order of size."""
        return self._by_protocol.get(protocol_id, []) if protocol_id else []

    def for_exam(
        self, protocol_id: int | None, diameter_mm: float | None, phantom_cm: int | None = None
    ) -> dict[str, float]:
        """The level or floor of each quantity that is limited for such an exam."""
        applying = self._applying(protocol_id, diameter_mm, phantom_cm)
        return {name: limit.values[name] for name, limit in applying.items()}

    def check(
        self,
        protocol_id: int | None,
        diameter_mm: float | None,
        values: Mapping[str, float | None],
        phantom_cm: int | None = None,
    ) -> list[Check]:
        """A check of each value that is known and has a limit."""
        applying = self._applying(protocol_id, diameter_mm, phantom_cm)
        return [
            Check(name, value, applying[name].values[name], applying[name].band)
            for name in QUANTITIES
            if name in applying and (value := values.get(name)) is not None
        ]

    def _applying(
        self, protocol_id: int | None, diameter_mm: float | None, phantom_cm: int | None
    ) -> dict[str, Limit]:
        """The exam's own band overrules that of all sizes. A level for another phantom does not apply."""
        holding = (limit for limit in self.of(protocol_id) if limit.band.holds(diameter_mm))
        return {
            name: limit
            for limit in sorted(holding, key=lambda limit: limit.band != ALL_SIZES)
            for name in limit.values
            if not (QUANTITIES[name].by_phantom and phantom_cm and limit.phantom_cm not in (None, phantom_cm))
        }


def require_apart(its: Iterable[Limit]) -> None:
    """Refuse a protocol's limits if one size could lie in two of their bands, other than that of all sizes."""
    ordered = sorted(its, key=lambda limit: (limit.band != ALL_SIZES, limit.band.span))
    for first, second in pairwise(ordered):
        if first.band == second.band:
            raise InvalidInput(f"{first.protocol} has two rows for {first.band.title}")
        if first.band != ALL_SIZES and second.band.span[0] < first.band.span[1]:
            raise InvalidInput(
                f"{first.protocol} has bands that overlap: {first.band.title}, {second.band.title}"
            )
