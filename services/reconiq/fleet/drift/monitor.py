"""Keeping the charts in step with the stored results.

Every change to a chart is made under the lock on the results, in the transaction that changes them.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from reconiq.acquisition.phases import phase_of
from reconiq.database.engine import Database
from reconiq.fleet.catalog import LOCK, Scanners
from reconiq.fleet.decisions import decisions
from reconiq.fleet.dose.query import series_dose
from reconiq.fleet.dose.records import DoseChange
from reconiq.fleet.drift import artefacts, clock, dose, placing, roles, traces
from reconiq.fleet.drift.energy import by_energy
from reconiq.fleet.drift.headers import headers_of
from reconiq.fleet.drift.judging import judge, next_stale
from reconiq.fleet.drift.points import Changes, Point
from reconiq.fleet.drift.scales import SIZE
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.drift.tables import GROUP, alerts, chart_points, chart_values, charts
from reconiq.fleet.drift.voxels import voxel_of
from reconiq.fleet.exam_tables import exams
from reconiq.fleet.limits.watching import watch
from reconiq.fleet.qa import judging as qa
from reconiq.fleet.query import of_series
from reconiq.fleet.result import Cohort, Origin, Result
from reconiq.fleet.tables import results, scanners
from reconiq.volume import Modality

_points = chart_points.c
CHARTED_POINTS = (
    sa.select(chart_points, results.c.acquired_at.label("stated_at"), *(charts.c[name] for name in GROUP))
    .join_from(chart_points, results)
    .join(charts, charts.c.id == _points.chart_id)
    .where(~charts.c.superseded)
)


@dataclass(frozen=True)
class Monitor:
    settings: DriftSettings

    def follow(self, connection: sa.Connection, new: list[Result], retired_ids: list[int]) -> None:
        """Chart a series' results. Nothing is judged between the old ones going and the new ones coming."""
        update = Update(connection, self.settings)
        its = CHARTED_POINTS.add_columns(results.c.origin).where(
            of_series(new[0].study_uid, new[0].series_uid)
        )
        earlier = {row.result_id: row for row in connection.execute(its)} if retired_ids else {}
        for result in new:
            update.add(result, earlier.get(result.replaces_id or 0))
        for point in earlier.values():
            update.remove(point, next((each.id for each in new if each.replaces_id == point.result_id), None))
        if new[0].study_uid:
            update.remove_lone_slices(new[0].study_uid)
        update.finish()
        qa.follow(connection, [*retired_ids, *(result.id for result in new)])
        if new[0].study_uid:
            watch(connection, self.settings, new[0].study_uid, new[0].origin)

    def follow_dose(self, connection: sa.Connection, change: DoseChange) -> None:
        """Chart the doses that a report gives for series which came before it."""
        if changes := dose.restate(connection, change.result_ids):
            judge(connection, changes, patient=True)
        watch(connection, self.settings, change.study_uid, change.origin)


def catch_up(database: Database) -> bool:
    """Judge one stale chart again, and return whether one was due."""
    with database.read() as connection:
        stale = next_stale(connection)
    if stale:
        with database.write(lock=LOCK) as connection:
            judge(connection, Changes({stale.id: stale.stale_from}))
    return stale is not None


