"""The frequencies of an image's Fourier transform."""

import numpy as np

from reconiq.volume import FloatArray


def radial_per_mm(shape: tuple[int, ...], pixel_mm: tuple[float, float]) -> FloatArray:
    """The radial frequency in cycles per mm of each element of an image's `numpy.fft.rfft2`.

    `shape` and `pixel_mm` are the image's, and both are (row, column).
    """
    return np.hypot(np.fft.fftfreq(shape[0], pixel_mm[0])[:, None], np.fft.rfftfreq(shape[1], pixel_mm[1]))


def half_spectrum(image: np.ndarray) -> np.ndarray:
    """The same as `np.fft.rfft2`, but several times faster for a float32 image."""
    # NumPy was measured to be fast in single precision only when it scales the result, so the scale is undone.
    return np.fft.rfft2(image, norm="forward") * image.size
