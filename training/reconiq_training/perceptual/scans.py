"""Clean slices to corrupt, from folders of scans."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pydicom

from reconiq.errors import InvalidInput
from reconiq.measures.survey import Survey, take_survey
from reconiq.perception.display import CT_WINDOWS, WHITE
from reconiq.perception.series import sampled_slices
from reconiq.perception.view import CT_PIXEL_MM, SIDE_WITHOUT_SPACING, Presentation
from reconiq.reading import read
from reconiq.report import Anatomy
from reconiq.volume import Modality, Units
from reconiq_training.perceptual.rankings import Picture


class CleanSlice(NamedTuple):
    subject: str
    cohort: str
    picture: Picture


def clean_slices(folder: Path, modality: Modality, per_series: int = 6) -> Iterator[CleanSlice]:
    """Slices of every series under a folder. A chest is also shown in the soft-tissue window."""
    for subject, files in _files_by_subject(folder).items():
        for found in read(files, modality=modality):
            if found.volume is None or found.volume.modality is not modality:
                continue
            survey = take_survey(found.volume)
            for picture in map(corruptible, in_every_plane(survey, per_series)):
                yield CleanSlice(subject, "scans", picture)
                if picture.shown.anatomy is Anatomy.CHEST:
                    soft = replace(picture.shown, anatomy=Anatomy.ABDOMEN)
                    yield CleanSlice(subject, "scans", picture._replace(shown=soft))


def as_served(survey: Survey, reference: Survey | None = None) -> list[Picture]:
    """The slices that scoring takes from a series."""
    shown = Presentation.of(survey.volume, survey.anatomy)
    return [
        Picture(survey.image(index), shown, reference.image(index) if reference else None)
        for index in sampled_slices(survey)
    ]


def in_every_plane(survey: Survey, count: int) -> list[Picture]:
    """`count` slices as acquired, and as many in each other plane of a near-isotropic MR volume."""
    volume, spacing = survey.volume, survey.volume.spacing
    shown = Presentation.of(volume, survey.anatomy)
    pictures = [Picture(survey.image(index), shown) for index in survey.sample(count)]
    if volume.modality is Modality.CT or len(volume) < 64 or not (spacing and spacing.slice_mm):
        return pictures
    if spacing.slice_mm <= 1.5 * spacing.row_mm:
        voxels = volume.voxels()
        for axis, across_mm in ((1, spacing.column_mm), (2, spacing.row_mm)):
            resliced = replace(shown, pixel_mm=(spacing.slice_mm, across_mm))
            indices = (np.linspace(0.25, 0.75, count) * voxels.shape[axis]).astype(int)
            pictures += [Picture(voxels.take(index, axis), resliced) for index in indices]
    return pictures


def corruptible(picture: Picture) -> Picture:
    """A displayed CT image given back a plausible HU scale, so that it is corrupted before it is clipped."""
    grey, shown, _ = picture
    if (shown.modality, shown.units) != (Modality.CT, Units.DISPLAY):
        return picture
    # Only the brain window burns out so much: the whole skull.
    anatomy = Anatomy.HEAD if np.mean(grey >= WHITE) > 0.035 else Anatomy.ABDOMEN
    window = CT_WINDOWS[anatomy]
    hu = window.black + grey * np.float32(window.width / WHITE)
    for sign, clipped in ((1, grey >= WHITE), (-1, grey <= 0)):
        depth = cv2.distanceTransform(clipped.astype(np.uint8), cv2.DIST_L2, 3)
        hu += sign * np.clip(150 * (depth - 1), 0, 850)
    # The pixel size that leaves the image on the matrix that it is scored on as a picture.
    pixel_mm = CT_PIXEL_MM[anatomy] * SIDE_WITHOUT_SPACING[Modality.CT] / max(grey.shape)
    return Picture(hu, Presentation(Modality.CT, Units.HU, anatomy, (pixel_mm, pixel_mm)))


def _files_by_subject(folder: Path) -> dict[str, list[Path]]:
    """By Patient ID, or for other formats by the name before its last separator, as in `sub-01_T1w.nii`."""
    if not folder.exists():
        raise InvalidInput(f"there is no file or folder named {folder.name}")
    files = defaultdict(list)
    for path in sorted(folder.rglob("*")) if folder.is_dir() else [folder]:
        if not path.is_file():
            continue
        try:
            patient = pydicom.dcmread(path, specific_tags=["PatientID"]).get("PatientID") or path.parent.name
        except pydicom.errors.InvalidDicomError:
            patient = re.sub(r"[-_][A-Za-z]\w*$", "", path.name.split(".")[0])
        files[hashlib.sha256(str(patient).encode()).hexdigest()[:12]].append(path)
    return files
