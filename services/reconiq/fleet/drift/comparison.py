"""Dose beside quality at one patient size: for a protocol's scanners, two protocols, or before and after a day."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from typing import NamedTuple

import sqlalchemy as sa

from reconiq.fleet import names
from reconiq.fleet import tables as fleet
from reconiq.fleet.drift import overview, tables, voxels
from reconiq.fleet.drift.lineup import Lineup, Row
from reconiq.fleet.drift.overview import State
from reconiq.fleet.drift.scales import followed_among
from reconiq.fleet.drift.shifts import INSTANT
from reconiq.fleet.drift.sides import Side, side_of
from reconiq.report import Task
from reconiq.scoring.dose_advice import DoseAdvice

_UNMATCHED = "unlike reconstructions"


class Protocol(NamedTuple):
    id: int
    name: str
    scanners: int
    modality: str


class Kind(NamedTuple):
    """Charts are set side by side if they agree in these."""

    role: str
    phase: str
    anatomy: str


@dataclass(frozen=True)
class Comparison:
    role: str
    phase: str
    anatomy: str
    diameter_mm: float | None
    reference_scanner_id: int | None
    rows: list[Row]
    voxel: voxels.Voxel | None  # for which MR values are given
    task: Task | None = None  # for which the measures that depend on one are given

    @property
    def measures(self) -> list[str]:
        """The measures that any row has or withholds, in the catalogue's order."""
        return followed_among([*row.measures, *row.withheld] for row in self.rows)


def protocols(connection: sa.Connection) -> list[Protocol]:
    """The protocols that have a chart, the most widely used first."""
    scanners = sa.func.count(tables.charts.c.scanner_id.distinct())
    named = (fleet.protocols.c.id, fleet.protocols.c.name, fleet.protocols.c.modality)
    query = sa.select(named[0], names.PROTOCOL, scanners, named[2]).join_from(fleet.protocols, tables.charts)
    return [
        Protocol(*row)
        for row in connection.execute(query.group_by(*named).order_by(scanners.desc(), named[1]))
    ]


def compare(
    connection: sa.Connection, protocol_id: int, reference_scanner_id: int | None = None
) -> list[Comparison]:
    """The scanners of one protocol. The default reference is the busiest scanner with no open alert."""
    sides = (side_of(connection, chart) for chart in overview.charts(connection, protocol_id=protocol_id))
    return [
        _with_one_reference(kind, Lineup(connection, alike), reference_scanner_id)
        for kind, alike in _by_kind(sides).items()
    ]


def compare_protocols(connection: sa.Connection, a_id: int, b_id: int) -> list[Comparison]:
    """Protocol B against protocol A, on each scanner. Reconstructions that only one of them has come last."""
    kinds = _by_kind(
        side_of(connection, chart, label)
        for label, protocol_id in (("A", a_id), ("B", b_id))
        for chart in overview.charts(connection, protocol_id=protocol_id)
    )
    for kind, alike in list(kinds.items()):
        if len({side.label for side in alike}) == 1:
            kinds.setdefault(Kind(_UNMATCHED, "", kind.anatomy), []).extend(kinds.pop(kind))
    return [_in_pairs(kind, Lineup(connection, alike), "A") for kind, alike in kinds.items()]


def compare_dates(connection: sa.Connection, protocol_id: int, day: date) -> list[Comparison]:
    """Each scanner of a protocol from this day on, against itself before that."""
    start = max(datetime.combine(day, time.min), datetime.min + INSTANT)
    kinds = _by_kind(
        side
        for chart in overview.charts(connection, protocol_id=protocol_id)
        for side in (
            side_of(connection, chart, "Before", until=start - INSTANT),
            side_of(connection, chart, "After", since=start),
        )
    )
    return [_in_pairs(kind, Lineup(connection, alike), "Before") for kind, alike in kinds.items()]


def _by_kind(sides: Iterable[Side]) -> dict[Kind, list[Side]]:
    alike = defaultdict(list)
    for side in sorted(sides, key=lambda side: (names.name_order(side.chart.scanner), side.chart.id)):
        chart = side.chart
        # Vendors have their own names for a coil, so MR charts are matched without it.
        alike[Kind(chart.anatomy if chart.coil else chart.role, chart.phase, chart.anatomy)].append(side)
    return dict(sorted(alike.items()))


def _with_one_reference(kind: Kind, lineup: Lineup, scanner_id: int | None) -> Comparison:
    measured = [row for row in lineup.rows if "dprime" in row.measures]
    if scanner_id is None:
        reference = _busiest(row for row in measured if not row.side.alert)
        lacking = "every scanner with a d′ has an open alert, so choose the reference yourself"
    else:
        reference = _busiest(row for row in measured if row.scanner_id == scanner_id)
        lacking = "the reference scanner has no d′ for this reconstruction"
    rows = [
        _advised(lineup, reference, row, lacking) if row in measured and row is not reference else row
        for row in lineup.rows
    ]
    rows.sort(key=lambda row: not row.measures)
    chosen = reference.scanner_id if reference else None
    return Comparison(*kind, lineup.diameter_mm, chosen, rows, lineup.voxel, lineup.task)


def _in_pairs(kind: Kind, lineup: Lineup, first: str) -> Comparison:
    """Each row is matched to the row of its own scanner that has the label `first`.

    A scanner that does not run protocol A is matched to the busiest one that does and has no alert.
    """
    measured = [row for row in lineup.rows if "dprime" in row.measures]
    references = [row for row in measured if row.side.label == first]
    has_first = {row.scanner_id for row in lineup.rows if row.side.label == first}
    rows = []
    for row in lineup.rows:
        if row in measured and row not in references:
            lacking = f"there is no d′ under “{first}” to match"
            if row.scanner_id in has_first:
                own = [each for each in references if each.scanner_id == row.scanner_id]
                reference = _busiest([each for each in own if each.side.chart is row.side.chart] or own)
            else:
                reference = _busiest(each for each in references if not each.side.alert)
                if references:
                    lacking = f"every scanner with a d′ under “{first}” has an open alert"
            row = _advised(lineup, reference, row, lacking)
            if reference and reference.scanner_id != row.scanner_id:
                row = replace(row, matches=reference.scanner)
        rows.append(row)
    shown = {row.scanner_id for row in rows if row.measures}
    rows.sort(
        key=lambda row: (row.scanner_id not in shown, names.name_order(row.scanner), row.side.label != first)
    )
    return Comparison(*kind, lineup.diameter_mm, None, rows, lineup.voxel, lineup.task)


def _busiest(rows: Iterable[Row]) -> Row | None:
    return max(rows, key=lambda row: (row.state is not State.WATCH, row.exams), default=None)


def _advised(lineup: Lineup, reference: Row | None, row: Row, lacking: str) -> Row:
    return replace(row, advice=lineup.advise(reference, row) if reference else DoseAdvice(withheld=lacking))
