"""The report on one series, and its parts: measures with their intervals, artefacts, and the evidence."""

import math
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, Self

from reconiq.errors import InvalidInput
from reconiq.volume import SliceLabel, Volume

NO_REFERENCE = "no reference was given"


class Status(StrEnum):
    SCORED = "scored"
    SKIPPED = "skipped"
    FAILED = "failed"


class Anatomy(StrEnum):
    CHEST = "chest"
    ABDOMEN = "abdomen"  # any trunk or limb without lung
    HEAD = "head"
    PHANTOM = "phantom"  # a geometric test object; an anthropomorphic one passes for its anatomy
    UNKNOWN = "unknown"


class ArtefactKind(StrEnum):
    GHOST = "ghost"
    ZIPPER = "zipper"
    SPIKE = "spike"
    MOTION = "motion"
    SHADING = "shading"
    RING = "ring"


@dataclass(frozen=True)
class Artefact:
    """A named fault in the images, and the indices of the slices that show it.

    `kind` is an `ArtefactKind`, unless it comes from a newer server that knows more of them. `radii_mm` holds
    the radius of each ring, with the clearest first, and is empty for the other kinds.
    """

    kind: str
    slices: list[int]
    radii_mm: list[float] = field(default_factory=list)


class ModuleKind(StrEnum):
    UNIFORM = "uniform"
    INSERTS = "inserts"
    POINT = "point"  # a wire or a bead in a plain background
    OTHER = "other"  # such as bar patterns, ramps, or the joint between two modules


@dataclass(frozen=True)
class Module:
    """A part of a CT phantom, and the indices of the examined slices that pass through it.

    `kind` is a `ModuleKind`, unless it comes from a newer server that knows more of them.
    """

    kind: str
    slices: list[int]


@dataclass(frozen=True)
class Task:
    """The lesion whose detectability `dprime` gives: a sphere of this diameter and contrast to its background.

    The defaults and the allowed ranges are our own choice, and come from no standard.
    """

    diameter_mm: float = 5.0
    contrast_hu: float = 20.0

    def __post_init__(self) -> None:
        if not 1 <= self.diameter_mm <= 30:
            raise InvalidInput(f"the lesion's diameter must be 1 to 30 mm, not {self.diameter_mm}")
        if not 0 < abs(self.contrast_hu) <= 2000:
            raise InvalidInput(
                f"the lesion's contrast must be non-zero and within ±2000 HU, not {self.contrast_hu}"
            )

    @property
    def in_words(self) -> str:
        return f"{self.diameter_mm:g} mm at {self.contrast_hu:g} HU"

    @property
    def is_default(self) -> bool:
        return vars(self) == vars(Task())


@dataclass(frozen=True)
class ContrastDetail(Task):
    """A task that also asks for the contrast-detail curve, which is the threshold at each of `DIAMETERS_MM`.

    The curve and the two ends of its 95% interval come in the report's evidence, under the names in `CURVES`.
    """

    DIAMETERS_MM: ClassVar = (3.0, 5.0, 8.0, 12.0)
    CURVES: ClassVar = {
        "value": "contrast_detail",
        "low": "contrast_detail_low",
        "high": "contrast_detail_high",
    }

    @classmethod
    def curves(cls, points: dict[float, dict[str, float]]) -> dict[str, "Curve"]:
        """The curves for the evidence, from the fields of each diameter's `Measure`. No points give no curves."""
        return {
            name: Curve([*points], [round(each[part], 4) for each in points.values()])
            for part, name in cls.CURVES.items()
            if points
        }


@dataclass(frozen=True)
class Measure:
    """A value, with the ends of its 95% interval for scanning this patient again. All are in the measure's unit."""

    value: float
    low: float
    high: float

    def __post_init__(self) -> None:
        for name, number in vars(self).items():
            object.__setattr__(self, name, float(number))
        if not (math.isfinite(self.low) and math.isfinite(self.high) and self.low <= self.value <= self.high):
            raise ValueError(f"not a finite value inside its interval: {self}")


class Outcome(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    NOT_ASSESSED = "not assessed"


@dataclass(frozen=True)
class Verdict:
    """How a phantom's measure stands against a published limit.

    `least` and `most` are the limits in the measure's unit, and a value on a limit passes. `basis` says whose
    limits they are, or else why there is none.
    """

    outcome: Outcome
    basis: str
    least: float | None = None
    most: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "outcome", Outcome(self.outcome))
        if (self.least is None and self.most is None) != (self.outcome is Outcome.NOT_ASSESSED):
            raise ValueError(f"a measure is assessed if and only if it has a limit: {self}")

    @classmethod
    def against(
        cls, value: float, basis: str, *, least: float | None = None, most: float | None = None
    ) -> Self:
        within = (least is None or value >= least) and (most is None or value <= most)
        return cls(Outcome.PASS if within else Outcome.FAIL, basis, least, most)

    @classmethod
    def not_assessed(cls, reason: str) -> Self:
        return cls(Outcome.NOT_ASSESSED, reason)


class Curve(NamedTuple):
    x: list[float]
    y: list[float]


