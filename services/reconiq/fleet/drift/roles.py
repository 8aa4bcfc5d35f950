"""What a reconstruction is for, as far as its headers tell, and which other one it could stand in for."""

import math
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, Self

from reconiq.acquisition.algorithms import strength_in_kernel
from reconiq.acquisition.coils import coil_title
from reconiq.acquisition.kernels import KernelClass, kernel_class
from reconiq.acquisition.sequences import kind_of
from reconiq.fleet.result import Cohort, Result
from reconiq.report import Anatomy
from reconiq.volume import Modality, Plane

THIN_MM = 2.0
SHARP_F50_PER_MM = 0.48  # a kernel of unknown name counts as sharp above this f50
_REPEAT = re.compile(r"(^|, )stack \d+$")  # ends the labels of a series' time points and repeats


@dataclass(frozen=True)
class Reconstruction:
    """One way in which a protocol's images are made.

    technique: the kernel or sequence, the algorithm with its strength, any spectral image or acceleration, and the
        slice thickness.
    description: the series description, which tells apart settings that no other header states.
    """

    technique: str
    description: str
    thickness_mm: float | None
    sharp: bool

    @classmethod
    def of(cls, row: Any) -> Self:
        """From a stored row. The kernel is classed afresh, so that a mended rule reaches old charts too."""
        named = kernel_class(row.technique.partition(", ")[0])
        sharp = named is KernelClass.SHARP if named else row.sharp
        return cls(row.technique, row.description, row.thickness_mm, sharp)

    @property
    def thin(self) -> bool:
        return self.thickness_mm is not None and self.thickness_mm <= THIN_MM

    def distance(self, other: "Reconstruction") -> float:
        """How unlikely this is to be the other's replacement. Thin lung never replaces thick soft tissue."""
        if self.thin != other.thin and self.sharp != other.sharp:
            return math.inf
        ours, theirs = (f"{each.technique} {each.description}" for each in (self, other))
        thickness = abs(math.log((self.thickness_mm or 1) / (other.thickness_mm or 1)))
        return thickness + (self.sharp != other.sharp) + 1 - SequenceMatcher(None, ours, theirs).ratio()


def reconstruction_of(result: Result) -> Reconstruction:
    acquisition, thickness_mm = result.acquisition, result.thickness_mm
    f50 = result.report.measures.get("f50_per_mm")
    sharp = bool(f50 and f50.value > SHARP_F50_PER_MM and result.report.modality != Modality.MR)
    if named := kernel_class(acquisition.kernel):
        sharp = named is KernelClass.SHARP
    thickness = None if thickness_mm is None else f"{thickness_mm:.3g} mm"
    strength = None if strength_in_kernel(acquisition.kernel) else acquisition.strength  # give it once
    parts = (
        acquisition.kernel or acquisition.sequence,
        acquisition.algorithm,
        strength,
        acquisition.spectral,
        f"accelerated × {acquisition.acceleration:g}" if (acquisition.acceleration or 1) > 1 else None,
        thickness,
    )
    label = _REPEAT.sub("", result.label)
    description = " ".join(f"{acquisition.description or ''} {label}".casefold().split())
    return Reconstruction(", ".join(filter(None, parts)), description, thickness_mm, sharp)


def family(result: Result) -> str:
    """The body part in CT, or the kind of sequence and the plane in MR. A replacement must share it."""
    kind = kind_of(result.as_typed) if result.report.modality != Modality.CT else ""
    if kind == result.as_typed.description:
        kind = str(result.acquisition.description)
    sequence = " ".join(word for word in (kind, result.plane) if word != Plane.UNKNOWN)
    return family_as(result.cohort, result.report.modality, result.report.anatomy, sequence)


def family_as(cohort: Cohort, modality: str | None, anatomy: str | None, sequence: str) -> str:
    """The family of a result in this cohort. `sequence` is its family in MR, as a patient or as a phantom."""
    if modality == Modality.CT:
        part = Anatomy.UNKNOWN if anatomy in (None, Anatomy.PHANTOM) else str(anatomy)
        return Anatomy.PHANTOM if cohort == Cohort.PHANTOM else part
    plain = sequence.removesuffix(Anatomy.PHANTOM).rstrip()
    return f"{plain} {Anatomy.PHANTOM}".lstrip() if cohort == Cohort.PHANTOM else plain


def role_name(modality: str, family: str, coil: str, reconstruction: Reconstruction) -> str:
    if modality != Modality.CT:
        return f"{family}, {coil_title(coil)}" if coil else family
    tissue = ("lung" if family == Anatomy.CHEST else "bone") if reconstruction.sharp else "soft tissue"
    name = f"{'thin' if reconstruction.thin else 'thick'} {tissue}"
    return f"{name} (phantom)" if family == Anatomy.PHANTOM else name
