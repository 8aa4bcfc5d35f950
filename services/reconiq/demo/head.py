"""A procedural T1-weighted head, with an MR image's ringing and Rician noise."""

import cv2
import numpy as np

from reconiq.demo.magnitude import axial_volume, magnitude_image
from reconiq.volume import Acquisition, Volume

_PIXELS, _PIXEL_MM, _THICKNESS_MM = 192, 1.2, 3.0
# Signals in arbitrary units. We chose them, like the sizes below, only to look like a T1-weighted image.
_FLUID, _SKULL, _GREY, _WHITE, _SCALP = 120.0, 60.0, 520.0, 800.0, 950.0


def head_volume(*, slices: int, noise: float, seed: int, acquisition: Acquisition) -> Volume:
    """A magnitude image of a head, as (slice, row, column).

    `noise` is the SD of the real and of the imaginary part, as a share of white matter's signal.
    """
    rng = np.random.default_rng(seed)
    size = 2 * _PIXELS
    y_mm, x_mm = (np.indices((size, size)) - size / 2) * _PIXEL_MM / 2
    radius = np.hypot(x_mm / rng.normal(76, 3), y_mm / rng.normal(96, 3))
    ventricles = np.hypot((np.abs(x_mm) - 7 - y_mm**2 / 90) / rng.uniform(4, 7), y_mm / 27) < 1

    voxels = np.empty((slices, _PIXELS, _PIXELS), np.float32)
    for index in range(slices):
        folds = cv2.GaussianBlur(rng.standard_normal((size, size)), (0, 0), 7)
        # Sulci follow the zero lines of a smooth random field, and close towards the centre.
        sulcus_mm = 7 * np.abs(folds / folds.std()) + 90 * np.maximum(0, 0.62 - radius)
        midline_mm = np.abs(x_mm) + np.maximum(0, 40 - np.abs(y_mm))
        depth_mm = np.minimum.reduce([sulcus_mm, midline_mm, 85 * (0.87 - radius)])
        tissue = np.select(
            [radius > 1, radius > 0.94, radius > 0.88, ventricles | (depth_mm < 0.7), depth_mm < 3.2],
            [0, _SCALP, _SKULL, _FLUID, _GREY],
            _WHITE,
        )
        voxels[index] = magnitude_image(tissue, noise * _WHITE, rng)
    return axial_volume(voxels, _PIXEL_MM, _THICKNESS_MM, acquisition)
