"""An EWMA of size-adjusted values against a baseline that is still being learned.

The average looks back over a bounded window that never overlaps the baseline, so it carries no state:
a point's verdict depends on the chart's first exams and its latest ones, whatever order they came in.
Its limit allows for the baseline's own error, which is large while there are few exams, or none of
this size.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy.special import stdtrit

from reconiq.fleet.drift.scales import Scale
from reconiq.fleet.drift.size_model import CLIP_SD, SizeModel
from reconiq.volume import FloatArray, Mask

MIN_BASELINE = 20
MAX_BASELINE = 200
BASELINE_REACH = 300  # the baseline is drawn from this many first exams, skipping those under an alert
WINDOW = 30
SMOOTHING = 0.1
FALSE_ALARM_TAIL = 1e-4  # for each exam, measure and direction
_FEWEST_VALUES = 15
_GROWTH_STEP = 10
_RECENTRINGS = 30
_GROSS_RUN = 4


@dataclass(frozen=True)
class Series:
    """One measure of a chart's exams since its baseline began, in order. NaN is absent.

    sound: the exams that the baseline may take.
    """

    scale: Scale
    values: FloatArray  # on the scale
    diameters_mm: FloatArray
    sound: Mask

    def baseline(self, position: int) -> SizeModel | None:
        """What the exam at `position` is held against."""
        members = baseline_members(self.sound, position)
        return SizeModel.fit(
            self.diameters_mm[members],
            self.values[members],
            least_sd=self.scale.least_sd,
            fewest=_FEWEST_VALUES,
        )

    def residuals(self, model: SizeModel) -> FloatArray:
        return self.values - model.expected(self.diameters_mm)

    def standardized(self, model: SizeModel) -> FloatArray:
        """Residuals in units of their own SD, clipped; 0 where absent."""
        spread = np.sqrt(model.sd**2 + model.variance(model.design(self.diameters_mm)))
        return np.nan_to_num(np.clip(self.residuals(model) / spread, -CLIP_SD, CLIP_SD))


def baseline_end(position: int) -> int:
    """The baseline lags, so that a shift is caught before it is learned."""
    exams = position + 1
    lag = exams // 3 if exams <= BASELINE_REACH else WINDOW
    lagged = (exams - lag) // _GROWTH_STEP * _GROWTH_STEP
    return min(max(lagged, MIN_BASELINE), BASELINE_REACH)


def baseline_members(sound: Mask, position: int) -> np.ndarray:
    return np.flatnonzero(sound[: baseline_end(position)])[:MAX_BASELINE]


def epochs(positions: range) -> Iterator[range]:
    """The positions, in runs that share a baseline."""
    for _, run in groupby(positions, baseline_end):
        first, *rest = run
        yield range(first, first + 1 + len(rest))


def smooth(series: Series, model: SizeModel, epoch: range) -> tuple[FloatArray, FloatArray]:
    """The average residual at each position, and the limit on its size. NaN inside the first baseline."""
    design = np.nan_to_num(model.design(series.diameters_mm))
    inflation = 1 + model.variance(design) / model.sd**2
    residuals = series.residuals(model)
    bound = CLIP_SD * model.sd * np.sqrt(inflation)

    ages = np.arange(WINDOW)
    window = np.array(epoch)[:, None] - ages
    present = window >= baseline_end(epoch.start)
    window[~present] = 0
    present &= np.isfinite(residuals[window])
    # Patients of a size that the baseline hardly knows say little about the scanner.
    weights = present * (1 - SMOOTHING) ** ages / inflation[window] ** 2
    weights /= np.where(present.any(axis=1), weights.sum(axis=1), np.nan)[:, None]

    variance = model.sd**2 * np.sum(weights**2, axis=1)
    variance += model.variance(np.einsum("pw,pwc->pc", weights, design[window]))
    limit = -stdtrit(model.degrees_of_freedom, FALSE_ALARM_TAIL) * np.sqrt(variance)

    def mean_about(centre: FloatArray) -> FloatArray:
        offsets = np.clip(residuals[window] - centre[:, None], -bound[window], bound[window])
        return centre + np.sum(weights * np.nan_to_num(offsets), axis=1)

    smoothed = mean_about(np.zeros(len(epoch)))
    # Clipping keeps a few odd patients from raising an alert, but would understate a real shift.
    beyond = np.abs(smoothed) >= limit
    for _ in range(_RECENTRINGS if beyond.any() else 0):
        smoothed = np.where(beyond, mean_about(smoothed), smoothed)
    # Several in a row that are clipped on one side are not odd patients, and count in full at once.
    sides = np.where(present & (np.abs(residuals) > bound)[window], np.sign(residuals[window]), 0)
    gross = np.abs(sides[:, :_GROSS_RUN].sum(axis=1)) == _GROSS_RUN
    unclipped = np.sum(weights * np.nan_to_num(residuals[window]), axis=1)
    return np.where(gross & ~beyond, unclipped, smoothed), limit


def step_evidence(standardized: FloatArray) -> FloatArray:
    """For each position, the log-likelihood ratio of a step that begins there and lasts to the end."""
    sums = np.cumsum(standardized[::-1])
    return (sums**2 / np.arange(1, len(sums) + 1) / 2)[::-1]
