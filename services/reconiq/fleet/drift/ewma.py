"""The exponentially weighted moving average (EWMA) of a control chart, and its control limit.

The average is taken of residuals: each exam's value less what the baseline expects for a patient of that size. It
looks back over a bounded window that never overlaps the baseline, so no running state is stored. An exam's verdict
depends only on the chart's first exams and its latest ones, whatever order they arrived in.

The limit includes the baseline's own error, which is large while the baseline has few exams, or none of this
patient size. A "position" is an exam's index in order of acquisition. docs/methods/drift.md gives the method.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy.special import stdtrit

from reconiq.fleet.drift.scales import Scale
from reconiq.fleet.drift.size_model import CLIP_SD, SizeModel
from reconiq.volume import FloatArray, Mask

# These constants are our own choices, and come from no standard. benchmarks/drift.py measures the delay and the
# rate of false alarms that they give on synthetic chests.
MIN_BASELINE = 20  # exams in the first baseline, which are not themselves judged
MAX_BASELINE = 200  # exams in a full baseline
BASELINE_REACH = 300  # the baseline is drawn from this many first exams, skipping those under an alert
WINDOW = 30  # exams that the average looks back over
_FEWEST_VALUES = 15  # a baseline with fewer known values is not fitted
_GROWTH_STEP = 10  # the baseline grows by this many exams at a time
_RECENTRINGS = 30  # iterations that move the centre of clipping to an average that is beyond its limit
_GROSS_RUN = 4  # this many residuals in a row, clipped on one side, are a gross shift
_CLEAR_STEP_Z = 4.5  # standard errors between two levels; chance alone very rarely gives as much in 100 exams


@dataclass(frozen=True)
class Series:
    """One measure of a chart's exams since its baseline began. Each array has one entry an exam, in order.

    values: the measure on `scale`, which may be logarithmic, or NaN where it was not taken.
    diameters_mm: each patient's water-equivalent diameter, or NaN where it is not known.
    sound: true for the exams that the baseline may learn from.
    oldest: the position of the oldest exam that each exam's average may take in, which a repair moves up.
    """

    scale: Scale
    values: FloatArray
    diameters_mm: FloatArray
    sound: Mask
    oldest: np.ndarray | None = None

    def baseline(self, position: int) -> SizeModel | None:
        """The size model that the exam at `position` is judged against, or None if too few values are known."""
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
        """Each exam's residual in units of its own SD, clipped at `CLIP_SD`. A missing value gives 0."""
        spread = np.sqrt(model.sd**2 + model.variance(model.design(self.diameters_mm)))
        return np.nan_to_num(np.clip(self.residuals(model) / spread, -CLIP_SD, CLIP_SD))


def baseline_end(position: int) -> int:
    """How many of the first exams the baseline may draw on when the exam at `position` is judged.

    The baseline lags behind the latest exam, so that a shift is caught before it is learned.
    """
    exams = position + 1
    lag = exams // 3 if exams <= BASELINE_REACH else WINDOW
    lagged = (exams - lag) // _GROWTH_STEP * _GROWTH_STEP
    return min(max(lagged, MIN_BASELINE), BASELINE_REACH)


def baseline_members(sound: Mask, position: int) -> np.ndarray:
    """The positions of the exams that make up the baseline for the exam at `position`."""
    return np.flatnonzero(sound[: baseline_end(position)])[:MAX_BASELINE]


def epochs(positions: range) -> Iterator[range]:
    """Split the positions into runs that share a baseline, so that each baseline is fitted only once."""
    for _, run in groupby(positions, baseline_end):
        first, *rest = run
        yield range(first, first + 1 + len(rest))


def limits_sd(scale: Scale, model: SizeModel) -> tuple[float, float]:
    """How many of the average's standard errors lie between the baseline and its lower and upper limits."""
    below, above = -stdtrit(model.degrees_of_freedom, [scale.fall_tail, scale.rise_tail])
    return below, above


