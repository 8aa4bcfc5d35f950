"""How a series was made, from its attributes."""

import re
from contextlib import suppress
from datetime import datetime

from reconiq.reading.dicom.codecs import ALWAYS_LOSSY
from reconiq.reading.dicom.routing import image_type
from reconiq.reading.dicom.tags import Tags
from reconiq.volume import Acquisition

_REFORMATS = re.compile(r"(.*[ _])?(MPR|REFORMATTED|CPR)([ _].*)?")
_NO_CONTRAST = {"NONE", "NO", "N", "0", "-"}


def acquisition_of(tags: Tags) -> Acquisition:
    """All but the time and dose, which change from slice to slice."""
    agent = tags.text("ContrastBolusAgent") or ("unnamed" if "ContrastBolusAgentNumber" in tags else None)
    return Acquisition(
        manufacturer=tags.text("Manufacturer"),
        model=tags.text("ManufacturerModelName"),
        serial_number=tags.text("DeviceSerialNumber"),
        station=tags.text("StationName"),
        institution=tags.text("InstitutionName"),
        software=tags.text("SoftwareVersions"),
        protocol=tags.text("ProtocolName"),
        description=tags.text("SeriesDescription"),
        body_part=tags.text("BodyPartExamined"),
        acquired_at=moment(tags, "Series") or moment(tags, "Study"),
        kernel=tags.text("ConvolutionKernel"),
        algorithm=tags.text("ReconstructionAlgorithm"),
        kvp=tags.positive("KVP"),
        contrast_agent=None if (agent or "").upper() in _NO_CONTRAST else agent,
        field_strength_t=_tesla(tags.positive("MagneticFieldStrength")),
        sequence=tags.text("PulseSequenceName") or tags.text("SequenceName") or tags.text("ScanningSequence"),
        echo_time_ms=tags.positive("EffectiveEchoTime", "EchoTime"),
        repetition_time_ms=tags.positive("RepetitionTime"),
        inversion_time_ms=tags.positive("InversionTimes", "InversionTime"),
        image_type=image_type(tags),
        reformatted=any(map(_REFORMATS.fullmatch, image_type(tags))),
        lossy=tags.number("LossyImageCompression") == 1 or tags.uid("TransferSyntaxUID") in ALWAYS_LOSSY,
        burned_in_text=(tags.code("BurnedInAnnotation") or "").upper().startswith("Y"),
        quality_control=any(tags.codes(f"QualityControl{end}") == ("YES",) for end in ("Subject", "Image")),
    )


def _tesla(strength: float | None) -> float | None:
    return strength / 10_000 if strength and strength > 100 else strength  # older GE scanners give gauss


def exposure_mas(tags: Tags) -> float | None:
    if stated := tags.positive("ExposureInmAs", "Exposure"):
        return stated
    current_ma, time_ms = tags.positive("XRayTubeCurrent"), tags.positive("ExposureTime")
    return current_ma * time_ms / 1000 if current_ma and time_ms else None


def moment(tags: Tags, of: str) -> str | None:
    """The date and time of the `Acquisition`, `Series` or `Study` in ISO 8601, in local time."""
    date, time = tags.code(f"{of}Date") or "", tags.code(f"{of}Time") or ""
    if both := tags.code(f"{of}DateTime"):
        date, time = both[:8], both[8:]
    time = re.split("[.+-]", time.replace(":", ""))[0]
    with suppress(ValueError):
        return datetime.fromisoformat(f"{date.replace('.', '')}T{time:0<6}").isoformat()
    return None
