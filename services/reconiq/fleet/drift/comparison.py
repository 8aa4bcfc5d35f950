"""Scanners side by side on one protocol, at one patient size, and the dose each would need to match one."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from scipy.special import stdtrit

from reconiq.catalogue import MEASURES, task_in
from reconiq.fleet import names
from reconiq.fleet import tables as fleet
from reconiq.fleet.drift import ewma, ledger, overview, points, tables, voxels
from reconiq.fleet.drift.alerts import alerts
from reconiq.fleet.drift.history import stretches_of
from reconiq.fleet.drift.overview import ChartSummary, State
from reconiq.fleet.drift.scales import FOLLOWED, STATED_DOSE, Scale, followed_among
from reconiq.fleet.drift.size_model import SizeModel
from reconiq.fleet.query import load_results
from reconiq.report import Evidence, Measure, Task
from reconiq.scoring.dose_advice import Arm, DoseAdvice, Technique, advise, noise_frequency

RECENT_EXAMS = 100
FEWEST_EXAMS = 8


class Protocol(NamedTuple):
    id: int
    name: str
    scanners: int


@dataclass(frozen=True)
class Row:
    """One chart's present state. `measures` are means with their 95% intervals, or absent for a `reason`.

    other_versions: the measures that are left out, because this chart has another method, model or task.
    withheld: those that are left out, because too many of its exams lack them.
    advice: how this scanner's dose would have to change to match the reference; None for the reference.
    """

    scanner_id: int
    scanner: str
    chart_id: int
    state: State
    exams: int
    kernel: str | None
    thickness_mm: float | None
    kvp: float | None
    ctdivol_mgy: float | None = None
    measures: dict[str, Measure] = field(default_factory=dict)
    reason: str | None = None
    other_versions: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)
    advice: DoseAdvice | None = None
    coil: str = ""
    field_strength_t: float | None = None
    technique: str = ""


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
    query = sa.select(named[0], names.PROTOCOL, scanners).join_from(fleet.protocols, tables.charts)
    return [
        Protocol(*row)
        for row in connection.execute(query.group_by(*named).order_by(scanners.desc(), named[1]))
    ]


def compare(
    connection: sa.Connection, protocol_id: int, reference_scanner_id: int | None = None
) -> list[Comparison]:
    """One for each role, phase and anatomy. The default reference is the busiest scanner with no open alert."""
    alike = defaultdict(list)
    for chart in overview.charts(connection, protocol_id=protocol_id):
        # Vendors have their own names for a coil, so MR charts are matched without it.
        alike[chart.anatomy if chart.coil else chart.role, chart.phase, chart.anatomy].append(chart)
    comparisons = []
    for key, charts in sorted(alike.items()):
        charts.sort(key=lambda chart: (chart.scanner, chart.id))
        exams = {chart.id: _present_exams(connection, chart) for chart in charts}
        voxel = voxels.typical([point for each in exams.values() for point in each])
        table = _side_by_side(connection, charts, exams, voxel, reference_scanner_id)
        comparisons.append(Comparison(*key, *table, voxel, _task_among(_latest_versions(charts))))
    return comparisons


def _latest_versions(charts: list[ChartSummary]) -> dict[str, str]:
    """Each measure is compared under one version, and all for one task: those of the latest of all these exams."""
    versions = max(charts, key=lambda chart: chart.last_at).versions
    task = _task_among(versions)
    return {name: each for name, each in versions.items() if _task_among({name: each}) in (None, task)}


def _task_among(versions: dict[str, str]) -> Task | None:
    return next(
        (task_in(versions[name]) for name in followed_among([versions]) if MEASURES[name].uses_task), None
    )


def _side_by_side(
    connection: sa.Connection,
    charts: list[ChartSummary],
    exams: dict[int, list[points.Point]],
    voxel: voxels.Voxel | None,
    reference_scanner_id: int | None,
) -> tuple[float | None, int | None, list[Row]]:
    raised = {alert.chart_id: alert for chart in charts for alert in alerts(connection, chart_id=chart.id)}
    sizes = [point.diameter_mm for each in exams.values() for point in each if point.diameter_mm]
    diameter_mm = round(float(np.median(sizes))) if sizes else None
    versions = _latest_versions(charts)
    rows = [_row(connection, chart, exams[chart.id], versions, diameter_mm, voxel) for chart in charts]

    measured = [row for row in rows if "dprime" in row.measures]
    if reference_scanner_id is None:
        eligible = [row for row in measured if row.chart_id not in raised]
        lacking = "every scanner with a d′ has an open alert, so choose the reference yourself"
    else:
        eligible = [row for row in measured if row.scanner_id == reference_scanner_id]
        lacking = "the reference scanner has no d′ for this reconstruction"
    if not eligible:
        withheld = DoseAdvice(withheld=lacking)
        return diameter_mm, None, [replace(row, advice=withheld) if row in measured else row for row in rows]
    reference = max(eligible, key=lambda row: (row.state is not State.WATCH, row.exams))
    arms = {row.chart_id: _arm(connection, row, exams[row.chart_id], diameter_mm) for row in measured}
    baseline = arms.pop(reference.chart_id)
    advice = {chart_id: advise(baseline, arm) for chart_id, arm in arms.items()}
    for row in (row for row in measured if row is not reference):
        # Equal sharpness is a condition of any advice, so it must be known on both sides.
        if "f50_per_mm" in (*row.other_versions, *reference.other_versions):
            advice[row.chart_id] = DoseAdvice(withheld="the sharpness was measured by different methods")
        for each in (row, reference):
            # Advice also rests on the contrast kept in the latest results, which rescoring may have given a new task.
            if _latest_tasks(connection, exams[each.chart_id]) != {task_in(versions["dprime"])}:
                reason = f"the latest exams of {each.scanner} were scored for another lesion"
                advice[row.chart_id] = DoseAdvice(withheld=reason)
            if (
                each.chart_id in raised
                and raised[each.chart_id].looks_smoothed
                and not advice[row.chart_id].withheld
            ):
                reason = f"the noise of {each.scanner} fell with no more dose stated, which may be a denoiser"
                advice[row.chart_id] = DoseAdvice(withheld=reason)
    return diameter_mm, reference.scanner_id, [replace(row, advice=advice.get(row.chart_id)) for row in rows]


def _latest_tasks(connection: sa.Connection, exams: list[points.Point]) -> set[Task]:
    recent = load_results(connection, [point.result_id for point in exams[-FEWEST_EXAMS:]])
    return {result.report.task or Task() for result in recent}


def _present_exams(connection: sa.Connection, chart: ChartSummary) -> list[points.Point]:
    """The latest exams since the chart last moved, of its present reconstruction at its commonest voltage."""
    shifts = ledger.shifts_in(ledger.alerts_of(connection, chart.id))
    starts = [each.until or (each.found_at if each.worse else each.since) for each in shifts] + [
        chart.baseline_from
    ]
    exams = points.latest(connection, chart.id, RECENT_EXAMS)
    exams = [point for point in exams if all(point.acquired_at >= start for start in starts if start)]
    exams = _since_last_step(connection, chart, exams)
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
            start = ewma.last_step(series.residuals(model)[first:] / model.sd)
            if start:
                exams = [
                    point
                    for point in exams
                    if points.order(point) >= points.order(stretch.points[first + start])
                ]
    return exams


def _row(
    connection: sa.Connection,
    chart: ChartSummary,
    exams: list[points.Point],
    versions: dict[str, str],
    diameter_mm: float | None,
    voxel: voxels.Voxel | None,
) -> Row:
    headers = exams[-1].headers if exams else {}
    kernel, thickness_mm, kvp = (headers.get(name) for name in ("kernel", "thickness_mm", "kvp"))
    row = Row(chart.scanner_id, chart.scanner, chart.id, chart.state, len(exams), kernel, thickness_mm, kvp)
    row = replace(
        row, coil=chart.coil, field_strength_t=headers.get("field_strength_t"), technique=chart.technique
    )
    if len(exams) < FEWEST_EXAMS:
        return replace(row, reason=f"needs {FEWEST_EXAMS} exams in its present state")
    values, measures, other_versions, withheld = defaultdict(list), {}, [], []
    theirs = tables.chart_values.c.result_id.in_([point.result_id for point in exams])
    query = sa.select(tables.chart_values, *(tables.chart_points.c[name] for name in voxels.Voxel._fields))
    query = query.join_from(tables.chart_values, tables.chart_points).where(theirs)
    for value in connection.execute(query.order_by(tables.chart_values.c.acquired_at)):
        values[value.measure, value.version].append(value)
    for name in followed_among([versions]):
        scored = values[name, versions[name]]
        # Where a denoiser is recognised in most exams, the d′ of the rest is likely to be overstated.
        suspect = name == "dprime" and 2 * sum(each.value is None for each in scored) > len(scored)
        if name in chart.withheld or suspect:
            withheld.append(name)
        elif len(scored) < FEWEST_EXAMS:
            other_versions.append(name)
        elif measure := _at_size(scored, "value", FOLLOWED[name], diameter_mm, voxel):
            allowed = MEASURES[name].physical_range
            measures[name] = replace(measure, low=min(max(measure.low, allowed.low), measure.value))
    # CTDIvol on the 16 cm phantom is about twice that on the 32 cm one, so the two are never averaged.
    phantom_cm = headers.get("ctdi_phantom_cm")
    on_one_phantom = [
        point for point in exams if point.headers.get("ctdi_phantom_cm", phantom_cm) == phantom_cm
    ]
    dose = _at_size(on_one_phantom, "ctdivol_mgy", STATED_DOSE, diameter_mm)
    row = replace(row, measures=measures, other_versions=other_versions, withheld=withheld)
    row = replace(row, ctdivol_mgy=dose.value if dose else None)
    if measures:
        return row
    if len(other_versions) == len(versions):
        return replace(row, reason=f"needs {FEWEST_EXAMS} exams scored by the latest methods and models")
    return replace(row, reason="has too few patients of this size")


def _at_size(
    exams: list[points.Point],
    name: str,
    scale: Scale,
    diameter_mm: float | None,
    voxel: voxels.Voxel | None = None,
) -> Measure | None:
    """The mean of one column of these exams for a patient or voxel of this size, or None if they cannot tell."""
    sizes_mm, values = (
        points.column(exams, "diameter_mm"),
        scale.forward(voxels.at_voxel(points.column(exams, name), exams, scale, voxel)),
    )
    model = SizeModel.fit(sizes_mm, values, least_sd=scale.least_sd, fewest=FEWEST_EXAMS)
    if model is None:
        return None
    if diameter_mm and not (
        model.typical_mm and np.nanmin(sizes_mm) - 5 <= diameter_mm <= np.nanmax(sizes_mm) + 5
    ):
        return None
    at = np.array([diameter_mm], dtype=float)
    margin = stdtrit(model.degrees_of_freedom, 0.975) * np.sqrt(model.variance(model.design(at)))
    return Measure(*scale.back(model.expected(at) + margin * np.array([0, -1, 1])))


def _arm(connection: sa.Connection, row: Row, exams: list[points.Point], diameter_mm: float | None) -> Arm:
    ids = [point.result_id for point in exams[-FEWEST_EXAMS:]]
    details = fleet.result_details.c
    evidence = connection.scalars(sa.select(details.evidence).where(details.result_id.in_(ids)))
    spectra = filter(None, (Evidence.from_json(each).curves.get("nps") for each in evidence))
    frequencies = [noise_frequency(spectrum) for spectrum in spectra]
    recent = load_results(connection, ids)
    [latest] = (result for result in recent if result.id == ids[-1])
    kept = [measure for result in recent if (measure := result.report.measures.get("contrast_kept"))]
    kept.sort(key=lambda measure: measure.value)
    return Arm(
        row.measures["dprime"],
        Technique.of(latest.acquisition, latest.thickness_mm),
        diameter_mm,
        row.measures.get("f50_per_mm"),
        float(np.median(frequencies)) if frequencies else None,
        row.ctdivol_mgy,
        latest.acquisition.model,
        latest.acquisition.ctdi_phantom_cm,
        contrast_kept=kept[len(kept) // 2] if kept else None,
    )
