"""A chart's exams with their limits, ready to draw."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import sqlalchemy as sa

from reconiq.fleet.drift import ewma, ledger, overview, points, traces
from reconiq.fleet.drift.alerts import Alert, alerts
from reconiq.fleet.drift.headers import HeaderChange, day
from reconiq.fleet.drift.scales import ARTEFACTS, CHARTED, STATED_DOSE
from reconiq.fleet.drift.shifts import past_of
from reconiq.fleet.drift.voxels import Voxel
from reconiq.fleet.words import revealed
from reconiq.volume import FloatArray

MOST_EXAMS = 2000

Values = list[float | None]


@dataclass(frozen=True)
class Exam:
    """far: the measures in which this one exam is far from the chart."""

    result_id: int
    acquired_at: datetime
    diameter_mm: float | None
    live: bool
    far: list[str]


@dataclass(frozen=True)
class Trace:
    """One value for each exam, or None. `lower` and `upper` bound `smoothed`, not single exams.

    adjusted: what `measured` would have been for a patient of the history's `diameter_mm`, or with this `voxel`.
    version: the method and model that gave the values.
    other_exams: how many of the exams have no value here, because only other versions scored them.
    waiting: it learns no baseline until the chart's alert is over.
    """

    version: str
    other_exams: int
    waiting: bool
    voxel: Voxel | None
    measured: Values
    adjusted: Values
    smoothed: Values
    centre: Values
    lower: Values
    upper: Values


@dataclass(frozen=True)
class History:
    """`diameter_mm` is None if nothing is adjusted for size, as in MR or before the baseline is learned.

    artefacts: for each kind that was looked for, the positions in `exams` of those that show it.
    """

    chart: overview.ChartSummary
    diameter_mm: float | None
    exams: list[Exam]
    traces: dict[str, Trace]
    changes: list[HeaderChange]
    alerts: list[Alert]
    artefacts: dict[str, list[int]]


def history(
    connection: sa.Connection,
    chart_id: int,
    limit: int = 200,
    until: datetime | None = None,
    holding: points.Point | None = None,
) -> History:
    """The last `limit` exams, or those that end at `until`, on the traces that the last of them is on.

    With `holding`, they are exams round that plotted point, on its traces.
    """
    chart = overview.chart(connection, chart_id)
    limit = min(limit, MOST_EXAMS)
    shown = (
        points.around(connection, holding, limit)
        if holding
        else points.latest(connection, chart_id, limit, until)
    )
    traced = stretches_of(connection, chart_id, shown, holding) if shown else []
    stretches = [stretch for stretch in traced if stretch.key.measure in CHARTED]
    models = (stretch.baseline(len(stretch.points) - 1) for stretch in stretches)
    diameter_mm = next((model.typical_mm for model in models if model), None)
    drawn = {stretch.key.measure: _trace(stretch, shown, diameter_mm) for stretch in stretches}
    raised = alerts(connection, chart_id=chart_id, active=False)
    return History(
        chart,
        diameter_mm,
        [
            Exam(each.result_id, each.acquired_at, each.diameter_mm, each.live, [*(each.far or ())])
            for each in shown
        ],
        {name: trace for name, trace in drawn.items() if any(each is not None for each in trace.measured)},
        _changes(connection, shown, raised),
        raised,
        {each.key.measure: _sightings(each, shown) for each in traced if each.key.measure in ARTEFACTS},
    )


def _sightings(stretch: traces.Stretch, shown: list[points.Point]) -> list[int]:
    seen = {point.result_id for point in (*stretch.earlier, *stretch.points) if point.value}
    return [position for position, point in enumerate(shown) if point.result_id in seen]


def stretches_of(
    connection: sa.Connection, chart_id: int, exams: list[points.Point], judged: points.Point | None = None
) -> list[traces.Stretch]:
    """The traces that judge the last of these consecutive exams, or `judged`, given all that is now known."""
    shifts = ledger.shifts_in(ledger.alerts_of(connection, chart_id))
    past = past_of(shifts, ledger.decisions_on(connection, chart_id))
    return traces.Traces(connection, chart_id, exams, ewma.WINDOW).of(judged or exams[-1], past)


def _changes(connection: sa.Connection, shown: list[points.Point], raised: list[Alert]) -> list[HeaderChange]:
    """The changes in these exams' headers, and any that only an alert names, such as a step in CTDIvol."""
    found = (replace(each, text=revealed(connection, each.text)) for each in points.changes_among(shown))
    changes = {change.text: change for change in found}
    times = [point.acquired_at for point in shown]
    for alert in raised:
        if times and times[0] <= alert.since <= times[-1]:
            for text in alert.changes:
                dated = f"{text} on {day(alert.since)}" if text.startswith(STATED_DOSE.noun) else text
                changes.setdefault(dated, HeaderChange(bisect_left(times, alert.since), alert.since, dated))
    return sorted(changes.values(), key=lambda change: change.position)


def _trace(stretch: traces.Stretch, shown: list[points.Point], diameter_mm: float | None) -> Trace:
    series, recent = stretch.series, range(stretch.position_of(shown[0]), len(stretch.points))
    own = [*stretch.earlier, *stretch.points[recent.start :]]
    measured = points.column(own, "value")
    adjusted = stretch.on_scale(own)
    smoothed, centre, lower, upper = np.full((4, len(own)), np.nan)
    typical_mm = np.array([diameter_mm], dtype=float)

    model = None
    for epoch in ewma.epochs(recent):
        if model := stretch.baseline(epoch.start):
            place = np.array(epoch) - recent.start + len(stretch.earlier)
            centre[place] = model.expected(typical_mm)
            smoothed[place], limit = ewma.smooth(series, model, epoch)
            below, above = ewma.limits_sd(series.scale, model)
            error = limit / np.where(smoothed[place] < 0, below, above)
            lower[place], upper[place] = below * error, above * error
    if model:
        adjusted += model.expected(typical_mm) - model.expected(points.column(own, "diameter_mm"))
    lines = (adjusted, centre + smoothed, centre, centre - lower, centre + upper)

    def for_each_shown(values: FloatArray) -> Values:
        known = zip(own, values.tolist(), strict=True)
        by_result = {point.result_id: value for point, value in known if math.isfinite(value)}
        return [by_result.get(point.result_id) for point in shown]

    drawn = map(for_each_shown, (measured, *map(series.scale.back, lines)))
    other_exams = len({point.result_id for point in shown} - {point.result_id for point in own})
    return Trace(stretch.key.version, other_exams, stretch.waiting, stretch.voxel, *drawn)