@dataclass
class Update:
    """The changes that one series makes to the charts."""

    connection: sa.Connection
    settings: DriftSettings
    changes: Changes = field(default_factory=Changes)
    # For each group of charts, the time and the reconstruction of each point that came, went or moved.
    touched: dict[tuple[Any, ...], list[tuple[datetime, int]]] = field(default_factory=dict)

    def add(self, result: Result, former: Point | None) -> None:
        """Chart a result, if it can be charted. `former` is the point of the result that it replaces."""
        report, acquisition, connection = result.report, result.acquisition, self.connection
        measured = [by_energy(entry, acquisition) for entry in traces.values_of(report)]
        seen = [*artefacts.values_of(report)]
        says_something = any(row["value"] is not None for row in measured) or any(
            row["value"] for row in seen
        )
        if not (_is_chartable(result) and (says_something or report.verdicts)):
            return
        if given := series_dose(connection, [result.id]).get(result.id):
            measured.append(traces.sized(dose.value_of(given, report.anatomy), report))
        values = {(row["measure"], row["version"]): row | {"carried": False} for row in measured + seen}
        exam = result.study_uid or result.series_uid
        acquired_at, live = self._date(result, exam, former)
        group = (
            result.scanner_id,
            result.protocol_id,
            roles.family(result),
            phase_of(result.as_typed),
            acquisition.coil or "",
        )
        reconstruction = placing.enter(connection, dict(zip(GROUP, group, strict=True)), result)
        place = {"result_id": result.id, "chart_id": reconstruction.chart_id, "acquired_at": acquired_at}
        point = {
            "reconstruction_id": reconstruction.id,
            "exam": exam,
            "plotted": False,
            "live": live,
            "slices": report.slices,
            "diameter_mm": report.measures[SIZE].value if SIZE in report.measures else None,
            "ctdivol_mgy": given.ctdivol_mgy if given else acquisition.ctdivol_mgy,
            "headers": headers_of(acquisition, result.thickness_mm),
            **voxel_of(result)._asdict(),
        }
        connection.execute(chart_points.insert(), point | place)
        if former:
            # Values from other versions stay with the point, so that their traces are whole after a rollback.
            for row in connection.execute(
                sa.select(chart_values).where(chart_values.c.result_id == former.result_id)
            ):
                values.setdefault((row.measure, row.version), row._asdict() | {"carried": True})
        connection.execute(chart_values.insert(), [row | place for row in values.values()])
        self.touch(group, reconstruction.chart_id, reconstruction.id, acquired_at)

    def remove(self, point: Point, successor_id: int | None) -> None:
        """Take a point off its chart. What was tied to it passes to its successor or, failing that, a neighbour."""
        self.connection.execute(chart_points.delete().where(_points.result_id == point.result_id))
        self.hand_over(point, successor_id)
        self.touch_exam(point)

    def hand_over(self, point: Point, successor_id: int | None) -> None:
        """Pass on the decisions and alerts that are tied to a point which has left its chart."""
        connection = self.connection
        others = (
            sa.select(_points.result_id, _points.acquired_at)
            .where(_points.chart_id == point.chart_id)
            .limit(1)
        )
        heirs = (
            sa.select(_points.result_id, _points.acquired_at).where(_points.result_id == successor_id),
            others.where(_points.acquired_at <= point.acquired_at).order_by(_points.acquired_at.desc()),
            others.order_by(_points.acquired_at),
        )
        if heir := next(filter(None, (connection.execute(query).first() for query in heirs)), None):
            for table in (decisions, alerts):
                tied = table.update().where(table.c.result_id == point.result_id)
                connection.execute(tied.values(result_id=heir.result_id))
            self.changes.add(point.chart_id, heir.acquired_at)

    def remove_lone_slices(self, exam: str) -> None:
        """Beside a longer series, one CT slice of a patient is a bolus tracker or a key image, and is not charted.

        An exam that has only lone slices keeps them, since a site may send no more than a sample of each exam.
        """
        its = CHARTED_POINTS.add_columns(results.c.modality, results.c.cohort).where(_points.exam == exam)
        points = self.connection.execute(its).all()
        if any(point.slices > 1 for point in points):
            for point in points:
                if (point.slices, point.modality, point.cohort) == (1, Modality.CT, Cohort.PATIENT):
                    self.remove(point, None)

    def finish(self, *, patient: bool = True) -> None:
        for group, touched in self.touched.items():
            since, ids = min(at for at, _ in touched), {each for _, each in touched}
            placing.review(self.connection, dict(zip(GROUP, group, strict=True)), since, ids, self.changes)
        judge(self.connection, self.changes, patient=patient)

    def _date(self, result: Result, exam: str, former: Point | None) -> tuple[datetime, bool]:
        """A result's time on its chart, and whether it is live. Only its first arrival changes either."""
        connection, made = self.connection, result.acquisition
        fingerprint = Scanners.fingerprint(result.report.modality or "", vars(made))
        machine = connection.execute(
            sa.select(scanners.c.id).where(scanners.c.fingerprint == fingerprint)
        ).scalar_one()
        sent = result.origin is Origin.RECEIVED and self.settings.is_ours(made.institution)
        arrival = clock.find(connection, machine, exam)
        if sent and not (arrival or (former and former.origin == Origin.RECEIVED)):
            first_seen = sa.select(exams.c.first_seen_at).where(exams.c.study_uid == exam)
            seen_at = None if former else connection.scalar(first_seen)  # A backfill is no arrival.
            live_for = timedelta(days=self.settings.live_days)
            arrival, redated = clock.enter(
                connection, machine, exam, result.acquired_at, seen_at or result.scored_at, live_for
            )
            for each in redated:
                self._redate(each)
        live = bool((former and former.live) or (sent and arrival and arrival.live))
        if arrival:
            return _time_on_chart(arrival, result.acquired_at), live
        if former and former.stated_at == result.acquired_at:
            return former.acquired_at, live
        return clock.plausible(result.acquired_at, result.scored_at), live

    def _redate(self, arrival: clock.Arrival) -> None:
        for point in self.connection.execute(CHARTED_POINTS.where(_points.exam == arrival.exam)).all():
            at = _time_on_chart(arrival, point.stated_at)
            for table, more in ((chart_points, {"live": arrival.live}), (chart_values, {})):
                this = table.update().where(table.c.result_id == point.result_id)
                self.connection.execute(this.values(acquired_at=at, **more))
            group = tuple(placing.group_of(point).values())
            self.touch(group, point.chart_id, point.reconstruction_id, min(at, point.acquired_at))

    def touch_exam(self, point: Point) -> None:
        """Note that a point has gone. Another series of its exam, which may be earlier, can now be plotted."""
        first = self.connection.scalar(
            sa.select(sa.func.min(_points.acquired_at)).where(_points.exam == point.exam)
        )
        at = min(first or point.acquired_at, point.acquired_at)
        self.touch(tuple(placing.group_of(point).values()), point.chart_id, point.reconstruction_id, at)

    def touch(self, group: tuple[Any, ...], chart_id: int, reconstruction_id: int, at: datetime) -> None:
        self.changes.add(chart_id, at)
        self.touched.setdefault(group, []).append((at, reconstruction_id))


def _is_chartable(result: Result) -> bool:
    return (
        result.cohort in (Cohort.PATIENT, Cohort.PHANTOM)
        and result.scanner_id is not None
        and (result.acquired_at is not None or result.origin is Origin.RECEIVED)
    )


def _time_on_chart(arrival: clock.Arrival, stated_at: datetime | None) -> datetime:
    """The time of one of an exam's series. All those of a redated exam take the exam's own."""
    believed = arrival.placed_at == arrival.stated_at
    return clock.plausible(stated_at, arrival.arrived_at) if believed else arrival.placed_at
