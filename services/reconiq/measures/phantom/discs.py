"""Finding the round inserts of a CT phantom, and placing each to a small part of a pixel.

Places are (row, column) in mm from the centre of the first pixel. The limits here are our own choice.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from reconiq.volume import FloatArray, Image

_CELL_MM = 1.0  # Inserts are looked for on a grid of about this size.
_SMALLEST_RADIUS_MM, _LARGEST_RADIUS_MM = 4, 23  # Smaller discs are pins, and larger ones are modules.
_LEVELS_HU = 6 * 2.0 ** np.arange(8, -1, -1)  # One of these is near half of any insert's contrast.
_LEAST_ROUNDNESS = 0.8  # A disc fills this share of its enclosing circle. A square fills 0.64.
_SOLID_HU = -500
_FITTED_MM = 3.5  # An edge is fitted to the pixels within this distance of it.
_FITTING_STEPS = 6


class Disc(NamedTuple):
    """A round insert in one image, with the rough CT number at its middle."""

    centre_mm: FloatArray
    radius_mm: float
    hu: float


class Rod(NamedTuple):
    """An insert through several slices. `centres_mm` is (slice, 2), because a phantom may be tilted."""

    centres_mm: FloatArray
    radius_mm: float


class Surround(NamedTuple):
    """The pixels near a place: their CT numbers, their (pixel, 2) offsets from it and their slices' positions."""

    hu: FloatArray
    offsets_mm: FloatArray
    slices: np.typing.NDArray[np.intp]

    @property
    def distance_mm(self) -> FloatArray:
        return np.asarray(np.sqrt(np.einsum("pa,pa->p", self.offsets_mm, self.offsets_mm)))


