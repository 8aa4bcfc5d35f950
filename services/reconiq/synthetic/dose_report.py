"""Write a CT radiation dose report (DICOM PS3.16, TID 10011) for a synthetic exam.

It holds the items that reconiq reads and those that say whose report it is, which is less than a scanner writes.
"""

from collections.abc import Sequence
from typing import Any

from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import format_number_as_ds

from reconiq.dose.events import Event, EventKind
from reconiq.synthetic.dicom import CTDI_PHANTOMS

_COPIED = (
    "SpecificCharacterSet PatientName PatientID PatientBirthDate PatientSex ReferringPhysicianName StudyID "
    "AccessionNumber StudyInstanceUID StudyDate StudyTime Manufacturer ManufacturerModelName DeviceSerialNumber "
    "StationName InstitutionName SoftwareVersions ProtocolName ContentDate ContentTime QualityControlSubject"
)
_KINDS = {
    EventKind.LOCALIZER: ("113805", "Constant Angle Acquisition"),
    EventKind.SPIRAL: ("116152004", "Spiral Acquisition", "SCT"),
    EventKind.SEQUENCED: ("113804", "Sequenced Acquisition"),
    EventKind.STATIONARY: ("113806", "Stationary Acquisition"),
    EventKind.FREE: ("113807", "Free Acquisition"),
    EventKind.CONE_BEAM: ("702569007", "Cone Beam Acquisition", "SCT"),
}


def dose_report(image: Dataset, events: Sequence[Event], **tags: Any) -> Dataset:
    """A report of these events, for the patient, study, scanner and time of one of the exam's images.

    `tags` are DICOM keywords that override the defaults. An event without a UID is given a new one.
    """
    began = (
        f"{image.get('AcquisitionDate') or image.StudyDate}{image.get('AcquisitionTime') or image.StudyTime}"
    )
    study = _item("UIDREF", "110180", "Study Instance UID", "HAS PROPERTIES", UID=image.StudyInstanceUID)
    report = _container(
        "113701",
        "X-Ray Radiation Dose Report",
        _coded(
            "121058",
            "Procedure reported",
            ("77477000", "Computed Tomography X-Ray", "SCT"),
            "HAS CONCEPT MOD",
        ),
        _item("DATETIME", "113809", "Start of X-Ray Irradiation", "HAS OBS CONTEXT", DateTime=began),
        _item("DATETIME", "113810", "End of X-Ray Irradiation", "HAS OBS CONTEXT", DateTime=began),
        _coded(
            "113705", "Scope of Accumulation", ("113014", "Study"), "HAS OBS CONTEXT", ContentSequence=[study]
        ),
        _container(
            "113811",
            "CT Accumulated Dose Data",
            _number("113812", "Total Number of Irradiation Events", len(events), "{events}"),
            _number(
                "113813", "CT Dose Length Product Total", sum(e.dlp_mgy_cm or 0 for e in events), "mGy.cm"
            ),
        ),
        *map(_acquisition, events),
    )
    del report.RelationshipType
    own = {
        "SOPClassUID": uid.XRayRadiationDoseSRStorage,
        "SOPInstanceUID": uid.generate_uid(None),
        "SeriesInstanceUID": uid.generate_uid(None),
        "Modality": "SR",
        "SeriesNumber": 501,
        "InstanceNumber": 1,
        "CompletionFlag": "COMPLETE",
        "VerificationFlag": "UNVERIFIED",
        "ReferencedPerformedProcedureStepSequence": [],
        "PerformedProcedureCodeSequence": [],
        "ContentTemplateSequence": [_dataset(MappingResource="DCMR", TemplateIdentifier="10011")],
    }
    report.update(
        _dataset(**{name: image.get(name) for name in _COPIED.split() if name in image} | own | tags)
    )
    report.file_meta = FileMetaDataset()
    report.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    report.file_meta.MediaStorageSOPClassUID = report.SOPClassUID
    report.file_meta.MediaStorageSOPInstanceUID = report.SOPInstanceUID
    return report


def _acquisition(event: Event) -> Dataset:
    return _container(
        "113819",
        "CT Acquisition",
        _item("TEXT", "125203", "Acquisition Protocol", TextValue=event.protocol) if event.protocol else None,
        _coded("113820", "CT Acquisition Type", _KINDS.get(event.kind)),
        _item("UIDREF", "113769", "Irradiation Event UID", UID=event.uid or uid.generate_uid(None)),
        _container(
            "113822",
            "CT Acquisition Parameters",
            _number("113825", "Scanning Length", event.length_mm, "mm"),
            _container("113831", "CT X-Ray Source Parameters", _number("113733", "KVP", event.kvp, "kV")),
        ),
        _container(
            "113829",
            "CT Dose",
            _number("113830", "Mean CTDIvol", event.ctdivol_mgy, "mGy"),
            _coded("113835", "CTDIw Phantom Type", CTDI_PHANTOMS.get(event.phantom_cm or 0)),
            _number("113838", "DLP", event.dlp_mgy_cm, "mGy.cm"),
        ),
    )


def _container(code: str, meaning: str, *items: Dataset | None) -> Dataset:
    content = {"ContentSequence": present} if (present := [item for item in items if item]) else {}
    return _item("CONTAINER", code, meaning, "CONTAINS", ContinuityOfContent="SEPARATE", **content)


def _coded(
    code: str, meaning: str, value: tuple[str, ...] | None, relation: str = "CONTAINS", **tags: Any
) -> Dataset | None:
    return (
        _item("CODE", code, meaning, relation, ConceptCodeSequence=_code(*value), **tags) if value else None
    )


def _number(code: str, meaning: str, value: float | None, unit: str) -> Dataset | None:
    if value is None:
        return None
    number, units = format_number_as_ds(round(float(value), 6)), _code(unit, unit, "UCUM")
    measured = _dataset(NumericValue=number, MeasurementUnitsCodeSequence=units)
    return _item("NUM", code, meaning, MeasuredValueSequence=[measured])


def _item(kind: str, code: str, meaning: str, relation: str = "CONTAINS", **tags: Any) -> Dataset:
    return _dataset(
        RelationshipType=relation, ValueType=kind, ConceptNameCodeSequence=_code(code, meaning), **tags
    )


def _code(value: str, meaning: str, scheme: str = "DCM") -> list[Dataset]:
    return [_dataset(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def _dataset(**tags: Any) -> Dataset:
    made = Dataset()
    for keyword, value in tags.items():
        setattr(made, keyword, value)
    return made
