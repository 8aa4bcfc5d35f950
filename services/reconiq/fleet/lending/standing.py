"""A CT stack as a borrower and a lender. It is stored as JSON, so a new field needs a default."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from reconiq.borrowed import InsertRecord, PairRecord
from reconiq.catalogue import MEASURES
from reconiq.report import Anatomy, Curve, Measure, Report, Task
from reconiq.volume import Acquisition, Modality, Plane, Spacing, Units, Volume

_PAIR_CURVES = ("faint_mtf", "nps", "twin_nps")


@dataclass(frozen=True)
class Place:
    """A stack's pixel grid, and the table positions of its slices, which are empty if they are not stated.

    Positions are comparable only within one `frame`, which is a digest of the DICOM Frame of Reference UID.
    """

    rows: int
    columns: int
    pixel_mm: tuple[float, float]
    thickness_mm: float | None
    positions_mm: list[float]
    frame: str | None

    @classmethod
    def of(cls, volume: Volume, spacing: Spacing, frame: str | None) -> Self:
        positions_mm = [round(each, 3) for each in volume.positions_mm or ()]
        pixel_mm = spacing.row_mm, spacing.column_mm
        return cls(
            volume.rows, volume.columns, pixel_mm, volume.thickness_mm, positions_mm, frame and digest(frame)
        )

    def slices_in(self, other: "Place") -> list[int] | None:
        """The index in the other stack of each of these slices, or None unless it has them all."""
        if not (self.positions_mm and other.positions_mm):
            return None
        gaps_mm = abs(np.subtract.outer(self.positions_mm, other.positions_mm))
        # Exporters round positions differently, but by much less than the thinnest slice.
        return gaps_mm.argmin(axis=1).tolist() if gaps_mm.min(axis=1).max() < 0.05 else None


@dataclass(frozen=True)
class OwnCurve:
    """A measure that a stack's own pixels gave, with the curve behind it."""

    measure: Measure
    curve: Curve


@dataclass(frozen=True)
class Standing:
    """What one stack lacks and what it can lend. `acquisition` must already be free of identifiers.

    task: the lesion that it is scored for.
    measured: whether it has been scored, which fills in the fields after this one.
    lacks: the names of the measures that the stack could not give by itself.
    resolution: its f50, with the MTF against cycles per mm.
    diameter: its mean diameter, with the diameter against table position.
    pair: what its twin showed of its algorithm.
    insert: what its faint insert showed of its algorithm, if it is a phantom.
    offered: the terms of the offer that it was scored with.
    """

    place: Place
    acquisition: Acquisition
    task: Task = field(default_factory=Task)
    measured: bool = False
    noise_hu: float | None = None
    lacks: list[str] = field(default_factory=list)
    resolution: OwnCurve | None = None
    diameter: OwnCurve | None = None
    pair: PairRecord | None = None
    offered: list[str] = field(default_factory=list)
    insert: InsertRecord | None = None

    @classmethod
    def of(cls, volume: Volume, acquisition: Acquisition, frame: str | None, task: Task) -> Self | None:
        """The standing of a volume before it is scored, or None if it is not axial CT in HU."""
        axial = volume.units is Units.HU and volume.plane in (Plane.AXIAL, Plane.UNKNOWN)
        if not (axial and volume.spacing):
            return None
        return cls(Place.of(volume, volume.spacing, frame), acquisition, task)

    @property
    def is_original(self) -> bool:
        """Whether the pixels are as they were reconstructed. Compression and reformatting change blur and noise."""
        return not (self.acquisition.lossy or self.acquisition.reformatted)

    @property
    def resolution_key(self) -> str | None:
        """Stacks of one scanner with the same key have the same MTF, but for their pixel size."""
        return self._key("f50_per_mm") if self.acquisition.kernel else None

    @property
    def transfer_key(self) -> str | None:
        """Stacks of one scanner with the same key were processed alike, as far as their headers tell.

        They have the same task too, because a denoiser treats a fainter or smaller lesion differently.
        """
        task = [] if self.task.is_default else [self.task.in_words]
        return self._key("dprime", f"{self.place.thickness_mm or 0:.3g}", *task)

    @property
    def insert_key(self) -> str | None:
        """The `transfer_key` of phantoms. It is kept apart, or daily scans would crowd pairs out of the history."""
        return digest("insert", self.transfer_key) if self.resolution_key else None

    def having_measured(self, alone: Report) -> Self:
        """This standing with what the stack gave before any resolution, diameter or twin was lent to it."""
        own, evidence = alone.measures, alone.evidence
        resolution = diameter = None
        if "f50_per_mm" in own and "mtf" in evidence.curves:
            resolution = OwnCurve(own["f50_per_mm"], evidence.curves["mtf"])
        if "diameter_mm" in own and "diameter_mm" in evidence.profiles and self.place.positions_mm:
            # A slice in which no body could be outlined has a diameter of 0.
            points = zip(*evidence.profiles["diameter_mm"], strict=True)
            along = sorted((self.place.positions_mm[int(index)], size) for index, size in points if size > 0)
            diameter = OwnCurve(own["diameter_mm"], Curve([z for z, _ in along], [size for _, size in along]))
        noise_hu = own["noise_hu"].value if "noise_hu" in own else None
        lacks = sorted(alone.unmeasured.keys() & {"f50_per_mm", "diameter_mm"})
        insert, curves = None, evidence.curves
        is_own = alone.anatomy is Anatomy.PHANTOM and "dprime" not in alone.borrowed
        if is_own and resolution and {"faint_mtf", "nps"} <= curves.keys():
            insert = InsertRecord(curves["faint_mtf"], curves["nps"], resolution.measure)
        found = replace(self, measured=True, noise_hu=noise_hu, lacks=lacks)
        return replace(found, resolution=resolution, diameter=diameter, insert=insert)

    def having_paired(self, paired: Report, twin: "Standing") -> Self:
        """This standing with what the report against its twin showed."""
        curves, pair = paired.evidence.curves, None
        if "dprime" not in paired.borrowed and all(name in curves for name in _PAIR_CURVES):
            lent = {name: curves[name] for name in _PAIR_CURVES}
            pair = PairRecord(contrast_kept=paired.measures["contrast_kept"], **lent)
        # If the headers hide the processing, this stack's MTF must not pass for that of the plain kernel.
        hidden = self.resolution_key == twin.resolution_key
        return replace(self, pair=pair, resolution=None if hidden else self.resolution)

    def _key(self, measure: str, *more: str) -> str | None:
        """A new version of the measure's method, or of the scanner's software, starts a new history."""
        made = self.acquisition
        parts = (made.software, made.kernel, made.algorithm, made.strength, made.spectral, *more)
        version = MEASURES[measure].methods[Modality.CT].version
        words = [(part or "").casefold().split() for part in parts]
        return digest(version, words) if self.is_original else None


class Whose(NamedTuple):
    """Which stack this is: its series, its label there, and the number of images that the series had."""

    series_uid: str
    label: str
    images: int


@dataclass(frozen=True)
class Member:
    """A stored stack that may lend, where `stack` is its index in its series."""

    result_id: int
    whose: Whose
    stack: int
    scanner_id: int | None
    standing: Standing
    study_uid: str | None = None
    images_digest: str | None = None  # which changes if a corrected copy replaces them

    @property
    def name(self) -> str:
        """The stack as a phrase that completes "borrowed from", for a stack of the same exam."""
        words = f"{self.standing.acquisition.description or ''} {self.whose.label}".strip()
        return f'the exam\'s series "{words}"' if words else "another series of the exam"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
