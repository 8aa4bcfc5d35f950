"""Telling a CT phantom from a patient, by its turned surface and its featureless material.

The thresholds are empirical. docs/validation/ct-phantoms.md gives the results on real scans.
"""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from reconiq.measures.ct.slices import SURFACE_HU, CtSlice
from reconiq.measures.phantom.ct_outline import TURNED_SHARE, surface_of
from reconiq.volume import FloatArray, Image, Mask

_VOTERS = 5  # So many slices decide, by a majority.
BLOCK = np.ones((3, 3), np.uint8)
_SOFT_HU = 300  # Water and the plastics of a phantom's body lie within this of 0 HU.
_FEWEST_CELLS = 12
_LEAST_NOISE_HU = 0.2  # A field with less is blank, or its values are not in HU.
# A patient is a mixture of fat and lean tissue, so the share of fat lies in this range. A phantom may have such a
# share only if its ripple is below this, which no patient's is.
_FAT_HU, _MIXED_FAT_SHARES, _FLAT_RIPPLE_HU = -45, (0.08, 0.9), 4
# The back of a head is nearly as round as a phantom, so with bone this much of the surface must lie on an ellipse.
_TURNED_SHARE_WITH_BONE = 0.8
# Muscle, liver or a tumour can fill a field that is smaller than this, and be nearly as even as plastic.
_SMALL_FIELD_MM2 = 12_000
_SCRAP_MM2 = 1000  # Less material than this proves nothing, however even it is.
# Bone is this much denser than the body. A body of another shape may hold the first share of it, and one whose
# surface is out of view may hold the second, which allows for a few dense rods.
_BONE_CONTRAST_HU, _MOST_BONE_SHARE, _MOST_ROD_SHARE = 180, 0.005, 0.04
# A hollow phantom's shell encloses this area, and this share of it is empty. A chest's wall is far thicker.
_HOLLOW_MM2, _HOLLOW_SHARE, _EMPTY_HU = 6000, 0.6, -900
# Cupping is looked for in about so many cells. It is found if taking it away leaves this share of their spread.
_CUPPING_CELLS, _CUPPING_LEAVES = 400, 0.4


class Material(NamedTuple):
    """How even the soft part of a region is. All three figures are in HU, on the coarse grid.

    noise: the SD of one cell.
    ripple: the median range of neighbouring cells, after a median filter. Noise alone makes it about `noise`.
    levels: the value of each soft cell, after a median filter.
    """

    noise: float
    ripple: float
    levels: Image


