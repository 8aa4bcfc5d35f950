"""Simulated MR artefacts. Each takes a complex (row, column) image and a severity from 0 to 1, and returns another.

Undersampling, apodization and wavelet compression are those of Johnson et al., ISMRM 2019, 4770.
"""

from typing import Any

import numpy as np
import pywt
from numpy.random import Generator
from numpy.typing import NDArray

from reconiq.perception.display import tissue_level
from reconiq.volume import FloatArray

Complex = NDArray[np.complexfloating[Any, Any]]


def _frequencies(image: Complex) -> tuple[FloatArray, FloatArray]:
    """Cycles per pixel along rows and columns, shaped to broadcast over k-space."""
    return np.fft.fftfreq(image.shape[0])[:, None], np.fft.fftfreq(image.shape[1])[None, :]


def _filtered(image: Complex, response: NDArray[Any]) -> Complex:
    return np.fft.ifft2(np.fft.fft2(image) * response.astype(np.complex64))


def undersampling(image: Complex, severity: float, rng: Generator) -> Complex:
    """Zero random points or lines outside the centre of k-space, up to an acceleration of 1.5."""
    rows, columns = _frequencies(image)
    radius = (np.hypot(rows, columns), np.abs(rows), np.abs(columns))[rng.choice(3, p=[0.6, 0.2, 0.2])]
    return _filtered(image, (rng.random(radius.shape) < 1 / (1 + 0.5 * severity)) | (radius < 0.03))


def apodization(image: Complex, severity: float, rng: Generator) -> Complex:
    """A Gaussian window on k-space, equal to a blur of up to 2 pixels."""
    return _filtered(image, np.exp(-2 * (np.pi * 2 * severity * np.hypot(*_frequencies(image))) ** 2))


def wavelet_compression(image: Complex, severity: float, rng: Generator) -> Complex:
    """Zero the smallest Daubechies coefficients: half of them at severity 0.2, 97% at 1."""
    levels = min(4, pywt.dwt_max_level(min(image.shape), "db4"))
    values, layout = pywt.coeffs_to_array(pywt.wavedec2(image, "db4", "periodization", levels))
    size = np.abs(values)
    values[size < np.quantile(size, 1 - 0.03**severity)] = 0
    restored = pywt.waverec2(pywt.array_to_coeffs(values, layout, "wavedec2"), "db4", "periodization")
    return restored[: image.shape[0], : image.shape[1]]


def noise(image: Complex, severity: float, rng: Generator) -> Complex:
    """Thermal noise in both channels, down to a signal-to-noise ratio of 6."""
    real, imaginary = rng.standard_normal((2, *image.shape), dtype=np.float32)
    return image + severity * tissue_level(np.abs(image)) / 6 * (real + 1j * imaginary)


def zipper(image: Complex, severity: float, rng: Generator) -> Complex:
    """Interference at one radio frequency: a line of noise across the image, up to as strong as the tissue."""
    axis = int(rng.integers(2))
    line = np.zeros_like(image)
    real, imaginary = rng.standard_normal((2, image.shape[1 - axis]))
    np.moveaxis(line, axis, 0)[int(rng.uniform(0.25, 0.75) * image.shape[axis])] = real + 1j * imaginary
    return image + severity * tissue_level(np.abs(image)) * line


def spike(image: Complex, severity: float, rng: Generator) -> Complex:
    """One wrong sample in k-space, which lays stripes over the image at up to a fifth of the tissue's signal."""
    cycles, angle, phase = rng.uniform(0.05, 0.45), *rng.uniform(0, 2 * np.pi, 2)
    down, across = (
        np.exp(2j * np.pi * cycles * share * np.arange(size))
        for share, size in zip((np.cos(angle), np.sin(angle)), image.shape, strict=True)
    )
    return image + severity * tissue_level(np.abs(image)) / 5 * np.outer(down * np.exp(1j * phase), across)


def ripple(image: Complex, severity: float, rng: Generator) -> Complex:
    """Phase-encoding lines restored with errors of up to 60%, as by compressed sensing, which ripple from edges."""
    phase_encoding = np.abs(_frequencies(image)[rng.integers(2)])
    errors = rng.standard_normal(phase_encoding.shape) * (phase_encoding > rng.uniform(0.03, 0.12))
    return _filtered(image, 1 + 0.6 * severity * errors)


def motion(image: Complex, severity: float, rng: Generator) -> Complex:
    """The patient shifts by a few pixels between groups of phase-encoding lines."""
    rows, columns = _frequencies(image)
    phase_encoding = (rows, columns)[rng.integers(2)]
    shot = ((phase_encoding + 0.5) * 48).astype(int)
    down, across = 2.5 * severity * rng.standard_normal((2, 48))[:, shot] * (np.abs(phase_encoding) > 0.02)
    return _filtered(image, np.exp(-2j * np.pi * (rows * down + columns * across)))


def ghosting(image: Complex, severity: float, rng: Generator) -> Complex:
    """Periodic motion repeats the image along the phase-encoding direction, at up to half its brightness."""
    axis = int(rng.integers(2))
    share = rng.uniform(0.1, 0.55)
    step = round(image.shape[axis] * share)
    ahead, behind = 0.5 * severity * rng.choice([-1, 1], size=2) * rng.permutation([1, rng.random()])
    if share > 0.4:  # Alternate lines disagree instead, which gives one ghost half the field away.
        return image + 0.5 * severity * np.sign(ahead) * np.roll(image, image.shape[axis] // 2, axis)
    return image + ahead * np.roll(image, step, axis) + behind * np.roll(image, -step, axis)


def ringing(image: Complex, severity: float, rng: Generator) -> Complex:
    """Truncate k-space, down to a quarter of its width."""
    rows, columns = _frequencies(image)
    return _filtered(image, np.maximum(np.abs(rows), np.abs(columns)) <= 0.5 - 0.375 * severity)


def bias_field(image: Complex, severity: float, rng: Generator) -> Complex:
    """Smooth shading, as from a failing coil element: up to fourfold across half the field of view."""
    rows, columns = np.ix_(*(np.linspace(-1, 1, size) for size in image.shape))
    angle, bend = rng.uniform(0, 2 * np.pi), rng.uniform(-0.3, 0.3)
    along = rows * np.cos(angle) + columns * np.sin(angle)
    return image * np.exp(np.log(4) * severity * (along + bend * along**2))
