"""Imaging a drawn slice as an MR scanner would, with ringing and Rician noise."""

import cv2
import numpy as np

from reconiq.volume import FloatArray


def magnitude_image(tissue: FloatArray, noise_sd: float, rng: np.random.Generator) -> FloatArray:
    """`tissue` is square, and is drawn on a grid twice as fine as the image's.

    Only the middle of its k-space is kept, which makes it ring. `noise_sd` is that of the real and of the
    imaginary part.
    """
    pixels = len(tissue) // 2
    kept = slice(pixels // 2, pixels // 2 + pixels)
    k_space = np.fft.fftshift(np.fft.fft2(cv2.GaussianBlur(tissue, (0, 0), 1)))[kept, kept]
    real, imaginary = rng.normal(0, noise_sd, (2, pixels, pixels))
    image: FloatArray = np.abs(np.fft.ifft2(np.fft.ifftshift(k_space)) / 4 + real + 1j * imaginary)
    return image
