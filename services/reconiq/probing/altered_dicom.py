"""One copy of a scan as DICOM files that cannot be taken for the patient's own.

Nothing of the patient, the exam or the machine's identity is carried over. What a method may choose its settings by,
such as the maker, kernel and dose, is.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from reconiq.acquisition import altered
from reconiq.probing.subjects import Subject
from reconiq.synthetic.dicom import datasets
from reconiq.volume import Image, Modality, Plane

# The directions in the patient along a row, down a column and from slice to slice, as the reader turns a volume.
_AXIAL = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1]])
_AXES = {
    Plane.CORONAL: np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]),
    Plane.SAGITTAL: np.array([[0, 1, 0], [0, 0, -1], [1, 0, 0]]),
}
_EXPLANATION = "Test images for reconiq probe. Artificial lesions may have been added. Not for diagnosis."


def write_copy(
    subject: Subject, images: Image, positions_mm: list[float], folder: Path, *, study_uid: str, number: int
) -> str:
    """Write a series named after `folder`, and return its UID."""
    source = subject.volume
    kind = "AXIAL" if source.modality is Modality.CT else "OTHER"
    acquisition = replace(
        source.acquisition,
        **dict.fromkeys(["serial_number", "station", "institution", "acquired_at"]),  # type: ignore[arg-type]
        protocol=altered.DESCRIPTION,
        description=f"{altered.DESCRIPTION} {folder.name}"[:64],
        image_type=("DERIVED", "SECONDARY", kind, altered.IMAGE_TYPE),
    )
    volume = replace(
        source,
        slices=images,
        thickness_mm=subject.thickness_mm,
        positions_mm=None,
        series_uid=None,
        acquisition=acquisition,
    )
    across, down, normal = _AXES.get(source.plane, _AXIAL)
    row_mm, column_mm = subject.pixel_mm
    corner = -(across * column_mm * (source.columns - 1) + down * row_mm * (source.rows - 1)) / 2
    tags = {
        "PatientName": "ALTERED^NOT FOR DIAGNOSIS",
        "PatientID": f"{altered.PATIENT_ID}-{study_uid[-8:]}",
        "StudyInstanceUID": study_uid,
        "StudyDescription": altered.DESCRIPTION,
        "SeriesNumber": number,
        "DerivationDescription": _EXPLANATION,
        "ImageComments": _EXPLANATION,
        "BodyPartExamined": source.acquisition.body_part,
        "ImageOrientationPatient": [*across.tolist(), *down.tolist()],
    } | ({"RescaleType": "HU"} if source.modality is Modality.CT else {})
    if not source.acquisition.body_part:
        tags["Laterality"] = None  # The standard wants it present when the part may be one of a pair.
    folder.mkdir(parents=True)
    for image, position_mm in zip(datasets(volume, **tags), positions_mm, strict=True):
        image.ImagePositionPatient = [f"{value:z.3f}" for value in corner + position_mm * normal]
        image.SliceLocation = f"{position_mm:.3f}"
        image.save_as(folder / f"{folder.name}-{image.InstanceNumber:04d}.dcm", enforce_file_format=True)
    return str(image.SeriesInstanceUID)
