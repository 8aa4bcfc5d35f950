"""One record for each image in an instance, whether it is classic, enhanced or tiled."""

import functools
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from reconiq.acquisition.dose import Exposure, ScanMode
from reconiq.acquisition.values import is_ge_field_mapping
from reconiq.errors import InvalidInput
from reconiq.reading.dicom.acquisition import acquisition_of
from reconiq.reading.dicom.header import Header
from reconiq.reading.dicom.pixels import Layout, PixelData
from reconiq.reading.dicom.routing import modality_of, skip_reason
from reconiq.reading.dicom.tags import Tags
from reconiq.reading.dicom.tiles import tiles_of
from reconiq.reading.limits import Limits
from reconiq.reading.orientation import Pose

# These attributes tell apart images at the same position. Repeats are sorted by them, in this order.
_PHASES = (
    "TemporalPositionIndex",
    "TemporalPositionIdentifier",
    "NominalPercentageOfCardiacPhase",
    "NominalPercentageOfRespiratoryPhase",
    "DiffusionBValue",
    "DiffusionGradientOrientation",
    "AcquisitionNumber",
    "FrameAcquisitionNumber",
    "NominalCardiacTriggerDelayTime",
    "TriggerTime",
)
_NO_EXPOSURE = Exposure(None, None)
_TIMES = ("AcquisitionDateTime", "AcquisitionDate", "AcquisitionTime")
_TABLE = ("DataCollectionCenterPatient", "TableHeight")
_OF_ONE_FRAME = {
    *_TABLE,
    *_PHASES,
    *_TIMES,
    *("SOPInstanceUID", "InstanceNumber", "ImagePositionPatient", "SliceLocation", "NumberOfFrames"),
    *("RescaleSlope", "RescaleIntercept", "CTDIvol", "Exposure", "ExposureInmAs", "XRayTubeCurrent"),
    *("ExposureTime", "ExposureInuAs", "XRayTubeCurrentInmA", "ExposureTimeInms"),
    *(
        "SiemensImageHeader",
        "AccessionNumber",
        "PatientID",
        "LossyImageCompressionRatio",
        "IrradiationEventUID",
    ),
}


class Kind:
    """What the frames of a stack have in common. Frames with equal shared attributes get one cached Kind."""

    def __init__(self, keywords: tuple[str, ...], values: tuple[bytes, ...], has_pixels: bool) -> None:
        self.tags = tags = Tags(zip(keywords, values, strict=True))
        self.series_uid = tags.uid("SeriesInstanceUID")
        self.modality = modality_of(tags)
        self.skip_reason = skip_reason(tags, has_pixels=has_pixels)
        self.acquisition = acquisition_of(tags)
        self.scan_mode = ScanMode.of(tags)
        self.tiled = not {"MOSAIC", "VFRAME"}.isdisjoint(self.acquisition.image_type)
        self.thickness_mm = tags.positive("SliceThickness")
        spacing = tags.numbers("PixelSpacing")
        self.pixel_mm = spacing if len(spacing) == 2 and min(spacing) > 0 else None
        cosines = tags.numbers("ImageOrientationPatient")
        self.pose = Pose.facing(cosines[3:], cosines[:3]) if len(cosines) == 6 else Pose()

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout.of(self.tags)

    @functools.cached_property
    def padding(self) -> list[int]:
        """The stored values at the ends of the padding range, which are often written with the wrong sign."""
        ends = self.tags.numbers("PixelPaddingValue")[:1]
        ends += self.tags.numbers("PixelPaddingRangeLimit")[:1] if ends else ()
        return [int(end) - 2**16 * (self.layout.signed and end >= 2**15) for end in ends]


_kind = functools.lru_cache(maxsize=512)(Kind)


