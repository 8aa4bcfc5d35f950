"""What one exam, with those before it, says of its chart: where each measure stands and, if one moved, since when."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from reconiq.fleet.drift import artefacts, dose, ewma, rings, withholding
from reconiq.fleet.drift.points import Point, changes_among, order
from reconiq.fleet.drift.scales import ARTEFACTS, DOSE, FOLLOWED
from reconiq.fleet.drift.size_model import SizeModel
from reconiq.fleet.drift.traces import Key, Stretch
from reconiq.report import ArtefactKind

_RING = ArtefactKind.RING.value
LOOKBACK = 60  # exams searched for the onset of a shift
REACH = LOOKBACK + ewma.WINDOW  # the latest exams on which a verdict depends, beside those of its baselines
# The rest are our own choices. A severity is a distance from the baseline, with 1 at the control limit.
_RECOVERED_SEVERITY = 0.25
_TREND_EXAMS = 30  # drawn in the small trend line of the fleet page
_WORSENED_EXAMS = 5  # the size of a shift that has grown is read from this many latest exams
_NEAR_EXAMS = 10  # a header change this close to the onset is named with it
_SNAP_LOG_LIKELIHOOD = 3.0  # such a change becomes the onset, unless it fits worse than the best by this much
_CLEAR_Z = 3.0  # a measure still within its limits is named if it moved by this many standard errors


@dataclass(frozen=True)
class Level:
    """A measure's smoothed `value` and its `baseline`, both at the chart's typical patient size.

    change: a share on a logarithmic scale, else a difference. severity: 1 at the control limit.
    """

    value: float
    baseline: float
    change: float
    severity: float


class Step(NamedTuple):
    """A lasting step in a chart.

    moved: each measure that moved, with a phrase such as "noise rose 48%".
    changes: what changed in the headers at about that time.
    traces: those that had learned their baseline before the step, and so can tell when it is over.
    """

    since: datetime
    moved: dict[str, str]
    changes: list[str]
    traces: tuple[Key, ...]


class Verdict:
    """The verdict at the last of `exams`, on the `stretches` that judge it. Later exams in those are ignored.

    levels: the measures that have a baseline and a running average, and after them the dose if it has.
    severities: of every measure with enough exams. One that is being withheld has a severity but may have no level,
        and so has each kind of artefact.
    recurring: the artefacts that are past their limit, each with a phrase such as "zipper in 5 of the last 6 exams".
    learning: the measures that cannot be judged yet.
    """

    def __init__(self, exams: Sequence[Point], stretches: Sequence[Stretch]) -> None:
        self.exams = exams
        self.stretches = {stretch.key.measure: stretch for stretch in stretches}
        self.levels: dict[str, Level] = {}
        self.severities: dict[str, float] = {}
        self.learning: list[str] = []
        self.recurring: dict[str, str] = {}
        self._counts = {name: each.count_to(exams[-1]) for name, each in self.stretches.items()}
        self._models: dict[str, SizeModel] = {}
        self._withheld: dict[str, float] = {}
        for name, stretch in self.stretches.items():
            repairs = stretch.past.repairs
            if self._counts[name] <= _unjudged(name) or (repairs and repairs[-1] > exams[-1].acquired_at):
                self.learning += [name] * (name in FOLLOWED)
            elif name in ARTEFACTS:
                self._count(name, stretch, self._counts[name] - 1)
            else:
                self._follow(name, stretch, self._counts[name] - 1)

    @property
    def severity(self) -> float | None:
        return max(self.severities.values(), default=None)

    @property
    def withheld(self) -> dict[str, str]:
        """The measures that have begun to be withheld, each with a phrase that says so."""
        beyond = (name for name, severity in self._withheld.items() if severity >= 1)
        return {name: f"{FOLLOWED[name].noun} has been withheld" for name in beyond}

    @property
    def baseline_exams(self) -> int:
        """The size of the largest of the traces' baselines."""
        sound = ((self.stretches[name].series.sound[:count], count) for name, count in self._counts.items())
        return max((len(ewma.baseline_members(each, count - 1)) for each, count in sound), default=0)

    def is_beyond(self, known_changes: Mapping[str, float]) -> bool:
        """Whether one of these measures has moved a whole limit's width further than its known change."""
        return any(
            level.severity > 1 and abs(level.change) * (1 - 1 / level.severity) > known_changes[name]
            for name, level in self.levels.items()
            if name in known_changes
        )

    def has_recovered(self, measures: Iterable[str]) -> bool:
        """Whether these measures are well inside their limits, so that a marginal shift is one alert, not many."""
        known = [self.severities[name] for name in measures if name in self.severities]
        return bool(known) and max(known) < _RECOVERED_SEVERITY

    def is_blind_to(self, traces: Collection[Key], measure: str) -> bool:
        """Whether a shift that these traces saw is hidden from the measure's present trace."""
        return measure in self.stretches and self.stretches[measure].key not in traces

    def exams_since(self, onset: datetime, measure: str | None = None) -> int:
        """How many of the latest exams date from `onset` on: the chart's, or those on one measure's trace."""
        points = self.stretches[measure].points[: self._counts[measure]] if measure else self.exams
        return sum(point.acquired_at >= onset for point in points[-REACH:])

    def trend(self) -> list[float]:
        """The first measure's latest values, adjusted to the typical size."""
        if (name := next(iter(self.levels), DOSE)) == DOSE:
            return []
        series, model = self.stretches[name].series, self._models[name]
        residuals = series.residuals(model)[: self._counts[name]]
        adjusted = series.scale.back(model.typical_value + residuals[-_TREND_EXAMS:])
        return [float(f"{value:.4g}") for value in adjusted[np.isfinite(adjusted)]]

    def step(self, not_before: datetime) -> Step:
        """The likeliest lasting step among the recent exams, for a chart that is out of its limits."""
        worst = max(self.severities, key=self.severities.__getitem__)
        stretch, end = self.stretches[worst], self._counts[worst]
        points = stretch.points
        first = max(end - LOOKBACK, _unjudged(worst))
        while first < end - 1 and points[first].acquired_at < not_before:
            first += 1
        if worst == _RING:
            standardized = rings.recurrence(stretch.series, end - 1).odd * _CLEAR_Z
        elif worst in self.withheld or worst in ARTEFACTS:
            odd = stretch.series.values == 1 if worst in ARTEFACTS else np.isnan(stretch.series.values)
            standardized = (odd - odd[: ewma.MIN_BASELINE].mean()) * _CLEAR_Z
        else:
            standardized = stretch.series.standardized(self._models[worst])
        evidence = ewma.step_evidence(standardized[first:end])
        start = first + int(np.argmax(evidence))

        searched = [exam for exam in self.exams if order(exam) >= order(points[max(0, first - _NEAR_EXAMS)])]
        near = [(stretch.position_of(searched[each.position]), each.text) for each in changes_among(searched)]
        near = [(position, text) for position, text in near if position >= start - _NEAR_EXAMS]
        fitting = {position: evidence[position - first] for position, _ in near if position >= first}
        if fitting and max(fitting.values()) > evidence.max() - _SNAP_LOG_LIKELIHOOD:
            start = max(fitting, key=fitting.__getitem__)

        onset = points[start]
        judged = (self.stretches[name] for name in self.severities)
        traces = tuple(each.key for each in judged if each.position_of(onset) >= _unjudged(each.key.measure))
        changes = [text for _, text in near] + _stated_dose(stretch, range(start, end))
        return Step(onset.acquired_at, self._moved(onset, traces), changes, traces)

    def worsening(self, known: Step) -> Step:
        """A known step that has grown, as its last few exams show it."""
        unseen = {name: text for name, text in known.moved.items() if self.is_blind_to(known.traces, name)}
        moved = self._moved(self.exams[-_WORSENED_EXAMS], known.traces) | unseen
        changes = [change.text for change in changes_among(self.exams[-ewma.WINDOW :])]
        return Step(known.since, moved, list(dict.fromkeys(known.changes + changes)), known.traces)

    def _moved(self, onset: Point, traces: Collection[Key]) -> dict[str, str]:
        phrases = {}
        for name, level in self.levels.items():
            if (stretch := self.stretches[name]).key in traces:
                exams = range(stretch.position_of(onset), self._counts[name])
                if phrase := _phrase(stretch.series, self._models[name], exams, sure=level.severity >= 1):
                    phrases[name] = phrase
        if DOSE in phrases:
            phrases[DOSE] += self._unmoved_by_dose(onset, phrases)
        return phrases | self.withheld | self.recurring

    def _unmoved_by_dose(self, onset: Point, moved: Collection[str]) -> str:
        """The end of "dose rose 60% and d′ did not", or nothing if quality moved too or it is too soon to say."""
        name = next((each for each in dose.POWERS if each in self.levels), None)
        if name is None or name in moved:
            return ""
        given, quality = self.stretches[DOSE], self.stretches[name]
        residuals = given.series.residuals(self._models[DOSE])[given.position_of(onset) : self._counts[DOSE]]
        due = dose.POWERS[name] * float(np.nanmedian(residuals))
        exams = range(quality.position_of(onset), self._counts[name])
        if not dose.stayed(quality.series, self._models[name], exams, due):
            return ""
        return f" and {FOLLOWED[name].noun} did not{'' if dose.POWERS[name] > 0 else ' change'}"

    def _count(self, kind: str, stretch: Stretch, position: int) -> None:
        if kind == _RING:
            ring = rings.recurrence(stretch.series, position)
            # A chart that is still learning has no severity, unless a ring has raised an alert or may end one.
            if ring.severity >= 1 or position >= ewma.MIN_BASELINE or stretch.past.faults:
                self.severities[kind] = ring.severity
            if ring.severity >= 1:
                self.recurring[kind] = ring.phrase
            return
        excess = artefacts.recurrence(stretch.series, position)
        self.severities[kind] = excess.severity
        if excess.severity >= 1:
            self.recurring[kind] = artefacts.phrase(kind, excess)

    def _follow(self, name: str, stretch: Stretch, position: int) -> None:
        series, model = stretch.series, stretch.baseline(position)
        # An exam lacks a dose until its report arrives, which says nothing of the scanner.
        withheld = self._withheld[name] = withholding.severity(series, position) if name in FOLLOWED else 0
        smoothed, limit = stretch.average(position, model) if model else (np.nan, np.nan)
        if model and np.isfinite(smoothed):
            value, baseline = series.scale.back(model.typical_value + np.array([smoothed, 0])).tolist()
            self.levels[name] = Level(value, baseline, series.scale.change(smoothed), abs(smoothed) / limit)
            self.severities[name] = max(self.levels[name].severity, withheld)
            self._models[name] = model
        elif name == DOSE:
            return
        elif model or withheld >= 1:
            self.severities[name] = withheld
        elif np.isfinite(series.values[max(0, position + 1 - ewma.WINDOW) : position + 1]).any():
            self.learning.append(name)  # It has values now, but its baseline has too few.


def _unjudged(name: str) -> int:
    """How many exams of a trace only teach its baseline. A ring needs none."""
    return 0 if name == _RING else ewma.MIN_BASELINE


def _stated_dose(stretch: Stretch, exams: range) -> list[str]:
    series = stretch.stated_dose()
    model = series.baseline(exams[-1])
    phrase = model and _phrase(series, model, exams, sure=False)
    return [f"{phrase} at equal patient size"] if phrase else []


def _phrase(series: ewma.Series, model: SizeModel, exams: range, *, sure: bool) -> str | None:
    """How far the exams at these positions lie from the baseline, if that is clear."""
    residuals = series.residuals(model)[exams.start : exams.stop]
    residuals = residuals[np.isfinite(residuals)]
    if len(residuals) == 0:
        return None
    z = series.standardized(model)[exams.start : exams.stop].sum() / np.sqrt(len(residuals))
    shift = float(np.median(residuals))
    clear = abs(z) >= _CLEAR_Z and abs(shift) >= series.scale.least_shift
    return series.scale.phrase(shift) if sure or clear else None
