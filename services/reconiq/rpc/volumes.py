"""Convert volumes and files to the chunks of an upload, and a received header back to a volume."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from reconiq.acquisition.phases import contrast_phase
from reconiq.acquisition.sequences import is_t1_weighted, purpose_of
from reconiq.borrowed import Borrowed
from reconiq.cores import map_slices
from reconiq.errors import DamagedSlice, InvalidInput
from reconiq.perception.validated import names_the_head
from reconiq.reading import Blob
from reconiq.report import Task
from reconiq.rpc.loans import borrowed_to_proto
from reconiq.rpc.pixels import as_sent, type_of
from reconiq.rpc.reports import labels_from_proto, labels_to_proto, optional, task_to_proto
from reconiq.v1 import volume_pb2 as pb
from reconiq.volume import Acquisition, Modality, Plane, Slices, Spacing, Units, Volume

CHUNK_BYTES = 3 << 19  # Each message costs both ends a waking, and every server takes one of under 2 MiB.
_CHUNK_PIXELS = CHUNK_BYTES // 2  # most pixels take two bytes, and wider ones make two chunks
_PIXELS_AHEAD = 8 * _CHUNK_PIXELS
_COSTLY_S = 0.003  # for one chunk; anything compressed takes longer
# Only the headers that the message has a field for leave this process. The series UID never does.
_SENT_HEADERS = [field.name for field in pb.Acquisition.DESCRIPTOR.fields]
_MODALITIES = {pb.Modality.Value(f"MODALITY_{each.name}"): each for each in Modality}
_UNITS = {pb.Units.Value(f"UNITS_{each.name}"): each for each in Units}
_PLANES = {pb.Plane.Value(f"PLANE_{each.name}"): each for each in Plane if each is not Plane.UNKNOWN}
_NUMBERS: dict[str, Any] = {
    each: number for table in (_MODALITIES, _UNITS, _PLANES) for number, each in table.items()
}


def volume_chunks(
    volume: Volume,
    task: Task | None = None,
    reference: Volume | None = None,
    second: Volume | None = None,
    borrowed: Borrowed | None = None,
) -> Iterator[pb.VolumeChunk]:
    """Slices are decoded a few at a time, as the chunks are taken."""
    if task:
        yield pb.VolumeChunk(task=task_to_proto(task))
    for role, each in (pb.ROLE_UNSPECIFIED, volume), (pb.ROLE_SECOND, second), (pb.ROLE_REFERENCE, reference):
        if each is not None:
            header = _header(each, role)
            if borrowed and role == pb.ROLE_UNSPECIFIED:
                header.borrowed.CopyFrom(borrowed_to_proto(borrowed))
            yield pb.VolumeChunk(header=header)
            yield from _pixel_chunks(each)


def file_chunks(files: Iterable[Path | bytes], options: pb.FileOptions) -> Iterator[pb.FileChunk]:
    for number, file in enumerate(files):
        yield pb.FileChunk(file=number, options=options)
        blob = Blob.of(file) if isinstance(file, bytes) else Blob.at(file)
        for offset in range(0, blob.size, CHUNK_BYTES):
            yield pb.FileChunk(file=number, data=blob.read(offset, CHUNK_BYTES))


def _pixel_chunks(volume: Volume) -> Iterator[pb.VolumeChunk]:
    """Send small slices several to a chunk, to save messages. Slices that are slow to decode use every core."""
    pixels = volume.rows * volume.columns
    shared = max(1, _CHUNK_PIXELS // pixels)
    groups = [range(len(volume))[start : start + shared] for start in range(0, len(volume), shared)]
    started = time.perf_counter()
    first = [*_slice_chunks(volume, groups[0])]
    costly = time.perf_counter() - started > _COSTLY_S
    yield from first
    ahead = max(1, _PIXELS_AHEAD // (shared * pixels)) if costly else 1
    for start in range(1, len(groups), ahead):
        for chunks in map_slices(
            lambda group: [*_slice_chunks(volume, group)], groups[start : start + ahead]
        ):
            yield from chunks


def _slice_chunks(volume: Volume, indices: range) -> Iterator[pb.VolumeChunk]:
    slices: list[Any] = []
    for index in indices:
        try:
            slices.append(volume.slices[index])
        except DamagedSlice as error:
            slices.append(str(error))
    for dtype, run in itertools.groupby(slices, lambda each: "" if isinstance(each, str) else each.dtype.str):
        if not dtype:
            yield from (pb.VolumeChunk(damaged_slice=reason) for reason in run)
            continue
        images = [*map(as_sent, run)]
        data = b"".join(each.data for each in images)
        for start in range(0, len(data), CHUNK_BYTES):
            chunk = pb.VolumeChunk()  # filled in place, because a nested message would be copied
            chunk.pixels.type, chunk.pixels.data = type_of(images[0]), data[start : start + CHUNK_BYTES]
            yield chunk


def _header(volume: Volume, role: pb.Role.ValueType) -> pb.VolumeHeader:
    return pb.VolumeHeader(
        role=role,
        slices=len(volume),
        rows=volume.rows,
        columns=volume.columns,
        modality=modality_to_proto(volume.modality),
        units=_NUMBERS[volume.units],
        spacing=spacing_to_proto(volume.spacing),
        thickness_mm=volume.thickness_mm,
        positions_mm=volume.positions_mm,
        plane=_NUMBERS.get(volume.plane, pb.PLANE_UNSPECIFIED),
        acquisition=_acquisition(volume),
        warnings=volume.warnings,
        labels=labels_to_proto(volume.labels),
        lost_slices=volume.lost_slices,
        rotation_centre=volume.rotation_centre,
    )


def _acquisition(volume: Volume) -> pb.Acquisition:
    """Free text could name a patient, so the description is replaced by our own words for what it means."""
    made = volume.acquisition
    if volume.modality is Modality.CT:
        words = [contrast_phase(made) or "enhanced"]
    else:
        words = [purpose_of(made) or "", "T1" * is_t1_weighted(made), "head" * names_the_head(made)]
    sent = replace(made, description=" ".join(filter(None, words)))
    return pb.Acquisition(**{name: getattr(sent, name) for name in _SENT_HEADERS})


def volume_from_header(header: pb.VolumeHeader, slices: Slices) -> Volume:
    if header.modality not in _MODALITIES or header.units not in _UNITS:
        raise InvalidInput("the header must state the volume's modality and units")
    stated: dict[str, Any] = {field.name: value for field, value in header.acquisition.ListFields()} | {
        "image_type": tuple(header.acquisition.image_type)
    }
    numbers = [*header.positions_mm, *(value for value in stated.values() if isinstance(value, float))]
    numbers += [label.position_mm for label in header.labels]
    if not all(map(math.isfinite, numbers)):
        raise InvalidInput("the header's numbers include NaN or infinity")
    return Volume(
        slices,
        header.rows,
        header.columns,
        _MODALITIES[header.modality],
        _UNITS[header.units],
        spacing=spacing_from_proto(optional(header, "spacing")),
        thickness_mm=optional(header, "thickness_mm"),
        positions_mm=tuple(header.positions_mm) or None,
        plane=_PLANES.get(header.plane, Plane.UNKNOWN),
        acquisition=Acquisition(**stated),
        warnings=tuple(header.warnings),
        labels=tuple(labels_from_proto(header.labels)),
        lost_slices=header.lost_slices,
        rotation_centre=cast("tuple[float, float]", tuple(header.rotation_centre)) or None,
    )


def modality_to_proto(modality: str | None) -> pb.Modality.ValueType:
    if modality is None:
        return pb.MODALITY_UNSPECIFIED
    if modality.upper() not in _MODALITIES.values():
        raise InvalidInput(f"the modality must be CT or MR, not {modality!r}")
    return _NUMBERS[modality.upper()]


def modality_from_proto(modality: pb.Modality.ValueType) -> Modality | None:
    return _MODALITIES.get(modality)


def spacing_to_proto(spacing: Spacing | None) -> pb.Spacing | None:
    return pb.Spacing(**vars(spacing)) if spacing else None


def spacing_from_proto(spacing: pb.Spacing | None) -> Spacing | None:
    return (
        None if spacing is None else Spacing(optional(spacing, "slice_mm"), spacing.row_mm, spacing.column_mm)
    )
