"""Patches of even tissue, resampled so that a lesion of any size is `LESION_PIXELS` across.

One observer then serves every size. A place is judged by the ring of tissue round it, and never by its middle.
Judging the middle would pass over every blotch of noise that looks like a lesion, and flatter the scan.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reconiq.errors import Unmeasurable
from reconiq.measures.common.grids import grid_phases
from reconiq.measures.common.intervals import block_labels
from reconiq.measures.common.sphere import sphere_spectrum
from reconiq.report import Task
from reconiq.volume import FloatArray, Image, Mask

TISSUE_PIXELS, LESION_PIXELS = 15, 5
EVEN_SHARE = 1 / 3  # Lesions are put at this share of the places that have room, the most even ones.
_LEAST_STEP_DIAMETERS = 0.5
_FEWEST_PATCHES = 60
_LARGEST_PIXEL_DIAMETERS = 0.7
_RING_PIXELS, _SECTORS = (3.5, 6.5), 8
# Unevenness is divided by this power of the fine noise. At a low dose it is mostly noise, and the quietest places
# would otherwise be the ones chosen.
_NOISE_ALLOWANCE = 2 / 3
_PAINTED_SHARE = 0.05  # A place with less than this share of the usual fine noise was masked or clipped.

Mtf = Callable[[FloatArray, FloatArray], FloatArray]
"""The MTF at frequencies from row to row and from column to column, both in cycles per mm."""


class Region(NamedTuple):
    """A slice, and the coarse grid's cells on which a lesion may be centred."""

    image: Image
    cells: Mask
    pixels_per_cell: FloatArray


@dataclass(frozen=True)
class EvenPatches:
    """Patches of even tissue, and where they came from.

    values: (patch, row, column), less each patch's level. They are in the image's unit, or in percent of that level.
    levels: (patch,), in the image's unit.
    source_slices, centres, clusters: as in `reconiq.measures.ct.patches.Patches`.
    """

    values: Image
    levels: Image
    source_slices: NDArray[np.intp]
    centres: FloatArray
    clusters: NDArray[np.intp]

    @property
    def clutter(self) -> float:
        return clutter_of(self.values)


def _layout() -> tuple[Image, Image, Mask]:
    """(pixel, sector) weights that average each sector of the ring, a (pixel,) band-pass, and the ring itself."""
    offset = np.arange(TISSUE_PIXELS) - TISSUE_PIXELS // 2
    places = (offset + 1j * offset[:, None]).ravel()
    radius = np.abs(places)
    ring = (radius > _RING_PIXELS[0]) & (radius < _RING_PIXELS[1])
    sector = np.rint(np.angle(places) / (2 * np.pi) * _SECTORS) % _SECTORS
    sectors = ring[:, None] & (sector[:, None] == np.arange(_SECTORS))
    centre, surround = (np.exp(-0.5 * (radius / sigma) ** 2) for sigma in (1.3, 2.6))
    band_pass = centre / centre.sum() - surround / surround.sum()
    return (sectors / sectors.sum(axis=0)).astype(np.float32), band_pass.astype(np.float32), ring


_SECTOR_MEANS, _CENTRE_LESS_SURROUND, _RING = _layout()


def levelled(patches: Image, relative: bool = False) -> Image:
    """The patches less their levels, which are the means of their rings. With `relative`, in percent of those."""
    levels = _levels(patches)[:, None, None]
    if relative:
        return (patches - levels) * (100 / np.maximum(levels, 1e-3 * np.median(levels)))
    return patches - levels


def clutter_of(patches: Image) -> float:
    """How much the patches' middles differ from their surroundings, as a robust standard deviation."""
    return float(np.median(np.abs(centre_less_surround(patches)))) / 0.6745


def centre_less_surround(patches: Image) -> Image:
    """Each patch's response to a band-pass filter that is about the lesion's size."""
    return _flat(patches) @ _CENTRE_LESS_SURROUND