def is_phantom(slices: list[CtSlice]) -> bool:
    """Whether most of a series shows a phantom. The vote ends as soon as it is decided, to spare patients' time."""
    showing = [each for each in slices if each.body.any()]
    showing = showing if 2 * len(showing) >= len(slices) else slices
    picks = dict.fromkeys((2 * np.arange(_VOTERS) + 1) * len(showing) // (2 * _VOTERS))
    votes = [0, 0]
    for pick in picks:
        votes[shows_phantom(showing[pick])] += 1
        if 2 * max(votes) > len(picks):
            break
    return votes[1] > votes[0]


def shows_phantom(ct_slice: CtSlice) -> bool:
    """Whether a slice looks like a phantom, as it is or once the cupping of a faulty scanner is taken away."""
    if _looks_made(ct_slice):
        return True
    return (levelled := _without_cupping(ct_slice)) is not None and _looks_made(levelled)


def _without_cupping(ct_slice: CtSlice) -> CtSlice | None:
    """The slice with its cells levelled, or None unless a bowl explains most of how its soft material varies."""
    coarse = ct_slice.coarse
    cells = np.argwhere(eroded(ct_slice.body & (np.abs(coarse) < _SOFT_HU)))
    if len(cells) < _CUPPING_CELLS:
        return None
    cells = cells[:: len(cells) // _CUPPING_CELLS]
    values, known = coarse[tuple(cells.T)], np.ones(len(cells), bool)
    for _ in range(
        3
    ):  # Each fit leaves out the cells that the last one missed most, which are those of inserts.
        misses = np.abs(values - trend(values, cells, known))
        known = misses <= middle(misses, 0.75)
    if middle(misses) >= _CUPPING_LEAVES * _spread(values, 0.5):
        return None
    fitted = np.zeros(coarse.shape, bool)
    fitted[tuple(cells[known].T)] = True
    bowl = trend(coarse, np.moveaxis(np.indices(coarse.shape), 0, -1), fitted)
    return replace(ct_slice, coarse=(coarse - bowl + middle(bowl[fitted])).astype(np.float32))


def trend(values: np.ndarray, places: np.ndarray, known: Mask) -> FloatArray:
    """The tilted bowl that best fits the known values at their (..., 2) places. Cupping and shading add such a bowl."""
    terms = np.stack([np.ones(values.shape), *np.moveaxis(places, -1, 0), (places**2).sum(axis=-1)], axis=-1)
    if known.sum() < 8 * terms.shape[-1]:
        return np.zeros(values.shape)
    return np.asarray(terms @ np.linalg.lstsq(terms[known], values[known])[0])


def _looks_made(ct_slice: CtSlice) -> bool:
    if (contents := hollow_contents(ct_slice)) is not None:
        material = material_of(ct_slice.coarse, contents)
        return material is not None and _spread(material.levels, 0.5) < 10
    if (material := material_of(ct_slice.coarse, ct_slice.body)) is None:
        return False
    noise, ripple, levels = material
    is_mixed = _MIXED_FAT_SHARES[0] < (levels < _FAT_HU).mean() < _MIXED_FAT_SHARES[1]
    if ripple > 2.5 + 1.5 * noise or (is_mixed and ripple > _FLAT_RIPPLE_HU):
        return False
    dense = ct_slice.body & (ct_slice.coarse > middle(levels) + _BONE_CONTRAST_HU)
    bone_share = dense.sum() / ct_slice.body.sum()
    has_rods = _count_rods(dense, ct_slice.cell_mm) >= 2
    if (is_mixed or ct_slice.lung.any()) and bone_share > _MOST_BONE_SHARE and not has_rods:
        return False  # A skeleton with fat or lung is anatomy, however smooth its outline is.
    surface = surface_of(ct_slice)
    needed = _TURNED_SHARE_WITH_BONE if bone_share > _MOST_ROD_SHARE else TURNED_SHARE
    if surface and surface.fitting >= needed:
        return True
    # A short arc of skin fits some ellipse by chance, so from here on the material must leave no doubt.
    if is_mixed or ripple > 1 + 1.15 * noise or noise < _LEAST_NOISE_HU:
        return False
    if ct_slice.lung.any() and not has_rods:
        return False
    area_mm2 = len(levels) * ct_slice.cell_mm**2
    is_small = area_mm2 < _SMALL_FIELD_MM2 and not has_rods
    if is_small and area_mm2 < _SCRAP_MM2:
        return False
    if surface and not surface.is_turned and not has_rods and not is_small:
        return bool(bone_share < _MOST_BONE_SHARE and _spread(levels, 0.75) < 3 + 0.7 * noise)
    most_spread = 1 + 0.22 * noise if is_small else 2 + 0.35 * noise
    return bool((has_rods or bone_share < _MOST_ROD_SHARE) and _spread(levels, 0.5) < most_spread)


def _count_rods(dense: Mask, cell_mm: float) -> int:
    """The number of solid round pieces that are wider than a vessel's plaque, or 0 if most of the mask is not those."""
    _, _, boxes, _ = cv2.connectedComponentsWithStats(dense.view(np.uint8))
    width, height, area = boxes[1:, 2:].T
    is_rod = (np.abs(width - height) <= 1) & (area > 0.7 * width * height) & (width * cell_mm > 15)
    return int(is_rod.sum()) if area[is_rod].sum() > 0.7 * area.sum() else 0


def material_of(coarse: Image, region: Mask) -> Material | None:
    """The soft material of a region, or None if there is too little of it."""
    core = eroded(region & (np.abs(coarse) < _SOFT_HU))
    if np.count_nonzero(core) < _FEWEST_CELLS:
        return None
    smooth = np.asarray(cv2.medianBlur(coarse, 3), np.float32)
    noise = 1.5 * middle(np.abs(coarse - cv2.blur(coarse, (3, 3)))[core])
    return Material(noise, middle(cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, BLOCK)[core]), smooth[core])


def hollow_contents(ct_slice: CtSlice) -> Mask | None:
    """The solid parts within a thin shell that holds mostly air, or None if the slice shows no such shell."""
    solid = ct_slice.coarse > SURFACE_HU
    if np.count_nonzero(ct_slice.body) * ct_slice.cell_mm**2 > _HOLLOW_MM2 and (
        2 * np.count_nonzero(solid & ct_slice.body) > np.count_nonzero(ct_slice.body)
    ):
        return None
    walls = cv2.dilate(solid.view(np.uint8), BLOCK)
    borders, _ = cv2.findContours(walls, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    shell = max(borders, key=cv2.contourArea, default=None)
    if shell is None or cv2.contourArea(shell) * ct_slice.cell_mm**2 < _HOLLOW_MM2:
        return None
    inside = eroded(cv2.drawContours(np.zeros_like(walls), [shell], 0, (1,), cv2.FILLED).view(bool), 2)
    is_hollow = (ct_slice.coarse[inside] < _EMPTY_HU).sum() > _HOLLOW_SHARE * inside.sum()
    return inside & solid if is_hollow else None


def eroded(mask: Mask, cells: int = 1) -> Mask:
    return cv2.erode(mask.view(np.uint8), BLOCK, iterations=cells).view(bool)


def middle(values: np.ndarray, share: float = 0.5) -> float:
    """A quantile, by default the median. This is several times as fast as `np.median` on a few thousand values."""
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank])


def _spread(levels: Image, share: float) -> float:
    """This share of the levels lie so near to their median."""
    return middle(np.abs(levels - middle(levels)), share)
