"""Make a volume of an ordered stack of frames."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconiq.acquisition.contrast import was_injected
from reconiq.acquisition.sequences import purpose_of
from reconiq.acquisition.values import CtUnit, ct_unit, is_ge_field_mapping
from reconiq.errors import DamagedSlice, InvalidInput
from reconiq.reading.dicom.acquisition import moment
from reconiq.reading.dicom.frames import Frame, Kind
from reconiq.reading.dicom.positions import slice_step_mm
from reconiq.reading.dicom.rotation import rotation_centre
from reconiq.reading.dicom.stacks import Stack
from reconiq.reading.found import NotAnImage
from reconiq.reading.given import Given
from reconiq.reading.hounsfield import (
    is_airless_hounsfield,
    is_hounsfield,
    is_signed_after_all,
    mark_padding,
    offset_advice,
    rescaled,
    sample_values,
)
from reconiq.reading.limits import Limits
from reconiq.reading.magnitude import is_signed_map
from reconiq.reading.orientation import Pose
from reconiq.volume import Acquisition, Modality, Plane, SliceLabel, Spacing, Units, Volume


@dataclass(frozen=True)
class FrameSlices:
    frames: list[Frame]
    pose: Pose | None  # for a frame that states none; without one, every frame stays as it is stored
    hounsfield: bool = False
    hu_offset: float = 0  # for a frame that states no rescale
    white: float | None = None  # what to subtract from, to undo a negative

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: int) -> NDArray[Any]:
        frame = self.frames[index]
        slope, intercept = frame.rescale or (1.0, -float(self.hu_offset))
        if self.white is not None:
            slope, intercept = -slope, self.white - intercept
        padding = frame.kind.padding
        try:
            stored = frame.stored()
            values = rescaled(stored, slope, intercept)
            if self.hounsfield and is_signed_after_all(stored, values):
                values = rescaled(stored.view(np.int16), slope, intercept)
                padding = [end - 2**16 * (end >= 2**15) for end in padding]
        except InvalidInput as error:
            raise DamagedSlice(str(error)) from error
        if self.hounsfield:
            ends = [float(np.float32(end * slope + intercept)) for end in padding]
            mark_padding(values, (min(ends), max(ends)) if ends else None)
        if self.pose is None:
            return values
        return (self.pose if frame.kind.pose.plane is Plane.UNKNOWN else frame.kind.pose).image(values)


def fullest(frames: list[Frame]) -> Kind:
    """The kind that states the most, to stand for a stack in which some values are blank."""
    return max(
        dict.fromkeys(frame.kind for frame in frames),
        key=lambda kind: (
            bool(kind.pixel_mm),
            kind.pose.plane is not Plane.UNKNOWN,
            bool(kind.thickness_mm),
            len(kind.tags),
        ),
    )


def volume_of(stack: Stack, given: Given, limits: Limits) -> Volume:
    frames, kind, warnings = stack.frames, fullest(stack.frames), list(stack.warnings)
    rows, columns = kind.pose.pair(*next(frame.shape for frame in frames if frame.kind is kind))
    limits.check_shape(len(frames), rows, columns)
    modality, slices = _values(frames, kind, given, warnings)

    step_mm: float | None
    if stack.positions_mm and len(frames) > 1:
        step_mm = slice_step_mm(stack.positions_mm, warnings)
    else:
        step_mm = kind.tags.positive("SpacingBetweenSlices") if len(frames) > 1 else None
    stated = Spacing(step_mm, *kind.pose.pair(*kind.pixel_mm)) if kind.pixel_mm else None
    spacing = given.completed(stated, warnings)
    if spacing and stated is None and step_mm:
        spacing = replace(spacing, slice_mm=step_mm)
    acquisition = _acquisition(frames, kind)
    if acquisition.lossy:
        warnings.append(
            "the images have been through lossy compression, which can alter noise and resolution"
        )
    thickness_mm = kind.thickness_mm or (
        given.thickness_from(spacing, warnings) if modality is Modality.CT else None
    )
    return Volume(
        slices=slices,
        rows=rows,
        columns=columns,
        modality=modality,
        units=Units.HU if modality is Modality.CT else Units.ARBITRARY,
        spacing=spacing,
        thickness_mm=thickness_mm,
        positions_mm=tuple(stack.positions_mm) if stack.positions_mm else None,
        plane=kind.pose.plane,
        series_uid=kind.series_uid,
        acquisition=acquisition,
        warnings=tuple(warnings),
        labels=_labels(stack),
        lost_slices=stack.lost_slices,
        rotation_centre=rotation_centre(frames[len(frames) // 2]) if modality is Modality.CT else None,
    )


def _labels(stack: Stack) -> tuple[SliceLabel, ...]:
    """What a PACS shows for each slice. Converters that know no number or location put 0 on every slice."""
    frames = stack.frames
    is_numbered = any(frame.number for frame in frames)
    positions_mm: Sequence[float | None] = [frame.location_mm for frame in frames]
    # A tiled or multi-frame image may state one Slice Location for all its slices.
    if None in positions_mm or len(set(positions_mm)) < len(frames):
        positions_mm = stack.positions_mm or [None] * len(frames)
    return tuple(
        SliceLabel(
            index,
            int(frame.number) if is_numbered and abs(frame.number) < 2**31 else None,
            frame.index + 1 if len(frame.pixels) > 1 else None,
            position_mm,
        )
        for index, (frame, position_mm) in enumerate(zip(frames, positions_mm, strict=True))
    )


def _values(
    frames: list[Frame], kind: Kind, given: Given, warnings: list[str]
) -> tuple[Modality, FrameSlices]:
    """Where the header leaves the meaning of the values in doubt, a few slices are looked at."""
    slices = FrameSlices(frames, kind.pose, hu_offset=given.hu_offset or 0)
    stated = kind.modality or given.modality
    negative = kind.tags.code("PhotometricInterpretation") == "MONOCHROME1"
    if stated == Modality.MR:
        slices = replace(slices, hu_offset=0)
        if _may_be_a_map(frames, kind) and is_signed_map(sample_values(slices)):
            raise NotAnImage("a phase image or a map with negative values, not a magnitude image")
        return Modality.MR, _as_positive(slices) if negative else slices

    slices = replace(slices, hounsfield=True)
    if _lacks_the_given_offset(slices):
        warnings.append("the stated rescale does not give HU, so --hu-offset was used in its place")
        frames = [replace(frame, rescale=None) for frame in frames]
        slices = replace(slices, frames=frames)
    unscaled = any(frame.rescale is None for frame in frames) and given.hu_offset is None
    unit = ct_unit(kind.tags)
    derived = "DERIVED" in kind.acquisition.image_type and unit is not CtUnit.HU
    doubtful = unscaled or derived or negative or not stated or unit is CtUnit.UNSPECIFIED
    if doubtful and not is_hounsfield(values := sample_values(slices)):
        is_anatomy = kind.acquisition.reformatted or "ORIGINAL" in kind.acquisition.image_type
        if stated and not unscaled and is_airless_hounsfield(values, is_anatomy=is_anatomy):
            return Modality.CT, slices
        if not stated:
            raise NotAnImage("no modality is stated and the values are not HU; give --modality")
        if unscaled:
            raise InvalidInput(f"no rescale is stated and the values are not HU{offset_advice(values)}")
        raise NotAnImage("the header does not say that the values are HU, and they do not look it")
    if not stated or unscaled:
        missing = "rescale" if stated else "modality"
        warnings.append(
            f"no {missing} is stated; taken as CT, since air and soft tissue are at their HU values"
        )
    return Modality.CT, slices


def _lacks_the_given_offset(slices: FrameSlices) -> bool:
    """Whether the rescale changes nothing, as when its intercept is lost, and only the caller's offset gives HU."""
    if not slices.hu_offset or any(frame.rescale != (1, 0) for frame in slices.frames):
        return False
    values = sample_values(slices)
    return not is_hounsfield(values) and is_hounsfield(values - slices.hu_offset)


