"""What is usual on a chart for a patient of one size, and whether a single exam lies far from that."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

import numpy as np
from scipy.special import stdtrit

from reconiq.fleet.drift import ewma
from reconiq.fleet.drift.points import Point, column
from reconiq.fleet.drift.scales import CHARTED, DOSE
from reconiq.fleet.drift.size_model import SizeModel
from reconiq.fleet.drift.traces import Stretch

# These constants are our own choices. benchmarks/dose_watch.py measures what they give.
FEWEST_EXAMS = 8  # before the first baseline, an exam is set against those before it, if there are this many
_FAR_TAIL = 1e-6  # of Student's t
_GROSS_RATIO, _GROSS_TAIL = (
    4.0,
    1e-2,
)  # a ratio that no patient explains needs less evidence, and no full baseline
# An exam is not far if this share of the baseline, and two exams at least, came within this ratio of it. A protocol
# may have a second setting, such as a higher voltage, that the robust fit leaves out.
_KNOWN_SHARE, _KNOWN_RATIO = 0.02, 1.3
_UNSIZED_RATIO = 2.0  # an exam whose size is unknown must be this far beyond every exam of the baseline
_LATEST_EXAMS = 3  # these give the present level of a chart that has shifted

_FAR_RATIOS = {
    DOSE: (1.8, 2.5),
    "dprime": (2.2, math.inf),
    "noise_hu": (math.inf, 2.2),
    "snr": (2.2, math.inf),
}
"""How many times below and above the usual an exam must be to be far, however steady its chart.

Operators often double the dose for a difficult patient, and seldom halve it. Better quality is never far.
"""


@dataclass(frozen=True)
class Usual:
    """An exam's `value` beside what its chart expects for a patient of its size, in the measure's own unit.

    low, high: 95% of such exams lie between these.
    exams: how many the expectation was learned from.
    far: it is so far out, in a direction that matters, that the one exam deserves a look.
    """

    name: str
    value: float
    expected: float
    low: float
    high: float
    exams: int
    far: bool

    @property
    def unusual(self) -> bool:
        return not self.low <= self.value <= self.high

    @property
    def text(self) -> str:
        scale = CHARTED[self.name]
        if scale.logarithmic:
            return f"{scale.noun} is {times(self.value / self.expected)} the usual"
        gap = self.value - self.expected
        return f"{scale.noun} is {abs(gap):.2f} {'above' if gap > 0 else 'below'} the usual"


def times(ratio: float) -> str:
    return f"{ratio:.1f} times" if ratio >= 1.5 else f"{ratio:.0%} of"


def usual(stretch: Stretch, point: Point, position: int) -> Usual | None:
    """Set a point, which has a value of this trace's measure, against the exams before `position`."""
    series, diameter_mm = stretch.series, column([point], "diameter_mm")
    value = float(stretch.on_scale([point])[0])
    members = ewma.baseline_members(series.sound[:position], position)
    if math.isnan(value) or len(members) < FEWEST_EXAMS:
        return None
    sizes = series.diameters_mm[members] if point.diameter_mm else np.full(len(members), np.nan)
    model = stretch.baseline(position) if position >= ewma.MIN_BASELINE and point.diameter_mm else None
    model = model or SizeModel.fit(
        sizes, series.values[members], least_sd=series.scale.least_sd, fewest=FEWEST_EXAMS
    )
    if model is None:
        return None
    residual = value - float(model.expected(diameter_mm)[0])
    spread = math.sqrt(model.sd**2 + model.variance(model.design(diameter_mm))[0])
    reach, far_t, gross_t = -spread * stdtrit(model.degrees_of_freedom, [0.025, _FAR_TAIL, _GROSS_TAIL])
    others = series.values[members] - model.expected(sizes)
    others = others[np.isfinite(others)]
    alike = np.sum(others * np.sign(residual) > abs(residual) - math.log(_KNOWN_RATIO))
    least = math.log(_FAR_RATIOS.get(stretch.key.measure, (math.inf, math.inf))[residual > 0])
    is_clear = position >= ewma.MIN_BASELINE and abs(residual) >= far_t
    is_gross = abs(residual) >= max(gross_t, math.log(_GROSS_RATIO))
    far = abs(residual) >= least and (is_clear or is_gross) and alike < max(2, _KNOWN_SHARE * len(others))
    if not point.diameter_mm and np.isfinite(series.diameters_mm[members]).any():
        # The size of a patient who overflows the field of view is not measured, and may explain a great deal.
        far = far and abs(residual) >= np.max(others * np.sign(residual)) + math.log(_UNSIZED_RATIO)
    # Working back from the exam's own value gives the expectation for its own voxel size.
    centre = series.scale.forward(column([point], "value")) - residual
    expected, low, high = series.scale.back(centre + np.array([0, -reach, reach])).tolist()
    return Usual(stretch.key.measure, point.value, expected, low, high, len(others), bool(far))


def far_out(stretches: Iterable[Stretch], exam: Point, *, shifted: bool) -> dict[str, list[float]] | None:
    """The value and the expectation of each measure in which a plotted exam is far from its chart.

    While the chart is `shifted`, its alert speaks for the exams at the new level, and only one far from both counts.
    """
    found = {}
    for stretch in (each for each in stretches if each.key.measure in _FAR_RATIOS):
        position = stretch.count_to(exam) - 1
        if position < 0 or stretch.points[position].result_id != exam.result_id:
            continue
        one = usual(stretch, stretch.points[position], position)
        if one and one.far and not (shifted and _is_at_present_level(stretch, position, one)):
            found[one.name] = [one.value, float(f"{one.expected:.6g}")]
    return found or None


def _is_at_present_level(stretch: Stretch, position: int, one: Usual) -> bool:
    before = (usual(stretch, stretch.points[each], each) for each in range(position)[-_LATEST_EXAMS:])
    levels = [math.log(each.value / each.expected) for each in before if each]
    return bool(levels) and abs(math.log(one.value / one.expected) - median(levels)) < math.log(
        min(_FAR_RATIOS[one.name])
    )
