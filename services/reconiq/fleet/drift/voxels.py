"""Allowing for the size of an MR voxel, which radiographers change to fit each patient.

The allowance is physics, and is not fitted: SNR goes as a voxel's volume, and resolution as one over its width. So it
holds for a size that the chart has never seen. CT points state no voxel, and are left as they are.
"""

from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

import numpy as np

from reconiq.fleet.drift.points import Point, column
from reconiq.fleet.drift.scales import Scale
from reconiq.fleet.result import Result
from reconiq.volume import FloatArray, Modality


class Voxel(NamedTuple):
    """`pixel_mm` is the side of the acquired pixel, or of the stored one if the headers do not tell."""

    pixel_mm: float | None = None
    thickness_mm: float | None = None

    def __str__(self) -> str:
        sides = [self.pixel_mm, self.pixel_mm, self.thickness_mm]
        return " × ".join(f"{side:.2g}" for side in sides if side) + " mm"


def voxel_of(result: Result) -> Voxel:
    if result.report.modality != Modality.MR:
        return Voxel()
    return Voxel(result.acquisition.acquired_pixel_mm or result.pixel_mm, result.thickness_mm)


def typical(points: Sequence[Point]) -> Voxel | None:
    """The median voxel of these exams, or None if none of them states one."""
    stated = ([side for point in points if (side := getattr(point, name))] for name in Voxel._fields)
    voxel = Voxel(*(median_low(sides) if sides else None for sides in stated))
    return voxel if voxel.pixel_mm else None


def at_voxel(values: FloatArray, points: Sequence[Point], scale: Scale, voxel: Voxel | None) -> FloatArray:
    """What these exams' values would have been with this voxel. A side that is not known is taken to be its own."""
    powers = (scale.pixel_power, scale.thickness_power)
    for name, side, power in zip(Voxel._fields, voxel or Voxel(), powers, strict=True):
        if side and power:
            values = values * np.nan_to_num(side / column(points, name), nan=1) ** power
    return values
