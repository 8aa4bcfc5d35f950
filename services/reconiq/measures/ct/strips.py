"""Strips of raw pixels across the body's surface, with each pixel's distance from that surface.

As in the slanted-edge method, no pixel is interpolated. The surface lies at a slant to the pixel grid, so the
distances sample the edge spread function (ESF) more finely than the pixels do.

A strip is a short stack of lines of pixels. Each line runs from the tissue out into the air, along whichever
image axis is nearer to the surface's normal. The sizes are empirical; `resolution` says what they were
checked on.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reconiq.measures.ct.slices import SURFACE_HU, CtSlice
from reconiq.volume import FloatArray, Image, Mask

STRIP_MM = 11.0  # A strip covers about this length of the surface, over which a parabola fits the skin.
REACH_MM = 9.0  # Every strip reaches at least this far to either side of the surface.
_LINE_REACH_MM = 1.45 * REACH_MM  # A line may meet the surface at 45°, which takes √2 times the length.
_SEARCH_MM = 5.0  # The surface is sought this far to either side of the coarse outline.


class Strips(NamedTuple):
    """The strips around one outline.

    hu: (strip, line, pixel), with the pixels of each line in order from the tissue to the air.
    pixels: (strip, line, pixel), each pixel's index in the flattened image.
    outward: (strip, line, pixel), each pixel's coordinate along its line, in pixels that count outwards.
    in_image: (strip,), whether the whole strip lies within the image.
    pixel_step_mm, line_step_mm: (strip,), the spacing of the pixels in a line, and of the lines.
    search: the number of pixels to either side of a line's middle in which the surface is sought.
    """

    hu: Image
    pixels: NDArray[np.int32]
    outward: Image
    in_image: Mask
    pixel_step_mm: FloatArray
    line_step_mm: FloatArray
    search: int


class Crossings(NamedTuple):
    """Where each line first falls through `SURFACE_HU`. Every array is (strip, line).

    found: whether the line does so. The other fields mean nothing where it does not.
    outward: the interpolated position, in the coordinates of `Strips.outward`.
    inner_hu, outer_hu: the pixels just before and just after that position.
    """

    found: Mask
    outward: FloatArray
    inner_hu: Image
    outer_hu: Image


def cut_strips(ct_slice: CtSlice, points: FloatArray, normal: FloatArray) -> Strips:
    """Cut a strip at each of the (strip, 2) `points`, in pixels, where the outward unit normal is `normal`."""
    pixel_mm, shape = np.array(ct_slice.pixel_mm), np.array(ct_slice.hu.shape)
    each = np.arange(len(points))
    line_axis = np.abs(normal).argmax(axis=1)
    stack_axis = 1 - line_axis
    direction = np.where(normal[each, line_axis] < 0, -1, 1)
    half_lines = max(3, round(0.45 * STRIP_MM / pixel_mm.max()))
    half_length = int(np.ceil(_LINE_REACH_MM / pixel_mm.min())) + 1
    lines = np.arange(-half_lines, half_lines + 1)
    # Each line is shifted by whole pixels to follow the surface's slant, so that its middle is on the surface.
    shift_per_line = (
        normal[each, stack_axis]
        * direction
        / np.abs(normal).max(axis=1).clip(0.5)
        * pixel_mm[stack_axis]
        / pixel_mm[line_axis]
    )
    middles = np.rint(points[each, line_axis][:, None] - shift_per_line[:, None] * lines).astype(np.int32)
    steps = (direction[:, None] * np.arange(-half_length, half_length + 1)).astype(np.int32)
    on_line_axis = middles[:, :, None] + steps[:, None, :]
    on_stack_axis = np.rint(points[each, stack_axis]).astype(np.int32)[:, None] + lines
    in_image = (
        (middles.min(axis=1) >= half_length)
        & (middles.max(axis=1) + half_length < shape[line_axis])
        & (on_stack_axis[:, 0] >= 0)
        & (on_stack_axis[:, -1] < shape[stack_axis])
    )
    stride = np.array([shape[1], 1], np.int32)
    line_starts = (on_stack_axis * stride[stack_axis, None]).astype(np.int32)
    flat_indices = on_line_axis * stride[line_axis, None, None] + line_starts[:, :, None]
    return Strips(
        hu=ct_slice.hu.take(flat_indices, mode="clip"),
        pixels=flat_indices,
        outward=on_line_axis.astype(np.float32) * direction.astype(np.float32)[:, None, None],
        in_image=in_image,
        pixel_step_mm=pixel_mm[line_axis],
        line_step_mm=pixel_mm[stack_axis],
        search=min(half_length - 1, int(np.ceil(_SEARCH_MM / min(ct_slice.pixel_mm)))),
    )


def find_crossings(strips: Strips) -> Crossings:
    """Find the surface in each line, by linear interpolation between two pixels."""
    middle, search = strips.hu.shape[2] // 2, strips.search
    searched = strips.hu[:, :, middle - search : middle + search + 1]
    falls = (searched[:, :, :-1] >= SURFACE_HU) & (searched[:, :, 1:] < SURFACE_HU)
    inner = falls.argmax(axis=2)[:, :, None] + middle - search
    inner_hu, outer_hu = (np.take_along_axis(strips.hu, inner + step, 2)[:, :, 0] for step in (0, 1))
    found = np.asarray(falls.any(axis=2))
    fraction = np.where(found, (inner_hu - SURFACE_HU) / np.maximum(inner_hu - outer_hu, 1e-3), 0)
    outward = np.take_along_axis(strips.outward, inner, 2)[:, :, 0] + fraction
    return Crossings(found, outward, inner_hu, outer_hu)


def fit_surface(strips: Strips, crossings: Crossings) -> tuple[Image, FloatArray]:
    """Fit a parabola to each strip's crossings, and measure distances along its normal.

    Returns each pixel's distance from the surface in mm, as (strip, pixel) with the lines end to end and the
    air positive, and each strip's roughness, which is the scatter in mm of its crossings about the parabola.
    """
    count, line_count, _ = strips.hu.shape
    lines = np.arange(line_count) - line_count // 2
    powers = np.vander(lines.astype(float), 3)
    parabola = crossings.outward @ np.linalg.pinv(powers).T
    surface = parabola @ powers.T
    aspect = strips.pixel_step_mm / strips.line_step_mm
    slope = (2 * parabola[:, :1] * lines + parabola[:, 1:2]) * aspect[:, None]
    mm_per_pixel = (strips.pixel_step_mm[:, None] / np.hypot(1, slope)).astype(np.float32)
    distance_mm = (strips.outward - surface.astype(np.float32)[:, :, None]) * mm_per_pixel[:, :, None]
    return distance_mm.reshape(count, -1), np.std((crossings.outward - surface) * mm_per_pixel, axis=1)
