"""Slices unrolled about a centre, so that a ring becomes a straight line.

Points are (row, column) in millimetres from the centre of a slice's first pixel, in the standard pose.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from reconiq.measures.ct.slices import CtSlice
from reconiq.volume import FloatArray, Image

SECTORS = 128
STEP_MM = 0.5
_SAMPLES = 3  # in each sector
_SKIN_MM = 6  # The skin and a phantom's wall are thin lines too, so they are left out.


def directions(count: int) -> Image:
    """(2, count): unit vectors to the middles of so many equal sectors."""
    turn = (np.arange(count) + 0.5) * 2 * np.pi / count
    return np.array([np.sin(turn), np.cos(turn)], np.float32)


_TO_SAMPLES, TO_SECTORS = directions(SECTORS * _SAMPLES), directions(SECTORS)


def interior(ct_slice: CtSlice) -> Image:
    """On the coarse grid: 1 well inside the body, and 0 elsewhere."""
    side = 2 * round(_SKIN_MM / ct_slice.cell_mm) + 1
    return cv2.erode(ct_slice.body.view(np.uint8), np.ones((side, side), np.uint8)).astype(np.float32)


def _places(centre: FloatArray, radii_mm: FloatArray, towards: Image, cell_mm: FloatArray) -> list[Image]:
    """The columns and the rows of (radius, direction) places on a grid, as `cv2.remap` takes them."""
    return [
        np.outer((radii_mm / cell_mm[axis]).astype(np.float32), towards[axis])
        + np.float32(centre[axis] / cell_mm[axis])
        for axis in (1, 0)
    ]


@dataclass(frozen=True, eq=False)
class Polar:
    """`hu` and `inside` are (slice, radius, sector). `inside` is 1 well inside the body, and 0 outside it."""

    centre: FloatArray
    radii_mm: FloatArray
    hu: Image
    inside: Image

    @classmethod
    def of(cls, slices: list[CtSlice], centre: FloatArray, first_mm: float, last_mm: float) -> Self:
        """Unroll the slices between two radii. A negative radius lies across the centre."""
        radii_mm = first_mm + STEP_MM * np.arange(round((last_mm - first_mm) / STEP_MM) + 1)
        pixel_mm = np.array(slices[0].pixel_mm)
        cell_mm = pixel_mm * slices[0].pixels_per_cell
        columns, rows = _places(centre, radii_mm, _TO_SAMPLES, pixel_mm)
        cell_columns, cell_rows = _places(centre - (cell_mm - pixel_mm) / 2, radii_mm, TO_SECTORS, cell_mm)
        hu, inside = np.empty((2, len(slices), len(radii_mm), SECTORS), np.float32)
        mean = np.full(_SAMPLES, 1 / _SAMPLES, np.float32)
        for at, each in enumerate(slices):
            samples = cv2.remap(each.hu, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            hu[at] = (samples.reshape(-1, _SAMPLES) @ mean).reshape(-1, SECTORS)
            inside[at] = cv2.remap(interior(each), cell_columns, cell_rows, cv2.INTER_LINEAR)
        return cls(centre, radii_mm, hu, inside)
