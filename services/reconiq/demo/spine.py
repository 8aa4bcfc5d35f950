"""A procedural T1-weighted lumbar spine, in axial slices, seen by a coil that lies under the patient's back."""

import cv2
import numpy as np

from reconiq.demo.magnitude import axial_volume, magnitude_image
from reconiq.volume import Acquisition, FloatArray, Volume

_PIXELS, _THICKNESS_MM = 192, 4.0
# Signals in arbitrary units. We chose them, like the sizes below, only to look like a T1-weighted image.
_BONE, _FLUID, _MUSCLE, _ORGANS, _MARROW, _FAT = 60.0, 150.0, 330.0, 420.0, 620.0, 950.0
_COIL_REACH_MM = 260.0  # the depth over which the coil's signal falls by a factor of e


def spine_volume(
    *, slices: int, noise: float, pixel_mm: float, seed: int, acquisition: Acquisition
) -> Volume:
    """A magnitude image, as (slice, row, column). `noise` is an SD, as a share of fat's signal beside the coil."""
    rng = np.random.default_rng(seed)
    size = 2 * _PIXELS
    y_mm, x_mm = (np.indices((size, size)) - size / 2) * pixel_mm / 2

    def ellipse(x: float, y: float, half_width: float, half_depth: float) -> FloatArray:
        """The radius in a pair of ellipses, one on each side of the midline, with 1 on their outline."""
        radius: FloatArray = np.hypot((np.abs(x_mm) - x) / half_width, (y_mm - y) / half_depth)
        return radius

    body = ellipse(0, 0, rng.normal(112, 3), rng.normal(88, 3))
    vertebra, canal = ellipse(0, 6, 25, 18), ellipse(0, 34, 10, 8)
    muscles = np.minimum(ellipse(28, 52, 25, 17), ellipse(45, 6, 16, 19))
    voxels = np.empty((slices, _PIXELS, _PIXELS), np.float32)
    for index in range(slices):
        loops = cv2.GaussianBlur(rng.standard_normal((size, size)), (0, 0), 10)
        loops = loops / loops.std()
        in_belly = (body < 0.78) & (y_mm < 25) & (vertebra > 1.3)
        layers = [
            (body > 1, 0),
            (canal < 1, _FLUID),
            (vertebra < 0.92, _MARROW),
            ((vertebra < 1) | (canal < 1.35), _BONE),
            (muscles + 0.06 * loops < 1, _MUSCLE),
            ((np.abs(body - 0.83) < 0.035) & (y_mm < 40), _MUSCLE),
            (in_belly & (loops > 1.4), _BONE),
            (in_belly & (loops > -0.3), _ORGANS),
        ]
        tissue = np.select([where for where, _ in layers], [signal for _, signal in layers], _FAT)
        voxels[index] = magnitude_image(tissue * np.exp((y_mm - 88) / _COIL_REACH_MM), noise * _FAT, rng)
    return axial_volume(voxels, pixel_mm, _THICKNESS_MM, acquisition)
