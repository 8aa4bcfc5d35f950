"""The catalogue of measures: what each is called, how it is taken, and how its drift is charted.

Scoring, every output, the database, the control charts and the manual's table all read this module.
A new measure needs a function that returns a `Finding`, and an entry in `CATALOGUE`.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, TypeVar

from reconiq.errors import Unmeasurable
from reconiq.report import Anatomy, ArtefactKind, Measure, Report, Task
from reconiq.volume import Modality

T = TypeVar("T")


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
    """

    function: str
    version: int
    family: str
    needs: str
    bundle: str | None = None
    phantoms_only: bool = False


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
    dicom_concept: tuple[str, str, str] | None = None
    physical_range: Range = Range()


_AUC_RANGE = Range(0, 1)
_SKIN_EDGE = "axial slices and a skin edge"
_LESION = "axial slices, a skin edge and a slice thickness"
_LUNG = "axial slices, a skin edge, a slice thickness and lung"

# The bundle and the version of the method for each modality. Version 2 for MR ignores a speckled background.
_PERCEPTUAL = ((Modality.CT, "perceptual-ct", 1), (Modality.MR, "perceptual-mr", 2))


def _threshold(function: str, needs: str) -> Method:
    return Method(f"reconiq.measures.thresholds.{function}", 1, "detectability", needs, "detectability")


