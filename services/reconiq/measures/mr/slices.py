"""Telling tissue from background in one MR slice, whose signal has no fixed scale.

Brightness alone does not do: the background of an MP2RAGE image is speckle as bright as the brain. So tissue is
whatever is bright and also smooth from one pixel to the next. The masks lie on a coarse grid of square cells,
which keeps them quick. The thresholds are empirical.
"""

from dataclasses import dataclass, field
from enum import StrEnum

import cv2
import numpy as np

from reconiq.volume import FloatArray, Image, Mask

_CELLS_ACROSS = 80  # A cell is as many whole pixels wide as gives about this many cells across the image.
# Noise without signal differs from its 3 × 3 mean by 0.4 of its level on average, and tissue with an SNR of 5 by 0.15.
_SPECKLE_ROUGHNESS = 0.22
_TISSUE_SHARE = 0.25  # Tissue exceeds this share of the 99th percentile of the smooth cells.
_BODY_SHARE = 0.08  # Dim tissue, such as that far from a surface coil, still exceeds this share.
_BODY_OVER_NOISE = 2.0  # It also exceeds the level of a noisy background so many times.
_LEAST_AIR_SHARE = 0.02  # With less of the image than this, a background is not in view.


class Air(StrEnum):
    """What the image holds outside the patient."""

    NOISE = "noise"  # what the scanner received there, so that a ghost would show
    MASKED = "masked"  # one constant value, which the scanner or a later program wrote
    SPECKLED = "speckled"  # bright noise, as in a ratio image such as MP2RAGE
    OUT_OF_VIEW = "out of view"


@dataclass(frozen=True)
class MrSlice:
    """One slice in the standard pose. All its arrays but `image` are on the grid of cells.

    index: the slice's place in the volume.
    cell: the side of a cell in pixels. Cell (0, 0) starts at pixel (0, 0), and a last part of a cell is dropped.
    coarse: the mean of each cell.
    tissue: cells with a clear signal. Bone, gas, saturation bands and the far side from a surface coil are not.
    body: the patient's outline, filled, with dim tissue.
    blank: cells that touch a constant region, such as a mask or the border that distortion correction leaves.
    air: cells that are at least two cells clear of the body, and are not blank.
    signal: the median of the tissue, or 0 if there is none.
    bright: the 99th percentile of the cells, without any speckle.
    """

    index: int
    image: Image = field(repr=False)
    cell: int
    coarse: Image = field(repr=False)
    tissue: Mask = field(repr=False)
    body: Mask = field(repr=False)
    blank: Mask = field(repr=False)
    air: Mask = field(repr=False)
    signal: float
    background: Air
    bright: float

    @property
    def clipped(self) -> Mask:
        """The cells in which more than one pixel has the slice's highest value, as saturated fat does."""
        at_top = cell_means((self.image == self.image.max()).astype(np.float32), self.cell)
        return at_top > 1.5 / self.cell**2

    def in_pixels(self, cells: Mask) -> Mask:
        """A mask of cells as a mask of the image's pixels."""
        pixels = np.zeros(self.image.shape, bool)
        whole = cells.repeat(self.cell, axis=1).repeat(self.cell, axis=0)
        pixels[: whole.shape[0], : whole.shape[1]] = whole
        return pixels

    def centres(self, cells: FloatArray) -> FloatArray:
        """The centres in pixels of cells that are given as (cell, 2) rows and columns."""
        return (cells + 0.5) * self.cell - 0.5


def cell_means(image: np.ndarray, cell: int) -> Image:
    """The mean of each whole square of `cell` pixels."""
    rows, columns = image.shape[0] // cell, image.shape[1] // cell
    whole = image[: rows * cell, : columns * cell]
    return np.asarray(cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA))


def grown(mask: Mask, cells: int) -> Mask:
    """A mask widened by so many cells on every side."""
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((2 * cells + 1,) * 2, np.uint8))).view(bool)


def shrunk(mask: Mask, cells: int) -> Mask:
    """A mask narrowed by so many cells on every side, except at the border of the image."""
    return ~grown(~mask, cells)


def segment(index: int, image: Image) -> MrSlice:
    """Find the tissue and the background of a slice that is in the standard pose."""
    cell = min(max(2, round(max(image.shape) / _CELLS_ACROSS)), *image.shape)
    coarse = cell_means(image, cell)
    roughness = cell_means(cv2.absdiff(image, cv2.blur(image, (3, 3))), cell)
    rough = cv2.blur(roughness, (3, 3)) > _SPECKLE_ROUGHNESS * cv2.blur(coarse, (3, 3))
    # Thin bright layers such as the scalp are rough too, but they do not fill a wide region.
    noise = grown(shrunk(cv2.medianBlur(rough.view(np.uint8), 5).view(bool), 2), 2)
    bright = _quantile(coarse[~noise], 0.99)
    constant = roughness <= 1e-6 * np.abs(coarse)
    noise_level = _quantile(coarse[noise & ~constant], 0.5)
    speckled = noise_level > _TISSUE_SHARE * bright and noise.mean() > _LEAST_AIR_SHARE
    solid = ~grown(noise, 1) if speckled else coarse > _BODY_OVER_NOISE * noise_level
    tissue = solid & (coarse > max(_TISSUE_SHARE * bright, 0))
    body = _filled(tissue | grown(shrunk(solid & (coarse > max(_BODY_SHARE * bright, 0)), 1), 1))
    blank = grown(constant & ~tissue, 1)
    outside = ~grown(body, 2)
    air = outside & ~blank
    if speckled:
        background = Air.SPECKLED
    elif outside.mean() < _LEAST_AIR_SHARE:
        background = Air.OUT_OF_VIEW
    else:
        background = Air.NOISE if air.sum() > 0.25 * outside.sum() else Air.MASKED
    signal = _quantile(coarse[tissue], 0.5)
    return MrSlice(index, image, cell, coarse, tissue, body, blank, air, signal, background, bright)


def _quantile(values: Image, share: float) -> float:
    """A quantile without interpolation, which is several times quicker than NumPy's. It is 0 without values."""
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank]) if len(values) else 0.0


def _filled(mask: Mask) -> Mask:
    """A mask with its narrow gaps closed and its holes filled."""
    filled = shrunk(grown(mask, 1), 1).view(np.uint8)
    outlines, _ = cv2.findContours(filled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return np.asarray(cv2.drawContours(filled, outlines, -1, (1,), cv2.FILLED)).view(bool)