def smooth(series: Series, model: SizeModel, epoch: range) -> tuple[FloatArray, FloatArray]:
    """The EWMA of the residuals at each position of `epoch`, and the distance to the control limit on its side.

    Both arrays have one entry a position, in the units of `series.scale`. They are NaN where the window holds no
    value, as it does inside the first baseline.
    """
    design = np.nan_to_num(model.design(series.diameters_mm))
    inflation = 1 + model.variance(design) / model.sd**2
    residuals = series.residuals(model)
    bound = CLIP_SD * model.sd * np.sqrt(inflation)

    ages = np.arange(WINDOW)
    window = np.array(epoch)[:, None] - ages  # (position, age): the exams that each average takes in
    present = window >= baseline_end(epoch.start)
    if series.oldest is not None:
        present &= window >= series.oldest[epoch.start : epoch.stop, None]
    window[~present] = 0
    present &= np.isfinite(residuals[window])
    # A patient whose size is rare in the baseline says little about the scanner, and so gets little weight.
    weights = present * (1 - series.scale.smoothing) ** ages / inflation[window] ** 2
    weights /= np.where(present.any(axis=1), weights.sum(axis=1), np.nan)[:, None]

    variance = model.sd**2 * np.sum(weights**2, axis=1)
    variance += model.variance(np.einsum("pw,pwc->pc", weights, design[window]))
    below, above = limits_sd(series.scale, model)

    def limit_for(average: FloatArray) -> FloatArray:
        return np.where(average < 0, below, above) * np.sqrt(variance)

    def mean_about(centre: FloatArray) -> FloatArray:
        offsets = np.clip(residuals[window] - centre[:, None], -bound[window], bound[window])
        return centre + np.sum(weights * np.nan_to_num(offsets), axis=1)

    smoothed = mean_about(np.zeros(len(epoch)))
    # Clipping keeps a few odd patients from raising an alert, but would understate a real shift.
    # So an average that is beyond its limit is taken again, with the residuals clipped about that average.
    beyond = np.abs(smoothed) >= limit_for(smoothed)
    for _ in range(_RECENTRINGS if beyond.any() else 0):
        smoothed = np.where(beyond, mean_about(smoothed), smoothed)
    # Several residuals in a row that are clipped on one side are a shift, not odd patients, so they count in full.
    sides = np.where(present & (np.abs(residuals) > bound)[window], np.sign(residuals[window]), 0)
    gross = np.abs(sides[:, :_GROSS_RUN].sum(axis=1)) == _GROSS_RUN
    unclipped = np.sum(weights * np.nan_to_num(residuals[window]), axis=1)
    smoothed = np.where(gross & ~beyond, unclipped, smoothed)
    return smoothed, np.maximum(limit_for(smoothed), series.scale.least_shift)


def step_evidence(standardized: FloatArray) -> FloatArray:
    """For each position, the log-likelihood ratio of a step that begins there and lasts to the end."""
    sums = np.cumsum(standardized[::-1])
    return (sums**2 / np.arange(1, len(sums) + 1) / 2)[::-1]


def last_step(residuals_sd: FloatArray) -> int:
    """The position at which the last of several steady levels begins, or 0 if there is only one.

    `residuals_sd` are in units of their scatter, with NaN where absent. They are split again and again
    where the means on either side differ most (binary segmentation), with two or more on each side.
    """
    known = np.flatnonzero(np.isfinite(residuals_sd))
    if (count := len(known)) < 4:
        return 0
    before = np.arange(2, count - 1)
    sums = np.cumsum(residuals_sd[known] - residuals_sd[known].mean())[before - 1]
    z = np.abs(sums) / np.sqrt(before * (count - before) / count)
    if z.max() < _CLEAR_STEP_Z:
        return 0
    start = int(known[before[z.argmax()]])
    return start + last_step(residuals_sd[start:])
