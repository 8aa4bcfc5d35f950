"""How well model observers detect a nodule that is inserted into the scan's own lung.

Each measure is the area under the ROC curve (AUC), and `reconiq.catalogue` names its function. Every lung
patch is shown both with and without a nodule, which cancels most of the error from the choice of patches.
"""

from typing import NamedTuple, Protocol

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
_BATCH = 64  # One thread scores this many patches at a time.
_ROUND, _ELLIPTICAL = 0, 1  # These are the columns of an observer's decision values.


class PatchObserver(Protocol):
    def score_patches(self, patches_hu: Image) -> Image:
        """Score (patch, row, column) images for the round and the elliptical nodule.

        The result is (patch, 2), and a higher value says that the nodule is more likely to be present.
        """
        ...


class _Trial(NamedTuple):
    """The lung patches, and the (5, row, column) nodules in HU as this scan would show them."""

    patches: Patches
    nodules_hu: Image
    evidence: Evidence


class _Decisions(NamedTuple):
    """An observer's (patch, 2) decision values for each way that the patches were shown."""

    absent: Image
    with_round: Image
    with_ellipse: Image


def auc_ske(scan: CtScan, observer: PatchObserver) -> Finding:
    """The learned observer's AUC for the round nodule, which is a signal known exactly (SKE)."""
    decisions = _decisions(scan, observer)
    return _finding(scan, "auc_ske", decisions.absent[:, _ROUND], decisions.with_round[:, _ROUND])


def auc_sks(scan: CtScan, observer: PatchObserver) -> Finding:
    """The learned observer's AUC for the elliptical nodule, whose angle is known only statistically (SKS)."""
    decisions = _decisions(scan, observer)
    return _finding(scan, "auc_sks", decisions.absent[:, _ELLIPTICAL], decisions.with_ellipse[:, _ELLIPTICAL])


def auc_hotelling(scan: CtScan) -> Finding:
    """The AUC of the best linear observer for the round nodule."""
    patches, nodules_hu, _ = _trial(scan)
    # The observer is fitted to one side of the body and tested on the other. No vessel runs through both sides,
    # so they are independent. The axis along which the patches spread most runs from side to side.
    across = patches.centres[:, patches.centres.std(axis=0).argmax()]
    half = across.argsort(kind="stable").argsort() < len(across) // 2
    return _finding(scan, "auc_hotelling", *hotelling_scores(patches.hu, nodules_hu[0], half))


@once_per_scan
def _trial(scan: CtScan) -> _Trial:
    patches = scan.patches(_PATCHES)
    check_insertion(scan)
    nodules_hu = nodule_patches(scan.nodule_resolution.mtf, scan.thickness_mm)
    centres = sites(scan, scan.lung_slices, patches.source_slices, patches.centres)
    return _Trial(patches, nodules_hu, Evidence(sites={"patches": centres}))


@once_per_scan
def _decisions(scan: CtScan, observer: PatchObserver) -> _Decisions:
    patches, nodules_hu, _ = _trial(scan)
    floor = Floor.of(patches.hu, min(float(ct_slice.hu.min()) for ct_slice in scan.lung_slices))
    # The patches take the elliptical nodule's angles in turn.
    ellipses = 1 + np.arange(len(patches.hu)) % (len(nodules_hu) - 1)

    def observe(start: int) -> Image:
        batch = np.s_[start : start + _BATCH]
        hu = patches.hu[batch]
        shown = (hu, floor.added(hu, nodules_hu[0]), floor.added(hu, nodules_hu[ellipses[batch]]))
        return np.stack([observer.score_patches(each) for each in shown])

    return _Decisions(*np.hstack(map_slices(observe, range(0, len(ellipses), _BATCH))))


def _finding(scan: CtScan, name: str, absent: FloatArray, present: FloatArray) -> Finding:
    """The AUC from each patch's decision values without and with the nodule."""
    patches, _, evidence = _trial(scan)
    return Finding(
        auc_measure(absent, present, patches.clusters, patches.clusters),
        evidence,
        borrowed=scan.resolution_loan(name),
    )
