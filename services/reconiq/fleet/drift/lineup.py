"""Several sides brought to one size of patient or voxel, and what the gap between two of them is worth in dose."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import sqlalchemy as sa
from scipy.special import stdtrit

from reconiq.catalogue import MEASURES, task_in
from reconiq.fleet import tables as fleet
from reconiq.fleet.dose.query import series_dose
from reconiq.fleet.drift import points, tables, voxels
from reconiq.fleet.drift.overview import State
from reconiq.fleet.drift.scales import FOLLOWED, STATED_DOSE, Scale, followed_among
from reconiq.fleet.drift.sides import FEWEST_EXAMS, Side
from reconiq.fleet.drift.size_model import SizeModel
from reconiq.fleet.query import load_results
from reconiq.report import Evidence, Measure, Task
from reconiq.scoring.dose_advice import Arm, DoseAdvice, Technique, advise, noise_frequency
from reconiq.volume import FloatArray


@dataclass(frozen=True, eq=False)
class Row:
    """One side at the common size. `measures` are means with their 95% intervals, or absent for a `reason`.

    other_versions: the measures that are left out, because this side has another method, model or task.
    withheld: those that are left out, because too many of its exams lack them.
    advice: how this side's dose would have to change to match its reference; None for a reference.
    matches: the scanner of that reference, where it is not the same for every row.
    """

    side: Side = field(repr=False)
    ctdivol_mgy: float | None = None
    phantom_cm: int | None = None
    ssde_mgy: float | None = None
    measures: dict[str, Measure] = field(default_factory=dict)
    reason: str | None = None
    other_versions: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)
    advice: DoseAdvice | None = None
    matches: str | None = None

    @property
    def scanner(self) -> str:
        return self.side.chart.scanner

    @property
    def scanner_id(self) -> int:
        return self.side.chart.scanner_id

    @property
    def state(self) -> State:
        return self.side.chart.state

    @property
    def exams(self) -> int:
        return len(self.side.exams)

    @property
    def headers(self) -> dict[str, object]:
        return self.side.exams[-1].headers if self.side.exams else {}


class Lineup:
    """`rows` has one row for each side, in their order. MR values are given for `voxel`, and d′ for `task`."""

    def __init__(self, connection: sa.Connection, sides: Sequence[Side]) -> None:
        self._connection = connection
        exams = [point for side in sides for point in side.exams]
        sizes = [point.diameter_mm for point in exams if point.diameter_mm]
        self.diameter_mm = round(float(np.median(sizes))) if sizes else None
        self.voxel = voxels.typical(exams)
        # Each measure is compared under one version, and all for one task: those of the latest of all these exams.
        latest = max(sides, key=lambda side: side.last_at).versions
        self.task = _task_among(latest)
        self._versions = {
            name: each for name, each in latest.items() if _task_among({name: each}) in (None, self.task)
        }
        self._arms: dict[Side, Arm | str] = {}
        self.rows = [self._row(side) for side in sides]

    def advise(self, reference: Row, row: Row) -> DoseAdvice:
        """How the dose of `row` would have to change for its d′ to be that of `reference`. Both must have one."""
        # Equal sharpness is a condition of any advice, so it must be known on both sides.
        if "f50_per_mm" in (*row.other_versions, *reference.other_versions):
            return DoseAdvice(withheld="the sharpness was measured by different methods")
        baseline, candidate = self.arm(reference), self.arm(row)
        if isinstance(baseline, str) or isinstance(candidate, str):
            return DoseAdvice(withheld=baseline if isinstance(baseline, str) else str(candidate))
        advice = advise(baseline, candidate)
        smoothed = smoothing_in(row.side) or smoothing_in(reference.side)
        return DoseAdvice(withheld=smoothed) if smoothed and not advice.withheld else advice

    def arm(self, row: Row) -> Arm | str:
        """What the rules for dose advice need to know of a row that has a d′, or the reason that it cannot be known."""
        if row.side not in self._arms:
            self._arms[row.side] = self._arm(row)
        return self._arms[row.side]

    def _arm(self, row: Row) -> Arm | str:
        ids = [point.result_id for point in row.side.exams[-FEWEST_EXAMS:]]
        recent = load_results(self._connection, ids)
        # Advice also rests on the contrast kept in the latest results, which rescoring may have given a new task.
        if {result.report.task or Task() for result in recent} != {task_in(self._versions["dprime"])}:
            return f"the latest exams of {row.scanner} were scored for another lesion"
        details = fleet.result_details.c
        evidence = self._connection.scalars(sa.select(details.evidence).where(details.result_id.in_(ids)))
        spectra = filter(None, (Evidence.from_json(each).curves.get("nps") for each in evidence))
        frequencies = [noise_frequency(spectrum) for spectrum in spectra]
        [latest] = (result for result in recent if result.id == ids[-1])
        kept = [measure for result in recent if (measure := result.report.measures.get("contrast_kept"))]
        kept.sort(key=lambda measure: measure.value)
        return Arm(
            row.measures["dprime"],
            Technique.of(latest.acquisition, latest.thickness_mm),
            self.diameter_mm,
            row.measures.get("f50_per_mm"),
            float(np.median(frequencies)) if frequencies else None,
            row.ctdivol_mgy,
            latest.acquisition.model,
            row.phantom_cm,
            contrast_kept=kept[len(kept) // 2] if kept else None,
        )

    def _row(self, side: Side) -> Row:
        if len(side.exams) < FEWEST_EXAMS:
            return Row(side, reason=f"needs {FEWEST_EXAMS} exams in one steady state")
        values, measures, other_versions, withheld = defaultdict(list), {}, [], []
        theirs = tables.chart_values.c.result_id.in_([point.result_id for point in side.exams])
        query = sa.select(
            tables.chart_values, *(tables.chart_points.c[name] for name in voxels.Voxel._fields)
        )
        query = query.join_from(tables.chart_values, tables.chart_points).where(theirs)
        for value in self._connection.execute(query.order_by(tables.chart_values.c.acquired_at)):
            values[value.measure, value.version].append(value)
        for name in followed_among([self._versions]):
            scored, scale = values[name, self._versions[name]], FOLLOWED[name]
            at_voxel = voxels.at_voxel(points.column(scored, "value"), scored, scale, self.voxel)
            # Where a denoiser is recognised in most exams, the d′ of the rest is likely to be overstated.
            suspect = name == "dprime" and 2 * sum(each.value is None for each in scored) > len(scored)
            if name in side.withheld or suspect:
                withheld.append(name)
            elif len(scored) < FEWEST_EXAMS:
                other_versions.append(name)
            elif measure := self._at_size(scored, at_voxel, scale):
                allowed = MEASURES[name].physical_range
                measures[name] = replace(measure, low=min(max(measure.low, allowed.low), measure.value))
        reason = None if measures else "has too few patients of this size"
        if len(other_versions) == len(followed_among([self._versions])):
            reason = f"needs {FEWEST_EXAMS} exams scored by the latest methods and models"
        return Row(side, *self._doses(side.exams), measures, reason, other_versions, withheld)

    def _doses(self, exams: list[points.Point]) -> tuple[float | None, int | None, float | None]:
        """CTDIvol, its phantom and SSDE.

        CTDIvol on the 16 cm phantom is about twice that on the 32 cm one, so only the latest phantom's are averaged.
        """
        by_result = series_dose(self._connection, [point.result_id for point in exams])
        exams = [point for point in exams if point.result_id in by_result]
        doses = [by_result[point.result_id] for point in exams]
        phantoms = [dose.phantom_cm for dose in doses if dose.phantom_cm]
        phantom_cm = phantoms[-1] if phantoms else None
        # An exam may lack its phantom only because its dose report is late, or an earlier release did not read it.
        fitting = (phantom_cm, None) if len(set(phantoms)) == 1 else (phantom_cm,)
        stated = [dose.ctdivol_mgy if dose.phantom_cm in fitting else None for dose in doses]
        ctdivol, ssde = (
            self._at_size(exams, np.array(each, dtype=float), STATED_DOSE)
            for each in (stated, [dose.ssde_mgy for dose in doses])
        )
        return ctdivol.value if ctdivol else None, phantom_cm, ssde.value if ssde else None

    def _at_size(self, exams: list[points.Point], values: FloatArray, scale: Scale) -> Measure | None:
        """The mean of these exams' values for a patient of the common size, or None if they cannot tell."""
        sizes_mm = points.column(exams, "diameter_mm")
        model = SizeModel.fit(sizes_mm, scale.forward(values), least_sd=scale.least_sd, fewest=FEWEST_EXAMS)
        if model is None:
            return None
        if self.diameter_mm and not (
            model.typical_mm and np.nanmin(sizes_mm) - 5 <= self.diameter_mm <= np.nanmax(sizes_mm) + 5
        ):
            return None
        at = np.array([self.diameter_mm], dtype=float)
        margin = stdtrit(model.degrees_of_freedom, 0.975) * np.sqrt(model.variance(model.design(at)))
        return Measure(*scale.back(model.expected(at) + margin * np.array([0, -1, 1])))


def smoothing_in(side: Side) -> str | None:
    """The reason to give no dose figure for a side whose alert looks like smoothing."""
    if side.alert and side.alert.looks_smoothed:
        return f"the noise of {side.chart.scanner} fell with no more dose stated, which may be a denoiser"
    return None


def _task_among(versions: dict[str, str]) -> Task | None:
    return next(
        (task_in(versions[name]) for name in followed_among([versions]) if MEASURES[name].uses_task), None
    )