def _may_be_a_map(frames: list[Frame], kind: Kind) -> bool:
    """Whether an MR stack can hold negative values, and its header gives a reason to look for them."""
    if any(frame.rescale and frame.rescale[1] < 0 for frame in frames):
        return True
    made = kind.acquisition
    return kind.layout.signed and (
        "DERIVED" in made.image_type or purpose_of(made) == "field map" or is_ge_field_mapping(kind.tags)
    )


def _as_positive(slices: FrameSlices) -> FrameSlices:
    """Invert MONOCHROME1 slices if their background is bright, which shows that the stored signal is inverted."""
    image = slices[len(slices) // 2]
    border = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    return replace(slices, white=float(image.max())) if np.median(border) > image.mean() else slices


def _acquisition(frames: list[Frame], kind: Kind) -> Acquisition:
    made = [each.acquisition for each in dict.fromkeys(frame.kind for frame in frames)]
    # An injection may be recorded only from the slice at which it began.
    contrast = next(filter(was_injected, (kind.acquisition, *made)), kind.acquisition)
    phantoms_cm = {each.ctdi_phantom_cm for each in made} - {None}
    first = min(frames, key=lambda frame: (not any(frame.times), frame.times))
    return replace(
        kind.acquisition,
        acquired_at=moment(first.time_tags(), "Acquisition") or kind.acquisition.acquired_at,
        ctdivol_mgy=_mean(frame.ctdivol_mgy for frame in frames) if len(phantoms_cm) < 2 else None,
        ctdi_phantom_cm=min(filter(None, phantoms_cm)) if len(phantoms_cm) == 1 else None,
        exposure_mas=_mean(frame.exposure.mas for frame in frames),
        effective_mas=_mean(frame.exposure.effective_mas for frame in frames),
        contrast_agent=contrast.contrast_agent,
        enteric_contrast_only=contrast.enteric_contrast_only,
        lossy=any(each.lossy for each in made),
        compression_ratio=_mean(frame.compression_ratio for frame in frames),
        burned_in_text=any(each.burned_in_text for each in made),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    stated = [value for value in values if value is not None]
    return statistics.fmean(stated) if stated else None
