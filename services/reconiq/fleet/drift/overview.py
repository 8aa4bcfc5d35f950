"""The fleet's scanners and charts, worst first, from the summaries that each chart keeps."""

from collections import Counter
from dataclasses import dataclass, fields
from datetime import datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from reconiq.fleet import names
from reconiq.fleet import tables as fleet
from reconiq.fleet.drift import tables
from reconiq.fleet.drift.points import chart_row
from reconiq.fleet.drift.silence import silent_scanners
from reconiq.fleet.drift.verdict import Level
from reconiq.fleet.qa.tables import qa_alerts
from reconiq.fleet.words import revealed
from reconiq.report import Anatomy

WATCH_SEVERITY = 0.8


class State(StrEnum):
    """The worst first."""

    ALERT = "alert"
    ACKNOWLEDGED = "acknowledged"
    SILENT = "silent"  # its scanner has stalled
    WATCH = "watch"  # near a limit, past one in backfilled exams only, or dated by a doubtful clock
    PARTIAL = "partial"  # some measures are learning, or changed exams are still to be judged
    NO_DPRIME = "no_dprime"  # its exams have no d′, and the other measures are inside their limits
    STABLE = "stable"
    LEARNING = "learning"
    RETIRED = "retired"  # its scanner is silent, and is marked as out of use
    SUPERSEDED = "superseded"  # left behind when release 0.1.0 began new charts for a model


@dataclass(frozen=True)
class ChartSummary:
    """A chart at its latest exam.

    versions: the method and model of each measure's present trace.
    learning: the measures whose traces have no baseline yet.
    withheld: the measures that recent exams lack, either always or more often than they used to.
    clock: why the scanner's clock is in doubt, if it is.
    stale: past exams have changed, and are still to be judged again.
    severity: the worst measure's distance from its baseline, with 1 at a control limit; None while all learn.
    trend: the latest values of the first measure in `levels`, exam by exam.
    """

    id: int
    scanner_id: int
    scanner: str
    protocol_id: int
    protocol: str
    modality: str
    role: str
    technique: str
    phase: str
    coil: str
    anatomy: str
    versions: dict[str, str]
    learning: list[str]
    withheld: list[str]
    clock: str | None
    stale: bool
    state: State
    severity: float | None
    exams: int
    baseline_exams: int
    baseline_from: datetime | None
    last_at: datetime
    levels: dict[str, Level]
    trend: list[float]

    @property
    def title(self) -> str:
        return f"{self.scanner}, {self.protocol}, {self.role}"


@dataclass(frozen=True)
class ScannerSummary:
    """`exams` counts those on its longest chart, and `open_alerts` all that have not ended, as on the Alerts page.

    `learning_charts` counts the charts that can raise no alert yet. They do not set the state, since a scanner
    nearly always has a protocol that is too rare for a baseline.
    """

    id: int
    name: str
    state: State
    severity: float | None
    exams: int
    last_at: datetime
    charts: int
    open_alerts: int
    learning_charts: int
    worst: ChartSummary


_chart, _alert = tables.charts.c, tables.alerts.c
_WITH_ALERT = tables.charts.outerjoin(
    tables.alerts, (_alert.chart_id == _chart.id) & _alert.ended_at.is_(None)
)
_STALE = _chart.stale_at.is_not(None)
# A phantom's chart is also judged against the tolerances, from its first scan.
_qa = qa_alerts.c
_FAILING = (
    sa.exists()
    .where(_qa.scanner_id == _chart.scanner_id, _qa.protocol_id == _chart.protocol_id, _qa.ended_at.is_(None))
    .where(_chart.family.endswith(Anatomy.PHANTOM))
    .correlate(tables.charts)
)
_STATES = {
    State.SUPERSEDED: _chart.superseded,
    State.ALERT: (_alert.live & _alert.acknowledged_at.is_(None))
    | _FAILING.where(_qa.live, _qa.acknowledged_at.is_(None)),
    State.ACKNOWLEDGED: _alert.acknowledged_at.is_not(None)
    | _FAILING.where(_qa.acknowledged_at.is_not(None)),
    State.WATCH: _alert.id.is_not(None)
    | _FAILING
    | (_chart.severity >= WATCH_SEVERITY)
    | _chart.clock.is_not(None),
    State.LEARNING: _chart.severity.is_(None),
    State.PARTIAL: (sa.cast(_chart.learning, sa.Text) != "[]") | _STALE,
    # A denoiser can hold the noise steady while the dose falls, so without d′ a chart cannot be called stable.
    State.NO_DPRIME: sa.cast(_chart.withheld, sa.Text).contains('"dprime"'),
}
_RANK = sa.case(
    *((holds, list(State).index(state)) for state, holds in _STATES.items()),
    else_=list(State).index(State.STABLE),
)
_WORST_FIRST = (_RANK, _chart.severity.desc(), _chart.exams.desc(), _chart.id)
_SUMMARIES = (
    sa.select(
        tables.charts,
        _chart.family.label("anatomy"),
        _RANK.label("rank"),
        _STALE.label("stale"),
        names.SCANNER.label("scanner"),
        fleet.scanners.c.modality,
        names.PROTOCOL.label("protocol"),
    )
    .select_from(_WITH_ALERT)
    .join(fleet.scanners, fleet.scanners.c.id == _chart.scanner_id)
    .join(fleet.protocols, fleet.protocols.c.id == _chart.protocol_id)
    .order_by(*_WORST_FIRST)
)


