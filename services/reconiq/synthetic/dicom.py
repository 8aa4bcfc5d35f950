"""Write a volume as classic axial CT or MR images of a synthetic patient."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import format_number_as_ds

from reconiq.errors import InvalidInput
from reconiq.volume import Modality, Volume

# The standard wants these present even when nothing is known.
_EMPTY = {
    None: "PatientBirthDate PatientSex ReferringPhysicianName StudyID AccessionNumber Manufacturer "
    "PositionReferenceIndicator SliceThickness",
    Modality.CT: "KVP AcquisitionNumber",
    Modality.MR: "ScanOptions MRAcquisitionType RepetitionTime EchoTime EchoTrainLength",
}
CTDI_PHANTOMS = {16: ("113690", "IEC Head Dosimetry Phantom"), 32: ("113691", "IEC Body Dosimetry Phantom")}


def datasets(volume: Volume, **tags: Any) -> Iterator[Dataset]:
    """An image for each slice, described by `volume.acquisition`.

    `tags` are DICOM keywords that override the defaults, such as `StudyInstanceUID` or `PatientName`.
    """
    if volume.spacing is None:
        raise InvalidInput("DICOM images need a pixel spacing")
    row_mm, column_mm = volume.spacing.row_mm, volume.spacing.column_mm
    step_mm = volume.spacing.slice_mm or 0.0
    shared = _series_tags(volume) | {"PixelSpacing": [_decimal(row_mm), _decimal(column_mm)]} | tags
    corner = [-(volume.columns - 1) / 2 * column_mm, -(volume.rows - 1) / 2 * row_mm]
    for index in range(len(volume)):
        z_mm = volume.positions_mm[index] if volume.positions_mm else index * step_mm
        image = Dataset()
        for keyword, value in shared.items():
            setattr(image, keyword, value)
        image.SOPInstanceUID = uid.generate_uid(None)
        image.InstanceNumber = index + 1
        image.ImagePositionPatient = [_decimal(value) for value in (*corner, z_mm)]
        image.add_new(
            "PixelData", "OW", np.rint(volume.image(index)).clip(-32768, 32767).astype("<i2").tobytes()
        )
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        image.file_meta.MediaStorageSOPClassUID = image.SOPClassUID
        image.file_meta.MediaStorageSOPInstanceUID = image.SOPInstanceUID
        yield image


def write_series(volume: Volume, folder: Path, **tags: Any) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{index:04d}.dcm" for index in range(len(volume))]
    for path, image in zip(paths, datasets(volume, **tags), strict=True):
        image.save_as(path, enforce_file_format=True)
    return paths


def _decimal(value: float | None) -> str | None:
    return None if value is None else format_number_as_ds(float(value))


def _ctdi_phantom(diameter_cm: int | None) -> list[Dataset] | None:
    if diameter_cm not in CTDI_PHANTOMS:
        return None
    entry = Dataset()
    entry.CodingSchemeDesignator = "DCM"
    entry.CodeValue, entry.CodeMeaning = CTDI_PHANTOMS[diameter_cm]
    return [entry]


def _series_tags(volume: Volume) -> dict[str, Any]:
    made = volume.acquisition
    when = datetime.fromisoformat(made.acquired_at) if made.acquired_at else datetime.now()
    tags: dict[str, Any] = {
        "SpecificCharacterSet": "ISO_IR 192",
        "Modality": str(volume.modality),
        "PatientName": "Synthetic^Phantom",
        "PatientID": "SYNTHETIC",
        "PatientPosition": "HFS",
        "StudyInstanceUID": uid.generate_uid(None),
        "SeriesInstanceUID": volume.series_uid or uid.generate_uid(None),
        "FrameOfReferenceUID": uid.generate_uid(None),
        "SeriesNumber": 1,
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "SliceThickness": _decimal(volume.thickness_mm),
        "Rows": volume.rows,
        "Columns": volume.columns,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "Manufacturer": made.manufacturer,
        "ManufacturerModelName": made.model,
        "DeviceSerialNumber": made.serial_number,
        "StationName": made.station,
        "InstitutionName": made.institution,
        "SoftwareVersions": made.software,
        "ProtocolName": made.protocol,
        "SeriesDescription": made.description,
        "BodyPartExamined": made.body_part or ("CHEST" if volume.modality is Modality.CT else "BRAIN"),
        "ContrastBolusAgent": made.contrast_agent,
        "ContrastBolusRoute": "Oral" if made.enteric_contrast_only else None,
        "LossyImageCompression": "01" if made.lossy else None,
        "BurnedInAnnotation": "YES" if made.burned_in_text else None,
        "QualityControlImage": "YES" if made.quality_control else None,
    }
    for level in ("Study", "Series", "Acquisition", "Content"):
        tags |= {f"{level}Date": f"{when:%Y%m%d}", f"{level}Time": f"{when:%H%M%S}"}
    if volume.modality is Modality.CT:
        tags |= {
            "SOPClassUID": uid.CTImageStorage,
            "ImageType": list(made.image_type or ("ORIGINAL", "PRIMARY", "AXIAL")),
            "RescaleIntercept": 0,
            "RescaleSlope": 1,
            "ConvolutionKernel": made.kernel,
            "ReconstructionAlgorithm": made.algorithm,
            "KVP": _decimal(made.kvp),
            "CTDIvol": made.ctdivol_mgy,
            "CTDIPhantomTypeCodeSequence": _ctdi_phantom(made.ctdi_phantom_cm),
            "Exposure": None if made.exposure_mas is None else round(made.exposure_mas),
        }
    else:
        tags |= {
            "SOPClassUID": uid.MRImageStorage,
            "ImageType": list(made.image_type or ("ORIGINAL", "PRIMARY", "OTHER")),
            "ScanningSequence": "GR" if made.inversion_time_ms is None else ["GR", "IR"],
            "SequenceVariant": "NONE",
            "SequenceName": made.sequence,
            "MagneticFieldStrength": _decimal(made.field_strength_t),
            "EchoTime": _decimal(made.echo_time_ms),
            "RepetitionTime": _decimal(made.repetition_time_ms),
            "InversionTime": _decimal(made.inversion_time_ms),
            "ReceiveCoilName": made.coil,
            "ParallelReductionFactorInPlane": made.acceleration,
            "NumberOfAverages": _decimal(made.averages),
            "PixelBandwidth": _decimal(made.pixel_bandwidth_hz),
        }
    empty = dict.fromkeys(f"{_EMPTY[None]} {_EMPTY[volume.modality]}".split())
    return empty | {keyword: value for keyword, value in tags.items() if value is not None}
