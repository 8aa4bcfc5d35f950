"""What an entry of the catalogue says: a measure's unit, its methods, its range and the scale of its chart."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from reconiq.errors import Unmeasurable
from reconiq.report import Anatomy, Measure, Task
from reconiq.volume import Modality


class Unit(NamedTuple):
    """`symbol` is shown beside a value. `ucum` and `name` are its code and meaning in DICOM."""

    symbol: str
    ucum: str
    name: str


NO_UNIT = Unit("", "1", "no units")
HOUNSFIELD = Unit("HU", "[hnsf'U]", "Hounsfield unit")
MILLIMETRE = Unit("mm", "mm", "mm")
PERCENT = Unit("%", "%", "percent")
PER_MILLIMETRE = Unit("/mm", "/mm", "/mm")


class Better(StrEnum):
    HIGHER = "higher"
    LOWER = "lower"
    NEITHER = "neither"


@dataclass(frozen=True)
class Method:
    """How a measure is taken in one modality.

    function: its place, as "module:name". It is given the `Scan`, and then the model if there is a
        `bundle`. It returns a `Finding`, or raises `Unmeasurable` with the reason.
    version: goes up with every change that moves the measure's values, so that the control charts do
        not take the change for scanner drift.
    family: the model family whose service takes it, from `reconiq.families`.
    needs: what a series must have, in words for the manual.
    bundle: the model bundle that it uses. Its version is then part of the measure's own.
    phantoms_only: a patient's report does not mention the measure at all.
    patients_only: a phantom's report does not mention it.
    if_present: it is of a part that only some phantoms have. If its function raises `Absent`, the report does
        not mention it.
    arguments: these are given to the function last, so that one function may serve several measures.
    """

    function: str
    version: int
    family: str
    needs: str
    bundle: str | None = None
    phantoms_only: bool = False
    patients_only: bool = False
    if_present: bool = False
    arguments: tuple[str, ...] = ()

    def applies_to(self, anatomy: Anatomy | None) -> bool:
        return not (self.patients_only if anatomy is Anatomy.PHANTOM else self.phantoms_only)


@dataclass(frozen=True)
class DriftScale:
    """The scale on which a measure scatters evenly between exams, for its control chart.

    noun: what an alert calls it, as in "noise rose 48%".
    logarithmic: whether a change is a share of the value, rather than a difference.
    least_sd: the scatter is taken to be at least this, so that a phantom's trivial shifts raise no alert.
    pixel_power, thickness_power: in MR, the measure goes as these powers of the acquired pixel's side and of the
        slice thickness. The chart allows for that.
    unit: follows a difference in an alert, as in "ghosting rose 1.20 points".
    smoothing: the running average's λ. An exam weighs 1 − λ times as much as the next one.
    fall_tail, rise_tail: the tails of Student's t beyond the lower and the upper limit, for each exam.
    """

    noun: str
    logarithmic: bool
    least_sd: float
    pixel_power: float = 0
    thickness_power: float = 0
    unit: str = ""
    smoothing: float = 0.1
    fall_tail: float = 1e-4
    rise_tail: float = 1e-4


@dataclass(frozen=True)
class Range:
    """The values that a measure can physically take, in its unit.

    grows_with_task: `high` is for the default lesion, and rises with a lesion's contrast and area.
    """

    low: float = -math.inf
    high: float = math.inf
    grows_with_task: bool = False

    def confined(self, measure: Measure, task: Task) -> Measure:
        """The measure with its interval cut to this range. A value outside the range raises `Unmeasurable`."""
        high, usual = self.high, Task()
        if self.grows_with_task:
            high *= (
                abs(task.contrast_hu / usual.contrast_hu) * max(1, task.diameter_mm / usual.diameter_mm) ** 2
            )
        if not self.low <= measure.value <= high:
            raise Unmeasurable(
                f"the estimate is outside the physical range of {self.low:g} to {high:g}, "
                "so the images are not an ordinary reconstruction"
            )
        return Measure(measure.value, max(measure.low, self.low), min(measure.high, high))


@dataclass(frozen=True)
class Definition:
    """One measure. Its `name` is its key in JSON, CSV, gRPC and the database, and never changes.

    methods: the modalities that it applies to, and how it is taken in each.
    digits: the decimal places that are shown to people.
    drift: None for a measure that is stored but not charted.
    uses_task: whether its value depends on the `Task`, which is then shown beside it.
    finds_contrast: whether it finds a contrast for the task's size, so that only the size is shown.
    in_brief: whether it has a column in `reconiq results`, where the width is scarce.
    is_insert: whether it is of one of a phantom's inserts. These are many and rare, so they share a column in CSV,
        and a menu offers only those that have been seen.
    dicom_concept: the code value, scheme and meaning that the DICOM standard has for it, if any.
    physical_range: scoring withholds a value outside it, and cuts each interval to it.
    """

    name: str
    label: str
    meaning: str
    methods: Mapping[Modality, Method] = field(default_factory=dict)
    unit: Unit = NO_UNIT
    digits: int = 3
    better: Better = Better.NEITHER
    drift: DriftScale | None = None
    uses_task: bool = False
    finds_contrast: bool = False
    in_brief: bool = True
    is_insert: bool = False
    dicom_concept: tuple[str, str, str] | None = None
    physical_range: Range = Range()
