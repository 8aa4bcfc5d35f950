"""The ellipse of a CT phantom's surface, found in spite of a couch, a holder or the edge of the field of view."""

from typing import NamedTuple

import cv2
import numpy as np

from reconiq.measures.common.grids import depth_mm
from reconiq.measures.ct.slices import SURFACE_HU, CtSlice
from reconiq.volume import FloatArray

_RAYS = 64
_DIRECTIONS = np.stack([turn(2 * np.pi * np.arange(_RAYS) / _RAYS) for turn in (np.sin, np.cos)], axis=1)
# Ellipses are fitted to eight overlapping halves of the surface, so that one of them is clear of the couch.
_HALVES = (np.arange(_RAYS) - np.arange(0, _RAYS, _RAYS // 8)[:, None]) % _RAYS < _RAYS // 2
_FEWEST_RAYS = 20  # The field must show about a third of the surface.
_FIELD_MARGIN_PIXELS = 2.5
# A turned surface lies this near to its ellipse, plus this share of a pixel. Skin does not.
_TOLERANCE_MM, _TOLERANCE_PIXELS = 0.15, 0.12
_MOST_ELONGATION = 2.2
TURNED_SHARE = 0.55  # A couch or a holder may hide the rest.
_PARTIAL_HU = 400  # A pixel this near to the level of the surface is partly air.


class Ellipse(NamedTuple):
    """An ellipse whose axes run along the rows and columns.

    centre: its row and column, in pixels.
    radii_mm: its half-widths down the rows and along the columns.
    seen: the share of the way round that the surface is in view.
    fitting: the share of the way round that it lies on the ellipse.
    """

    centre: FloatArray
    radii_mm: FloatArray
    seen: float
    fitting: float

    @property
    def is_turned(self) -> bool:
        """Whether the surface lies on the ellipse for over half of the way round, or for nearly all that is seen."""
        return self.fitting >= min(TURNED_SHARE, 0.9 * self.seen)


def surface_of(ct_slice: CtSlice) -> Ellipse | None:
    """The ellipse that best fits the body's surface, or None if the field of view shows too little of it."""
    points_mm, seen = _surface_points(ct_slice)
    if seen.sum() < _FEWEST_RAYS:
        return None
    origin_mm = points_mm[seen].mean(axis=0)
    points = (points_mm - origin_mm) / 100
    tolerance = (_TOLERANCE_MM + _TOLERANCE_PIXELS * max(ct_slice.pixel_mm)) / 100
    chosen = np.vstack([_HALVES, seen]) & seen
    for _ in range(2):
        centres, radii = _fitted(points, chosen)
        scaled = (points - centres[:, None]) / radii[:, None]
        chosen = seen & (np.abs(np.hypot(*scaled.T).T - 1) * radii.mean(axis=1, keepdims=True) < tolerance)
    best = int(chosen.sum(axis=1).argmax())
    fitting = chosen[best].mean() * (radii[best].max() < _MOST_ELONGATION * radii[best].min())
    centre = (100 * centres[best] + origin_mm) / ct_slice.pixel_mm
    return Ellipse(centre, 100 * radii[best], float(seen.mean()), float(fitting))


def _fitted(points: FloatArray, chosen: np.ndarray) -> tuple[FloatArray, FloatArray]:
    """The (fit, 2) centres and radii of the ellipses through each (fit, point) choice of the points.

    The equation is (1 − a) y² + (1 + a) x² = b y + c x + d, which is linear in its four unknowns.
    """
    y, x = points.T
    terms = np.stack([y**2 - x**2, y, x, np.ones_like(x)], axis=1)
    weighted = chosen[:, None, :] * terms.T
    solved = np.linalg.solve(weighted @ terms + 1e-10 * np.eye(4), weighted @ (y**2 + x**2)[:, None])[..., 0]
    squares = (1 + solved[:, :1] * [-1, 1]).clip(min=1e-6)
    centres = solved[:, 1:3] / squares / 2
    level = solved[:, 3:] + (squares * centres**2).sum(axis=1, keepdims=True)
    return centres, np.sqrt(level.clip(min=1e-12) / squares)


def _surface_points(ct_slice: CtSlice) -> tuple[FloatArray, np.ndarray]:
    """Where rays from the body's deepest cell leave it, as (ray, 2) in mm, and whether each is a real surface."""
    body, hu, pixel_mm = ct_slice.body, ct_slice.hu, np.array(ct_slice.pixel_mm)
    framed = cv2.copyMakeBorder(body.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(0,)).view(bool)
    start = np.array(np.unravel_index(depth_mm(framed, 1).argmax(), framed.shape)) - 1.0
    along = np.arange(max(body.shape) + 1.0)
    cells = _sampled(body.view(np.uint8), start + along[:, None] * _DIRECTIONS[:, None], cv2.INTER_NEAREST)
    leaving = start + (cells.argmin(axis=1) - 0.5)[:, None] * _DIRECTIONS
    # The surface is then placed to a fraction of a pixel, within two cells of there.
    steps = np.linspace(-2, 2, 41)
    lines = ct_slice.to_pixels(leaving[:, None] + steps[:, None] * _DIRECTIONS[:, None])
    above = _sampled(hu, lines, cv2.INTER_LINEAR) - SURFACE_HU
    falls = (above[:, :-1] > 0) & (above[:, 1:] <= 0)
    rays, first = np.arange(_RAYS), falls.argmax(axis=1)
    inner, outer = above[rays, first], above[rays, first + 1]
    fraction = (inner / np.maximum(inner - outer, 1e-6)).clip(0, 1)[:, None]
    points = lines[rays, first] * (1 - fraction) + lines[rays, first + 1] * fraction
    # A round field of view cuts a body along a perfect circle, which is no surface.
    half = (np.array(hu.shape) - 1) / 2
    on_rim = np.abs(np.hypot(*((points - half) / half).T) - 1) * half.min() < _FIELD_MARGIN_PIXELS
    in_image = (np.abs(points - half) < half - 1).all(axis=1)
    # So does padding of any shape, which is constant and begins without a pixel of partial volume.
    corners = np.floor(points)[:, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]
    is_abrupt = (np.abs(_sampled(hu, corners, cv2.INTER_NEAREST) - SURFACE_HU) > _PARTIAL_HU).all(axis=1)
    is_padded = is_abrupt & (np.ptp(above[:, -6:], axis=1) < 0.01)
    return points * pixel_mm, falls.any(axis=1) & in_image & ~on_rim & ~is_padded


def _sampled(image: np.ndarray, places: FloatArray, interpolation: int) -> np.ndarray:
    """An image's values at (ray, step, 2) rows and columns. They are 0 beyond its border."""
    return np.asarray(cv2.remap(image, places[..., ::-1].astype(np.float32), None, interpolation))