def surround(
    images: list[Image],
    pixel_mm: tuple[float, float],
    centres_mm: FloatArray,
    outer_mm: float,
    inner_mm: float = 0,
) -> Surround:
    """The pixels that lie from `inner_mm` to `outer_mm` from each image's centre, as far as the image has them."""
    parts = []
    for position, (image, centre_mm) in enumerate(zip(images, centres_mm, strict=True)):
        spans = (
            np.arange(
                max(math.ceil((middle - outer_mm) / size), 0),
                min(int((middle + outer_mm) // size) + 1, count),
            )
            for middle, size, count in zip(centre_mm.tolist(), pixel_mm, image.shape, strict=True)
        )
        row_span, column_span = spans
        down, across = row_span * pixel_mm[0] - centre_mm[0], column_span * pixel_mm[1] - centre_mm[1]
        squared = down[:, None] ** 2 + across**2
        rows, columns = np.nonzero((squared >= max(inner_mm, 0) ** 2) & (squared <= outer_mm**2))
        hu = image[row_span[rows], column_span[columns]].astype(np.float64)
        parts.append((hu, np.column_stack([down[rows], across[columns]]), np.full(len(hu), position)))
    return Surround(*map(np.concatenate, zip(*parts, strict=True)))


def find_discs(image: Image, pixel_mm: tuple[float, float]) -> list[Disc]:
    """The round patches that are brighter or darker than the phantom's body, with the strongest first."""
    factors = np.maximum(np.floor(_CELL_MM / np.array(pixel_mm)), 1).astype(int)
    rows, columns = np.array(image.shape) // factors
    cells = cv2.resize(
        image[: rows * factors[0], : columns * factors[1]], (columns, rows), None, 0, 0, cv2.INTER_AREA
    )
    cell_mm, corner_mm = factors * pixel_mm, (factors - 1) / 2 * pixel_mm
    smooth = cv2.GaussianBlur(cells, (0, 0), sigmaX=1 / cell_mm[1], sigmaY=1 / cell_mm[0]).astype(np.float32)
    if (body_hu := _body_hu(smooth, cell_mm)) is None:
        return []
    found: list[Disc] = []
    levels_hu = np.c_[_LEVELS_HU, -_LEVELS_HU].ravel()
    reached = (smooth.min() < body_hu + 1.5 * levels_hu) & (body_hu + 1.5 * levels_hu < smooth.max())
    for level_hu in levels_hu[reached].tolist():
        beyond = smooth > body_hu + level_hu if level_hu > 0 else smooth < body_hu + level_hu
        for centre_mm, radius_mm in _round_patches(beyond.view(np.uint8), cell_mm):
            if any(
                math.dist(centre_mm + corner_mm, each.centre_mm) < each.radius_mm + radius_mm
                for each in found
            ):
                continue
            core_hu = surround([smooth], tuple(cell_mm), centre_mm[None], max(radius_mm / 2, *cell_mm)).hu
            contrast_hu = float(np.median(core_hu)) - body_hu
            # The patch has the insert's size only if it was cut at about half height. A hollow one is a ring.
            if 1.5 < contrast_hu / level_hu < (np.inf if level_hu == _LEVELS_HU[0] else 3.6):
                found.append(Disc(centre_mm + corner_mm, radius_mm, body_hu + contrast_hu))
    return found


def _body_hu(smooth: Image, cell_mm: FloatArray) -> float | None:
    """The median of the middle of the phantom, which leaves out its housing and the couch."""
    depth = cv2.distanceTransform(np.pad(smooth > _SOLID_HU, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    if depth.max() * cell_mm.min() < 2 * _SMALLEST_RADIUS_MM:
        return None
    return float(np.median(smooth[depth > depth.max() / 3]))


def _round_patches(mask: np.typing.NDArray[np.uint8], cell_mm: FloatArray) -> list[tuple[FloatArray, float]]:
    borders, family = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    patches, side_mm = [], float(cell_mm.mean())
    least_area = np.pi * (_SMALLEST_RADIUS_MM - side_mm / 2) ** 2 / float(cell_mm.prod())
    most_area = np.pi * _LARGEST_RADIUS_MM**2 / float(cell_mm.prod())
    for index, border in enumerate(borders):
        is_hole = family[0, index, 3] >= 0
        if is_hole or not max(least_area, 1) <= cv2.contourArea(border) <= most_area:
            continue
        points_mm = (border[:, 0, ::-1] * cell_mm).astype(np.float32)
        moments, enclosing_mm = cv2.moments(points_mm), cv2.minEnclosingCircle(points_mm)[1]
        # The border runs through the middles of the outer cells, which is about half a cell inside the edge.
        radius_mm = float(np.sqrt(moments["m00"] / np.pi) + side_mm / 2)
        is_round = moments["m00"] > _LEAST_ROUNDNESS * np.pi * (enclosing_mm - side_mm / 5) ** 2
        if is_round:
            patches.append((np.array([moments["m10"], moments["m01"]]) / moments["m00"], radius_mm))
    return patches


def fit_rod(images: list[Image], pixel_mm: tuple[float, float], along: FloatArray, rough: Rod) -> Rod | None:
    """Fit a straight rod with a blurred edge by Gauss and Newton's method, or give None if there is no such edge.

    `along` holds the slices' places along the phantom. One line through all the slices is fitted, since centres
    that were fitted slice by slice would follow the noise and make a faint edge look sharper than it is.
    """
    near = surround(
        images, pixel_mm, rough.centres_mm, rough.radius_mm + _FITTED_MM, rough.radius_mm - _FITTED_MM
    )
    depth = (along - along.mean()) / (np.ptp(along) or 1)
    line, radius_mm, width_mm = np.zeros((2, 2)), rough.radius_mm, 1.0
    basis = np.c_[np.ones(len(near.hu)), depth[near.slices]]
    inside = near.distance_mm < radius_mm
    if inside.all() or not inside.any():
        return None
    middle_hu, half_hu = near.hu.mean(), (near.hu[~inside].mean() - near.hu[inside].mean()) / 2
    for _ in range(_FITTING_STEPS):
        offsets_mm = near.offsets_mm - basis @ line
        distance_mm = np.sqrt(offsets_mm[:, 0] ** 2 + offsets_mm[:, 1] ** 2) + 1e-9
        scaled = (distance_mm - radius_mm) / width_mm
        edge = np.tanh(scaled)
        slope = -half_hu * (1 - edge**2) / width_mm
        outward = offsets_mm * (slope / distance_mm)[:, None]
        design = np.vstack([basis[:, 0], edge, slope, slope * scaled, outward.T, outward.T * basis[:, 1]])
        residual = near.hu - middle_hu - half_hu * edge
        step = np.linalg.lstsq(design @ design.T, design @ residual)[0]
        middle_hu, half_hu = middle_hu + step[0], half_hu + step[1]
        step = step.clip(-1, 1)
        radius_mm, line = radius_mm + step[2], line + step[4:].reshape(2, 2)
        width_mm = max(width_mm + step[3], width_mm / 2, min(pixel_mm) / 2)
        if abs(step[4:]).max() < 0.01 and abs(step[2]) < 0.02:
            break
    if max(abs(line).max(), abs(radius_mm - rough.radius_mm), width_mm) > _FITTED_MM * 0.7:
        return None
    return Rod(rough.centres_mm + line[0] + depth[:, None] * line[1], float(radius_mm))
