"""The modality, spacing and HU offset that the caller supplies for files that lack them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reconiq.errors import InvalidInput
from reconiq.volume import THICKEST_SLICE_MM, Modality, Spacing

SpacingLike = Spacing | Sequence[float] | float


@dataclass(frozen=True)
class Given:
    modality: Modality | None = None
    spacing: Spacing | None = None
    hu_offset: float | None = None  # what was added to HU to make the stored values

    @classmethod
    def parse(cls, modality: str | None, spacing: SpacingLike | None, hu_offset: float | None) -> Self:
        if modality is not None and str(modality).upper() not in list(Modality):
            raise InvalidInput(f"the modality must be CT or MR, not {modality!r}")
        if hu_offset is not None and not math.isfinite(hu_offset):
            raise InvalidInput(f"the HU offset must be a number, not {hu_offset}")
        return cls(
            None if modality is None else Modality(modality.upper()),
            spacing if spacing is None or isinstance(spacing, Spacing) else _spacing(spacing),
            hu_offset,
        )

    def completed(self, stated: Spacing | None, warnings: list[str]) -> Spacing | None:
        """The file's spacing, with any missing part filled in. A stated spacing is never overruled."""
        if (
            stated is None
            and self.spacing
            and self.spacing.slice_mm == self.spacing.row_mm != self.spacing.column_mm
        ):
            warnings.append(
                "the spacing given makes pixels oblong; its order is slice, row, column, not x, y, z"
            )
        if stated is None or self.spacing is None:
            return stated or self.spacing
        pixel_mm = stated.row_mm, stated.column_mm
        if not np.allclose(pixel_mm, (self.spacing.row_mm, self.spacing.column_mm), rtol=0.01):
            warnings.append(
                "the file's own pixel spacing of {:g} × {:g} mm was used, not the one given".format(*pixel_mm)
            )
        return replace(stated, slice_mm=stated.slice_mm or self.spacing.slice_mm)

    def thickness_from(self, spacing: Spacing | None, warnings: list[str]) -> float | None:
        """The stand-in for a CT slice thickness that is not stated."""
        if spacing is None or spacing.slice_mm is None:
            return None
        given_mm = self.spacing.slice_mm if self.spacing else None
        if spacing.slice_mm > THICKEST_SLICE_MM:
            return given_mm  # The slices were picked from a series, so their spacing says nothing of it.
        warnings.append(
            f"no slice thickness is stated, so the slice spacing of {spacing.slice_mm:.3g} mm was taken"
        )
        return spacing.slice_mm


def _spacing(numbers: Sequence[float] | float) -> Spacing:
    try:
        values = np.asarray(numbers, float).ravel().tolist()
    except (TypeError, ValueError):
        values = []
    match values:
        case [pixel_mm]:
            return Spacing(None, pixel_mm, pixel_mm)
        case [row_mm, column_mm]:
            return Spacing(None, row_mm, column_mm)
        case [slice_mm, row_mm, column_mm]:
            return Spacing(slice_mm, row_mm, column_mm)
    raise InvalidInput("spacing is one, two or three numbers of millimetres: [[slice,] row,] column")
