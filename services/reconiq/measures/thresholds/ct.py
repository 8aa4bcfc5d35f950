"""The thresholds of CT, in soft tissue and in lung. `reconiq.catalogue` names these functions.

Both take the lesion through the transfer function that d′ uses, so both are withheld wherever d′ is.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.grids import depth_mm
from reconiq.measures.common.intervals import Spread
from reconiq.measures.ct.aucs import ROUND, PatchObserver, lung_sample
from reconiq.measures.ct.denoised import is_surely_denoised
from reconiq.measures.ct.nodules import nodule_patches
from reconiq.measures.ct.noise_level import lean_cells
from reconiq.measures.ct.resolution import FREQUENCY_PER_MM
from reconiq.measures.ct.routes import best_route
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.ct.slices import CtSlice
from reconiq.measures.thresholds.patches import Region
from reconiq.measures.thresholds.search import find_threshold
from reconiq.measures.thresholds.sphere import Setting, TissueObservers, sphere_finding
from reconiq.report import Finding
from reconiq.volume import FloatArray, Modality

_STRONGEST_HU = 1000  # A lesion can be no darker than air, and a nodule in air no brighter than water.
_USUAL_LUNG_HU = 65


class LungObservers(Protocol):
    def in_lung(self) -> PatchObserver:
        """The observer for lung. This raises `Unmeasurable` if it cannot give a threshold."""
        ...


def threshold_hu(scan: CtScan, observers: TissueObservers) -> Finding:
    """The contrast that a dark sphere of the task's size needs, in muscle, organs, blood and brain."""
    decide = observers.in_tissue(Modality.CT)
    finding = sphere_finding(scan, soft_tissue_of(scan), decide)
    return replace(finding, borrowed=_loan(scan, "threshold_hu"))


def lung_threshold_hu(scan: CtScan, observers: LungObservers) -> Finding:
    """The peak contrast that the round nodule of `auc_ske` needs."""
    sample = lung_sample(scan)
    observer, route = observers.in_lung(), best_route(scan)
    if not route.is_through_pair and is_surely_denoised(scan):
        raise Unmeasurable(
            "the image looks denoised, and one scan cannot show what that does to a faint nodule"
        )
    nodule = nodule_patches(route.mtf, scan.thickness_mm, 1)[0]

    def decide(contrast_hu: float) -> FloatArray:
        return sample.decisions(observer, np.float32(contrast_hu) * nodule if contrast_hu else None)[:, ROUND]

    measure = find_threshold(decide, sample.patches.clusters, _USUAL_LUNG_HU, _STRONGEST_HU, route.mtf_error)
    return Finding(measure, borrowed=_loan(scan, "lung_threshold_hu"))


def soft_tissue_of(scan: CtScan) -> Setting:
    """The setting for spheres in a scan. This raises `Unmeasurable` wherever d′ does."""
    route = best_route(scan)
    return soft_tissue(scan.slices, route.mtf, scan.thickness_mm, route.mtf_error)


def soft_tissue(slices: list[CtSlice], mtf: FloatArray, thickness_mm: float, *log_errors: Spread) -> Setting:
    """The setting for spheres in these slices' lean tissue. `mtf` is on `FREQUENCY_PER_MM`."""
    # A lean cell already lies a cell inside its tissue.
    depths_mm = [depth_mm(lean_cells(each).cells, each.cell_mm) + each.cell_mm for each in slices]

    def regions(least_mm: float) -> list[Region]:
        return [
            Region(each.hu, depths > max(least_mm, each.cell_mm), each.pixels_per_cell)
            for each, depths in zip(slices, depths_mm, strict=True)
        ]

    return Setting(
        regions,
        slices[0].pixel_mm,
        thickness_mm,
        lambda down, across: np.interp(np.hypot(down, across), FREQUENCY_PER_MM, mtf),
        relative=False,
        strongest=_STRONGEST_HU,
        log_errors=log_errors,
    )


def _loan(scan: CtScan, name: str) -> dict[str, str]:
    """Whatever d′ borrowed, under the name of a threshold that rests on it too."""
    return dict.fromkeys([name], source) if (source := best_route(scan).borrowed.get("dprime")) else {}