@dataclass(slots=True, eq=False)
class Frame:
    kind: Kind
    pixels: PixelData
    index: int
    shape: tuple[int, int]
    uid: str
    number: float
    point_mm: tuple[float, ...] | None
    location_mm: float | None
    rescale: tuple[float, float] | None  # slope and intercept
    phase: tuple[tuple[float, ...], ...]
    times: tuple[bytes, ...]
    table: tuple[bytes, ...]
    ctdivol_mgy: float | None
    event_uids: bytes  # its Irradiation Event UIDs, as they are stored
    exposure: Exposure
    compression_ratio: float | None
    corner: tuple[int, int] | None = None  # the first row and column of its tile, in a tiled image

    def stored(self) -> NDArray[Any]:
        image = self.pixels.frame(self.index)
        if self.corner is None:
            return image
        return image[self.corner[0] :, self.corner[1] :][: self.shape[0], : self.shape[1]]

    def time_tags(self) -> Tags:
        return Tags(zip(_TIMES, self.times, strict=True))

    def table_tags(self) -> Tags:
        return Tags(zip(_TABLE, self.table, strict=True))


def kind_of(tags: Tags, header: Header) -> Kind:
    keywords = _shared(tuple(tags))
    # The instance number bears on the kind only in GE's field maps, where it tells the map from the magnitude.
    if "InstanceNumber" in tags and is_ge_field_mapping(tags):
        keywords += ("InstanceNumber",)
    return _kind(keywords, tuple(map(tags.get, keywords)), header.pixels is not None)


@functools.lru_cache(maxsize=64)
def _shared(keywords: tuple[str, ...]) -> tuple[str, ...]:
    """Those of a frame's keywords whose values a whole stack may share."""
    return tuple(sorted(set(keywords) - _OF_ONE_FRAME))


def frames_of(header: Header, limits: Limits) -> tuple[list[Frame], list[Kind]]:
    """The frames to score, and the kind of each one to skip."""
    each = (Tags(header.tags | own) for own in header.frames) if header.frames else [header.tags]
    count = int(header.tags.positive("NumberOfFrames") or len(header.frames) or 1)
    frames, skipped, pixels = [], [], None
    for index, tags in enumerate(each):
        kind = kind_of(tags, header)
        if kind.skip_reason:
            skipped.append(kind)
            continue
        if pixels is None:
            if header.pixels is None:
                raise InvalidInput("the file has no pixel data; it may be cut short")
            limits.check_shape(count, kind.layout.rows, kind.layout.columns)
            if header.frames and len(header.frames) != count:
                raise InvalidInput(f"the header states {count} frames but describes {len(header.frames)}")
            pixels = PixelData(header, kind.layout, count)
        frame = _frame(tags, kind, pixels, index)
        if count == 1 and kind.tiled:
            tiles = tiles_of(tags, header.tiles, frame.shape, kind.pose, limits)
            frames += [replace(frame, **tile._asdict()) for tile in tiles]
        elif count > 1 and not header.frames:  # the one position stated is not that of every frame
            frames += [replace(frame, index=i, point_mm=None, location_mm=None) for i in range(count)]
        else:
            frames.append(frame)
    return frames, skipped


def _frame(tags: Tags, kind: Kind, pixels: PixelData, index: int) -> Frame:
    point, intercept = tags.numbers("ImagePositionPatient"), tags.number("RescaleIntercept")
    slope = tags.number("RescaleSlope")
    return Frame(
        kind=kind,
        pixels=pixels,
        index=index,
        shape=(kind.layout.rows, kind.layout.columns),
        uid=tags.uid("SOPInstanceUID") or "",
        number=tags.number("InstanceNumber") or 0,
        point_mm=point if len(point) == 3 else None,
        location_mm=tags.number("SliceLocation"),
        rescale=(slope, intercept) if slope and intercept is not None else None,
        phase=tuple([tags.numbers(keyword) if keyword in tags else () for keyword in _PHASES]),
        times=tuple([tags.get(keyword, b"") for keyword in _TIMES]),
        table=tuple([tags.get(keyword, b"") for keyword in _TABLE]),
        ctdivol_mgy=tags.positive("CTDIvol"),
        event_uids=tags.get("IrradiationEventUID", b""),
        exposure=kind.scan_mode.exposure(tags) if kind.modality != "MR" else _NO_EXPOSURE,
        compression_ratio=(
            pixels.compression_ratio(tags.numbers("LossyImageCompressionRatio"))
            if kind.acquisition.lossy
            else None
        ),
    )
