"""One side of a comparison: the exams that show a chart in one steady state, today or on an earlier day."""

from dataclasses import dataclass
from datetime import datetime
from statistics import mode

import numpy as np
import sqlalchemy as sa

from reconiq.fleet.drift import ewma, ledger, points, tables
from reconiq.fleet.drift.alerts import NAMED_ALERTS, Alert, alert_from_row
from reconiq.fleet.drift.history import stretches_of
from reconiq.fleet.drift.overview import ChartSummary
from reconiq.fleet.drift.scales import FOLLOWED
from reconiq.volume import FloatArray

RECENT_EXAMS = 100
FEWEST_EXAMS = 8
_SPIKE_SD = 4  # how far an exam must stand out from both its neighbours to count as wild


@dataclass(frozen=True, eq=False)
class Side:
    """label: what tells it from the other side of the same scanner, such as "A" or "Before".

    versions: the method, model and task of each measure at its latest exam.
    withheld: the measures that the chart's latest exams lack. It is empty for a side that lies in the past.
    alert: the alert that was open at its latest exam.
    """

    chart: ChartSummary
    label: str
    exams: list[points.Point]
    versions: dict[str, str]
    withheld: list[str]
    alert: Alert | None

    @property
    def last_at(self) -> datetime:
        return self.exams[-1].acquired_at if self.exams else datetime.min


def side_of(
    connection: sa.Connection,
    chart: ChartSummary,
    label: str = "",
    since: datetime = datetime.min,
    until: datetime = datetime.max,
    *,
    find_steps: bool = True,
) -> Side:
    """The chart as it was at `until`, from exams no older than `since`.

    A state begins where an alert begins or ends and, with `find_steps`, at any later step in the exams' measures.
    """
    exams = _since_last_shift(connection, chart, since, until)
    exams = _made_alike(_since_last_step(connection, chart, exams) if find_steps else exams)
    if chart.last_at <= until or not exams:
        versions, withheld, at = chart.versions, chart.withheld, until
    else:
        values = tables.chart_values.c
        its_own = sa.select(values.measure, values.version).where(
            values.result_id == exams[-1].result_id, ~values.carried
        )
        versions = {row.measure: row.version for row in connection.execute(its_own)}
        withheld, at = [], exams[-1].acquired_at
    return Side(chart, label, exams, versions, withheld, _alert_at(connection, chart.id, at))


def _since_last_shift(
    connection: sa.Connection, chart: ChartSummary, since: datetime, until: datetime
) -> list[points.Point]:
    moves = [chart.baseline_from]
    for shift in ledger.shifts_in(ledger.alerts_of(connection, chart.id)):
        moves += [shift.found_at if shift.worse else shift.since, shift.until]
    start = max([since, *(at for at in moves if at and at <= until)])
    exams = points.latest(connection, chart.id, RECENT_EXAMS, until)
    return [point for point in exams if point.acquired_at >= start]


def _made_alike(exams: list[points.Point]) -> list[points.Point]:
    """Those of the last reconstruction, at its commonest voltage."""
    exams = [point for point in exams if point.reconstruction_id == exams[-1].reconstruction_id]
    kvp = mode(point.headers.get("kvp") for point in exams) if exams else None
    return [point for point in exams if point.headers.get("kvp") == kvp]


def _since_last_step(
    connection: sa.Connection, chart: ChartSummary, exams: list[points.Point]
) -> list[points.Point]:
    """A scanner may have changed again without a new alert, as under an open one. Its states must not be averaged."""
    for stretch in stretches_of(connection, chart.id, exams) if exams else ():
        series, first = stretch.series, stretch.position_of(exams[0])
        if stretch.key.measure in FOLLOWED and (model := stretch.baseline(len(stretch.points) - 1)):
            start = ewma.last_step(_without_spikes(series.residuals(model)[first:] / model.sd))
            if start:
                exams = [
                    point
                    for point in exams
                    if points.order(point) >= points.order(stretch.points[first + start])
                ]
    return exams


def _without_spikes(residuals_sd: FloatArray) -> FloatArray:
    """One wild exam between two that agree is no step, and must not cut off the exams before it."""
    before, middle, after = residuals_sd[:-2], residuals_sd[1:-1], residuals_sd[2:]
    wild = (middle > np.maximum(before, after) + _SPIKE_SD) | (middle < np.minimum(before, after) - _SPIKE_SD)
    kept = residuals_sd.copy()
    kept[1:-1][wild] = np.nan
    return kept


def _alert_at(connection: sa.Connection, chart_id: int, at: datetime) -> Alert | None:
    alert = tables.alerts.c
    ended_later = sa.func.coalesce(alert.until, alert.closed_at) > at
    query = NAMED_ALERTS.where(
        alert.chart_id == chart_id, alert.since <= at, alert.ended_at.is_(None) | ended_later
    )
    rows = connection.execute(query.order_by(alert.since.desc()))
    row = next((each for each in rows.all() if each.outcome not in ledger.UNFOUNDED), None)
    return alert_from_row(connection, row) if row else None
