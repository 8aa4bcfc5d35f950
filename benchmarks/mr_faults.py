"""Faults, and normal features that look like faults, added to real (slice, row, column) MR magnitude images.

Each function takes the images, a level and a random generator. Faults are added to a complex image with a smooth
phase, as a scanner would receive them, and none shares any code with the searches.
"""

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage

from reconiq.volume import Image


def signal(images: Image) -> float:
    return float(np.median(images[images > 0.25 * np.percentile(images, 99)]))


def _noise(shape: tuple[int, ...], random: Generator) -> np.ndarray:
    return random.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def _grid(images: Image) -> tuple[np.ndarray, ...]:
    """Row and column coordinates that run from −1 to 1."""
    return np.ix_(*(np.linspace(-1, 1, side, dtype=np.float32) for side in images.shape[1:]))


def _phased(images: Image, random: Generator) -> np.ndarray:
    """The images with a phase that bends by up to about a radian across the patient."""
    down, across = _grid(images)
    a, b, c = random.uniform(-1, 1, 3)
    return images * np.exp(1j * (a * down + b * across + c * (down**2 + across**2))).astype(np.complex64)


def zipper(images: Image, level: float, random: Generator) -> Image:
    """Complex noise in one row, with an SD of `level` times the signal."""
    faulty, row = images.copy(), int(random.uniform(0.3, 0.7) * images.shape[1])
    faulty[:, row] = abs(images[:, row] + level * signal(images) * _noise(images[:, row].shape, random))
    return faulty


def spike(images: Image, level: float, random: Generator) -> Image:
    """One point of k-space, whose stripes have an amplitude of `level` times the signal."""
    rows, columns = np.indices(images.shape[1:])
    down, across = random.uniform(0.1, 0.3, 2)
    wave = np.exp(2j * np.pi * (down * rows + across * columns)).astype(np.complex64)
    return np.asarray(abs(_phased(images, random) + level * signal(images) * wave))


def motion(images: Image, level: float, random: Generator) -> Image:
    """The patient holds six places in turn, which scatter by `level` pixels, during a turbo spin echo.

    The echo train is 1, 4 or 8 lines long, and the phase is encoded along either axis.
    """
    if random.integers(2):
        return _moved(images.swapaxes(1, 2), level, random).swapaxes(1, 2)
    return _moved(images, level, random)


def _moved(images: Image, level: float, random: Generator) -> Image:
    down, across = fft.fftfreq(images.shape[1])[:, None], fft.fftfreq(images.shape[2])
    time = (down + 0.5) * random.choice([1, 4, 8]) % 1
    shifts = random.normal(0, level, (2, 6))[:, np.digitize(time, np.sort(random.random(5)))]
    ramps = np.exp(-2j * np.pi * (down * shifts[0] + across * shifts[1])).astype(np.complex64)
    return np.asarray(abs(fft.ifft2(fft.fft2(_phased(images, random)) * ramps)))


def _sensitivities(images: Image, elements: int, random: Generator) -> np.ndarray:
    """The (element, row, column) sensitivities of a ring of loops just outside the patient, by Biot and Savart."""
    inside = images.mean(axis=0) > 0.25 * signal(images)
    places = np.meshgrid(*map(np.arange, images.shape[1:]), indexing="ij")
    down, across = ((each - each[inside].mean()) / (2 * each[inside].std()) for each in places)
    angles = (random.random() + np.arange(elements) / elements)[:, None, None] * 2 * np.pi
    squared = (down - 1.25 * np.sin(angles)) ** 2 + (across - 1.25 * np.cos(angles)) ** 2
    return np.asarray((1 + squared / (1.25 * np.pi / max(elements, 4)) ** 2) ** -1.5, np.float32)


def shading(images: Image, level: float, random: Generator) -> Image:
    """One of `level` elements gives no data, and the root sum of squares is corrected as if all had."""
    power = _sensitivities(images, int(level), random) ** 2
    return np.asarray(images * np.sqrt(power[1:].sum(axis=0) / power.sum(axis=0)))


def surface_coil(images: Image, level: float, random: Generator) -> Image:
    """One loop at any side of the patient. A `level` below 1 leaves part of its fall-off corrected."""
    return np.asarray(images * _sensitivities(images, 1, random) ** level)


def saturation_band(images: Image, level: float, random: Generator) -> Image:
    """A straight band, 15% of the image wide, that keeps `level` of its signal."""
    start = random.uniform(-0.8, 0.5)
    place = _grid(images)[random.integers(2)]
    kept = ndimage.gaussian_filter(np.where((place > start) & (place < start + 0.3), level, 1), 1)
    return np.asarray(abs(images * kept + 0.01 * signal(images) * _noise(images.shape, random)), np.float32)


def background(images: Image, level: float, random: Generator) -> Image:
    """The background masked, or replaced by speckle up to `level` times the signal, as in MP2RAGE."""
    usual = signal(images)
    body = np.array([ndimage.binary_fill_holes(image > 0.2 * usual) for image in images])
    return np.where(body, images, level * usual * random.random(images.shape, np.float32))


def interpolation(images: Image, level: float, random: Generator) -> Image:
    """Zero-filling of k-space to `level` times the matrix."""
    margins = [(0, 0), *[(round(side * (level - 1) / 2),) * 2 for side in images.shape[1:]]]
    return np.asarray(abs(fft.ifft2(np.pad(fft.fftshift(fft.fft2(images), (1, 2)), margins))))


def mosaic(images: Image, level: float, random: Generator) -> Image:
    """The slices tiled into one image, `level` to a side."""
    side, (rows, columns) = int(level), images.shape[1:]
    tiles = images[np.arange(side**2) % len(images)].reshape(side, side, rows, columns)
    return tiles.swapaxes(1, 2).reshape(1, side * rows, side * columns)


def ghost(images: Image, level: float, random: Generator) -> Image:
    """A copy half a field of view away, at `level` of the brightness."""
    return images + np.float32(level) * np.roll(images, images.shape[2] // 2, axis=2)


def tagging(images: Image, level: float, random: Generator) -> Image:
    """Cardiac tags: dark lines every six pixels, which take away `level` of the signal."""
    rows, columns = np.indices(images.shape[1:])
    kept = 1 - level * np.cos(np.pi * (rows + columns) / (6 * 2**0.5)) ** 2
    return np.asarray(images * kept, np.float32)