def scanners(connection: sa.Connection) -> list[ScannerSummary]:
    """Each scanner that has a chart, in the state of its worst one."""
    totals = {
        "most_exams": sa.func.max(_chart.exams),
        "latest": sa.func.max(_chart.last_at),
        "chart_count": sa.func.count(),
        "open_alerts": sa.func.count(_alert.id),
        "learning_charts": sa.func.count(sa.case((_RANK.in_([list(State).index(State.LEARNING)]), 1))),
    }
    ranked = sa.select(
        _chart.id,
        sa.func.row_number().over(partition_by=_chart.scanner_id, order_by=_WORST_FIRST).label("place"),
        *(total.over(partition_by=_chart.scanner_id).label(name) for name, total in totals.items()),
    )
    worst = ranked.select_from(_WITH_ALERT).where(~_chart.superseded).subquery()
    query = _SUMMARIES.join(worst, worst.c.id == _chart.id).where(worst.c.place == 1)
    found, silences = [], _silences(connection)
    failing = Counter(connection.scalars(sa.select(_qa.scanner_id).where(_qa.ended_at.is_(None))))
    for row in connection.execute(query.add_columns(*(worst.c[name] for name in totals))):
        chart = _summary(connection, row, silences)
        open_alerts = row.open_alerts + failing[row.scanner_id]
        counts = (row.most_exams, row.latest, row.chart_count, open_alerts, row.learning_charts)
        found.append(ScannerSummary(row.scanner_id, row.scanner, chart.state, row.severity, *counts, chart))
    return sorted(found, key=lambda scanner: list(State).index(scanner.state))


def protocol_names(connection: sa.Connection) -> dict[int, list[str]]:
    """The names of the protocols that each scanner has a chart of, by the scanner's id."""
    query = sa.select(_chart.scanner_id, fleet.protocols.c.name).where(
        fleet.protocols.c.id == _chart.protocol_id
    )
    found: dict[int, list[str]] = {}
    for scanner_id, name in connection.execute(query.distinct()):
        found.setdefault(scanner_id, []).append(name)
    return found


def far_results(connection: sa.Connection, result_ids: list[int]) -> set[int]:
    """Those of these results that lie far from their charts."""
    points = tables.chart_points.c
    query = sa.select(points.result_id, points.far).where(points.result_id.in_(result_ids))
    return {row.result_id for row in connection.execute(query) if row.far}


def charts(
    connection: sa.Connection,
    scanner_id: int | None = None,
    *,
    protocol_id: int | None = None,
    superseded: bool = False,
    fed_since: datetime | None = None,
) -> list[ChartSummary]:
    """The charts in use and, with `superseded`, the read-only ones after them.

    With `fed_since`, a chart whose latest exam is older is left out, unless its alert is firing.
    """
    query = _SUMMARIES if superseded else _SUMMARIES.where(~_chart.superseded)
    if fed_since:
        query = query.where((_chart.last_at >= fed_since) | (_STATES[State.ALERT] & ~_chart.superseded))
    for column, wanted in ((_chart.scanner_id, scanner_id), (_chart.protocol_id, protocol_id)):
        if wanted is not None:
            query = query.where(column == wanted)
    silences = _silences(connection)
    return [_summary(connection, row, silences) for row in connection.execute(query)]


def chart(connection: sa.Connection, chart_id: int) -> ChartSummary:
    row = connection.execute(_SUMMARIES.where(_chart.id == chart_row(connection, chart_id).id)).one()
    return _summary(connection, row, _silences(connection))


def _silences(connection: sa.Connection) -> dict[int, State]:
    return {
        each.scanner_id: State.RETIRED if each.retired else State.SILENT
        for each in silent_scanners(connection)
    }


def _summary(connection: sa.Connection, row: sa.Row[Any], silences: dict[int, State]) -> ChartSummary:
    state = list(State)[row.rank]
    if state not in (State.ALERT, State.ACKNOWLEDGED, State.SUPERSEDED):
        state = silences.get(row.scanner_id, state)
    levels = {name: Level(**level) for name, level in row.levels.items()}
    values = {**row._mapping, "state": state, "levels": levels, "stale": bool(row.stale)}
    values |= revealed(connection, {"role": row.role, "anatomy": row.anatomy})
    return ChartSummary(**{field.name: values[field.name] for field in fields(ChartSummary)})