class Resampler:
    """Takes windows of the image's own pixels to patches. The lesion passes through it as the anatomy does."""

    def __init__(self, pixel_mm: tuple[float, float], diameter_mm: float) -> None:
        if max(pixel_mm) > _LARGEST_PIXEL_DIAMETERS * diameter_mm:
            raise Unmeasurable(
                f"pixels of {max(pixel_mm):.2g} mm are too large for a lesion of {diameter_mm:g} mm"
            )
        self.pixel_mm, self.diameter_mm = pixel_mm, diameter_mm
        self._down, self._across = (self._weights(each) for each in pixel_mm)
        self.window = len(self._down), len(self._across)

    def _weights(self, pixel_mm: float) -> Image:
        """(window, patch) Gaussian weights along one axis, wide enough to prevent aliasing."""
        step_mm = self.diameter_mm / LESION_PIXELS
        sigma_mm = max(0.4 * step_mm, 0.5 * pixel_mm)
        wanted_mm = (np.arange(TISSUE_PIXELS) - TISSUE_PIXELS // 2) * step_mm
        reach = round((wanted_mm[-1] + 2 * sigma_mm) / pixel_mm)
        given_mm = np.arange(-reach, reach + 1)[:, None] * pixel_mm
        weights = np.exp(-0.5 * ((given_mm - wanted_mm) / sigma_mm) ** 2)
        return (weights / weights.sum(axis=0)).astype(np.float32)

    def __call__(self, windows: Image) -> Image:
        across = windows.reshape(-1, self.window[1]) @ self._across
        return self._down.T @ across.reshape(len(windows), self.window[0], TISSUE_PIXELS)

    def around(self, image: Image, centres: NDArray[np.intp]) -> Image:
        """The patches round (patch, 2) pixels, which must lie half a window inside the image."""
        corners = centres - np.floor_divide(self.window, 2)
        return self(sliding_window_view(image, self.window)[corners[:, 0], corners[:, 1]])

    def sphere(self, mtf: Mtf, thickness_mm: float) -> Image:
        """The patch of a sphere of unit contrast, as a slice of this thickness and MTF would show it.

        Its level is removed as every patch's is. Otherwise the blur that reaches the ring would give it away.
        """
        (rows, columns), (row_mm, column_mm) = self.window, self.pixel_mm
        down, across = np.abs(np.fft.fftfreq(rows, row_mm))[:, None], np.fft.rfftfreq(columns, column_mm)
        spectrum = sphere_spectrum(Task(self.diameter_mm, 1), thickness_mm, np.hypot(down, across))
        image = np.fft.irfft2(spectrum * mtf(down, across), self.window) / (row_mm * column_mm)
        return levelled(self(np.fft.fftshift(image).astype(np.float32)[None]))[0]


def even_patches(regions: Sequence[Region], resampler: Resampler, count: int, relative: bool) -> EvenPatches:
    """Cut about `count` patches from the most even places of a regular grid. Nothing is random.

    With `relative`, each patch is in percent of its own level.
    """
    pixel_mm, diameter_mm = np.array(resampler.pixel_mm), resampler.diameter_mm
    area_mm2 = sum(each.cells.sum() * np.prod(each.pixels_per_cell * pixel_mm) for each in regions)
    step_mm = max(_LEAST_STEP_DIAMETERS * diameter_mm, np.sqrt(area_mm2 * EVEN_SHARE / count))
    grids = [
        _grid(region, resampler.window, step_mm / pixel_mm, phase)
        for region, phase in zip(regions, grid_phases(len(regions)), strict=True)
    ]
    source_slices = np.repeat(np.arange(len(regions)), [*map(len, grids)])
    if len(source_slices) * EVEN_SHARE < _FEWEST_PATCHES:
        raise Unmeasurable(f"too little even tissue is in view for a lesion of {diameter_mm:g} mm")
    values = np.concatenate(
        [resampler.around(each.image, grid) for each, grid in zip(regions, grids, strict=True) if len(grid)]
    )
    levels, values = _levels(values), levelled(values, relative)
    chosen = most_even(values)
    centres = np.concatenate(grids)[chosen].astype(float)
    clusters = block_labels(source_slices[chosen], centres * pixel_mm, 3 * diameter_mm)
    return EvenPatches(values[chosen], levels[chosen], source_slices[chosen], centres, clusters)


def most_even(patches: Image) -> NDArray[np.intp]:
    """The indices, in order, of the `EVEN_SHARE` of the patches whose rings differ least from sector to sector."""
    flat = _flat(patches)
    ring = np.flatnonzero(_RING)
    twists = (
        flat[:, ring] - flat[:, ring + 1] - flat[:, ring + TISSUE_PIXELS] + flat[:, ring + TISSUE_PIXELS + 1]
    )
    fine = np.abs(twists).mean(axis=1)
    real = np.flatnonzero(fine > _PAINTED_SHARE * np.median(fine))
    if len(real) * EVEN_SHARE < _FEWEST_PATCHES / 2:
        raise Unmeasurable("the image holds no noise to measure")
    unevenness = (flat @ _SECTOR_MEANS).std(axis=1)[real] / fine[real] ** _NOISE_ALLOWANCE
    return np.sort(real[unevenness.argsort(kind="stable")[: round(EVEN_SHARE * len(real))]])


def _grid(region: Region, window: tuple[int, int], step: FloatArray, phase: FloatArray) -> NDArray[np.intp]:
    """The (place, 2) pixels of a grid, which lie on the region's cells and leave room for the window."""
    axes = [
        (side // 2 + np.arange(offset * each, size - side, each)).astype(np.intp)
        for size, side, each, offset in zip(region.image.shape, window, step, phase, strict=True)
    ]
    down, across = (
        np.minimum((axis + 0.5) / pixels, cells - 1).astype(np.intp)
        for axis, pixels, cells in zip(axes, region.pixels_per_cell, region.cells.shape, strict=True)
    )
    rows, columns = np.nonzero(region.cells[np.ix_(down, across)])
    return np.c_[axes[0][rows], axes[1][columns]]


def _levels(patches: Image) -> Image:
    return (_flat(patches) @ _SECTOR_MEANS).mean(axis=1)


def _flat(patches: Image) -> Image:
    return patches.reshape(len(patches), -1)