# Reports, tables and charts list the measures in this order. Each `least_sd` was chosen while looking at
# the synthetic chests of benchmarks/drift.py.
CATALOGUE = [
    Definition(
        "dprime",
        "d′",
        "Detectability of a faint lesion against the noise",
        {Modality.CT: Method("reconiq.measures.ct.findings:dprime", 2, "detectability", _LESION)},
        digits=2,
        better=Better.HIGHER,
        drift=DriftScale("d′", logarithmic=True, least_sd=0.02),
        uses_task=True,
        # An ordinary scan with 17 HU of noise gives about 2, so noise from rounding alone would give about 120.
        physical_range=Range(0, 200, grows_with_task=True),
    ),
    Definition(
        "contrast_kept",
        "Contrast kept",
        "Share of the faint lesion's contrast that the reconstruction leaves",
        {
            Modality.CT: Method(
                "reconiq.measures.ct.findings:contrast_kept",
                1,
                "detectability",
                "axial slices, a slice thickness and a conventional reference from the same exposure",
            )
        },
        digits=2,
        better=Better.HIGHER,
        uses_task=True,
        in_brief=False,
        physical_range=Range(0, 10),  # A sharpening kernel gives more than 1.
    ),
    Definition(
        "threshold_hu",
        "Threshold",
        "Contrast that a dark lesion in soft tissue needs, to be seen by the learned observer",
        {Modality.CT: _threshold("ct:threshold_hu", "d′, and even soft tissue")},
        unit=HOUNSFIELD,
        digits=1,
        better=Better.LOWER,
        drift=DriftScale("the lesion threshold", logarithmic=True, least_sd=0.05),
        uses_task=True,
        finds_contrast=True,
        physical_range=Range(0.1, 1000),
    ),
    Definition(
        "lung_threshold_hu",
        "Lung threshold",
        "Peak contrast that the round nodule needs, to be seen by the learned observer",
        {Modality.CT: _threshold("ct:lung_threshold_hu", "d′, and lung")},
        unit=HOUNSFIELD,
        digits=0,
        better=Better.LOWER,
        drift=DriftScale("the lung threshold", logarithmic=True, least_sd=0.05),
        in_brief=False,
        physical_range=Range(0.1, 1000),
    ),
    Definition(
        "threshold_percent",
        "MR threshold",
        "Share of the local signal that a dark lesion must lack, to be seen by the learned observer",
        {Modality.MR: _threshold("mr:threshold_percent", "SNR, a resolution, and no learned reconstruction")},
        unit=PERCENT,
        digits=1,
        better=Better.LOWER,
        drift=DriftScale("the lesion threshold", logarithmic=True, least_sd=0.05),
        uses_task=True,
        finds_contrast=True,
        in_brief=False,
        physical_range=Range(0.01, 100),
    ),
    Definition(
        "auc_ske",
        "AUC, round nodule",
        "Learned observer in this scan's lung, where 0.5 is chance",
        {Modality.CT: Method("reconiq.measures.ct.aucs:auc_ske", 2, "detectability", _LUNG, "detectability")},
        better=Better.HIGHER,
        physical_range=_AUC_RANGE,
    ),
    Definition(
        "auc_sks",
        "AUC, elliptical nodule",
        "Learned observer, with the nodule's angle unknown",
        {Modality.CT: Method("reconiq.measures.ct.aucs:auc_sks", 2, "detectability", _LUNG, "detectability")},
        better=Better.HIGHER,
        in_brief=False,
        physical_range=_AUC_RANGE,
    ),
    Definition(
        "auc_hotelling",
        "AUC, Hotelling",
        "Linear observer on the round nodule",
        {Modality.CT: Method("reconiq.measures.ct.aucs:auc_hotelling", 2, "detectability", _LUNG)},
        better=Better.HIGHER,
        in_brief=False,
        physical_range=_AUC_RANGE,
    ),
    Definition(
        "noise_hu",
        "Noise",
        "Standard deviation in uniform tissue",
        {
            Modality.CT: Method(
                "reconiq.measures.ct.reformats:noise_in_any_plane",
                2,
                "detectability",
                "even soft tissue, in any plane",
            )
        },
        unit=HOUNSFIELD,
        digits=1,
        better=Better.LOWER,
        drift=DriftScale("noise", logarithmic=True, least_sd=0.02),
        # Rounding to whole HU alone gives 0.29 HU, and noise of 1,000 HU would hide the patient in the air.
        physical_range=Range(0.25, 1000),
    ),
    Definition(
        "snr",
        "SNR",
        "Median of local signal over local noise in the tissue",
        {
            Modality.MR: Method(
                "reconiq.measures.mr.snr:snr", 1, "detectability", "some even tissue, in any plane"
            )
        },
        digits=1,
        better=Better.HIGHER,
        # Patients differ by half as much as a failing coil moves SNR, and a fault lowers it. So falls get most of
        # a chart's allowance of false alarms. These settings were chosen on the spines of benchmarks/mr_drift.py.
        drift=DriftScale(
            "SNR",
            logarithmic=True,
            least_sd=0.03,
            pixel_power=2,
            thickness_power=1,
            smoothing=0.2,
            fall_tail=1e-3,
        ),
        # A magnitude image of noise alone gives 1.9, and the best real phantom scans give under 1,000.
        physical_range=Range(2, 5000),
    ),
    Definition(
        "f50_per_mm",
        "Resolution f50",
        "Frequency at which the MTF falls to half",
        {
            Modality.CT: Method(
                "reconiq.measures.ct.skin_findings:f50_per_mm", 2, "detectability", _SKIN_EDGE
            ),
            Modality.MR: Method(
                "reconiq.measures.mr.resolution:f50_per_mm", 1, "detectability", "tissue and a pixel spacing"
            ),
        },
        unit=PER_MILLIMETRE,
        better=Better.HIGHER,
        drift=DriftScale("resolution", logarithmic=True, least_sd=0.03, pixel_power=-1),
        physical_range=Range(
            0.02, 10
        ),  # The upper end is the Nyquist frequency of the smallest pixel allowed.
        in_brief=False,
    ),
    Definition(
        "diameter_mm",
        "Diameter",
        "Water-equivalent size of the patient",
        {
            Modality.CT: Method(
                "reconiq.measures.ct.skin_findings:diameter_mm",
                1,
                "detectability",
                "axial slices with most of the body in view",
            )
        },
        unit=MILLIMETRE,
        digits=0,
        in_brief=False,
        dicom_concept=("113980", "DCM", "Water Equivalent Diameter"),
        physical_range=Range(5, 1000),  # No gantry's bore is a metre wide.
    ),
    Definition(
        "ghosting_percent",
        "Ghosting",
        "Signal that falls in the air along the phase direction",
        {
            Modality.MR: Method(
                "reconiq.measures.mr.ghosting:ghosting_percent",
                1,
                "detectability",
                "unmasked background along both axes",
            )
        },
        unit=PERCENT,
        digits=2,
        better=Better.LOWER,
        # Healthy phantom scans read 0 to 0.5%, so a share of the value would mean nothing.
        drift=DriftScale("ghosting", logarithmic=False, least_sd=0.2, unit="points"),
        in_brief=False,
        physical_range=Range(0, 100),
    ),
    Definition(
        "uniformity_percent",
        "Uniformity",
        "How alike the brightest and darkest parts of a phantom are",
        {
            Modality.MR: Method(
                "reconiq.measures.phantom.uniformity:uniformity_percent",
                1,
                "detectability",
                "a plain section of a phantom",
                phantoms_only=True,
            )
        },
        unit=PERCENT,
        digits=1,
        better=Better.HIGHER,
        drift=DriftScale("uniformity", logarithmic=False, least_sd=0.7, unit="points"),
        in_brief=False,
        physical_range=Range(0, 100),
    ),
    Definition(
        "perceptual",
        "Perceptual",
        "Learned preference of readers, in log-odds",
        {
            modality: Method(
                "reconiq.perception.findings:perceptual", version, "perceptual", "a patient in view", bundle
            )
            for modality, bundle, version in _PERCEPTUAL
        },
        digits=2,
        better=Better.HIGHER,
        # A rescan of one patient moves the score by about 0.5, which is a preference of 62 to 38.
        drift=DriftScale("perceptual quality", logarithmic=False, least_sd=0.5),
    ),
    Definition(
        "perceptual_reference",
        "Perceptual, to reference",
        "Likeness to the reference, where 0 is alike",
        {
            modality: Method(
                "reconiq.perception.findings:perceptual_reference",
                version,
                "perceptual",
                "a reference of the same geometry",
                bundle,
            )
            for modality, bundle, version in _PERCEPTUAL
        },
        digits=2,
        better=Better.HIGHER,
        in_brief=False,
        physical_range=Range(high=0),
    ),
]

