"""A kit: the copies of a trial as a folder of DICOM, for a method that runs elsewhere.

Each slice of each copy has a table position that no other has. A workstation gives its output new UIDs, names and
numbers, but leaves it where it was, so the position says which copy an output came from.
"""

import random
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pydantic
from pydicom.uid import generate_uid

from reconiq.errors import InvalidInput
from reconiq.probing.altered_dicom import write_copy
from reconiq.probing.planting import LESIONS, Trial, plant
from reconiq.probing.subjects import Subject, subjects_of
from reconiq.report import Task
from reconiq.volume import Image, Modality

MANIFEST, IMAGES = "kit.json", "dicom"
_GAP_MM = 20.0  # between the last slice of one copy and the first of the next
_MR_WHITE = 4000  # MR is scaled to about 12 bits, so that rounding keeps the faint lesions


class Options(pydantic.BaseModel, frozen=True):
    """What, with the lesion-free images, decides where the lesions lie."""

    tasks: list[Task] | None = None
    seed: int = 0
    lesions: int = LESIONS
    thresholds: bool = True
    f50_per_mm: float | None = None


class Series(pydantic.BaseModel, frozen=True):
    uid: str
    positions_mm: list[float]


class Manifest(pydantic.BaseModel, frozen=True):
    """The content of `kit.json`. `series` is by the name of the copy, and `plains` names those without lesions."""

    format: Literal[1] = 1
    options: Options
    plains: list[str]
    series: dict[str, Series]
    fingerprint: str
    notes: list[str]


@dataclass(frozen=True)
class Kit:
    trial: Trial
    series: dict[str, Series]

    @classmethod
    def write(cls, subjects: list[Subject], folder: Path, options: Options, notes: list[str]) -> Self:
        """Write a kit to a new or empty folder. It appears whole or not at all."""
        if folder.exists() and any(folder.iterdir()):
            raise InvalidInput("the kit's folder is not empty; name a new one, so that two kits do not mix")
        if any(each.volume.acquisition.burned_in_text for each in subjects):
            raise InvalidInput(
                "a scan has burned-in text, which could pass an altered copy off as the patient's"
            )
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".reconiq-kit-", dir=folder.parent) as draft:
            kit = cls(*_written(subjects, Path(draft), options, notes))
            folder.mkdir(exist_ok=True)
            for name in (IMAGES, MANIFEST):
                shutil.move(Path(draft, name), folder / name)
        return kit

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Plant the lesions again, and check that they fall where they did when the kit was written."""
        try:
            manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
        except (OSError, pydantic.ValidationError) as error:
            raise InvalidInput(
                f"the folder has no sound {MANIFEST}; name the one that `reconiq probe write` made"
            ) from error
        try:
            trial = _planted(folder, manifest.plains, manifest.options)
        except InvalidInput as error:
            raise InvalidInput(f"the kit's own images cannot be read: {error}") from error
        if trial.fingerprint != manifest.fingerprint:
            raise InvalidInput(
                "the kit's lesion-free images have been changed, or another release of reconiq wrote it; "
                "keep a method's outputs apart from the kit, and read them with the release that wrote it"
            )
        trial.notes.extend(manifest.notes)
        return cls(trial, manifest.series)


def _written(
    subjects: list[Subject], folder: Path, options: Options, notes: list[str]
) -> tuple[Trial, dict[str, Series]]:
    # The start is random, so that the outputs of another kit of the same scans do not fit this one.
    study_uid, next_mm, series = (
        generate_uid(None),
        random.SystemRandom().randrange(8, 4000) / 8,
        dict[str, Series](),
    )

    def write(name: str, subject: Subject, images: Image) -> None:
        nonlocal next_mm
        offsets_mm = subject.tissue.positions_mm - subject.tissue.positions_mm[0]
        positions_mm = (next_mm + abs(offsets_mm)).round(3).tolist()
        where = folder / IMAGES / name
        uid = write_copy(subject, images, positions_mm, where, study_uid=study_uid, number=len(series) + 1)
        series[name] = Series(uid=uid, positions_mm=positions_mm)
        next_mm += round(abs(offsets_mm[-1])) + _GAP_MM

    plains = [f"scan{number}-plain" for number in range(1, len(subjects) + 1)]
    for name, subject in zip(plains, subjects, strict=True):
        write(name, subject, _storable(subject))
    # The lesions are planted in the files as they were written, so that the kit needs nothing outside itself.
    trial = _planted(folder, plains, options)
    for copy in trial.copies:
        if copy.task:
            write(copy.name, subjects[copy.subject], trial.given(copy))
    manifest = Manifest(
        options=options, plains=plains, series=series, fingerprint=trial.fingerprint, notes=notes
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    trial.notes.extend(notes)
    return trial, series


def _storable(subject: Subject) -> Image:
    if subject.modality is Modality.CT:
        return subject.images
    return subject.images.clip(0) * np.float32(_MR_WHITE / subject.images.max())


def _planted(folder: Path, plains: list[str], options: Options) -> Trial:
    subjects: list[Subject] = []
    for name in plains:
        subjects += subjects_of(folder / IMAGES / name, slices=2**31, f50_per_mm=options.f50_per_mm)[0]
    subjects = [replace(each, name=f"scan {number}") for number, each in enumerate(subjects, 1)]
    return plant(
        subjects, options.tasks, options.seed, options.lesions, options.thresholds, whole_numbers=True
    )
