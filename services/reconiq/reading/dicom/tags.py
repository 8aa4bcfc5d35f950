"""The attributes that reconiq reads, and their values. The patient's name is never read."""

import functools
import math
import struct
import warnings
from contextlib import suppress

# Keyword to tag. The binary ones are listed again below, since implicit VR does not say which they are.
ATTRIBUTES = {
    "MediaStorageSOPClassUID": 0x00020002,
    "TransferSyntaxUID": 0x00020010,
    "SpecificCharacterSet": 0x00080005,
    "ImageType": 0x00080008,
    "SOPClassUID": 0x00080016,
    "SOPInstanceUID": 0x00080018,
    "StudyDate": 0x00080020,
    "SeriesDate": 0x00080021,
    "AcquisitionDate": 0x00080022,
    "AcquisitionDateTime": 0x0008002A,
    "StudyTime": 0x00080030,
    "SeriesTime": 0x00080031,
    "AcquisitionTime": 0x00080032,
    "AccessionNumber": 0x00080050,
    "Modality": 0x00080060,
    "Manufacturer": 0x00080070,
    "InstitutionName": 0x00080080,
    "StationName": 0x00081010,
    "SeriesDescription": 0x0008103E,
    "ManufacturerModelName": 0x00081090,
    "FrameType": 0x00089007,
    "ComplexImageComponent": 0x00089208,
    "PatientID": 0x00100020,
    "QualityControlSubject": 0x00100200,
    "ContrastBolusAgent": 0x00180010,
    "BodyPartExamined": 0x00180015,
    "ScanningSequence": 0x00180020,
    "SequenceName": 0x00180024,
    "SliceThickness": 0x00180050,
    "KVP": 0x00180060,
    "RepetitionTime": 0x00180080,
    "EchoTime": 0x00180081,
    "InversionTime": 0x00180082,
    "EchoNumbers": 0x00180086,
    "MagneticFieldStrength": 0x00180087,
    "SpacingBetweenSlices": 0x00180088,
    "DeviceSerialNumber": 0x00181000,
    "SoftwareVersions": 0x00181020,
    "ProtocolName": 0x00181030,
    "TriggerTime": 0x00181060,
    "ExposureTime": 0x00181150,
    "XRayTubeCurrent": 0x00181151,
    "Exposure": 0x00181152,
    "ConvolutionKernel": 0x00181210,
    "PulseSequenceName": 0x00189005,
    "InversionTimes": 0x00189079,
    "EffectiveEchoTime": 0x00189082,
    "DiffusionBValue": 0x00189087,
    "DiffusionGradientOrientation": 0x00189089,
    "ReconstructionAlgorithm": 0x00189315,
    "ExposureInmAs": 0x00189332,
    "ContrastBolusAgentNumber": 0x00189337,
    "CTDIvol": 0x00189345,
    "MonoenergeticEnergyEquivalent": 0x0018937C,
    "SiemensImagesInMosaic": 0x0019100A,
    "StudyInstanceUID": 0x0020000D,
    "SeriesInstanceUID": 0x0020000E,
    "SeriesNumber": 0x00200011,
    "AcquisitionNumber": 0x00200012,
    "InstanceNumber": 0x00200013,
    "ImagePositionPatient": 0x00200032,
    "ImageOrientationPatient": 0x00200037,
    "TemporalPositionIdentifier": 0x00200100,
    "SliceLocation": 0x00201041,
    "TemporalPositionIndex": 0x00209128,
    "NominalCardiacTriggerDelayTime": 0x00209153,
    "FrameAcquisitionNumber": 0x00209156,
    "NominalPercentageOfCardiacPhase": 0x00209241,
    "NominalPercentageOfRespiratoryPhase": 0x00209245,
    "SamplesPerPixel": 0x00280002,
    "PhotometricInterpretation": 0x00280004,
    "NumberOfFrames": 0x00280008,
    "Rows": 0x00280010,
    "Columns": 0x00280011,
    "PixelSpacing": 0x00280030,
    "BitsAllocated": 0x00280100,
    "BitsStored": 0x00280101,
    "HighBit": 0x00280102,
    "PixelRepresentation": 0x00280103,
    "PixelPaddingValue": 0x00280120,
    "PixelPaddingRangeLimit": 0x00280121,
    "QualityControlImage": 0x00280300,
    "BurnedInAnnotation": 0x00280301,
    "RescaleIntercept": 0x00281052,
    "RescaleSlope": 0x00281053,
    "RescaleType": 0x00281054,
    "LossyImageCompression": 0x00282110,
    "SiemensImageHeader": 0x00291010,
    "GEImageComponent": 0x0043102F,
}
BINARY = {
    "H": "SiemensImagesInMosaic FrameAcquisitionNumber ContrastBolusAgentNumber SamplesPerPixel Rows Columns "
    "BitsAllocated BitsStored HighBit PixelRepresentation PixelPaddingValue PixelPaddingRangeLimit "
    "GEImageComponent",
    "I": "TemporalPositionIndex",
    "f": "NominalPercentageOfCardiacPhase NominalPercentageOfRespiratoryPhase",
    "d": "InversionTimes EffectiveEchoTime DiffusionBValue DiffusionGradientOrientation ExposureInmAs "
    "CTDIvol MonoenergeticEnergyEquivalent NominalCardiacTriggerDelayTime",
}
FORMATS = {keyword: code for code, keywords in BINARY.items() for keyword in keywords.split()}