MEASURES = {entry.name: entry for entry in CATALOGUE}


class Search(NamedTuple):
    """How one kind of artefact is looked for in one modality, whether or not any measure can be taken.

    function: its place, as "module:name". It is given the `Scan`, and returns a `Sighting`. If it sees
        nothing it returns None, and if it cannot tell it may raise `Unmeasurable`.
    version: goes up with every change to what is seen, so that the control charts learn its usual rate again.
    """

    kind: ArtefactKind
    modality: Modality
    function: str
    family: str = "detectability"
    version: int = 1


SEARCHES: list[Search] = [
    Search(ArtefactKind.GHOST, Modality.MR, "reconiq.measures.mr.artefacts.ghost:ghost"),
    Search(ArtefactKind.ZIPPER, Modality.MR, "reconiq.measures.mr.artefacts.every_slice:zipper"),
    Search(ArtefactKind.SPIKE, Modality.MR, "reconiq.measures.mr.artefacts.every_slice:spike"),
    Search(ArtefactKind.MOTION, Modality.MR, "reconiq.measures.mr.artefacts.motion:motion"),
    Search(ArtefactKind.SHADING, Modality.MR, "reconiq.measures.mr.artefacts.shading:shading"),
]


def definition(name: str) -> Definition:
    """A newer server may send a measure that this release does not know. It is shown under its name."""
    return MEASURES.get(name) or Definition(name, name, "")


def in_order(by_name: Mapping[str, T]) -> dict[str, T]:
    """Entries keyed by measure, in the catalogue's order. Those that this release does not know come last."""
    return {name: by_name[name] for name in (*MEASURES, *by_name) if name in by_name}


def methods_for(modality: str | None, anatomy: Anatomy | None) -> Iterator[tuple[Definition, Method]]:
    """The measures that apply to a series, each with the method that takes it."""
    for entry in CATALOGUE:
        for applies_to, method in entry.methods.items():
            if applies_to == modality and (anatomy is Anatomy.PHANTOM or not method.phantoms_only):
                yield entry, method


def versions_in(report: Report) -> dict[str, str]:
    """What produced each measure that applies to a report, such as "method 1, perceptual-ct 1.0.0".

    Two values of a measure may be compared only if this text is the same for both. So it also names the task of a
    measure that depends on one, unless that is the default.
    """
    versions = {}
    for entry, method in methods_for(report.modality, report.anatomy):
        versions[entry.name] = f"method {report.method_of(entry.name)}"
        if method.bundle in report.models:
            versions[entry.name] += f", {method.bundle} {report.models[method.bundle]}"
        if entry.uses_task and report.task and not report.task.is_default:
            versions[entry.name] += f", for {report.task.in_words}"
    return versions


def task_in(version: str) -> Task:
    """The task that a text from `versions_in` stands for."""
    found = re.search(r", for (\S+) mm at (\S+) HU", version)
    return Task(*map(float, found.groups())) if found else Task()
