"""CT series of geometric phantoms that are made of discs, so that their values and their MTF are known exactly.

The layouts resemble commercial phantoms, and are not drawings of them.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from reconiq.synthetic.chest import kernel_mtf
from reconiq.volume import Acquisition, FloatArray, Modality, Plane, Spacing, Units, Volume


class Disc(NamedTuple):
    """A cylinder along the table. Its contrast adds to whatever lies under it, and the background is air."""

    diameter_mm: float
    contrast_hu: float
    row_mm: float = 0
    column_mm: float = 0


def rods(diameter_mm: float, radius_mm: float, contrasts_hu: dict[float, float]) -> tuple[Disc, ...]:
    """Discs on a circle about the axis. The keys are degrees from the right, turning towards the bottom."""
    return tuple(
        Disc(diameter_mm, contrast_hu, radius_mm * np.sin(np.radians(at)), radius_mm * np.cos(np.radians(at)))
        for at, contrast_hu in contrasts_hu.items()
    )


WATER = (Disc(212, 1120), Disc(200, -120))
WIRE = (*WATER, Disc(0.2, 60_000, -20, 12))
ACR_UNIFORM = (Disc(200, 1000),)
# The rods are air, acrylic, polyethylene and bone.
ACR_INSERTS = (*ACR_UNIFORM, *rods(25, 63, {45: -1000, 135: 120, 225: -95, 315: 955}))
CATPHAN_UNIFORM = (Disc(200, 1030), Disc(150, -20))
# The rods are Teflon, Delrin, acrylic, polystyrene, LDPE, PMP and two of air, in a background of 95 HU.
_CATPHAN_HU = {300: 990, 0: 340, 60: 120, 120: -35, 180: -100, 240: -200, 90: -1000, 270: -1000}
CATPHAN_INSERTS = (
    Disc(200, 1030),
    Disc(150, 65),
    *rods(12.2, 58.4, {at: hu - 95 for at, hu in _CATPHAN_HU.items()}),
)


def phantom_volume(
    slices: Sequence[Sequence[Disc]],
    *,
    noise_hu: float = 5.0,
    water_hu: float = 0.0,
    cupping_hu: float = 0.0,
    ring: tuple[float, float] | None = None,
    pixels: int = 256,
    field_mm: float = 250.0,
    thickness_mm: float = 5.0,
    kernel: str = "standard",
    shift_mm: tuple[float, float] = (0.0, 0.0),
    couch: bool = False,
    seed: int = 0,
    acquisition: Acquisition | None = None,
) -> Volume:
    """Scan a phantom whose slices hold these discs. The first disc of a slice is its outline.

    `water_hu` is an error of calibration, which leaves air as it is. `cupping_hu` is added 100 mm from the axis,
    and grows as the square of the distance. `ring` is the radius in mm and the height in HU of a ring about the
    centre of the image. `shift_mm` moves the phantom along (row, column), and with `couch` it rests on a slab.
    """
    pixel_mm = field_mm / pixels
    axis_mm = (np.arange(pixels) - (pixels - 1) / 2) * pixel_mm
    rows_mm, columns_mm = axis_mm[:, None] - shift_mm[0], axis_mm - shift_mm[1]
    frequency = np.hypot(np.fft.fftfreq(pixels, pixel_mm)[:, None], np.fft.rfftfreq(pixels, pixel_mm))
    texture = np.sqrt(frequency) * kernel_mtf(frequency, kernel)
    texture *= noise_hu / np.sqrt(np.sum(np.fft.irfft2(texture, (pixels, pixels)) ** 2))

    def drawn(discs: Sequence[Disc]) -> FloatArray:
        density = np.zeros((pixels, pixels))
        for disc in discs:
            distance_mm = np.hypot(rows_mm - disc.row_mm, columns_mm - disc.column_mm)
            density += disc.contrast_hu * np.interp(distance_mm, *_blurred(disc.diameter_mm / 2, kernel))
        hu = density * (1 + (water_hu + cupping_hu * (rows_mm**2 + columns_mm**2) / 100**2) / 1000) - 1000
        if couch and discs:
            below_mm = rows_mm - discs[0].diameter_mm / 2
            hu = np.where(
                (below_mm > -1) & (below_mm < 14) & (np.abs(columns_mm) < 110), np.maximum(hu, 60), hu
            )
        if ring:
            hu += ring[1] * np.exp(-0.5 * ((np.hypot(axis_mm[:, None], axis_mm) - ring[0]) / 0.8) ** 2)
        return hu

    truths = {discs: drawn(discs) for discs in set(map(tuple, slices))}
    white = np.random.default_rng(seed).standard_normal((len(slices), pixels, pixels))
    noise = np.fft.irfft2(np.fft.rfft2(white) * texture, (pixels, pixels))
    voxels = np.rint(np.array([truths[tuple(discs)] for discs in slices]) + noise).clip(-1024, 32767)
    return Volume(
        voxels.astype(np.int16),
        pixels,
        pixels,
        Modality.CT,
        Units.HU,
        Spacing(thickness_mm, pixel_mm, pixel_mm),
        thickness_mm,
        tuple(thickness_mm * index for index in range(len(slices))),
        Plane.AXIAL,
        acquisition=acquisition or Acquisition(description="Synthetic phantom", kernel=kernel, kvp=120.0),
    )


@cache
def _blurred(radius_mm: float, kernel: str) -> tuple[FloatArray, FloatArray]:
    """Distances from the centre of a disc of unit height, and its value at each as the kernel shows it."""
    # The point spread function comes from the MTF by a Fourier transform on a fine grid.
    step_mm, count = 0.05, 512
    frequency = np.hypot(np.fft.fftfreq(count, step_mm)[:, None], np.fft.rfftfreq(count, step_mm))
    spread = np.fft.irfft2(kernel_mtf(frequency, kernel), (count, count))[0, : count // 2]
    reach_mm = np.arange(count // 2) * step_mm
    # Each ring of the function adds the share of its circumference that lies within the disc.
    at_mm = np.linspace(max(0.0, radius_mm - reach_mm[-1]), radius_mm + reach_mm[-1], 1024)[:, None]
    fine_mm = (np.arange(8 * len(reach_mm) - 8) + 0.5) * step_mm / 8
    weights = np.interp(fine_mm, reach_mm, spread) * fine_mm
    cosine = (at_mm**2 + fine_mm**2 - radius_mm**2) / (2 * at_mm * fine_mm + 1e-12)
    profile = np.arccos(cosine.clip(-1, 1)) @ weights / (np.pi * weights.sum())
    return at_mm[:, 0], profile
