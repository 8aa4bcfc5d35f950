"""The threshold of MR, in percent of the local signal. `reconiq.catalogue` names this function."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reconiq.errors import Unmeasurable
from reconiq.measures.common.grids import depth_mm
from reconiq.measures.common.intervals import assumed
from reconiq.measures.mr.band import Band
from reconiq.measures.mr.resolution import checked_filters
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.mr.slices import Air, MrSlice
from reconiq.measures.mr.snr import TISSUE_SHARE, checked_noise
from reconiq.measures.thresholds.patches import Mtf, Region
from reconiq.measures.thresholds.sphere import Setting, TissueObservers, sphere_finding
from reconiq.report import Finding, Task
from reconiq.volume import FloatArray, Mask, Modality

_STRONGEST_PERCENT = 100  # Such a lesion has no signal at all.
_TISSUE_BLUR_CELLS = 0.6
_FLOOR_POWER = 1.4  # A dim signal's mean magnitude, squared, exceeds its power by about this many times σ².
_GENTLE_ORDER, _HARD_ORDER = 7, 14
_RAYLEIGH_MEAN = np.sqrt(np.pi / 2)
_KURTOSIS_PATCHES, _KURTOSIS_PIXELS = 200, 9
_KURTOSIS_LESION_PIXELS = 2  # Where pixels are coarse, places are chosen for a lesion this many across.
# Noise has a kurtosis of 2.7 to 3.1, fine structure and resampling raise it to 3.6, and nonlinear filters to 3.3 or
# more. Between these limits, an image counts as denoised only if its flat places are also unusually smooth.
_DOUBTFUL_KURTOSIS, _MOST_KURTOSIS = 3.2, 3.7
_MOST_TILT, _MOST_RISE = 3.3, 8.5  # These are the most that 58 real scans gave, as `Noise` defines them.
_ONE_SCAN = "and one scan cannot show how much of a faint lesion is left"
_METHOD_ERROR = assumed(0.08)  # of the logarithm, against lesions inserted in k-space


def threshold_percent(scan: MrScan, observers: TissueObservers) -> Finding:
    """The share of the local signal that a dark sphere of the task's size must lack."""
    decide = observers.in_tissue(Modality.MR)
    finding = sphere_finding(scan, even_tissue_of(scan), decide)
    if scan.volume.thickness_mm is None:
        finding.warnings.append(
            f"no slice thickness is stated, so the slice spacing of {scan.thickness_mm:.3g} mm was taken"
        )
    return finding


def even_tissue_of(scan: MrScan) -> Setting:
    """The setting for spheres in a scan. This raises `Unmeasurable` if the scan does not show it."""
    mtf, noise_sd = faint_mtf(scan), _noise_floor(scan)
    setting = even_tissue(scan.slices, scan.pixel_mm, mtf, scan.thickness_mm, noise_sd)
    noise = checked_noise(scan)
    is_smooth = noise.tilt > _MOST_TILT or noise.rise > _MOST_RISE
    if _kurtosis(scan, setting) > (_DOUBTFUL_KURTOSIS if is_smooth else _MOST_KURTOSIS):
        raise Unmeasurable(
            f"the finest detail is not plain noise, as when an image is denoised or resampled, {_ONE_SCAN}"
        )
    return setting


def _noise_floor(scan: MrScan) -> float:
    """The σ by which noise lifts a dim signal. The air shows it even after smoothing, or with many coils."""
    air = [each.coarse[each.air] for each in scan.slices if each.background is Air.NOISE]
    in_air = np.median(np.concatenate(air)) / _RAYLEIGH_MEAN if air else 0
    return float(max(in_air, np.median(checked_noise(scan).sd)))


def _kurtosis(scan: MrScan, setting: Setting) -> float:
    """The median kurtosis of the finest detail in even tissue, which a nonlinear filter raises.

    The places do not depend on the task, since an image is denoised for every lesion or for none.
    """
    diameter_mm = max(Task().diameter_mm, _KURTOSIS_LESION_PIXELS * max(scan.pixel_mm))
    patches, _ = setting.trial(diameter_mm, _KURTOSIS_PATCHES)
    corners = patches.centres.astype(np.intp) - _KURTOSIS_PIXELS // 2
    windows = np.concatenate(
        [
            sliding_window_view(each.image, (_KURTOSIS_PIXELS,) * 2)[
                *corners[patches.source_slices == position].T
            ]
            for position, each in enumerate(scan.slices)
        ]
    )
    power = np.diff(np.diff(windows / patches.levels[:, None, None], axis=1), axis=2) ** 2 + 1e-12
    return float(np.median((power**2).mean(axis=(1, 2)) / power.mean(axis=(1, 2)) ** 2))


def faint_mtf(scan: MrScan) -> Mtf:
    """The filter that a faint lesion passes through. This raises `Unmeasurable` if the image does not show it."""
    if method := scan.volume.acquisition.strength:
        raise Unmeasurable(f"the image was reconstructed by {method}, {_ONE_SCAN}")
    (row_mm, column_mm), (by_row, by_column) = scan.pixel_mm, map(_cautious, checked_filters(scan))
    checked_noise(scan)

    def mtf(down: FloatArray, across: FloatArray) -> FloatArray:
        return by_row.mtf(down * row_mm) * by_column.mtf(across * column_mm)

    return mtf


def _cautious(band: Band) -> Band:
    """The filter, with a gentle edge taken to be nearly Gaussian.

    The spectrum shows where a filter falls to half, but hardly how soon it starts to fall, and a lesion lies at those
    low frequencies. Taking the fitted order would let smoothing lower the threshold.
    """
    gentle, hard = _GENTLE_ORDER, _HARD_ORDER
    return (
        replace(band, order=np.interp(band.order, (gentle, hard), (2.2, hard))) if band.order < hard else band
    )


def even_tissue(
    slices: list[MrSlice], pixel_mm: tuple[float, float], mtf: Mtf, thickness_mm: float, noise_sd: float
) -> Setting:
    """The setting for spheres in these slices' tissue, wherever it is not clipped."""
    cell = slices[0].cell
    cell_mm = cell * float(np.sqrt(np.prod(pixel_mm)))
    depths_mm = [depth_mm(_tissue(each, noise_sd), cell_mm) for each in slices]

    def regions(least_mm: float) -> list[Region]:
        return [
            Region(each.image, depths > least_mm, np.full(2, float(cell)))
            for each, depths in zip(slices, depths_mm, strict=True)
        ]

    return Setting(regions, pixel_mm, thickness_mm, mtf, True, _STRONGEST_PERCENT, (_METHOD_ERROR,), noise_sd)


def _tissue(mr_slice: MrSlice, noise_sd: float) -> Mask:
    """The cells whose signal, with the noise's share taken out, is not much dimmer than the brightest tissue.

    Dim tissue must stay in as the noise grows. Otherwise a noisy scan would be judged on its fat alone.
    """
    power = cv2.GaussianBlur(mr_slice.coarse, (3, 3), _TISSUE_BLUR_CELLS) ** 2 - _FLOOR_POWER * noise_sd**2
    bright = power > (TISSUE_SHARE * mr_slice.bright) ** 2
    inside = mr_slice.body if mr_slice.background is Air.SPECKLED else True
    return bright & inside & ~mr_slice.blank & ~mr_slice.clipped
