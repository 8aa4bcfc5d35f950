"""An axial CT slice, with the patient and the lungs marked on a coarse grid of cells."""

from dataclasses import dataclass, field

import numpy as np

from reconiq.volume import FloatArray, Image, Mask

FLOOR_HU = -1024.0  # The lowest value that a 12-bit image with the usual rescale intercept can store.
SURFACE_HU = -520.0  # The body's surface is put at this level, about halfway from air to skin.


@dataclass(frozen=True, eq=False)
class CtSlice:
    """One slice, in the standard pose of its series.

    index: the slice's index in the volume as it was stored.
    pixel_mm: the (row, column) spacing of `hu`.
    hu: the (row, column) image, with its padding set to `FLOOR_HU`.
    coarse: the mean of `hu` over nearly square cells, which make up the coarse grid.
    body: the patient's cells, which include the lungs but not the couch.
    lung: the lungs' cells.
    """

    index: int
    pixel_mm: tuple[float, float]
    hu: Image = field(repr=False)
    coarse: Image = field(repr=False)
    body: Mask = field(repr=False)
    lung: Mask = field(repr=False)

    @property
    def pixels_per_cell(self) -> FloatArray:
        """The (row, column) size of a cell in pixels, which need not be whole numbers."""
        return np.divide(self.hu.shape, self.coarse.shape)

    @property
    def cell_mm(self) -> float:
        """The side of a square that has the area of one cell."""
        return float(np.sqrt(np.prod(self.pixels_per_cell * self.pixel_mm)))

    def to_pixels(self, cells: FloatArray) -> FloatArray:
        """Convert (..., 2) coordinates on the coarse grid to (row, column) coordinates in `hu`."""
        return (cells + 0.5) * self.pixels_per_cell - 0.5
