"""Finding a failed coil element: one side of a head or phantom is dim, while the rest of its rim is even.

A surface coil does the opposite, and makes one side bright. One series gives no baseline, so the search is limited
to round objects that lie wholly in view and should be even all round. A trunk or a spine is not searched.
"""

from typing import NamedTuple

import cv2
import numpy as np

from reconiq.measures.mr.scan import MrScan
from reconiq.measures.mr.slices import MrSlice
from reconiq.report import Sighting
from reconiq.volume import FloatArray

_WIDTH_MM = (90, 260)  # A head or a head coil's phantom is this wide.
_LEAST_ELLIPSE_FIT = 0.95  # The area of the outline, over that of the ellipse with the same moments.
_MOST_CUT_SHARE = 0.05  # So much of the image's border may touch the object.
_SECTORS, _RAYS_PER_SECTOR = 12, 5
_RINGS = np.array([np.linspace(0.5, 0.76, 8), np.linspace(0.8, 1.0, 8)])  # radii, as shares of the object's
_BRIGHT_SHARE = 0.85  # A sector's level is this quantile, which ventricles, bone and air bubbles hardly move.
# Levels are natural logarithms of the ratio to the median sector, so 0.2 is a loss of 18%.
_LEAST_DIP = 0.2
_MOST_RISE_SHARE, _MOST_OTHER_DIP_SHARE = (
    0.5,
    0.3,
)  # The rest of the rim is even to within these shares of the dip.
_LEAST_FILL = (
    0.6  # Shading dims tissue. A lower quartile below this share of the level is a cavity, or a band.
)
_MOST_SLICES = 48


class _Rim(NamedTuple):
    """The outer half of the object in one slice.

    axes: the matrix that takes the unit circle to the object's ellipse, about `centre`. Both are in cells.
    levels: (ring, sector), the log of each sector's brightness over that of the median sector.
    fill: for each sector of the inner ring, its lower quartile over its brightness.
    """

    source: MrSlice
    centre: FloatArray
    axes: FloatArray
    levels: FloatArray
    fill: FloatArray


def shading(scan: MrScan) -> Sighting | None:
    """Search the sampled slices for a dim side that most of them share."""
    rims = [rim for each in scan.slices if (rim := _rim(each, scan.pixel_mm))]
    if 2 * len(rims) <= len(scan.slices):
        return None
    levels = np.median([rim.levels for rim in rims], axis=0)
    profile = levels.mean(axis=0)
    sector = int(profile.argmin())
    dip, others = -profile[sector], np.roll(profile, -sector)[3:-2]
    if (
        levels[:, sector].max() > -_LEAST_DIP
        or profile.max() > _MOST_RISE_SHARE * dip
        or others.min() < -_MOST_OTHER_DIP_SHARE * dip
        or np.median([rim.fill[sector] for rim in rims]) < _LEAST_FILL
    ):
        return None
    rims += filter(
        None, (_rim(scan.slice_at(index), scan.pixel_mm) for index in scan.survey.sample(_MOST_SLICES))
    )
    dim = {rim.source.index: rim for rim in rims if rim.levels[:, sector].mean() <= -dip / 2}
    clearest = max(
        dim.values(), key=lambda rim: -rim.levels[0, sector] * rim.fill[sector] * rim.source.body.sum()
    )
    arc = _directions((sector + np.linspace(-1.25, 1.25, 9)) / _SECTORS)
    corners = clearest.centre + np.r_[1.08 * arc, 0.45 * arc[::-1]] @ clearest.axes
    return Sighting.outlined(sorted(dim), scan.sites(clearest.source.index, clearest.source.centres(corners)))


def _directions(turns: FloatArray) -> FloatArray:
    return np.stack([np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)], axis=-1)


def _rim(source: MrSlice, pixel_mm: tuple[float, float]) -> _Rim | None:
    """The rim of a slice's object, or None unless that is round, of a head's size and wholly in view."""
    body = source.body
    moments = cv2.moments(body.view(np.uint8))
    if (
        not (area := moments["m00"])
        or np.r_[body[0], body[-1], body[:, 0], body[:, -1]].mean() > _MOST_CUT_SHARE
    ):
        return None
    centre = np.array([moments["m01"], moments["m10"]]) / area
    spread = np.array([[moments["mu02"], moments["mu11"]], [moments["mu11"], moments["mu20"]]]) / area
    variances, directions = np.linalg.eigh(spread)
    radii = 2 * np.sqrt(variances.clip(min=0))
    axes = directions * radii @ directions.T
    widths_mm = 2 * source.cell * np.linalg.svd(axes * pixel_mm, compute_uv=False)
    if (
        area < _LEAST_ELLIPSE_FIT * np.pi * radii.prod()
        or widths_mm[1] < _WIDTH_MM[0]
        or widths_mm[0] > _WIDTH_MM[1]
    ):
        return None
    rays = _SECTORS * _RAYS_PER_SECTOR
    outwards = _directions((np.arange(rays) - _RAYS_PER_SECTOR // 2) / rays) @ axes
    points = (centre + outwards[:, None] * _RINGS.reshape(-1, 1)).astype(np.float32)
    values = cv2.remap(source.coarse, points[..., 1], points[..., 0], cv2.INTER_LINEAR)
    by_sector = values.reshape(_SECTORS, _RAYS_PER_SECTOR, *_RINGS.shape).transpose(2, 0, 1, 3)
    ranked = np.sort(by_sector.reshape(len(_RINGS), _SECTORS, -1))
    bright = (
        ranked[..., int(_BRIGHT_SHARE * ranked.shape[2])].clip(min=1e-3 * source.signal + 1e-30).astype(float)
    )
    levels = np.log(bright / np.median(bright, axis=1, keepdims=True))
    return _Rim(source, centre, axes, levels, ranked[0, :, ranked.shape[2] // 4] / bright[0])
