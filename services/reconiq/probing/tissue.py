"""Where a lesion may lie in a scan, and how the scanner would show it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reconiq.errors import Unmeasurable
from reconiq.measures.common.sphere import sphere_spectrum
from reconiq.measures.ct.resolution import FREQUENCY_PER_MM
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.scans import scan_of
from reconiq.measures.thresholds.ct import soft_tissue
from reconiq.measures.thresholds.mr import even_tissue, faint_mtf
from reconiq.measures.thresholds.patches import Mtf, Resampler, clutter_of
from reconiq.measures.thresholds.sphere import usual_contrast
from reconiq.report import Task
from reconiq.volume import FloatArray, Image, Spacing, Volume

Sites = NDArray[np.intp]
"""(site, 3): a slice, a row and a column."""

_MOST_PLACES = 3000
_GAP_MM = 8.0  # Each lesion has to itself a square whose side is twice its diameter and this much more.
# A method that keeps edges keeps a lesion beside one too, and so would look safer than it is. So a place is left out
# if the smoothed image ranges more widely round it than noise alone explains, by this factor over the first decile.
_WIDEST_RANGE, _SMOOTHING_DIAMETERS = 1.6, 0.4
_LEAST_KEPT_SHARE = 0.3
# Noise with the ramp of back-projection and a Gaussian MTF has its mean frequency at this share of the f50.
_MEAN_FREQUENCY_PER_F50 = 0.958


@dataclass(frozen=True, eq=False)
class Places:
    """The even places of one scan that have room for a lesion of one size.

    clusters: a label that neighbouring places share.
    window: the odd numbers of rows and columns that a lesion has to itself.
    faintest: roughly the least contrast that can be seen there.
    """

    sites: Sites
    clusters: NDArray[np.intp]
    window: tuple[int, int]
    resampler: Resampler
    faintest: float


def windows_at(images: Image, sites: Sites, shape: tuple[int, int]) -> Image:
    """The (site, row, column) windows that are centred on some sites of (slice, row, column) images."""
    slices, rows, columns = (sites - [0, shape[0] // 2, shape[1] // 2]).T
    return sliding_window_view(images, shape, axis=(1, 2))[slices, rows, columns]


def local_signal(images: Image, sites: Sites, places: Places) -> Image:
    """The level of the tissue round each site, of which an MR lesion's contrast is a percentage."""
    rows, columns = (side // 4 * 2 + 1 for side in places.window)
    levels = windows_at(images, sites, (rows, columns)).mean(axis=(1, 2))
    return np.asarray(np.maximum(levels, max(1e-2 * float(np.median(levels)), 1e-30)))


class Tissue:
    """The tissue of a volume. The constructor raises `Unmeasurable` if the volume is no place for lesions.

    With `is_raw`, lesions are left sharp, because the reconstruction will blur them.
    """

    def __init__(self, volume: Volume, f50_per_mm: float | None, is_raw: bool) -> None:
        scan = scan_of(volume)
        assert isinstance(scan, CtScan | MrScan)
        self._pose, self._shape = scan.survey.pose, (volume.rows, volume.columns)
        self._slices, self._volume = scan.survey.occupied, volume
        upright_mm, self.thickness_mm = scan.pixel_mm, scan.thickness_mm
        spacing = cast(Spacing, volume.spacing)
        self.pixel_mm = spacing.row_mm, spacing.column_mm
        step_mm = spacing.slice_mm or 1e3  # Slices with no stated distance are taken to be far apart.
        self.positions_mm = np.array(volume.positions_mm or step_mm * np.arange(len(volume)))
        self.note: str | None = None
        self._mtf = _sharp if is_raw else _gaussian(f50_per_mm) if f50_per_mm else self._measured_mtf(scan)
        if isinstance(scan, CtScan):
            ct_slices = [scan.segmented_slice(index) for index in self._slices]
            self._setting = soft_tissue(
                ct_slices, self._mtf(FREQUENCY_PER_MM, np.zeros(1)), self.thickness_mm
            )
        else:
            mr_slices = [scan.slice_at(index) for index in self._slices]
            self._setting = even_tissue(mr_slices, upright_mm, self._mtf, self.thickness_mm, 0)
        self.is_relative, self.strongest = self._setting.relative, self._setting.strongest

    def _measured_mtf(self, scan: CtScan | MrScan) -> Mtf:
        with suppress(Unmeasurable):
            if isinstance(scan, MrScan):
                return faint_mtf(scan)
            mtf = scan.resolution.mtf
            return lambda down, across: np.interp(np.hypot(down, across), FREQUENCY_PER_MM, mtf, right=0)
        with suppress(Unmeasurable):
            if isinstance(scan, CtScan):
                power = scan.noise.rings * scan.noise.ring_area
                f50_per_mm = np.average(scan.noise.frequency_per_mm, weights=power) / _MEAN_FREQUENCY_PER_F50
                self.note = (
                    f"no skin shows the sharpness, so lesions have the noise's f50 of {f50_per_mm:.2f}/mm"
                )
                return _gaussian(float(f50_per_mm))
        self.note = "the images do not show their sharpness, so lesions are as sharp as the pixels allow"
        return _sharp

    def places(self, diameter_mm: float) -> Places:
        """The evenest of the places where a report's threshold would put this lesion. It may raise `Unmeasurable`."""
        patches, sphere = self._setting.trial(diameter_mm, _MOST_PLACES)
        stored = np.array([site[1:] for site in self._pose.sites(0, patches.centres, self._shape)], np.intp)
        sites = np.c_[np.take(self._slices, patches.source_slices), stored]
        reach = np.rint((diameter_mm + _GAP_MM / 2) / np.array(self.pixel_mm)).astype(int)
        window = 2 * int(reach[0]) + 1, 2 * int(reach[1]) + 1
        kept = np.flatnonzero(((stored >= reach) & (stored < self._shape - reach)).all(axis=1))
        if not len(kept):
            raise Unmeasurable(f"the images are too small for a lesion of {diameter_mm:g} mm")
        ranges = self._ranges(sites, diameter_mm, window)[kept]
        ranges /= patches.levels[kept] if self.is_relative else 1
        lowest, usual = np.quantile(ranges, [0.1, _LEAST_KEPT_SHARE])
        kept = kept[ranges <= max(_WIDEST_RANGE * lowest, usual)]
        faintest = usual_contrast(sphere) * clutter_of(patches.values[kept])
        return Places(
            sites[kept], patches.clusters[kept], window, Resampler(self.pixel_mm, diameter_mm), faintest
        )

    def _ranges(self, sites: Sites, diameter_mm: float, window: tuple[int, int]) -> FloatArray:
        """The range of the smoothed image in the window round each site."""
        down, across = (_SMOOTHING_DIAMETERS * diameter_mm / size for size in self.pixel_mm)
        ranges = np.zeros(len(sites))
        for index in np.unique(sites[:, 0]):
            smooth = cv2.GaussianBlur(self._volume.image(index), (0, 0), sigmaX=across, sigmaY=down)
            here = sites[:, 0] == index
            ranges[here] = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones(window, np.uint8))[
                *sites[here, 1:].T
            ]
        return ranges

    def lesion(self, diameter_mm: float, window: tuple[int, int], offset_mm: float) -> Image:
        """A sphere of unit contrast, in a slice whose middle is `offset_mm` from the sphere's."""
        down = np.abs(np.fft.fftfreq(window[0], self.pixel_mm[0]))[:, None]
        across = np.fft.rfftfreq(window[1], self.pixel_mm[1])

        def as_far_as(face_mm: float) -> FloatArray:
            """The transform of what lies between the sphere's middle plane and one face of the slice."""
            slab_mm = max(2 * abs(face_mm), 1e-6)
            return face_mm * sphere_spectrum(Task(diameter_mm, 1), slab_mm, np.hypot(down, across))

        half_mm = self.thickness_mm / 2
        spectrum = (as_far_as(offset_mm + half_mm) - as_far_as(offset_mm - half_mm)) / self.thickness_mm
        mtf = self._mtf(across, down) if self._pose.transpose else self._mtf(down, across)
        image = np.fft.irfft2(spectrum * mtf, window) / np.prod(self.pixel_mm)
        return np.fft.fftshift(image).astype(np.float32)


def _gaussian(f50_per_mm: float) -> Mtf:
    return lambda down, across: 0.5 ** ((down**2 + across**2) / f50_per_mm**2)


def _sharp(down: FloatArray, across: FloatArray) -> FloatArray:
    return np.ones_like(down + across)
