"""The phantom scans of one scanner and protocol, as runs of readings with their verdicts."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import Any

import sqlalchemy as sa

from reconiq.acquisition.coils import coil_title
from reconiq.catalogue import in_order
from reconiq.fleet.drift.tables import arrivals, chart_points
from reconiq.fleet.qa.tolerances import Tolerances, verdicts_on
from reconiq.fleet.result import Cohort, Origin
from reconiq.fleet.tables import result_values, results
from reconiq.report import ArtefactKind, Outcome, Status, Verdict
from reconiq.tolerances import NO_LIMIT, Limit
from reconiq.volume import Modality

RECALLED = 60  # the series of a protocol that are read, unless an open alert reaches further back
UNLIMITED = Verdict.not_assessed(NO_LIMIT)
_NO_RING = Limit("a phantom should show no ring", most=0)  # A scan reads 1 if it shows one.

PHANTOMS = (results.c.cohort == Cohort.PHANTOM) & results.c.current.is_(sa.true())
# A backfilled scan without a believable date may be of any age, so it neither ends an alert nor counts as recent.
_IS_DATED = (results.c.origin == Origin.RECEIVED) | (results.c.acquired_at == results.c.dated_at)
SCORED = ((results.c.status == Status.SCORED) & _IS_DATED).is_(
    sa.true()
)  # IS TRUE keeps the planner from these.
# Nobody sends a phantom as a prior, so one that came by C-STORE from the site's own scanner is news at any age.
_IS_LIVE = chart_points.c.live | (
    (results.c.origin == Origin.RECEIVED) & sa.exists().where(arrivals.c.exam == chart_points.c.exam)
)


@dataclass(frozen=True)
class Reading:
    """One measure on one scan. `at` is its time on its chart, which allows for a wrong clock."""

    result_id: int
    at: datetime
    live: bool
    value: float
    verdict: Verdict

    @property
    def fails(self) -> bool:
        return self.verdict.outcome is Outcome.FAIL


@dataclass(frozen=True)
class Run:
    """The readings of one measure under one set-up, the oldest first.

    setup: what else the value depends on, in words, such as the tube voltage or the coil. A scan says nothing
        about another set-up: water that reads true at 120 kV may still read high at 80 kV.
    """

    measure: str
    setup: str
    readings: list[Reading]

    @property
    def is_ring(self) -> bool:
        return self.measure == ArtefactKind.RING

    @property
    def is_judged(self) -> bool:
        return any(each.verdict.outcome is not Outcome.NOT_ASSESSED for each in self.readings)

    @property
    def failures(self) -> list[Reading]:
        """The failures since the last pass, the newest first. A reading that was not assessed is no pass."""
        since_pass = takewhile(lambda each: each.verdict.outcome is not Outcome.PASS, self.readings[::-1])
        return [each for each in since_pass if each.fails]


def runs_of(
    connection: sa.Connection,
    site: Tolerances,
    scanner_id: int,
    protocol_id: int,
    reaching: datetime | None = None,
) -> list[Run]:
    """The runs in the latest `RECALLED` series, and in any earlier ones back to the time `reaching`."""
    its = (results.c.protocol_id == protocol_id, results.c.scanner_id == scanner_id)
    wanted = [*its, PHANTOMS.is_(sa.true()), SCORED]
    dates = sa.select(results.c.dated_at).where(*wanted).order_by(results.c.dated_at.desc())
    at = sa.func.coalesce(chart_points.c.acquired_at, results.c.dated_at)
    if first := connection.scalar(dates.offset(RECALLED - 1).limit(1)):
        wanted.append(at >= min(first, reaching or first))
    scans = sa.select(results.c.id).outerjoin_from(results, chart_points).where(*wanted)
    values: dict[int, dict[str, float]] = defaultdict(dict)
    measured = sa.select(*result_values.c["result_id", "measure", "value"])
    for result_id, name, value in connection.execute(measured.where(result_values.c.result_id.in_(scans))):
        values[result_id][name] = value

    found: dict[str, dict[str, list[Reading]]] = defaultdict(lambda: defaultdict(list))
    details = scans.add_columns(
        *results.c["modality", "kvp", "kernel", "thickness_mm", "sequence"],
        at.label("at"),
        _IS_LIVE.label("live"),
        results.c.acquisition["coil"].as_string().label("coil"),
        results.c.acquisition["spectral"].as_string().label("spectral"),
        results.c.acquisition["echo_time_ms"].as_float().label("echo_time_ms"),
        results.c.report["verdicts"].label("verdicts"),
        results.c.report["artefacts"].label("artefacts"),
    )
    for row in connection.execute(details.order_by(results.c.id)):
        published = {name: Verdict(**each) for name, each in (row.verdicts or {}).items()}
        verdicts = verdicts_on(
            values[row.id], published, site.applying(row.modality, scanner_id, protocol_id)
        )
        runs = found[_setup(row)]
        for name, value in values[row.id].items():
            runs[name].append(Reading(row.id, row.at, bool(row.live), value, verdicts.get(name, UNLIMITED)))
        if row.modality == Modality.CT:
            seen = float(any(each["kind"] == ArtefactKind.RING for each in row.artefacts or ()))
            runs[ArtefactKind.RING].append(
                Reading(row.id, row.at, bool(row.live), seen, _NO_RING.verdict(seen))
            )
    # Of two series from one moment neither is the later scan, so the failing one is put last.
    return [
        Run(name, setup, sorted(readings, key=lambda each: (each.at, each.fails)))
        for setup, runs in sorted(found.items())
        for name, readings in in_order(runs).items()
        # To see no ring does not prove that there is none, so that is shown only after one was seen.
        if name != ArtefactKind.RING or any(each.fails for each in readings)
    ]


def _setup(row: sa.Row[Any]) -> str:
    thickness = row.thickness_mm and f"{row.thickness_mm:.3g} mm"
    if row.modality == Modality.CT:
        parts = [row.kvp and f"{row.kvp:g} kV", row.spectral, row.kernel]
    else:
        echo = row.echo_time_ms and f"TE {row.echo_time_ms:.0f} ms"
        parts = [row.coil and coil_title(row.coil), row.sequence, echo]
    return ", ".join(filter(None, [*parts, thickness]))
