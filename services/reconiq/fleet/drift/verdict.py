"""What a chart's latest exams say of it: where each measure stands and, if one has moved, since when."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from reconiq.fleet.drift import ewma
from reconiq.fleet.drift.points import Stretch, changes_among
from reconiq.fleet.drift.scales import FOLLOWED
from reconiq.fleet.drift.size_model import SizeModel

LOOKBACK = 60  # exams searched for the onset of a shift
_RECOVERED_SEVERITY = 0.25
_TREND_EXAMS = 30
_WORSENED_EXAMS = 5
_NEAR_EXAMS = 10  # a header change this close to the onset is named with it
_SNAP_LOG_LIKELIHOOD = 3.0  # and becomes the onset, unless it fits worse than the best by this much
_CLEAR_Z = 3.0  # a measure still within its limits is named if it moved by this many standard errors


@dataclass(frozen=True)
class Level:
    """A measure's smoothed `value` and its `baseline`, both at the chart's typical patient size.

    change: a share, or for `perceptual` a difference. severity: 1 at the control limit.
    """

    value: float
    baseline: float
    change: float
    severity: float


@dataclass(frozen=True)
class Shift:
    since: datetime
    moved: dict[str, str]  # a measure's name to its phrase
    changes: list[str]


class Verdict:
    def __init__(self, stretch: Stretch) -> None:
        self._stretch = stretch
        self._last = len(stretch.points) - 1
        self._fitted: dict[str, tuple[ewma.Series, SizeModel]] = {}
        self.levels: dict[str, Level] = {}
        if self._last >= ewma.MIN_BASELINE:
            for name in FOLLOWED:
                self._follow(name)

    @property
    def severity(self) -> float | None:
        return max((level.severity for level in self.levels.values()), default=None)

    @property
    def baseline_exams(self) -> int:
        return len(ewma.baseline_members(self._stretch.sound, self._last))

    def has_recovered(self, measures: Iterable[str]) -> bool:
        """Whether these are well inside their limits, so that a marginal shift is one alert, not many."""
        levels = [self.levels[name] for name in measures if name in self.levels]
        return bool(levels) and all(level.severity < _RECOVERED_SEVERITY for level in levels)

    def is_beyond(self, known_changes: Mapping[str, float]) -> bool:
        """Whether a measure has moved a whole limit's width further than this."""
        return any(
            level.severity > 1 and abs(level.change) * (1 - 1 / level.severity) > known_changes.get(name, 0)
            for name, level in self.levels.items()
        )

    def trend(self) -> list[float]:
        """The first measure's latest values, adjusted to the typical size."""
        if not self.levels:
            return []
        series, model = self._fitted[next(iter(self.levels))]
        adjusted = series.scale.back(model.typical_value + series.residuals(model)[-_TREND_EXAMS:])
        return [float(f"{value:.4g}") for value in adjusted[np.isfinite(adjusted)]]

    def shift(self, not_before: datetime | None = None) -> Shift:
        """The likeliest lasting step among the recent exams, for a chart that is out of its limits."""
        points = self._stretch.points
        first = max(self._stretch.recent.start, ewma.MIN_BASELINE)
        while not_before and first < self._last and points[first].acquired_at < not_before:
            first += 1
        series, model = self._fitted[max(self.levels, key=lambda name: self.levels[name].severity)]
        evidence = ewma.step_evidence(series.standardized(model)[first:])
        start = first + int(np.argmax(evidence))

        searched = max(0, first - _NEAR_EXAMS)
        near = [(searched + change.position, change.text) for change in changes_among(points[searched:])]
        near = [(position, text) for position, text in near if position >= start - _NEAR_EXAMS]
        fitting = {position: evidence[position - first] for position, _ in near if position >= first}
        if fitting and max(fitting.values()) > evidence.max() - _SNAP_LOG_LIKELIHOOD:
            start = max(fitting, key=fitting.__getitem__)

        changes = [text for _, text in near] + self._stated_dose(start)
        return Shift(points[start].acquired_at, self._moved(start), changes)

    def worsening(self, known: Shift) -> Shift:
        """A known shift that has grown, as its last few exams show it."""
        start = self._last + 1 - _WORSENED_EXAMS
        changes = [change.text for change in changes_among(self._stretch.points[-ewma.WINDOW :])]
        return Shift(known.since, self._moved(start), list(dict.fromkeys(known.changes + changes)))

    def _moved(self, start: int) -> dict[str, str]:
        return {
            name: phrase
            for name, level in self.levels.items()
            if (phrase := _step(*self._fitted[name], start, sure=level.severity >= 1))
        }

    def _follow(self, name: str) -> None:
        series = self._stretch.series(name)
        if model := series.baseline(self._last):
            [smoothed], [limit] = ewma.smooth(series, model, range(self._last, self._last + 1))
            if np.isfinite(smoothed):
                value, baseline = series.scale.back(model.typical_value + np.array([smoothed, 0])).tolist()
                severity = float(abs(smoothed) / limit)
                self.levels[name] = Level(value, baseline, series.scale.change(float(smoothed)), severity)
                self._fitted[name] = series, model

    def _stated_dose(self, start: int) -> list[str]:
        series = self._stretch.series("ctdivol_mgy")
        model = series.baseline(self._last)
        phrase = model and _step(series, model, start, sure=False)
        return [f"{phrase} at equal patient size"] if phrase else []


def _step(series: ewma.Series, model: SizeModel, start: int, *, sure: bool) -> str | None:
    """How far the exams from `start` on lie from the baseline, if that is clear."""
    residuals = series.residuals(model)[start:]
    residuals = residuals[np.isfinite(residuals)]
    if len(residuals) == 0:
        return None
    z = series.standardized(model)[start:].sum() / np.sqrt(len(residuals))
    return series.scale.phrase(float(np.median(residuals))) if sure or abs(z) >= _CLEAR_Z else None
