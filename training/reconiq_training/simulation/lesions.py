"""Lesions, added to the anatomy before it is projected."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from reconiq.choices import settle_choices
from reconiq.measures.ct.nodules import CONTRAST_HU, elliptical_nodule, round_nodule
from reconiq.report import Task
from reconiq.volume import FloatArray, Image

_REACH_MM = 11.0  # a lesion is drawn out to this distance from its centre
_SUBSAMPLES, _LAYERS = 2, 16  # samples along each side of a pixel, and through the slice


class Shape(StrEnum):
    SPHERE = "sphere"  # the default task of `dprime`
    ROUND = "round"  # the nodule of `auc_ske`
    ELLIPTICAL = "elliptical"  # the nodule of `auc_sks`


@dataclass(frozen=True)
class Lesion:
    """A lesion and its centre.

    `row_mm` and `column_mm` are from the middle of the field, and `z_mm` is the subject's z. `strength`
    multiplies the shape's usual contrast, and is negative for a dark lesion.
    """

    shape: Shape
    z_mm: float
    row_mm: float
    column_mm: float
    angle_deg: float = 0.0
    strength: float = 1.0

    def __post_init__(self) -> None:
        settle_choices(self, shape=Shape)

    def hu(self, x_mm: FloatArray, y_mm: FloatArray, z_mm: FloatArray) -> FloatArray:
        """The HU that the lesion adds at these offsets from its centre."""
        if self.shape is Shape.ROUND:
            return self.strength * CONTRAST_HU * round_nodule(x_mm, y_mm, z_mm)
        if self.shape is Shape.ELLIPTICAL:
            return self.strength * CONTRAST_HU * elliptical_nodule(x_mm, y_mm, z_mm, self.angle_deg)
        inside = x_mm**2 + y_mm**2 + z_mm**2 < Task().diameter_mm ** 2 / 4
        return self.strength * Task().contrast_hu * inside


def with_lesions(
    slab_hu: Image, pixel_mm: float, z_mm: float, thickness_mm: float, lesions: Iterable[Lesion]
) -> Image:
    """A copy of the (row, column) slab, with each lesion's mean over each voxel added to it."""
    slab_hu = slab_hu.copy()
    places_mm = (np.arange(len(slab_hu)) - (len(slab_hu) - 1) / 2) * pixel_mm
    for lesion in lesions:
        if abs(z_mm - lesion.z_mm) > _REACH_MM + thickness_mm / 2:
            continue
        offsets = [places_mm - lesion.row_mm, places_mm - lesion.column_mm]
        rows, columns = (np.abs(offset) < _REACH_MM for offset in offsets)
        y, x = (_samples(offset[np.abs(offset) < _REACH_MM], pixel_mm, _SUBSAMPLES) for offset in offsets)
        z = _samples(np.array([z_mm - lesion.z_mm]), thickness_mm, _LAYERS)
        fine = lesion.hu(x, y[:, None], z[:, None, None]).mean(axis=0)
        voxels = fine.reshape(rows.sum(), _SUBSAMPLES, columns.sum(), _SUBSAMPLES)
        slab_hu[np.ix_(rows, columns)] += voxels.mean(axis=(1, 3))
    return slab_hu


def _samples(centres_mm: FloatArray, width_mm: float, count: int) -> Image:
    return (centres_mm[:, None] + ((np.arange(count) + 0.5) / count - 0.5) * width_mm).ravel().astype("f")
