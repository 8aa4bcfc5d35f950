"""The body's outline as a ring of strips, each classed as bare skin, as truncated, or as neither.

The MTF is measured on the bare skin, and the water-equivalent diameter restores the truncated stretches.
The thresholds are empirical; `resolution` says what they were checked on.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from reconiq.measures.ct.masking import find_masking
from reconiq.measures.ct.slices import SURFACE_HU, CtSlice
from reconiq.measures.ct.strips import (
    REACH_MM,
    STRIP_MM,
    Crossings,
    Strips,
    cut_strips,
    find_crossings,
    fit_surface,
)
from reconiq.volume import FloatArray, Image, Mask

_SHORTEST_OUTLINE_MM = 8 * STRIP_MM
# A contour's steps are straight or diagonal, and around a circle they average 1.11 cells.
_CELLS_PER_STEP = 1.1
_STEEPNESS_SIGMA_MM = 0.9  # The edge's slope is fitted under a Gaussian of this σ, or of one pixel if larger.
_SOLID_TISSUE_HU = -300  # A pixel above this value is mostly tissue.
_PADDED_LINES_SHARE = 0.7  # A strip is truncated if this share of its lines run straight into padding.
# A body is cut off if more of its outline than these shares is truncated, or lies on the image's border.
_MOST_TRUNCATED_SHARE, _MOST_BORDER_SHARE = 1 / 3, 0.15

# Bare skin is recognised by the mean HU in bands of distance from the surface, which is positive in the air.
_FAR_AIR_MM, _NEAR_AIR_MM = (4.5, REACH_MM), (2, 4)
_SKIN_MM, _SHALLOW_MM, _DEEP_MM = (-4.5, -1.5), (-4, -2), (-7, -4)
_AIR_HU, _AIR_TOLERANCE_HU = -1005, 55
_CLOTH_HU = -900  # Air near the skin reads above this if it holds cloth.
_SKIN_HU, _SKIN_TOLERANCE_HU = 75, 325  # Bone and wires read above this range, and a thin shell below it.
_METAL_HU = 2000.0
# Noise makes every surface a little rough, but a fold or a hair does more. A strip may exceed this multiple of
# the outline's median roughness by this margin, up to this limit.
_ROUGHNESS_RATIO, _ROUGHNESS_MARGIN_MM, _ROUGHEST_MM = 1.8, 0.03, 0.5


@dataclass(frozen=True)
class Outline:
    """One closed outline of the body, as a ring of strips.

    points: (strip, 2), the row and column of each strip's middle, in pixels.
    truncated: (strip,), true where the outline is the edge of the field of view and not of the patient.
    on_border: (strip,), true where it is the border of the image.
    skin: (strip,), true at a smooth boundary between soft tissue and clear air, where the MTF can be measured.
    masked: (strip,), true where what would be skin has had its edge cut short by a mask.
    lacks_air: (strip,), true where the air beyond the edge gives way to a constant, such as padding.
    pixels: (strip, pixel), each pixel's index in the flattened image.
    hu, distance_mm: (strip, pixel), each raw pixel and its distance from the surface, positive in the air.
    steepness: (strip,), the edge's gradient at the surface in HU per mm.
    field_mm: the longer side of the image.
    """

    points: FloatArray
    truncated: Mask
    on_border: Mask
    skin: Mask
    masked: Mask
    lacks_air: Mask
    pixels: NDArray[np.int32]
    hu: Image
    distance_mm: Image
    steepness: FloatArray
    field_mm: float


def trace_outlines(ct_slice: CtSlice) -> list[Outline]:
    """Trace each separate part of the body in the slice, such as the trunk and an arm."""
    contours, _ = cv2.findContours(ct_slice.body.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return [
        _outline(ct_slice, contour[:, 0, ::-1])
        for contour in contours
        if len(contour) * ct_slice.cell_mm > _SHORTEST_OUTLINE_MM
    ]


def is_cut_off(outlines: list[Outline]) -> bool:
    """Whether the field of view leaves out much of the body's surface."""
    strips = sum(len(outline.points) for outline in outlines)
    truncated = sum(outline.truncated.sum() for outline in outlines)
    on_border = sum(outline.on_border.sum() for outline in outlines)
    return bool(truncated > _MOST_TRUNCATED_SHARE * strips or on_border > _MOST_BORDER_SHARE * strips)


def _outline(ct_slice: CtSlice, contour: np.ndarray) -> Outline:
    """Cut and classify the strips along a (cell, 2) contour of rows and columns on the coarse grid."""
    cells, points, normal = _space_strips(ct_slice, contour)
    strips = cut_strips(ct_slice, points, normal)
    crossings = find_crossings(strips)
    distance_mm, roughness_mm = fit_surface(strips, crossings)
    hu = strips.hu.reshape(distance_mm.shape)

    on_border = ((cells == 0) | (cells == np.subtract(ct_slice.coarse.shape, 1))).any(axis=1)
    truncated = on_border | _meets_padding(strips, crossings) | _at_field_edge(ct_slice, points, cells)
    skin = (
        np.all(crossings.found, axis=1)
        & strips.in_image
        & ~(truncated | np.roll(truncated, 1) | np.roll(truncated, -1))
        & _has_levels_of_bare_skin(hu, distance_mm)
    )
    masked, lacks_air = np.zeros((2, len(skin)), np.bool_)
    masked[skin], lacks_air[skin] = find_masking(strips.hu[skin], distance_mm.reshape(strips.hu.shape)[skin])
    skin &= ~masked
    if skin.any():
        typical_mm = np.median(roughness_mm[skin])
        skin &= roughness_mm < min(_ROUGHEST_MM, _ROUGHNESS_MARGIN_MM + _ROUGHNESS_RATIO * typical_mm)
    steepness = _steepness(hu, distance_mm, ct_slice.pixel_mm)
    field_mm = float(np.multiply(ct_slice.hu.shape, ct_slice.pixel_mm).max())
    pixels = strips.pixels.reshape(hu.shape)
    return Outline(
        points, truncated, on_border, skin, masked, lacks_air, pixels, hu, distance_mm, steepness, field_mm
    )


