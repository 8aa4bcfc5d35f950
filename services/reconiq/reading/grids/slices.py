"""Cut a grid into slices that face the usual way."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import DamagedSlice, InvalidInput
from reconiq.reading.blob import unreadable
from reconiq.reading.given import Given
from reconiq.reading.grids.grid import Grid
from reconiq.reading.hounsfield import mark_padding, rescaled
from reconiq.reading.kept import Kept
from reconiq.reading.limits import MIB, Limits
from reconiq.reading.orientation import Pose
from reconiq.reading.packed import Chunks, Copy
from reconiq.volume import Spacing

_SLAB_BYTES = 16 * MIB


class _Resliced:
    """One volume that is stored across its slices. It is turned a slab at a time, into a temporary file."""

    def __init__(self, grid: Grid, volume: int, axis: int) -> None:
        planes, self._dtype = grid.shape[1], grid.dtype
        self._slices, self._columns = grid.shape[1 + axis], grid.shape[4 - axis]
        plane_bytes = self._slices * self._columns * grid.dtype.itemsize
        step = max(1, _SLAB_BYTES // plane_bytes)
        self._slabs = [range(planes)[first : first + step] for first in range(0, planes, step)]

        def turned(_: int) -> Chunks:
            for slab in self._slabs:
                stack = np.stack([grid.plane(volume * planes + index) for index in slab])
                yield np.moveaxis(stack, axis, 0).astype(grid.dtype, copy=False).tobytes()

        try:
            self._copy = Copy(planes * plane_bytes, turned)
        except OSError as error:
            raise unreadable(error) from error

    def slice(self, index: int) -> NDArray[Any]:
        row_bytes = self._columns * self._dtype.itemsize
        data = b"".join(
            self._copy.read(
                (slab.start * self._slices + index * len(slab)) * row_bytes, len(slab) * row_bytes
            )
            for slab in self._slabs
        )
        return np.frombuffer(data, self._dtype).reshape(-1, self._columns)


@dataclass(frozen=True)
class GridSlices:
    grid: Grid
    volume: int = 0
    axis: int = 0
    reverse: bool = False
    pose: Pose = field(default_factory=Pose)
    hu_offset: float = 0
    hounsfield: bool = False
    _whole: Kept[_Resliced] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "_whole", Kept(functools.partial(_Resliced, self.grid, self.volume, self.axis))
        )

    def __len__(self) -> int:
        return self.grid.shape[1 + self.axis]

    def __getitem__(self, index: int) -> NDArray[Any]:
        grid, index = self.grid, range(len(self))[:: -1 if self.reverse else 1][index]
        try:
            stored = (
                self._whole.get().slice(index) if self.axis else grid.plane(self.volume * len(self) + index)
            )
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
    if stated in (Spacing(1, 1, 1), Spacing(None, 1, 1)) and given.spacing:
        return slices, given.spacing  # programs write 1 mm when they know no spacing
    return slices, given.completed(stated, warnings)


def _slice_axis(grid: Grid) -> int:
    """The axis to slice along, however the volume is stored: that of thick or few slices, or head to foot."""
    sizes = grid.shape[1:]
    if grid.directions is None or not all(grid.steps_mm):
        return 0
    fine, middle, coarse = sorted(step or 0 for step in grid.steps_mm)
    if min(sizes) > 1 and (coarse > 1.5 * middle or (coarse > 1.1 * middle and middle < 1.01 * fine)):
        return grid.steps_mm.index(coarse)
    if 4 * min(sizes) <= sorted(sizes)[1]:
        return sizes.index(min(sizes))
    return int(np.abs(grid.directions[:, 2]).argmax())
