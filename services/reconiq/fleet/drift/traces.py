"""A chart's traces. A trace holds one measure's values from one version of its method and model, for one task.

Values from two versions never share a baseline, so a changed estimator cannot look like scanner drift,
and a change to one measure leaves the other measures' traces as they were. An exam is judged by the
traces that it is on. The others keep their values, and resume after a rollback.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from reconiq.catalogue import versions_in
from reconiq.fleet.drift import ewma, voxels
from reconiq.fleet.drift.points import Point, column, order
from reconiq.fleet.drift.scales import FOLLOWED, SIZE, STATED_DOSE, TRACED
from reconiq.fleet.drift.size_model import SizeModel
from reconiq.fleet.drift.tables import chart_points, chart_values
from reconiq.report import Report
from reconiq.volume import FloatArray, Mask

_AVERAGED_AT_ONCE = 1024  # exams, when a long chart is judged again

_values = chart_values.c
_ON_TRACE = (
    sa.select(
        _values.result_id,
        _values.acquired_at,
        _values.value,
        _values.diameter_mm,
        chart_points.c.ctdivol_mgy,
        chart_points.c.pixel_mm,
        chart_points.c.thickness_mm,
    )
    .join_from(chart_values, chart_points)
    .where(
        *(_values[name] == sa.bindparam(name) for name in ("chart_id", "measure", "version")),
        _values.acquired_at.between(sa.bindparam("since"), sa.bindparam("until")),
        chart_points.c.plotted,
    )
    .limit(sa.bindparam("count"))
)
_OLDEST_FIRST: sa.Select[Any] = _ON_TRACE.order_by(_values.acquired_at, _values.result_id)
_NEWEST_FIRST: sa.Select[Any] = _ON_TRACE.order_by(_values.acquired_at.desc(), _values.result_id.desc())


class Key(NamedTuple):
    """Which of a chart's traces this is."""

    measure: str
    version: str


class Fault(NamedTuple):
    """Exams that no baseline may learn from, and the traces that had a baseline before them."""

    since: datetime
    until: datetime
    traces: tuple[Key, ...]

    def covers(self, points: Sequence[Point]) -> Mask:
        return np.array([self.since <= point.acquired_at < self.until for point in points], dtype=bool)


class Past(NamedTuple):
    """What a chart's baselines must allow for: where they start, the faults so far, and the times of repairs."""

    baseline_from: datetime = datetime.min
    faults: tuple[Fault, ...] = ()
    repairs: tuple[datetime, ...] = ()


