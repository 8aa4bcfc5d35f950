"""Imaging a drawn slice as an MR scanner would, with ringing and Rician noise."""

import numpy as np

from reconiq.volume import Acquisition, FloatArray, Image, Modality, Plane, Spacing, Units, Volume

_ACQUIRED = 0.85  # the share of the image's k-space that is acquired, along each axis


def magnitude_image(tissue: FloatArray, noise_sd: float, rng: np.random.Generator) -> FloatArray:
    """`tissue` is square, and is drawn on a grid twice as fine as the image's.

    Only the middle of its k-space is acquired, which makes it ring and gives signal and noise one resolution.
    `noise_sd` is that of the real and of the imaginary part.
    """
    pixels = len(tissue) // 2
    kept = slice(pixels // 2, pixels // 2 + pixels)
    k_space = np.fft.fftshift(np.fft.fft2(tissue))[kept, kept]
    real, imaginary = rng.normal(0, noise_sd * pixels / _ACQUIRED, (2, pixels, pixels))
    window = np.abs(np.arange(pixels) - pixels // 2) <= _ACQUIRED * pixels / 2
    acquired = (k_space / 4 + real + 1j * imaginary) * np.outer(window, window)
    image: FloatArray = np.abs(np.fft.ifft2(np.fft.ifftshift(acquired)))
    return image


def axial_volume(voxels: Image, pixel_mm: float, thickness_mm: float, acquisition: Acquisition) -> Volume:
    """An MR series of contiguous axial slices, from (slice, row, column) magnitude images."""
    spacing = Spacing(thickness_mm, pixel_mm, pixel_mm)
    _, rows, columns = voxels.shape
    return Volume(
        voxels,
        rows,
        columns,
        Modality.MR,
        Units.ARBITRARY,
        spacing,
        thickness_mm,
        plane=Plane.AXIAL,
        acquisition=acquisition,
    )
