"""The outline of an object in a mask, and how near it is to a circle."""

from typing import NamedTuple

import cv2
import numpy as np

from reconiq.volume import FloatArray, Mask


class Outline(NamedTuple):
    """The convex hull of the largest piece of a mask. The hull bridges a phantom's notch and its air bubble.

    corners: (corner, 2) rows and columns on the mask's grid.
    inside: the hull, filled.
    roundness: its share of the smallest circle that holds it.
    solidity: the share of it that lies within the piece's own border.
    """

    corners: FloatArray
    inside: Mask
    roundness: float
    solidity: float

    @property
    def centre(self) -> FloatArray:
        """The row and column of the centroid."""
        moments = cv2.moments(self.corners.astype(np.float32))
        return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


def outline_of(mask: Mask, aspect: float = 1.0) -> Outline | None:
    """The outline of a (row, column) mask, or None if it has no area. A cell is `aspect` times as tall as wide."""
    borders, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    border = max(borders, key=cv2.contourArea, default=None)
    if border is None or not cv2.contourArea(border):
        return None
    hull = cv2.convexHull(border)
    corners, area = hull[:, 0, ::-1].astype(np.float64), cv2.contourArea(hull)
    radius = cv2.minEnclosingCircle((corners * [aspect, 1]).astype(np.float32))[1]
    roundness = aspect * area / (np.pi * radius**2)
    return Outline(corners, filled(corners, mask.shape), roundness, cv2.contourArea(border) / area)


def filled(corners: FloatArray, shape: tuple[int, ...]) -> Mask:
    """A mask of the convex polygon with these (corner, 2) rows and columns."""
    mask = np.zeros(shape, np.uint8)
    cv2.fillConvexPoly(mask, np.rint(corners[:, ::-1]).astype(np.int32), (1,))
    return mask.view(bool)


def dotted(corners: FloatArray, points: int) -> FloatArray:
    """Evenly spaced (point, 2) places round the polygon with these corners, for drawing it."""
    closed = np.vstack([corners, corners[:1]])
    travelled = np.r_[0, np.cumsum(np.hypot(*np.diff(closed, axis=0).T))]
    stops = np.linspace(0, travelled[-1], points, endpoint=False)
    return np.column_stack([np.interp(stops, travelled, along) for along in closed.T])


def circle(centre: FloatArray, radii: FloatArray, points: int) -> FloatArray:
    """Evenly spaced (point, 2) rows and columns on a circle, whose radius is given in rows and in columns."""
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    return np.asarray(centre + radii * np.c_[np.sin(angles), np.cos(angles)])