class Site(NamedTuple):
    """A point in the volume: a slice index, and a row and column in pixels from the centre of the first pixel."""

    slice: int
    row: float
    column: float


class Sighting(NamedTuple):
    """What the search for an artefact returns: the slices that show it, and lines that mark it in the clearest.

    `marks` holds the two ends of each line, one after the other.
    """

    slices: list[int]
    marks: list[Site]
    radii_mm: tuple[float, ...] = ()

    @classmethod
    def outlined(cls, slices: list[int], corners: list[Site]) -> Self:
        """A sighting that is marked by the polygon with these corners."""
        sides = zip(corners, corners[1:] + corners[:1], strict=True)
        return cls(slices, [end for side in sides for end in side])


@dataclass(frozen=True)
class Evidence:
    """The curves and places that lie behind a report's numbers.

    curves: `mtf` and `nps` (HU² mm²) against cycles per millimetre, and those of a `ContrastDetail` task.
    profiles: for each measure's name, its value against slice index, for the slices that were sampled.
    sites: the places where the `patches`, `edges` and `noise` regions were taken. Under an artefact's kind,
        they are the `marks` of its `Sighting`.
    worst_slices: slice indices, counted from 0, with the worst slice first.
    worst_reasons: why each of the worst slices is listed, keyed by its index.
    labels: what a PACS shows for each slice that the report mentions, if the series is DICOM.
    """

    curves: dict[str, Curve] = field(default_factory=dict)
    profiles: dict[str, Curve] = field(default_factory=dict)
    sites: dict[str, list[Site]] = field(default_factory=dict)
    worst_slices: list[int] = field(default_factory=list)
    worst_reasons: dict[int, str] = field(default_factory=dict)
    labels: list[SliceLabel] = field(default_factory=list)

    def label(self, index: int) -> SliceLabel:
        """The label of a slice. It holds only the index if the series is not DICOM, or the report is old."""
        return next((label for label in self.labels if label.slice == index), SliceLabel(index))

    def merged(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.curves | other.curves,
            self.profiles | other.profiles,
            self.sites | other.sites,
            list(dict.fromkeys(self.worst_slices + other.worst_slices)),
            other.worst_reasons | self.worst_reasons,
            sorted({label.slice: label for label in self.labels + other.labels}.values()),
        )

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(
            curves={name: Curve(*curve) for name, curve in data["curves"].items()},
            profiles={name: Curve(*curve) for name, curve in data["profiles"].items()},
            sites={name: [Site(*site) for site in sites] for name, sites in data["sites"].items()},
            worst_slices=data["worst_slices"],
            worst_reasons={int(index): reason for index, reason in data.get("worst_reasons", {}).items()},
            labels=[SliceLabel(*label) for label in data.get("labels", [])],
        )


@dataclass(frozen=True)
class Finding:
    """What a measure's function returns: the measure, its evidence, and any warnings and artefacts that it found.

    `borrowed` has the measure's name, with the source, if its value rests on something from another series.
    `verdict` is given by a measure that has limits on some phantom, whenever it is taken on a phantom.
    """

    measure: Measure
    evidence: Evidence = field(default_factory=Evidence, repr=False)
    warnings: list[str] = field(default_factory=list)
    artefacts: list[Artefact] = field(default_factory=list)
    borrowed: dict[str, str] = field(default_factory=dict)
    verdict: Verdict | None = None

    def __post_init__(self) -> None:
        lists = isinstance(self.warnings, list) and isinstance(self.artefacts, list)
        if not (lists and all(isinstance(each, Artefact) for each in self.artefacts)):
            raise InvalidInput("a Finding takes a list of texts as its warnings, and a list of Artefact")


