"""Geometry on the grids that the measures lay over a slice."""

import cv2
import numpy as np

from reconiq.volume import FloatArray, Mask

# These are 1 / ρ and 1 / ρ² for the plastic number ρ = 1.3247, whose multiples cover a square evenly.
_GRID_SHIFT = (0.7549, 0.5698)


def grid_phases(slices: int) -> FloatArray:
    """(slice, 2): the fractions of a step by which a grid shifts in each slice, as vessels run on through them."""
    return np.arange(slices)[:, None] * _GRID_SHIFT % 1


def depth_mm(mask: Mask, cell_mm: float) -> FloatArray:
    """How far each cell's centre lies inside the mask. The image's border does not count as a boundary."""
    cells = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    # OpenCV gives a huge distance where the mask has no boundary, and the cap keeps it from overflowing.
    return (np.minimum(cells, 1e4) - 0.5) * cell_mm