# Sequences whose first item is read as though its attributes stood beside the sequence.
MACROS = {
    "ContrastBolusAgentSequence": 0x00180012,
    "MRTimingAndRelatedParametersSequence": 0x00189112,
    "MREchoSequence": 0x00189114,
    "MRModifierSequence": 0x00189115,
    "MRDiffusionSequence": 0x00189117,
    "CardiacSynchronizationSequence": 0x00189118,
    "DiffusionGradientDirectionSequence": 0x00189076,
    "MRImageFrameTypeSequence": 0x00189226,
    "CTReconstructionSequence": 0x00189314,
    "CTExposureSequence": 0x00189321,
    "CTXRayDetailsSequence": 0x00189325,
    "CTImageFrameTypeSequence": 0x00189329,
    "MultienergyCTCharacteristicsSequence": 0x00189364,
    "FrameContentSequence": 0x00209111,
    "PlanePositionSequence": 0x00209113,
    "PlaneOrientationSequence": 0x00209116,
    "UnassignedSharedConvertedAttributesSequence": 0x00209170,
    "UnassignedPerFrameConvertedAttributesSequence": 0x00209171,
    "RespiratorySynchronizationSequence": 0x00209253,
    "PixelMeasuresSequence": 0x00289110,
    "PixelValueTransformationSequence": 0x00289145,
    "SharedFunctionalGroupsSequence": 0x52009229,
}
_LONGEST_TEXT = 256


class Tags(dict[str, bytes]):
    """Values as stored, little-endian. One that is absent, blank or malformed reads as None or ()."""

    def code(self, keyword: str) -> str | None:
        """A date or code string, which is always ASCII."""
        return self.get(keyword, b"")[:_LONGEST_TEXT].decode("ascii", "replace").strip(" \0") or None

    def uid(self, keyword: str) -> str | None:
        code = self.code(keyword)
        return code if code and code.isprintable() else None

    def codes(self, keyword: str) -> tuple[str, ...]:
        return (
            tuple(part.strip() for part in code.upper().split("\\")) if (code := self.code(keyword)) else ()
        )

    def text(self, keyword: str) -> str | None:
        raw = self.get(keyword, b"")[:_LONGEST_TEXT]
        # Importing pydicom takes longer than reading a small series, and most text does not need it.
        text = raw.decode() if raw.isascii() and b"\x1b" not in raw else self._decoded(raw)
        return " ".join("".join(c if c.isprintable() else " " for c in text).split()) or None

    def numbers(self, keyword: str) -> tuple[float, ...]:
        raw = self.get(keyword)
        return _numbers(raw, FORMATS.get(keyword)) if raw and len(raw) <= _LONGEST_TEXT else ()

    def number(self, *keywords: str) -> float | None:
        """The first value of the first of these attributes that has one."""
        for keyword in keywords:
            if keyword in self and (numbers := self.numbers(keyword)):
                return numbers[0]
        return None

    def positive(self, *keywords: str) -> float | None:
        """For quantities that scanners fill with zero when they do not know."""
        number = self.number(*keywords)
        return number if number is not None and number > 0 else None

    def _decoded(self, raw: bytes) -> str:
        from pydicom.charset import convert_encodings, decode_bytes

        with warnings.catch_warnings(action="ignore"), suppress(LookupError, ValueError):
            return decode_bytes(raw, convert_encodings(list(self.codes("SpecificCharacterSet"))), set())
        return ""


@functools.lru_cache(maxsize=1024)
def _numbers(raw: bytes, binary: str | None) -> tuple[float, ...]:
    try:
        if binary:
            numbers = tuple(number for (number,) in struct.iter_unpack(f"<{binary}", raw))
        else:  # some exporters write their locale's decimal comma
            numbers = tuple(map(float, raw.rstrip(b" \0").replace(b",", b".").split(b"\\")))
    except (ValueError, struct.error):
        return ()
    return numbers if all(math.isfinite(number) and abs(number) < 1e12 for number in numbers) else ()
