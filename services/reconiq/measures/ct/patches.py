"""Patches of lung, resampled to one pixel size so that an observer sees every scan at the same scale.

The sizes and limits are our own choices, and are checked on the public scans.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reconiq.errors import Unmeasurable
from reconiq.measures.common.grids import depth_mm, grid_phases
from reconiq.measures.common.intervals import block_labels
from reconiq.measures.ct.slices import CtSlice
from reconiq.volume import FloatArray, Image, Mask

# The paper that `nodules` cites uses 64 pixels, but the learned observer's taper leaves only the middle 32.
PATCH_PIXELS = 32
PATCH_PIXEL_MM = 0.7  # This is a typical pixel of chest CT.
# Every bundle's manifest holds this, so that a model that was trained on other patches is refused.
INPUT_SPEC = {"patch_pixels": PATCH_PIXELS, "pixel_mm": PATCH_PIXEL_MM, "units": "HU"}
_PLEURA_MM = (
    5.0  # A patch's centre is this far inside the lung, so that the round nodule lies wholly in lung.
)
_LEAST_STEP_MM = 2.8  # Patches are never closer together than this, however little lung there is.
_LEAST_LUNG_MM2 = 2000.0  # This area is summed over the sampled slices.
_FEWEST_PATCHES = 64
# If a patch's pixel spans more than this number of the image's, the image is smoothed first against aliasing.
_ALIASING_SCALE = 1.4
NO_LUNG = "no lung in the field of view"


@dataclass(frozen=True)
class Patches:
    """Patches of lung, and where they came from.

    hu: (patch, row, column), with pixels of `PATCH_PIXEL_MM`.
    source_slices: (patch,), the position of each patch's slice in the list of slices.
    centres: (patch, 2), the row and column in that slice's pixels.
    clusters: (patch,), a label shared by patches that overlap or are neighbours, and so are not independent.
    """

    hu: Image
    source_slices: NDArray[np.intp]
    centres: FloatArray
    clusters: NDArray[np.intp]


def _inner_lung(ct_slice: CtSlice) -> Mask:
    return depth_mm(ct_slice.lung, ct_slice.cell_mm) > _PLEURA_MM


def lung_patches(slices: list[CtSlice], count: int, pixels: int = PATCH_PIXELS) -> Patches:
    """Cut about `count` patches, `pixels` wide, on a regular grid through the lungs. Nothing is random."""
    masks = [_inner_lung(ct_slice) for ct_slice in slices]
    area_mm2 = sum(mask.sum() * ct_slice.cell_mm**2 for mask, ct_slice in zip(masks, slices, strict=True))
    if area_mm2 < _LEAST_LUNG_MM2:
        raise Unmeasurable(NO_LUNG)
    step_mm = max(_LEAST_STEP_MM, np.sqrt(area_mm2 / count))
    phases = grid_phases(len(slices))
    found = [_cut(*given, step_mm, pixels) for given in zip(slices, masks, phases, strict=True)]
    source_slices = np.repeat(np.arange(len(slices)), [len(hu) for hu, _ in found])
    if len(source_slices) < _FEWEST_PATCHES:
        raise Unmeasurable(NO_LUNG)
    centres = np.concatenate([centres for _, centres in found])
    clusters = block_labels(source_slices, centres * slices[0].pixel_mm, PATCH_PIXELS * PATCH_PIXEL_MM)
    return Patches(np.concatenate([hu for hu, _ in found]), source_slices, centres, clusters)


def _cut(
    ct_slice: CtSlice, lung: Mask, phase: FloatArray, step_mm: float, pixels: int
) -> tuple[Image, FloatArray]:
    """The patches of one slice and their centres, on a grid that is shifted by `phase` of a step."""
    scale = np.divide(PATCH_PIXEL_MM, ct_slice.pixel_mm)  # One pixel of a patch spans this many of the image.
    axes = []
    for size, each, offset in zip(ct_slice.hu.shape, scale, phase, strict=True):
        starts = np.arange(offset * step_mm, size / each * PATCH_PIXEL_MM, step_mm) / PATCH_PIXEL_MM
        axes.append(np.rint(starts[starts + pixels + 1 < size / each]).astype(int))
    corners = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    centres = (corners + pixels / 2) * scale - 0.5
    chosen = lung[tuple(((centres + 0.5) / ct_slice.pixels_per_cell).astype(int).T)]
    corners, centres = corners[chosen], centres[chosen]
    if not len(corners):
        return np.empty((0, pixels, pixels), np.float32), centres

    hu: np.ndarray = ct_slice.hu
    if scale.max() > _ALIASING_SCALE:
        sigma = 0.3 * np.sqrt(np.maximum(scale**2 - 1, 0.01))
        hu = cv2.GaussianBlur(hu, (0, 0), sigmaX=sigma[1], sigmaY=sigma[0])
    # The region that holds all the patches is resampled once, and the patches are windows into it.
    first = corners.min(axis=0)
    rows, columns = corners.max(axis=0) - first + pixels
    origin = (first + 0.5) * scale - 0.5
    to_image = np.array([[scale[1], 0, origin[1]], [0, scale[0], origin[0]]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    grid = cv2.warpAffine(hu, to_image, (columns, rows), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return sliding_window_view(grid, (pixels, pixels))[tuple((corners - first).T)], centres