@dataclass
class Stretch:
    """The exams of a trace that are needed to judge its latest ones, however long the trace is.

    points: the exams of its baseline and then its latest ones; those between them may be missing.
    earlier: those of the latest exams that precede the start of the baseline.
    waiting: the trace cannot learn a baseline, because its first exams lie under an open alert.
    """

    key: Key
    points: Sequence[Point]
    earlier: Sequence[Point]
    waiting: bool
    past: Past
    _models: dict[int, SizeModel | None] = field(default_factory=dict)
    _averages: dict[int, tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def voxel(self) -> voxels.Voxel | None:
        """The voxel for which the values are given: the usual one in the first baseline, which no later exam moves."""
        scale = TRACED[self.key.measure]
        return voxels.typical(self.points[: ewma.MIN_BASELINE]) if scale.pixel_power else None

    def on_scale(self, points: Sequence[Point]) -> FloatArray:
        """The values of these exams as they are charted."""
        scale = TRACED[self.key.measure]
        return scale.forward(voxels.at_voxel(column(points, "value"), points, scale, self.voxel))

    @cached_property
    def series(self) -> ewma.Series:
        sound = np.ones(len(self.points), dtype=bool)
        oldest = np.zeros(len(self.points), dtype=int)
        times = [point.acquired_at for point in self.points]
        for fault in self.past.faults:
            sound[bisect_left(times, fault.since) : bisect_left(times, fault.until)] = False
        for repair in self.past.repairs:
            after = bisect_left(times, repair)
            oldest[after:] = after
        scale, values = TRACED[self.key.measure], self.on_scale(self.points)
        return ewma.Series(scale, values, column(self.points, "diameter_mm"), sound, oldest)

    def stated_dose(self) -> ewma.Series:
        values = STATED_DOSE.forward(column(self.points, "ctdivol_mgy"))
        return ewma.Series(STATED_DOSE, values, self.series.diameters_mm, self.series.sound)

    def position_of(self, point: Point) -> int:
        """The position in `points` of this exam or, if the trace lacks it, of the next one."""
        return bisect_left(self.points, order(point), key=order)

    def count_to(self, point: Point) -> int:
        """How many of `points` there are up to this exam, itself included."""
        return bisect_right(self.points, order(point), key=order)

    def baseline(self, position: int) -> SizeModel | None:
        if (end := ewma.baseline_end(position)) not in self._models:
            self._models[end] = self.series.baseline(position)
        return self._models[end]

    def average(self, position: int, model: SizeModel) -> tuple[float, float]:
        """The running average at this position, and its limit. `model` is the position's baseline."""
        if position not in self._averages:
            epoch = next(ewma.epochs(range(position, min(len(self.points), position + _AVERAGED_AT_ONCE))))
            smoothed, limits = ewma.smooth(self.series, model, epoch)
            self._averages |= zip(epoch, zip(smoothed.tolist(), limits.tolist(), strict=True), strict=True)
        return self._averages[position]


def values_of(report: Report) -> Iterator[dict[str, Any]]:
    """What a report adds to its chart's traces. A measure that was withheld takes its place with no value.

    So does one that rests on values borrowed from other series, since it is no fresh evidence about the scanner.
    """
    for name, version in versions_in(report).items():
        if name in FOLLOWED:
            measure = None if name in report.borrowed else report.measures.get(name)
            yield sized({"measure": name, "version": version, "value": measure and measure.value}, report)


def sized(entry: dict[str, Any], report: Report) -> dict[str, Any]:
    """An entry on a trace, with the size of the report's patient."""
    size, size_method = report.measures.get(SIZE), report.method_of(SIZE)
    # Values are adjusted for patient size, so a new way to measure the size would move them all.
    sized_by = f", size method {size_method}" if size_method > 1 else ""
    return entry | {"version": entry["version"] + sized_by, "diameter_mm": size and size.value}


class Traces:
    """Loads the traces of a chart's consecutive `exams`, with `margin` further exams of each before them."""

    def __init__(self, connection: sa.Connection, chart_id: int, exams: Sequence[Point], margin: int) -> None:
        self._connection, self._chart_id = connection, chart_id
        self._count, self._until = len(exams) + margin, exams[-1].acquired_at
        self._rows: dict[tuple[Key, datetime | None], list[Point]] = {}
        self._past, self._stretches = Past(), dict[Key, Stretch]()
        self._keys: dict[int, dict[str, list[Key]]] = defaultdict(lambda: defaultdict(list))
        query = sa.select(_values.result_id, _values.measure, _values.version)
        their_points = sa.select(chart_points.c.result_id).where(
            chart_points.c.chart_id == chart_id,
            chart_points.c.plotted == sa.true(),
            chart_points.c.acquired_at.between(exams[0].acquired_at, self._until),
        )
        query = query.where(_values.result_id.in_(their_points)).order_by(_values.carried, _values.version)
        for result_id, measure, version in connection.execute(query):
            self._keys[result_id][measure].append(Key(measure, version))

    def of(self, exam: Point, past: Past) -> list[Stretch]:
        """The trace that judges each of this exam's measures and artefacts, in the catalogue's order.

        A rescored exam is on several traces of a measure. The one that starts first judges it, or else that of its
        own result, so that rescoring changes no verdict until the new trace is as long as the old.
        """
        if past != self._past:
            self._past, self._stretches = past, {}

        def start(key: Key) -> datetime:
            first = self._earliest(key, past.baseline_from)
            return first[0].acquired_at if first else datetime.max

        keys = self._keys[exam.result_id]
        chosen = (
            min(keys[name], key=start) if keys[name][1:] else keys[name][0] for name in TRACED if name in keys
        )
        return [self._stretch(key) for key in chosen]

    def _stretch(self, key: Key) -> Stretch:
        if key not in self._stretches:
            start, last = self._baseline_start(key), self._latest(key)
            cut = bisect_left(last, start, key=lambda point: point.acquired_at)
            points = last[cut:]
            if len(points) == self._count:
                first = self._earliest(key, start)
                points = first[: bisect_left(first, order(points[0]), key=order)] + points
            self._stretches[key] = Stretch(key, points, last[:cut], start == datetime.max, self._past)
        return self._stretches[key]

    def _baseline_start(self, key: Key) -> datetime:
        """A trace that is still learning when other traces find a shift starts again once the shift is over.

        It would otherwise learn the fault as normal. The time is `datetime.max` while the shift lasts.
        """
        start = self._past.baseline_from
        for fault in self._past.faults:
            if (
                key not in fault.traces
                and fault.covers(self._earliest(key, start)[: ewma.MIN_BASELINE]).any()
            ):
                start = fault.until
        return start

    def _earliest(self, key: Key, since: datetime) -> list[Point]:
        if (key, since) not in self._rows:
            self._rows[key, since] = self._read(_OLDEST_FIRST, key, ewma.BASELINE_REACH, since)
        return self._rows[key, since]

    def _latest(self, key: Key) -> list[Point]:
        if (key, None) not in self._rows:
            self._rows[key, None] = self._read(_NEWEST_FIRST, key, self._count, datetime.min)[::-1]
        return self._rows[key, None]

    def _read(self, query: sa.Select[Any], key: Key, count: int, since: datetime) -> list[Point]:
        limits = {"count": count, "since": since, "until": self._until}
        return list(
            self._connection.execute(query, {"chart_id": self._chart_id, **key._asdict(), **limits}).all()
        )