@dataclass(frozen=True)
class Report:
    """The outcome of scoring one series. `reason` says why, if its `status` is skipped or failed.

    A measure is either in `measures`, or in `unmeasured` with the reason that it could not be taken. `methods`
    gives the method version of each measure, and `models` the version of each model bundle that was used.
    `borrowed` names each measure that rests on something from another series, with the source in words.
    If the node chose the reference, its key `reference` names that series. `verdicts` sets a phantom's
    measures against their limits, and `modules` lists the parts of a CT phantom in the order of their slices.

    `source` is the path that the series was read from, and is for the caller alone. Export folders are often named
    after patients, so it is never stored, logged or sent.
    """

    source: str | None = None
    series_uid: str | None = None
    modality: str | None = None
    slices: int = 0
    status: Status = Status.SCORED
    reason: str | None = None
    warnings: list[str] = field(default_factory=list)
    measures: dict[str, Measure] = field(default_factory=dict)
    unmeasured: dict[str, str] = field(default_factory=dict)
    models: dict[str, str] = field(default_factory=dict)
    anatomy: Anatomy | None = None
    task: Task | None = None
    evidence: Evidence = field(default_factory=Evidence, repr=False)
    methods: dict[str, int] = field(default_factory=dict)
    artefacts: list[Artefact] = field(default_factory=list)
    borrowed: dict[str, str] = field(default_factory=dict)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    modules: list[Module] = field(default_factory=list)

    def method_of(self, name: str) -> int:
        """A measure's method version. Reports of release 0.1.0 state none, and used version 1 throughout."""
        return self.methods.get(name, 1)

    @property
    def worst_slices(self) -> list[int]:
        return self.evidence.worst_slices

    @property
    def contrast_detail(self) -> dict[float, Measure]:
        """The threshold by the lesion's diameter in mm. It is empty unless the task was a `ContrastDetail`."""
        curves = [self.evidence.curves.get(name, Curve([], [])) for name in ContrastDetail.CURVES.values()]
        points = zip(curves[0].x, *(each.y for each in curves), strict=True)
        return {diameter_mm: Measure(*ends) for diameter_mm, *ends in points}

    def labelled(self, volume: Volume) -> Self:
        """This report with the volume's label for each slice that it mentions, or may be pictured by."""
        evidence = self.evidence
        mentioned = {self.slices // 2, *evidence.worst_slices}
        mentioned.update(int(index) for profile in evidence.profiles.values() for index in profile.x)
        mentioned.update(site.slice for sites in evidence.sites.values() for site in sites)
        mentioned.update(index for each in self.artefacts for index in each.slices)
        mentioned.update(index for each in self.modules for index in each.slices)
        labels = [volume.label(index) for index in sorted(mentioned) if 0 <= index < len(volume)]
        stated = [label for label in labels if label != SliceLabel(label.slice)]
        return replace(self, evidence=replace(evidence, labels=stated))

    def merged(self, other: "Report") -> Self:
        """This report with another's findings on the same series added."""
        affected: dict[str, set[int]] = {}
        radii_mm: dict[str, list[float]] = {}
        for artefact in self.artefacts + other.artefacts:
            radii_mm[artefact.kind] = radii_mm.get(artefact.kind) or artefact.radii_mm
            affected.setdefault(artefact.kind, set()).update(artefact.slices)
        return replace(
            self,
            warnings=list(dict.fromkeys(self.warnings + other.warnings)),
            measures=self.measures | other.measures,
            unmeasured=self.unmeasured | other.unmeasured,
            models=self.models | other.models,
            anatomy=self.anatomy or other.anatomy,
            task=self.task or other.task,
            evidence=self.evidence.merged(other.evidence),
            methods=self.methods | other.methods,
            artefacts=[Artefact(kind, sorted(slices), radii_mm[kind]) for kind, slices in affected.items()],
            borrowed=self.borrowed | other.borrowed,
            verdicts=self.verdicts | other.verdicts,
            modules=self.modules or other.modules,
        )

    def concluded(self) -> Self:
        """This report, marked as skipped with the first reason if nothing was measured and no artefact found."""
        if self.measures or self.artefacts or self.status is not Status.SCORED:
            return self
        # Most series come without a reference, so that is never why one is skipped.
        reasons = (reason for reason in self.unmeasured.values() if reason != NO_REFERENCE)
        reason = next(reasons, "no measure applies to this series")
        return replace(self, status=Status.SKIPPED, reason=reason)

    def to_json(self, *, evidence: bool = False) -> dict[str, Any]:
        """Plain data for `json.dumps`. The evidence is bulky, so it is left out unless asked for."""
        data = asdict(replace(self, evidence=Evidence()))
        del data["evidence"]
        for artefact in data["artefacts"]:
            if not artefact["radii_mm"]:
                del artefact["radii_mm"]
        data["worst_slices"] = self.worst_slices
        data["worst"] = [
            self.evidence.label(index)._asdict() | {"reason": self.evidence.worst_reasons.get(index)}
            for index in self.worst_slices
        ]
        if curve := self.contrast_detail:
            data["contrast_detail"] = [{"diameter_mm": size} | vars(each) for size, each in curve.items()]
        return data | ({"evidence": vars(self.evidence)} if evidence else {})

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        fields = dict(data)
        worst = fields.pop("worst", [])
        labels = sorted(SliceLabel(*(each[name] for name in SliceLabel._fields)) for each in worst)
        points = fields.pop("contrast_detail", [])
        brief = Evidence(
            curves=ContrastDetail.curves({each["diameter_mm"]: each for each in points}),
            worst_slices=fields.pop("worst_slices"),
            worst_reasons={each["slice"]: each["reason"] for each in worst if each["reason"]},
            labels=[label for label in labels if label != SliceLabel(label.slice)],
        )
        fields["evidence"] = Evidence.from_json(data["evidence"]) if "evidence" in data else brief
        fields["status"] = Status(data["status"])
        fields["measures"] = {name: Measure(**measure) for name, measure in data["measures"].items()}
        fields["anatomy"] = data["anatomy"] and Anatomy(data["anatomy"])
        fields["task"] = data["task"] and Task(**data["task"])
        fields["artefacts"] = [Artefact(**artefact) for artefact in data.get("artefacts", [])]
        fields["verdicts"] = {name: Verdict(**each) for name, each in data.get("verdicts", {}).items()}
        fields["modules"] = [Module(**each) for each in data.get("modules", [])]
        return cls(**fields)
