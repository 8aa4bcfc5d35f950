"""How a series was made, from its attributes."""

import re
from contextlib import suppress
from datetime import datetime

from reconiq.acquisition.algorithms import strength_of
from reconiq.acquisition.attributes import image_type
from reconiq.acquisition.coils import coil_of, elements_of
from reconiq.acquisition.contrast import agent_of, is_enteric_only
from reconiq.acquisition.dose import ctdi_phantom_cm
from reconiq.acquisition.learned_mr import learned_method_of
from reconiq.acquisition.sampling import acceleration_of, acquired_pixel_mm
from reconiq.acquisition.spectral import spectral_kind
from reconiq.acquisition.values import is_reformat
from reconiq.acquisition.vendors import Vendor, vendor_of
from reconiq.reading.dicom.codecs import ALWAYS_LOSSY
from reconiq.reading.dicom.routing import modality_of
from reconiq.reading.dicom.tags import Tags
from reconiq.volume import Acquisition


def acquisition_of(tags: Tags) -> Acquisition:
    """Everything but the acquisition time and the dose, which change from slice to slice."""
    acceleration = acceleration_of(tags)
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
        contrast_agent=agent_of(tags),
        enteric_contrast_only=is_enteric_only(tags),
        strength=learned_method_of(tags) if modality_of(tags) == "MR" else strength_of(tags),
        spectral=spectral_kind(tags),
        ctdi_phantom_cm=ctdi_phantom_cm(tags),
        field_strength_t=_tesla(tags.positive("MagneticFieldStrength")),
        sequence=tags.text("PulseSequenceName") or tags.text("SequenceName") or tags.text("ScanningSequence"),
        echo_time_ms=_echo_time_ms(tags),
        repetition_time_ms=tags.positive("RepetitionTime"),
        inversion_time_ms=tags.positive("InversionTimes", "InversionTime"),
        coil=coil_of(tags),
        coil_elements=elements_of(tags),
        acceleration=acceleration.factor,
        acceleration_method=acceleration.method,
        acquired_pixel_mm=acquired_pixel_mm(tags),
        averages=tags.positive("NumberOfAverages"),
        pixel_bandwidth_hz=(bandwidth := tags.positive("PixelBandwidth")) and float(round(bandwidth)),
        image_type=image_type(tags),
        reformatted=is_reformat(tags),
        lossy=tags.number("LossyImageCompression") == 1 or tags.uid("TransferSyntaxUID") in ALWAYS_LOSSY,
        burned_in_text=(tags.code("BurnedInAnnotation") or "").upper().startswith("Y"),
        quality_control=any(tags.codes(f"QualityControl{end}") == ("YES",) for end in ("Subject", "Image")),
    )


def _tesla(strength: float | None) -> float | None:
    return strength / 10_000 if strength and strength > 100 else strength  # older GE scanners give gauss


def _echo_time_ms(tags: Tags) -> float | None:
    if vendor_of(tags.text("Manufacturer")) is Vendor.UNITED_IMAGING:
        return tags.positive("EchoTime", "EffectiveEchoTime")  # the latter may hold the echo spacing
    return tags.positive("EffectiveEchoTime", "EchoTime")


def moment(tags: Tags, of: str) -> str | None:
    """The date and time of the `Acquisition`, `Series` or `Study` in ISO 8601, in local time."""
    date, time = tags.code(f"{of}Date") or "", tags.code(f"{of}Time") or ""
    if both := tags.code(f"{of}DateTime"):
        date, time = both[:8], both[8:]
    time = re.split("[.+-]", time.replace(":", ""))[0]
    with suppress(ValueError):
        return datetime.fromisoformat(f"{date.replace('.', '')}T{time:0<6}").isoformat()
    return None
