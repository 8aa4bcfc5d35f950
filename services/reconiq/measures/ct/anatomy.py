"""Which part of the body a CT series shows.

The thresholds are empirical. Those for the chest and the abdomen are checked on the public scans. Those for the
head are checked only on a disc with a synthetic skull.
"""

from collections import Counter

from reconiq.measures.common.grids import depth_mm
from reconiq.measures.ct.slices import CtSlice
from reconiq.measures.phantom.ct_recognition import is_phantom
from reconiq.report import Anatomy

# A series takes the first class that this share of its slices show. A quarter is enough for a chest or a head,
# because such scans run on into the neck or the abdomen.
_SHARE_OF_SLICES = {Anatomy.CHEST: 0.25, Anatomy.HEAD: 0.25}
_CHEST_LUNG_SHARE = 0.08  # A slice shows the chest if lung makes up this share of the body's area.
_LARGEST_HEAD_MM2 = 40_000  # This is the area of a circle 226 mm across.
# A slice shows a skull if this share of the cells within this depth of the skin are denser than this.
_SKULL_SHARE, _SKULL_DEPTH_MM, _SKULL_HU = 0.12, 18, 450


def classify(slices: list[CtSlice]) -> Anatomy:
    """Classify a series by a vote of its slices. A body that is nothing else counts as an abdomen."""
    if is_phantom(slices):
        return Anatomy.PHANTOM
    votes = Counter(_classify_slice(ct_slice) for ct_slice in slices if ct_slice.body.any())
    for anatomy, share in _SHARE_OF_SLICES.items():
        if votes and votes[anatomy] >= share * votes.total():
            return anatomy
    return Anatomy.ABDOMEN if votes else Anatomy.UNKNOWN


def _classify_slice(ct_slice: CtSlice) -> Anatomy:
    body, hu = ct_slice.body, ct_slice.coarse
    if ct_slice.lung.sum() > _CHEST_LUNG_SHARE * body.sum():
        return Anatomy.CHEST
    depth = depth_mm(body, ct_slice.cell_mm)
    shell_hu = hu[body & (depth < _SKULL_DEPTH_MM)]
    has_skull = (shell_hu > _SKULL_HU).sum() > _SKULL_SHARE * len(shell_hu)
    if has_skull and body.sum() * ct_slice.cell_mm**2 < _LARGEST_HEAD_MM2:
        return Anatomy.HEAD
    return Anatomy.ABDOMEN
