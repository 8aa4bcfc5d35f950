"""Whose an instance is, and whether it is worth scoring, from its header alone."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from reconiq.errors import InvalidInput
from reconiq.reading.blob import Blob
from reconiq.reading.dicom.header import is_dicom, read_header
from reconiq.reading.dicom.tags import Tags
from reconiq.reading.limits import DEFAULT_LIMITS, Limits
from reconiq.reading.walk import HEAD_BYTES

_STORAGE = "1.2.840.10008.5.1.4.1.1."
_IMAGE_CLASSES = {
    **dict.fromkeys((_STORAGE + end for end in ("2", "2.1", "2.2")), "CT"),
    **dict.fromkeys((_STORAGE + end for end in ("4", "4.1", "4.4")), "MR"),
}
_OTHER_CLASSES = {
    "1.2.840.10008.1.3.10": "a DICOM directory file, not an image",
    _STORAGE + "88.67": "a dose report, not an image",
    _STORAGE + "88": "a structured report, not an image",
    _STORAGE + "7": "a screen capture, not a reconstruction",
    _STORAGE + "66": "raw data, a registration or a segmentation, not a reconstruction",
    _STORAGE + "4.2": "MR spectroscopy, not an image",
    _STORAGE + "11": "a presentation state, not an image",
    _STORAGE + "30": "a parametric map, not a reconstruction",
}
# Words of Image Type, from PS3.3 C.8.2.1.1.1, C.8.3.1.1.1 and C.8.16.1, and the makers' own.
_LOCALIZERS = re.compile(r"LOCALI[SZ]ER|SCOUT|SURVIEW|TOPOGRAM|SCANOGRAM")
_MR_LOCALIZERS = re.compile(
    r"locali[sz]er|scout|^survey|3.?pl(ane)?.?loc", re.IGNORECASE
)  # only the name tells
_PROJECTIONS = re.compile(
    r"(.*[ _])?(MIP|MINIP|MNIP|MIN IP|VRT)([ _].*)?|PROJECTION IMAGE|MAXIMUM|MINIMUM|SCREEN SAVE"
)
_CT_MAPS = re.compile(
    r"MAT_(SPECIFIC|FRACTIONAL|MODIFIED|VALUE_BASED)|EFF_ATOMIC_NUM|ELECTRON_DENSITY|RCB[FV]|MTT|TTP|SUBTRACTION"
    r"|(.*[ _])?(IODINE|IOD|IMD|ZEFF|RHO)([ _].*)?"
)
_MR_MAPS = re.compile(r"E?ADC|FA|RCB[FV]|MTT|TTP|B[01]|VELOCITY|.*[ _]MAP")
_MR_COMPONENTS = {
    "P": "phase",
    "PHASE": "phase",
    "R": "real",
    "REAL": "real",
    "I": "imaginary",
    "IMAGINARY": "imaginary",
}
_GE_COMPONENTS = {1.0: "PHASE", 2.0: "REAL", 3.0: "IMAGINARY"}


@dataclass(frozen=True)
class Routing:
    sop_class_uid: str | None
    sop_instance_uid: str | None
    series_uid: str | None
    study_uid: str | None
    modality: str | None
    accession_number: str | None = field(repr=False)
    transfer_syntax: str | None
    skip_reason: str | None  # None for a CT or MR image that is worth scoring


def routing(instance: bytes | Path | Blob, limits: Limits = DEFAULT_LIMITS) -> Routing:
    """Of one DICOM file, or of a data set as it comes over the network. Raises `InvalidInput`."""
    if not isinstance(instance, Blob):
        instance = Blob.at(instance) if isinstance(instance, Path) else Blob.of(instance)
    head = instance.read(0, min(instance.size, HEAD_BYTES))
    if not is_dicom(head):
        raise InvalidInput("not a DICOM file")
    header = read_header(instance, head, limits)
    tags = header.tags
    reasons = (
        skip_reason(Tags(tags | frame), has_pixels=bool(header.pixels)) for frame in header.frames or [Tags()]
    )
    reason = next(reasons)
    return Routing(
        sop_class_uid=_sop_class(tags),
        sop_instance_uid=tags.uid("SOPInstanceUID"),
        series_uid=tags.uid("SeriesInstanceUID"),
        study_uid=tags.uid("StudyInstanceUID"),
        modality=modality_of(tags),
        accession_number=tags.text("AccessionNumber"),
        transfer_syntax=tags.uid("TransferSyntaxUID"),
        skip_reason=reason if reason and all(reasons) else None,
    )


def _sop_class(tags: Tags) -> str | None:
    return tags.uid("SOPClassUID") or tags.uid("MediaStorageSOPClassUID")


def modality_of(tags: Tags) -> str | None:
    stated = (tags.code("Modality") or "").upper()
    return _IMAGE_CLASSES.get(_sop_class(tags) or "") or (
        stated if re.fullmatch("[A-Z]{2,10}", stated) else None
    )


def image_type(tags: Tags) -> tuple[str, ...]:
    return tags.codes("FrameType") or tags.codes("ImageType")


def skip_reason(tags: Tags, *, has_pixels: bool) -> str | None:
    """Why this frame is not a CT or MR reconstruction, or None if it is one."""
    sop_class, modality, words = _sop_class(tags) or "", modality_of(tags), image_type(tags)[2:]
    if sop_class not in _IMAGE_CLASSES:
        for family, reason in _OTHER_CLASSES.items():
            if f"{sop_class}.".startswith(f"{family}."):
                return reason
        if not has_pixels:
            return "a DICOM object without an image"
    if modality not in (None, "CT", "MR"):
        return f"its modality is {modality}; only CT and MR are scored"
    named = modality == "MR" and _MR_LOCALIZERS.search(tags.code("SeriesDescription") or "")
    if named or any(map(_LOCALIZERS.fullmatch, words)):
        return "a localizer"
    if any(map(_PROJECTIONS.fullmatch, words)):
        return "a projection or rendering, not a slice"
    if (tags.number("SamplesPerPixel") or 1) > 1 or "COLOR" in (tags.code("PhotometricInterpretation") or ""):
        return "a colour image"
    return _not_hounsfield(tags, words) if modality == "CT" else _not_magnitude(tags, words)


def _not_hounsfield(tags: Tags, words: tuple[str, ...]) -> str | None:
    unit = (tags.code("RescaleType") or "HU").upper()
    if unit not in ("HU", "US") and not unit.startswith("HOUNSFIELD"):
        return f"a map whose values are not HU (its unit is {tags.text('RescaleType')})"
    if word := next(filter(_CT_MAPS.fullmatch, words), None):
        return f"a map whose values are not HU (its image type is {word})"
    return None


def _not_magnitude(tags: Tags, words: tuple[str, ...]) -> str | None:
    if word := next(filter(_MR_MAPS.fullmatch, words), None):
        return f"a parameter map ({word}), not a magnitude image"
    parts = [*tags.codes("ComplexImageComponent"), *words]
    if (tags.code("Manufacturer") or "").upper().startswith("GE"):
        parts.append(_GE_COMPONENTS.get(tags.number("GEImageComponent") or 0, ""))
    component = next((_MR_COMPONENTS[part] for part in parts if part in _MR_COMPONENTS), None)
    return component and f"the {component} part of an MR image, not its magnitude"
