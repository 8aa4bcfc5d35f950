"""Guessing circles from the pixels alone, for a series whose headers do not give the centre of rotation.

The thin detail of a few slices is summed round every circle of every radius, which is a Hough transform. For one
radius that is a convolution, so it is taken by Fourier transform.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from reconiq.measures.ct.rings.polar import directions, interior
from reconiq.measures.ct.slices import CtSlice
from reconiq.volume import FloatArray, Image

_SMALLEST_MM, _LARGEST_MM = 18, 130  # A smaller circle at an unknown place may well be a vessel or a bone.
_GRID_MM = 1.2
_TILE = 256  # A larger body is folded onto a tile of this side, which adds noise but bounds the work.
_WIDEST_MM = 800  # No gantry shows a wider body.
_LEAST_VARIANCE_HU2, _SLOPE_WEIGHT = 60, 0.015
_USUAL_MM, _FAVOUR = 50, 0.6
_AROUND = directions(192)
_FOLDS = np.mgrid[-1:3, -1:3].reshape(2, -1).T


def guessed_circles(slices: list[CtSlice], count: int) -> list[tuple[FloatArray, float]]:
    """The centres and radii of up to `count` circles about different centres, with the likeliest first."""
    first = slices[0]
    x, y, width, height = cv2.boundingRect(np.any([each.body for each in slices], axis=0).view(np.uint8))
    cell_mm = first.pixels_per_cell * first.pixel_mm
    corner_mm, size_mm = cell_mm * (y, x), cell_mm * (height, width)
    if size_mm.min() < _SMALLEST_MM or size_mm.max() > _WIDEST_MM:
        return []
    detail = _thin_detail(slices, corner_mm, np.ceil(size_mm / _GRID_MM).astype(int))
    tile = _folded(detail)
    middle = (np.subtract(first.hu.shape, 1) / 2 * first.pixel_mm - corner_mm) / _GRID_MM
    kept: list[tuple[FloatArray, float]] = []
    for _, place, radius in sorted(_best_of_each_radius(tile, _favour(tile, middle)), reverse=True)[
        : 4 * count
    ]:
        centre = corner_mm + _GRID_MM * _unfolded(detail, place + _FOLDS * tile.shape, radius)
        if all(np.hypot(*(centre - other)) > 3 for other, _ in kept):
            kept.append((centre, _GRID_MM * radius))
    return kept[:count]


def _thin_detail(slices: list[CtSlice], corner_mm: FloatArray, shape: np.ndarray) -> Image:
    """The slices' summed thin detail on the grid, in which quiet places weigh the most."""
    pixel_mm = np.array(slices[0].pixel_mm)

    def on_grid(image: np.ndarray, cell_mm: FloatArray) -> Image:
        down, across = (corner_mm - (cell_mm - pixel_mm) / 2) / cell_mm
        to_image = np.array([[_GRID_MM / cell_mm[1], 0, across], [0, _GRID_MM / cell_mm[0], down]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(image, to_image, shape[::-1].tolist(), flags=flags), np.float32)

    lines = np.zeros(shape, np.float32)
    for each in slices:
        hu = cv2.GaussianBlur(on_grid(each.hu, pixel_mm), (3, 3), 0.55)
        thin = hu - cv2.GaussianBlur(hu, (7, 7), 1.5 / _GRID_MM)
        down, across = (cv2.Sobel(hu, -1, *order) for order in ((0, 1), (1, 0)))
        variance = cv2.blur(thin * thin + np.float32(_SLOPE_WEIGHT) * (down * down + across * across), (5, 5))
        lines += thin / (variance + np.float32(_LEAST_VARIANCE_HU2))
    inside = np.mean([interior(each) for each in slices], axis=0)
    return lines * on_grid(inside, pixel_mm * slices[0].pixels_per_cell)


def _folded(detail: Image) -> Image:
    rows, columns = (min(_TILE, 32 * -(-side // 32)) for side in detail.shape)
    padded = np.pad(detail, ((0, -detail.shape[0] % rows), (0, -detail.shape[1] % columns)))
    return np.asarray(padded.reshape(-1, rows, padded.shape[1] // columns, columns).sum(axis=(0, 2)))


def _favour(tile: Image, middle: FloatArray) -> Image:
    """A weight for each centre on the tile. Most fields of view lie within a few centimetres of the axis."""
    down, across = (
        np.exp(-0.5 * (((np.arange(side) - at + side / 2) % side - side / 2) * _GRID_MM / _USUAL_MM) ** 2)
        for side, at in zip(tile.shape, middle, strict=True)
    )
    return (1 + _FAVOUR * np.outer(down, across)).astype(np.float32)


def _best_of_each_radius(tile: Image, favour: Image) -> Iterator[tuple[float, tuple[int, int], int]]:
    """The highest sum over the root of the circle's length, with its (row, column) centre and radius on the grid.

    A circle's spectrum is J₀(2πfr), which is close to cos(2πfr − π/4) / π√(fr) for all but the lowest frequencies.
    """
    frequency = np.hypot(np.fft.fftfreq(tile.shape[0])[:, None], np.fft.rfftfreq(tile.shape[1]))
    spectrum = (np.fft.rfft2(tile) / np.sqrt(frequency + 0.01)).astype(np.complex64)
    turn = (2 * np.pi * frequency).astype(np.float32)
    for radius in range(round(_SMALLEST_MM / _GRID_MM), min(round(_LARGEST_MM / _GRID_MM), max(tile.shape))):
        sums = np.fft.irfft2(spectrum * np.cos(turn * radius - np.float32(np.pi / 4)))
        lowest, highest, darkest, brightest = cv2.minMaxLoc(sums * favour)
        x, y = brightest if highest > -lowest else darkest
        yield max(highest, -lowest), (y, x), radius


def _unfolded(detail: Image, centres: np.ndarray, radius: int) -> FloatArray:
    """Of the (centre, 2) places that fold onto one, that about which the detail lies."""
    rows, columns = (centres.T[..., None] + radius * _AROUND[:, None]).astype(np.float32)
    sums = cv2.remap(detail, columns, rows, cv2.INTER_LINEAR).sum(axis=1)
    return np.asarray(centres[abs(sums).argmax()], float)
