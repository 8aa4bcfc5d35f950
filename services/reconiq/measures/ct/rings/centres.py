"""Guessing circles from the pixels alone, for a series whose headers do not give the centre of rotation.

Short, thin lines are found in the sum of a few slices. Three of them that could lie on one circle propose it, and
the proposals along which the most thin detail lines up are kept. This is RANSAC without the random choice.
"""

import cv2
import numpy as np

from reconiq.measures.ct.rings.polar import directions, interior
from reconiq.measures.ct.slices import CtSlice
from reconiq.volume import FloatArray, Image

SMALLEST_MM, LARGEST_MM = 15, 250  # A smaller circle at an unknown place may well be a vessel or a bone.
_WIDEST_MM = 800  # No gantry shows a wider body.
_LINE_MM, _ORIENTATIONS = 11, 12
_MOST_LINES = 160  # of each sign
_MOST_TRIPLES = 6000  # of each sign
_SHORTEST_CHORD_MM = 14
_LEAST_AGREEMENT = np.cos(np.radians(2 * 14))  # Two lines fit a circle if their angles do so within 14°.
_AROUND = directions(48)
_ANGLES = np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS


def _line_kernel(angle: float) -> Image:
    down, across = np.mgrid[:_LINE_MM, :_LINE_MM] - _LINE_MM // 2
    off_line = abs(down * np.cos(angle) - across * np.sin(angle))
    kernel = np.where((off_line < 0.75) & (np.hypot(down, across) <= _LINE_MM / 2), 1 - off_line, 0)
    return (kernel / np.sqrt((kernel**2).sum())).astype(np.float32)


_LINE_KERNELS = [_line_kernel(angle) for angle in _ANGLES]


def guessed_circles(slices: list[CtSlice], count: int) -> list[tuple[FloatArray, float]]:
    """The centres and radii of up to `count` different circles, with the likeliest first."""
    first = slices[0]
    x, y, width, height = cv2.boundingRect(np.any([each.body for each in slices], axis=0).view(np.uint8))
    if (
        not _LINE_MM * 2
        < min(width, height) * first.cell_mm
        <= max(width, height) * first.cell_mm
        < _WIDEST_MM
    ):
        return []
    corner_mm = np.multiply((y, x), first.pixels_per_cell * first.pixel_mm)
    detail = _thin_detail(slices, corner_mm, (round(width * first.cell_mm), round(height * first.cell_mm)))
    along = np.array([cv2.filter2D(detail, -1, kernel) for kernel in _LINE_KERNELS])
    found = []
    for sign, strongest in (1, along.max(axis=0)), (-1, -along.min(axis=0)):
        rows, columns = _peaks(strongest)
        centres, radii = _proposals(
            columns + 1j * rows, _ANGLES[(sign * along[:, rows, columns]).argmax(axis=0)]
        )
        if len(radii):
            support = sign * _support(detail, centres, radii)
            found += [(support[at], centres[at], radii[at]) for at in np.argsort(-support)[: 8 * count]]
    kept: list[tuple[complex, float]] = []
    for _, centre, radius in sorted(found, key=lambda each: -each[0]):
        if all(abs(centre - other) + abs(radius - its) > 4 for other, its in kept):
            kept.append((centre, radius))
    return [(corner_mm + np.array([at.imag, at.real]), float(radius)) for at, radius in kept[:count]]


def _thin_detail(slices: list[CtSlice], corner_mm: FloatArray, size: tuple[int, int]) -> Image:
    """On a grid of 1 mm: the slices' summed thin detail, in which quiet places weigh the most."""
    pixel_mm = np.array(slices[0].pixel_mm)

    def on_grid(image: Image, cell_mm: FloatArray) -> Image:
        down, across = (corner_mm - (cell_mm - pixel_mm) / 2) / cell_mm
        to_image = np.array([[1 / cell_mm[1], 0, across], [0, 1 / cell_mm[0], down]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(image, to_image, size, flags=flags), np.float32)

    lines, weights = np.zeros((2, *size[::-1]), np.float32)
    for each in slices:
        hu = on_grid(each.hu, pixel_mm)
        thin = hu - cv2.GaussianBlur(hu, (7, 7), 1.5)
        thin -= cv2.GaussianBlur(thin, (7, 7), 1.5)
        weight = 1 / (cv2.blur(thin * thin, (5, 5)) + np.float32(3))
        lines += thin * weight
        weights += weight
    inside = np.mean([interior(each) for each in slices], axis=0)
    # Strong lines are scaled down, since the clearest ones in a patient are anatomy.
    spread = np.sqrt(cv2.blur(lines * lines, (7, 7)) + np.float32(0.3) * weights)
    return lines / spread * on_grid(inside, pixel_mm * slices[0].pixels_per_cell)


def _peaks(strength: Image) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the highest local maxima, with the highest first."""
    at = np.flatnonzero((strength == cv2.dilate(strength, np.ones((7, 7), np.uint8))) & (strength > 0))
    return np.divmod(at[np.argsort(-strength.flat[at])[:_MOST_LINES]], strength.shape[1])


def _proposals(points: np.ndarray, angles: FloatArray) -> tuple[np.ndarray, FloatArray]:
    """The centres and radii of circles through three lines. Points are complex, as column + i × row."""
    points = points.astype(np.complex64)
    chords = points - points[:, None]
    lengths = abs(chords)
    # Two tangents of one circle make equal and opposite angles with the chord between them.
    doubled = np.exp(2j * angles).astype(np.complex64)
    turned = np.square(np.square(chords.conj())) * doubled * doubled[:, None]
    fit = (turned.real > _LEAST_AGREEMENT * np.square(np.square(lengths))) & (lengths > _SHORTEST_CHORD_MM)
    fit = np.tril(fit)
    first, second = np.nonzero(fit)
    pair, third = np.divmod(np.flatnonzero(fit[first] & fit[second])[:_MOST_TRIPLES], len(points))
    first, second = first[pair], second[pair]
    a, b = chords[first, second], chords[first, third]
    area = 2 * (a.conj() * b).imag
    usable = area != 0
    first, a, b, area = first[usable], a[usable], b[usable], area[usable]
    to_centre = 1j * (abs(b) ** 2 * a - abs(a) ** 2 * b) / area
    radii = abs(to_centre)
    is_tangent = -(to_centre.conj() ** 2 * doubled[first]).real > _LEAST_AGREEMENT * radii**2
    kept = np.flatnonzero(is_tangent & (radii >= SMALLEST_MM) & (radii <= LARGEST_MM))
    return points[first[kept]] + to_centre[kept], radii[kept]


def _support(detail: Image, centres: np.ndarray, radii: FloatArray) -> FloatArray:
    """The sum of the detail round each circle, in SDs of chance."""
    columns = centres.real[:, None] + np.outer(radii, _AROUND[1])
    rows = centres.imag[:, None] + np.outer(radii, _AROUND[0])
    samples = cv2.remap(detail, columns.astype(np.float32), rows.astype(np.float32), cv2.INTER_LINEAR)
    return samples.sum(axis=1) / np.sqrt(np.einsum("ij,ij->i", samples, samples) + 4)
