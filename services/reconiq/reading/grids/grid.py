"""Voxels as a file lays them out, and the volumes that they make."""

import functools
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import DamagedSlice, InvalidInput
from reconiq.reading.blob import Blob
from reconiq.reading.found import Found, NotAnImage
from reconiq.reading.given import Given, thickness_from
from reconiq.reading.hounsfield import (
    is_hounsfield,
    mark_padding,
    offset_advice,
    rescaled,
    sample_values,
    share,
)
from reconiq.reading.limits import Limits
from reconiq.reading.orientation import Pose
from reconiq.volume import Modality, Spacing, Units, Volume

Planes = Callable[[int], NDArray[Any]]


@dataclass(frozen=True)
class Grid:
    """Axes run from the slowest in the file to the fastest.

    plane: one image of the two fastest axes, numbered through all the volumes.
    steps_mm, directions: of the three spatial axes; the directions are unit rows in DICOM's patient frame.
    slice_axis: where the format fixes it; otherwise it is chosen from the geometry.
    """

    shape: tuple[int, int, int, int]
    dtype: np.dtype[Any]
    plane: Planes
    steps_mm: tuple[float | None, ...] = (None, None, None)
    directions: NDArray[Any] | None = None
    slice_axis: int | None = None
    rescale: tuple[float, float] = (1.0, 0.0)
    modality: Modality | None = None
    displayed: bool = False


def four_axes(shape: tuple[int, ...], dtype: np.dtype[Any], limits: Limits) -> tuple[int, int, int, int]:
    """A stored shape, slowest axis first, as volumes, planes, rows and columns."""
    if dtype.kind not in "iuf":
        raise NotAnImage("its voxels are not real numbers: a mask, a colour or a complex image")
    if len(shape) < 2:
        raise NotAnImage(f"an image has at least two axes, but its shape is {shape}")
    *outer, planes, rows, columns = (1, 1, *map(int, shape))
    limits.check_shape(min(planes, *outer), rows, columns)
    limits.check_shape(planes, rows, columns)
    limits.check_stacks(math.prod(outer))
    return math.prod(outer), planes, rows, columns