def _space_strips(ct_slice: CtSlice, contour: np.ndarray) -> tuple[np.ndarray, FloatArray, FloatArray]:
    """Space strips evenly along the contour, and give their cells, middles in pixels and outward normals."""
    count = round(len(contour) * _CELLS_PER_STEP * ct_slice.cell_mm / STRIP_MM)
    picks = np.arange(count) * len(contour) // count
    # The tangent is the least-squares direction of the seven cells around each strip.
    around = ct_slice.to_pixels(contour[(picks[:, None] + np.arange(-3, 4)) % len(contour)])
    tangent = np.einsum("snk,n->sk", around, np.arange(-3.0, 4)) * ct_slice.pixel_mm
    # OpenCV runs anticlockwise around an outer contour, which fixes the side that the air is on.
    normal = np.c_[tangent[:, 1], -tangent[:, 0]] / (np.hypot(*tangent.T)[:, None] + 1e-9)
    # The contour joins the centres of the outermost cells, so the surface lies half a cell further out.
    points = around[:, 2:5].mean(axis=1) + 0.5 * normal * ct_slice.pixels_per_cell
    return contour[picks], points, normal


def _meets_padding(strips: Strips, crossings: Crossings) -> Mask:
    """Find the strips in which tissue meets a constant value, with no blurred pixel in between."""
    further_hu, last_hu = strips.hu[:, :, strips.hu.shape[2] // 2 + strips.search], strips.hu[:, :, -1]
    is_constant = (crossings.outer_hu == further_hu) & (crossings.outer_hu == last_hu)
    padded_lines = crossings.found & (crossings.inner_hu > _SOLID_TISSUE_HU) & is_constant
    return padded_lines.mean(axis=1) > _PADDED_LINES_SHARE


def _at_field_edge(ct_slice: CtSlice, points: FloatArray, cells: np.ndarray) -> Mask:
    """Find the strips along the image's inscribed circle, or on a lung that is cut open."""
    half = np.array(ct_slice.hu.shape) / 2
    gap_mm = (np.hypot(*((points + 0.5 - half) / half).T) - 1) * (half * ct_slice.pixel_mm).min()
    near = np.abs(gap_mm) < 0.8 * ct_slice.cell_mm
    # Where the image's corners are reconstructed too, real skin may cross the circle. So only a run of five
    # strips or more along the circle counts as the edge of the field.
    in_run = near & np.roll(near, 1) & np.roll(near, -1) & np.roll(near, 2) & np.roll(near, -2)
    on_circle = in_run | np.roll(in_run, 1) | np.roll(in_run, -1) | np.roll(in_run, 2) | np.roll(in_run, -2)
    return on_circle | ct_slice.lung[cells[:, 0], cells[:, 1]]


def _has_levels_of_bare_skin(hu: Image, distance_mm: Image) -> Mask:
    """Find the strips that have clear air on one side, and soft tissue without metal on the other."""

    def mean_hu(band_mm: tuple[float, float]) -> FloatArray:
        band = ((distance_mm > band_mm[0]) & (distance_mm < band_mm[1])).astype(np.float32)
        return np.einsum("sp,sp->s", hu, band) / np.maximum(band.sum(axis=1), 1)

    deep_hu = mean_hu(_DEEP_MM)
    # Blur raises the near air by as much as it lowers the shallow tissue, but cloth raises only the air.
    blur_hu = (deep_hu - mean_hu(_SHALLOW_MM)).clip(0)
    return (
        (np.abs(mean_hu(_FAR_AIR_MM) - _AIR_HU) < _AIR_TOLERANCE_HU)
        & (mean_hu(_NEAR_AIR_MM) < _CLOTH_HU + blur_hu)
        & (np.abs(mean_hu(_SKIN_MM) - _SKIN_HU) < _SKIN_TOLERANCE_HU)
        & (deep_hu > _SOLID_TISSUE_HU)
        & (hu.max(axis=1) < _METAL_HU)
    )


def _steepness(hu: Image, distance_mm: Image, pixel_mm: tuple[float, float]) -> FloatArray:
    """Each strip's fall in HU per mm, from a weighted least-squares line through the surface."""
    sigma_mm = max(_STEEPNESS_SIGMA_MM, *pixel_mm)
    # The cap on the exponent keeps float32 out of its slow subnormal range.
    weight = distance_mm * np.exp(-0.5 * np.minimum((distance_mm / sigma_mm) ** 2, 50))
    fall = np.einsum("sp,sp->s", SURFACE_HU - hu, weight)
    return fall / np.einsum("sp,sp->s", distance_mm, weight).clip(1e-9)
