"""Denoisers that shrink the coefficients of a transform, or minimise a penalty.

Their arguments are those of the denoisers in `filters`.
"""

import itertools
from collections.abc import Callable, Sequence

import cv2
import numpy as np
import pywt
from scipy import fft

from reconiq.volume import Image
from reconiq_training.denoising.filters import blurred

_BLOCK = 8


def wavelet(hu: Image, threshold_hu: float, size: float) -> Image:
    """Soft thresholding of a decimated wavelet transform, averaged over two shifts."""
    total = np.zeros_like(hu)
    for shift in (0, 3):
        coarse, *levels = pywt.wavedec2(np.roll(hu, shift, (0, 1)), "sym4", level=2 + round(2 * size))
        shrunk = [tuple(each - each.clip(-threshold_hu, threshold_hu) for each in level) for level in levels]
        restored = pywt.waverec2([coarse, *shrunk], "sym4")[: hu.shape[0], : hu.shape[1]]
        total += np.roll(restored, -shift, (0, 1)) / 2
    return total


def coring(hu: Image, threshold_hu: float, size: float) -> Image:
    """Split the image into octaves, and turn each one down where its local amplitude is that of noise."""
    result, finer = hu.copy(), hu
    for octave in range(2 + round(2.4 * size)):
        coarser = blurred(hu, 0.9 * 2**octave)
        band, level = finer - coarser, threshold_hu * 0.55 ** (octave + 0.3)
        result -= band / (1 + (blurred(band * band, 1.2 + octave) / level**2) ** 2)
        finer = coarser
    return result


def penalised(hu: Image, threshold_hu: float, size: float) -> Image:
    """Iterative reconstruction with a Huber penalty on the gradient, solved by primal-dual steps.

    The misfit is weighted by 1 / frequency, which is what a misfit of the projections amounts to.
    """
    down, across = (np.arange(n, dtype=np.float32) / (2 * n) for n in hu.shape)
    misfit = 1 / np.hypot(np.hypot(down[:, None], across), np.float32(1e-3))
    curvature, slope = 2 * 30**size * threshold_hu / 20, 2.5 * threshold_hu
    step = min(4.0, curvature)
    inverse = 1 / (misfit + 4 * step * (np.sin(np.pi * down[:, None]) ** 2 + np.sin(np.pi * across) ** 2))
    dual, pull, image, ahead = np.zeros((2, *hu.shape), np.float32), np.zeros_like(hu), hu, hu
    for _ in range(12):
        dual[0, :-1] += step * np.diff(ahead, axis=0)
        dual[1, :, :-1] += step * np.diff(ahead, axis=1)
        dual /= np.maximum(1 + step / curvature, np.sqrt(dual[0] ** 2 + dual[1] ** 2) / slope)
        divergence = np.diff(dual[0], axis=0, prepend=np.float32(0))
        divergence += np.diff(dual[1], axis=1, prepend=np.float32(0))
        spectrum = inverse * (pull - fft.dctn(divergence))
        pull -= misfit * spectrum
        change = fft.idctn(spectrum)
        image, ahead = image - change, image - 2 * change
    return image


def _by_tiles(
    hu: Image, side: int, shifts: Sequence[tuple[int, ...]], change: Callable[[Image], Image]
) -> Image:
    """Apply `change` to the (row, column, pixel row, pixel column) tiles of each shifted tiling, and average."""
    rows, columns = (-(-n // side) + 1 for n in hu.shape)
    total = np.zeros_like(hu)
    for top, left in shifts:
        bottom, right = rows * side - top - hu.shape[0], columns * side - left - hu.shape[1]
        padded = cv2.copyMakeBorder(hu, top, bottom, left, right, cv2.BORDER_REFLECT)
        tiles = np.asarray(padded, np.float32).reshape(rows, side, columns, side).swapaxes(1, 2)
        image = change(tiles).swapaxes(1, 2).reshape(padded.shape)
        total += image[top : top + hu.shape[0], left : left + hu.shape[1]] / len(shifts)
    return total


def sliding_dct(hu: Image, threshold_hu: float, size: float) -> Image:
    """Hard thresholding of each block's cosine transform, which is the core of BM3D."""
    cosines = fft.dct(np.eye(_BLOCK, dtype=np.float32), norm="ortho")
    basis = np.kron(cosines, cosines)

    def thresholded(tiles: Image) -> Image:
        blocks = tiles.reshape(-1, _BLOCK**2)
        means = blocks.mean(axis=1, keepdims=True)
        coefficients = (blocks - means) @ basis
        strong = np.where(np.abs(coefficients) > (2.5 + 2 * size) * threshold_hu, coefficients, 0)
        return (means + strong @ basis.T).reshape(tiles.shape)

    return _by_tiles(hu, _BLOCK, list(itertools.product(range(0, _BLOCK, 3), repeat=2)), thresholded)


def low_rank(hu: Image, threshold_hu: float, size: float) -> Image:
    """Keep the strongest singular values of each tile, in overlapping tilings."""
    side = 6 + 2 * round(3 * size)

    def shrunk(tiles: Image) -> Image:
        means = tiles.mean(axis=(2, 3), keepdims=True)
        left, values, right = np.linalg.svd(tiles - means)
        values = values**3 / (values**2 + (0.8 * side * threshold_hu) ** 2)
        return means + (left * values[..., None, :]) @ right

    return _by_tiles(hu, side, [(shift, shift) for shift in (0, side // 3, 2 * side // 3)], shrunk)
