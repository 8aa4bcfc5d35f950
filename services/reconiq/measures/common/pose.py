"""The standard pose of a series, chosen from its content so that flipped or transposed copies measure alike."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from reconiq.report import Site
from reconiq.volume import FloatArray, Image, Spacing


@dataclass(frozen=True)
class Pose:
    """The flips and then the transposition that take a stored slice to the standard pose."""

    flip_rows: bool
    flip_columns: bool
    transpose: bool

    @classmethod
    def of(cls, mass: FloatArray) -> Self:
        """Choose the pose in which a non-negative (row, column) map is widest from left to right.

        The flips make the map's skewness positive along both axes. Moments are taken about the centroid, so
        neither noise nor a shift of the patient changes the choice.
        """
        variances, skews = [], []
        for marginal in (mass.sum(axis=1), mass.sum(axis=0)):
            offset = np.arange(len(marginal), dtype=np.float64)
            offset -= offset @ marginal / max(marginal.sum(), 1e-30)
            variances.append(offset**2 @ marginal)
            skews.append(offset**3 @ marginal)
        return cls(bool(skews[0] < 0), bool(skews[1] < 0), bool(variances[0] > variances[1]))

    def image(self, stored: Image) -> Image:
        """Bring a stored (row, column) slice to the standard pose."""
        posed: np.ndarray = stored
        if self.flip_rows or self.flip_columns:
            posed = cv2.flip(posed, -1 if self.flip_rows and self.flip_columns else int(self.flip_columns))
        return np.asarray(cv2.transpose(posed) if self.transpose else posed, np.float32)

    def view(self, stored: np.ndarray) -> np.ndarray:
        """The same as `image` without a copy, which is quicker if few of the pixels are needed."""
        flipped = stored[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]
        return flipped.T if self.transpose else flipped

    def pixel_mm(self, spacing: Spacing) -> tuple[float, float]:
        """The (row, column) spacing in the standard pose, rounded because its last digits vary with the format."""
        row_mm, column_mm = round(spacing.row_mm, 5), round(spacing.column_mm, 5)
        return (column_mm, row_mm) if self.transpose else (row_mm, column_mm)

    def point(self, stored: tuple[float, float], stored_shape: tuple[int, int]) -> FloatArray:
        """Convert a row and column of a stored slice to those of the standard pose."""
        flipped = np.where([self.flip_rows, self.flip_columns], np.subtract(stored_shape, 1) - stored, stored)
        return flipped[::-1] if self.transpose else flipped

    def sites(self, index: int, points: FloatArray, stored_shape: tuple[int, int]) -> list[Site]:
        """Convert (point, 2) rows and columns in the standard pose to sites in the stored slice `index`."""
        stored = points[:, ::-1] if self.transpose else points
        stored = np.where([self.flip_rows, self.flip_columns], np.subtract(stored_shape, 1) - stored, stored)
        return [Site(index, row, column) for row, column in stored.round(1).tolist()]
