"""The records of the result store: a `ScoredSeries` goes in, and a `Result` for each of its stacks comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Self

from reconiq.fleet.lending.standing import Standing
from reconiq.report import Anatomy, Report, Status
from reconiq.volume import Acquisition, Plane, Volume

CONTEXT = (
    *("id", "acquired_at", "scanner", "protocol", "description", "stack", "cohort"),
    *("kernel", "thickness_mm", "kvp", "ctdivol_mgy", "software"),
    *("study_uid", "origin", "scored_at", "version", "current"),
)
"""The fields that JSON, CSV and gRPC give beside a result's report."""


class Origin(StrEnum):
    RECEIVED = "received"  # sent by a PACS or a scanner of its own accord; may still be an old prior
    BACKFILL = "backfill"  # fetched by `reconiq ingest`


class Cohort(StrEnum):
    """The group of results that a result may be compared with. Only `PATIENT` goes into a patient baseline."""

    PATIENT = "patient"
    PHANTOM = "phantom"
    REFORMAT = "reformat"
    LOSSY = "lossy"
    OWN = "own"  # made by reconiq


@dataclass(frozen=True)
class Stack:
    """The report on one stack, with its geometry and acquisition.

    A stack is a set of slices that make one volume. A series may hold several, such as echoes or contrast phases.
    """

    report: Report
    acquisition: Acquisition = field(default_factory=Acquisition)
    plane: Plane = Plane.UNKNOWN
    thickness_mm: float | None = None
    pixel_mm: float | None = None
    thumbnail: bytes | None = field(default=None, repr=False)
    label: str = ""  # tells the stacks of one series apart, such as "echo 2"
    standing: Standing | None = field(default=None, repr=False)  # only for scored axial CT
    cover: str | None = None  # a digest of whose images these are, and of their UIDs
    accession_number: str | None = field(default=None, repr=False)  # only where it may not be the series'
    event_uids: frozenset[str] = field(
        default=frozenset(), repr=False
    )  # the irradiation events that it names

    @classmethod
    def of(cls, volume: Volume, report: Report, thumbnail: bytes | None = None, label: str = "") -> Self:
        pixel_mm = volume.spacing.row_mm if volume.spacing else None
        return cls(report, volume.acquisition, volume.plane, volume.thickness_mm, pixel_mm, thumbnail, label)

    @property
    def cohort(self) -> Cohort:
        acquisition = self.acquisition
        if (acquisition.manufacturer or "").casefold() == "reconiq":
            return Cohort.OWN
        if acquisition.lossy:
            return Cohort.LOSSY
        if acquisition.reformatted:
            return Cohort.REFORMAT
        return recognised_as(acquisition.quality_control, self.report.anatomy)


def recognised_as(quality_control: bool | None, anatomy: str | None) -> Cohort:
    """Whether a series' headers and pixels show a phantom or a patient. A physicist's label overrules this."""
    return Cohort.PHANTOM if quality_control or anatomy == Anatomy.PHANTOM else Cohort.PATIENT


@dataclass(frozen=True)
class ScoredSeries:
    """Every stack of one series.

    images: how many DICOM objects they were read from.
    digest: changes with any tag or pixel of those objects.
    passed_over: how many slices were left out of time series, each of which is scored on one volume.
    """

    series_uid: str
    stacks: list[Stack]
    images: int
    origin: Origin = Origin.RECEIVED
    study_uid: str | None = None
    accession_number: str | None = field(default=None, repr=False)  # only its keyed hash is stored
    # The patient's IDs and the parts of their name, by which `Words` counts patients. They are not stored.
    marks: frozenset[str] = field(default=frozenset(), repr=False)
    digest: str | None = None
    passed_over: int = 0

    @property
    def shortfall(self) -> str | None:
        return shortfall([stack.report for stack in self.stacks], self.images - self.passed_over)


def acquired_at(acquisition: Acquisition) -> datetime | None:
    """When a stack was acquired by the scanner's clock, without a time zone."""
    stated = acquisition.acquired_at
    return datetime.fromisoformat(stated).replace(tzinfo=None) if stated else None


def dated_at(acquisition: Acquisition) -> datetime:
    """The time by which a stack is ordered. It is now if its own is missing or lies in the future."""
    stated, today = acquired_at(acquisition), datetime.now()
    # A wrong clock must not hold the top of every list. A day allows for time zones.
    return stated if stated and stated < today + timedelta(days=1) else today


def shortfall(reports: Sequence[Report], images: int) -> str | None:
    """The reason that scoring used less than the whole series, or None if sending it again could add nothing.

    The reason is a failed stack, or images that went into no stack. `images` counts the series' DICOM objects.
    """
    for report in reports:
        if report.status is Status.FAILED:
            return report.reason
    unused = images - sum(report.slices for report in reports)
    if unused > 0 and all(report.status is Status.SCORED for report in reports):
        return f"{unused} of its {images} images could not be used"
    return None


@dataclass(frozen=True)
class Result:
    """The stored report on one stack.

    stack: the index of the stack within its series, which `label` names for people.
    digest, passed_over: as in `ScoredSeries`. cover: as in `Stack`.
    version: rises each time that the series' results are replaced. Only the latest version is `current`.
    acquired_at: the scanner's local time, without a time zone.
    typed: the acquisition before unknown words were masked. Only a follower of the store is given it.
    """

    id: int
    report: Report
    acquisition: Acquisition
    series_uid: str
    study_uid: str | None
    stack: int
    label: str
    version: int
    current: bool
    replaces_id: int | None
    images: int
    origin: Origin
    cohort: Cohort
    scanner_id: int | None
    scanner: str | None
    protocol_id: int | None
    protocol: str | None
    acquired_at: datetime | None
    scored_at: datetime
    plane: Plane
    thickness_mm: float | None
    pixel_mm: float | None
    digest: str | None = None
    cover: str | None = None
    passed_over: int = 0
    typed: Acquisition | None = field(default=None, repr=False, compare=False)

    @property
    def as_typed(self) -> Acquisition:
        """What a contrast phase or a kind of sequence is read from, since a masked word may name one."""
        return self.typed or self.acquisition

    def context(self) -> dict[str, Any]:
        """The fields named in `CONTEXT`, as plain data: where, when and how the series was made and scored."""
        known = vars(self.acquisition) | vars(self)
        return {name: known[name] for name in CONTEXT} | {
            "stack": self.label or None,
            "acquired_at": self.acquired_at and self.acquired_at.isoformat(),
            "scored_at": self.scored_at.isoformat(timespec="seconds"),
        }

    def to_json(self) -> dict[str, Any]:
        return self.report.to_json() | self.context()
