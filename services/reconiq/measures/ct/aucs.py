"""How well model observers detect a nodule that is inserted into the scan's own lung.

Each measure is the area under the ROC curve (AUC), and `reconiq.catalogue` names its function. Every lung
patch is shown both with and without a nodule, which cancels most of the error from the choice of patches.
"""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from reconiq.cores import map_slices
from reconiq.measures.common.roc import auc_measure
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.ct.evidence import sites
from reconiq.measures.ct.hotelling import hotelling_scores
from reconiq.measures.ct.insertion import Floor
from reconiq.measures.ct.nodules import nodule_patches
from reconiq.measures.ct.patches import Patches
from reconiq.measures.ct.routes import check_insertion
from reconiq.measures.ct.scan import CtScan
from reconiq.report import Evidence, Finding
from reconiq.volume import FloatArray, Image

AUCS = ("auc_ske", "auc_sks", "auc_hotelling")
_PATCHES = 1200  # This number is our choice, which trades the width of the interval against time.
_BATCH = 128  # One thread scores this many patches at a time.
ROUND, ELLIPTICAL = 0, 1  # These are the columns of an observer's decision values.


class PatchObserver(Protocol):
    def score_patches(self, patches_hu: Image) -> Image:
        """Score (patch, row, column) images for the round and the elliptical nodule.

        The result is (patch, 2), and a higher value says that the nodule is more likely to be present.
        """
        ...


@dataclass(frozen=True)
class LungSample:
    """A scan's patches of lung, with the level at which they are clipped and the places that they came from."""

    patches: Patches
    floor: Floor
    evidence: Evidence
    _absent: dict[PatchObserver, Image] = field(default_factory=dict)

    def decisions(self, observer: PatchObserver, nodules_hu: Image | None) -> Image:
        """The observer's (patch, 2) decisions without a nodule, or with one.

        `nodules_hu` is (row, column), or else (nodule, row, column) for several that the patches take in turn.
        """
        if nodules_hu is None and observer in self._absent:
            return self._absent[observer]

        def observe(start: int) -> Image:
            hu = self.patches.hu[start : start + _BATCH]
            if nodules_hu is None:
                return observer.score_patches(hu)
            turns = np.arange(start, start + len(hu)) % len(nodules_hu) if nodules_hu.ndim == 3 else ...
            return observer.score_patches(self.floor.added(hu, nodules_hu[turns]))

        decisions = np.concatenate(map_slices(observe, range(0, len(self.patches.hu), _BATCH)))
        if nodules_hu is None:
            self._absent[observer] = decisions
        return decisions


@once_per_scan
def lung_sample(scan: CtScan) -> LungSample:
    patches, slices = scan.patches(_PATCHES), scan.lung_slices
    return LungSample(
        patches,
        Floor.of(patches.hu, min(float(ct_slice.hu.min()) for ct_slice in slices)),
        Evidence(sites={"patches": sites(scan, slices, patches.source_slices, patches.centres)}),
    )


def auc_ske(scan: CtScan, observer: PatchObserver) -> Finding:
    """The learned observer's AUC for the round nodule, which is a signal known exactly (SKE)."""
    sample, nodule_hu = lung_sample(scan), _nodules_hu(scan)[0]
    absent, present = (sample.decisions(observer, each)[:, ROUND] for each in (None, nodule_hu))
    return _finding(scan, "auc_ske", absent, present)


def auc_sks(scan: CtScan, observer: PatchObserver) -> Finding:
    """The learned observer's AUC for the elliptical nodule, whose angle is known only statistically (SKS)."""
    sample, ellipses_hu = lung_sample(scan), _nodules_hu(scan)[1:]
    absent, present = (sample.decisions(observer, each)[:, ELLIPTICAL] for each in (None, ellipses_hu))
    return _finding(scan, "auc_sks", absent, present)


def auc_hotelling(scan: CtScan) -> Finding:
    """The AUC of the best linear observer for the round nodule."""
    patches = lung_sample(scan).patches
    # The observer is fitted to one side of the body and tested on the other. No vessel runs through both sides,
    # so they are independent. The axis along which the patches spread most runs from side to side.
    across = patches.centres[:, patches.centres.std(axis=0).argmax()]
    half = across.argsort(kind="stable").argsort() < len(across) // 2
    return _finding(scan, "auc_hotelling", *hotelling_scores(patches.hu, _nodules_hu(scan)[0], half))


@once_per_scan
def _nodules_hu(scan: CtScan) -> Image:
    """The (5, row, column) nodules as this scan would show them."""
    check_insertion(scan)
    return nodule_patches(scan.nodule_resolution.mtf, scan.thickness_mm)


def _finding(scan: CtScan, name: str, absent: FloatArray, present: FloatArray) -> Finding:
    """The AUC from each patch's decision values without and with the nodule."""
    sample = lung_sample(scan)
    clusters = sample.patches.clusters
    return Finding(
        auc_measure(absent, present, clusters, clusters), sample.evidence, borrowed=scan.resolution_loan(name)
    )
