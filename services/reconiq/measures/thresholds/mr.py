"""The threshold of MR, in percent of the local signal. `reconiq.catalogue` names this function."""

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.grids import depth_mm
from reconiq.measures.common.intervals import Spread, assumed
from reconiq.measures.mr.resolution import checked_filters
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.mr.slices import MrSlice
from reconiq.measures.mr.snr import checked_noise, counted_cells
from reconiq.measures.thresholds.patches import Mtf, Region
from reconiq.measures.thresholds.sphere import Setting, TissueObservers, sphere_finding
from reconiq.report import Finding
from reconiq.volume import FloatArray, Modality

_STRONGEST_PERCENT = 100  # Such a lesion has no signal at all.
_METHOD_ERROR = assumed(0.04)  # of the logarithm, mostly from the estimate of the image's filter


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
    return even_tissue(scan.slices, scan.pixel_mm, faint_mtf(scan), scan.thickness_mm, _METHOD_ERROR)


def faint_mtf(scan: MrScan) -> Mtf:
    """The filter that a faint lesion passes through. This raises `Unmeasurable` if the image does not show it."""
    if method := scan.volume.acquisition.strength:
        raise Unmeasurable(
            f"the image was reconstructed by {method}, and one scan cannot show how much of a faint lesion is left"
        )
    (row_mm, column_mm), (by_row, by_column) = scan.pixel_mm, checked_filters(scan)
    checked_noise(scan)

    def mtf(down: FloatArray, across: FloatArray) -> FloatArray:
        return by_row.mtf(down * row_mm) * by_column.mtf(across * column_mm)

    return mtf


def even_tissue(
    slices: list[MrSlice], pixel_mm: tuple[float, float], mtf: Mtf, thickness_mm: float, *log_errors: Spread
) -> Setting:
    """The setting for spheres in the tissue over which `snr` is taken, wherever it is not clipped."""
    cell = slices[0].cell
    cell_mm = cell * float(np.sqrt(np.prod(pixel_mm)))
    depths_mm = [depth_mm(counted_cells(each) & ~each.blank & ~each.clipped, cell_mm) for each in slices]

    def regions(least_mm: float) -> list[Region]:
        return [
            Region(each.image, depths > least_mm, np.full(2, float(cell)))
            for each, depths in zip(slices, depths_mm, strict=True)
        ]

    return Setting(
        regions,
        pixel_mm,
        thickness_mm,
        mtf,
        relative=True,
        strongest=_STRONGEST_PERCENT,
        log_errors=log_errors,
    )