def raw_planes(parts: list[tuple[Blob, int]], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Planes:
    """Of voxels spread evenly over files, each given with the offset at which its share starts."""
    count, size = math.prod(shape[:-2]), math.prod(shape[-2:]) * dtype.itemsize
    each, rest = divmod(count, max(1, len(parts)))
    if rest or not parts:
        raise InvalidInput(f"{len(parts)} data files cannot hold {count} slices")
    for blob, offset in parts:
        if offset < 0 or blob.size - offset < each * size:
            held = max(0, blob.size - max(0, offset))
            raise InvalidInput(f"the file is cut short: it holds {held:,} of {each * size:,} bytes of voxels")

    def plane(index: int) -> NDArray[Any]:
        blob, offset = parts[index // each]
        return np.frombuffer(blob.exactly(offset + index % each * size, size), dtype).reshape(shape[-2:])

    return plane


_reslicing = threading.Lock()


@functools.lru_cache(maxsize=2)
def _resliced(plane: Planes, first: int, count: int, axis: int) -> NDArray[Any]:
    return np.ascontiguousarray(np.moveaxis(np.stack([plane(first + i) for i in range(count)]), axis, 0))


@dataclass(frozen=True)
class GridSlices:
    grid: Grid
    volume: int = 0
    axis: int = 0
    reverse: bool = False
    pose: Pose = field(default_factory=Pose)
    hu_offset: float = 0
    hounsfield: bool = False

    def __len__(self) -> int:
        return self.grid.shape[1 + self.axis]

    def __getitem__(self, index: int) -> NDArray[Any]:
        grid, index = self.grid, range(len(self))[:: -1 if self.reverse else 1][index]
        first = self.volume * grid.shape[1]
        try:
            if self.axis == 0:
                stored = grid.plane(first + index)
            else:
                with _reslicing:
                    stored = _resliced(grid.plane, first, grid.shape[1], self.axis)[index]
        except InvalidInput as error:
            raise DamagedSlice(str(error)) from error
        values = rescaled(stored, grid.rescale[0], grid.rescale[1] - self.hu_offset)
        return self.pose.image(mark_padding(values) if self.hounsfield else values)


def arranged(
    grid: Grid, given: Given, limits: Limits, warnings: list[str]
) -> tuple[GridSlices, Spacing | None]:
    """The first volume's slices, facing the usual way, and their spacing."""
    axis = _slice_axis(grid) if grid.slice_axis is None else grid.slice_axis
    down, across = (other for other in range(3) if other != axis)
    if axis:
        limits.check_resliced(math.prod(grid.shape[1:]) * grid.dtype.itemsize)
    limits.check_shape(*(grid.shape[1 + each] for each in (axis, down, across)))
    slices = GridSlices(grid, axis=axis)
    if grid.directions is not None:
        pose = Pose.facing(grid.directions[down], grid.directions[across])
        slices = replace(slices, pose=pose, reverse=bool(grid.directions[axis] @ pose.normal < 0))
    row_mm, column_mm = slices.pose.pair(grid.steps_mm[down], grid.steps_mm[across])
    stated = Spacing(grid.steps_mm[axis], row_mm, column_mm) if row_mm and column_mm else None
    if stated == Spacing(stated and stated.slice_mm and 1, 1, 1) and given.spacing:
        return slices, given.spacing  # what programs write when they do not know
    return slices, given.completed(stated, warnings)


def _slice_axis(grid: Grid) -> int:
    """The same for every way of storing a volume: the axis of thick or few slices, or else head to foot."""
    sizes = grid.shape[1:]
    if grid.directions is None or not all(grid.steps_mm):
        return 0
    fine, middle, coarse = sorted(step or 0 for step in grid.steps_mm)
    if min(sizes) > 1 and (coarse > 1.5 * middle or (coarse > 1.1 * middle and middle < 1.01 * fine)):
        return grid.steps_mm.index(coarse)
    if 4 * min(sizes) <= sorted(sizes)[1]:
        return sizes.index(min(sizes))
    return int(np.abs(grid.directions[:, 2]).argmax())


def found_in(source: str | None, grid: Grid, given: Given, limits: Limits) -> Iterator[Found]:
    warnings: list[str] = []
    slices, spacing = arranged(grid, given, limits, warnings)
    modality, slices = _values(slices, given, warnings)
    sizes = [size for axis, size in enumerate(grid.shape[1:]) if axis != slices.axis]
    rows, columns = slices.pose.pair(*sizes)
    thickness_mm = None
    if slices.hounsfield:
        if grid.slice_axis is not None and 128 <= len(slices) == rows != columns:
            raise InvalidInput(
                f"the axes must be (slice, row, column), but a shape of {(len(slices), rows, columns)} "
                "suggests that the slices come last; transpose the array"
            )
        if spacing and not given.spacing and spacing.row_mm == spacing.column_mm == 1:
            warnings.append(
                "a pixel spacing of exactly 1 mm is often a placeholder; if it is, give --spacing"
            )
        thickness_mm = thickness_from(spacing, warnings)
    units = Units.DISPLAY if grid.displayed else Units.HU if slices.hounsfield else Units.ARBITRARY
    for number in range(grid.shape[0]):
        volume = Volume(
            slices=replace(slices, volume=number),
            rows=rows,
            columns=columns,
            modality=modality,
            units=units,
            spacing=spacing,
            thickness_mm=thickness_mm,
            plane=slices.pose.plane,
            warnings=tuple(warnings),
        )
        yield Found(source, volume, stack=f"volume {number + 1}" if grid.shape[0] > 1 else "")


def _values(slices: GridSlices, given: Given, warnings: list[str]) -> tuple[Modality, GridSlices]:
    stated = slices.grid.modality or given.modality
    if slices.grid.displayed and not stated:
        raise NotAnImage("a picture names no modality; give --modality CT or MR")
    if stated and slices.grid.displayed:
        return stated, slices
    if stated is Modality.MR:
        _check_magnitude(sample_values(slices))
        return stated, slices
    slices = replace(slices, hu_offset=given.hu_offset or 0, hounsfield=True)
    if stated and given.hu_offset is not None:
        return stated, slices
    values = sample_values(slices)
    if is_hounsfield(values):
        if not stated:
            warnings.append(
                "no modality is stated; taken as CT, since air and soft tissue are at their HU values"
            )
        return Modality.CT, slices
    advice = offset_advice(values) if given.hu_offset is None else ""
    if not stated:
        raise NotAnImage(
            f"no modality is stated and the values are not HU{advice or '; give --modality CT or MR'}"
        )
    # A crop may lack air or tissue, but it cannot lack negative values, as a windowed or shifted image does.
    if advice or values.min() >= 0 or np.ptp(values) < 20 or share(values, -1100, 300) < 0.25:
        raise InvalidInput(
            f"the values, from {values.min():g} to {values.max():g}, are not HU"
            + (advice or "; give --hu-offset, as 0 if they are")
        )
    return stated, slices


def _check_magnitude(values: NDArray[Any]) -> None:
    """A phase image spreads evenly either side of zero, out to π or to the end of the scanner's scale."""
    low, high = float(values.min()), float(values.max())
    full_turn = any(math.isclose(high, end, rel_tol=0.01) for end in (math.pi, 1000 * math.pi, 2048, 4096))
    if full_turn and math.isclose(-low, high, rel_tol=0.01):
        raise NotAnImage("the phase part of an MR image, not its magnitude")
