"""Which part of the body a CT series shows."""

from collections import Counter

import cv2
import numpy as np

from reconiq.measures.section import Section, depth_mm
from reconiq.report import Anatomy


def classify(sections: list[Section]) -> Anatomy:
    """A quarter of the slices make a series a chest or a head, since both run on into neck or abdomen."""
    votes = Counter(_shown(section) for section in sections if section.body.any())
    for anatomy, share in ((Anatomy.CHEST, 0.25), (Anatomy.HEAD, 0.25), (Anatomy.PHANTOM, 0.6)):
        if votes and votes[anatomy] >= share * votes.total():
            return anatomy
    return Anatomy.ABDOMEN if votes else Anatomy.UNKNOWN


def _shown(section: Section) -> Anatomy:
    body, hu = section.body, section.coarse
    if section.lung.sum() > 0.08 * body.sum():
        return Anatomy.CHEST
    depth = depth_mm(body, section.cell_mm)
    shell, core = hu[body & (depth < 18)], cv2.medianBlur(hu, 5)[depth > 8]
    if body.sum() * section.cell_mm**2 < 40_000 and (shell > 450).sum() > 0.12 * len(shell):
        return Anatomy.HEAD
    # Fat and muscle lie 150 HU apart, so no patient is this even.
    if (
        len(core)
        and np.quantile(np.abs(core - np.median(core)), 0.8) < 24
        and (hu[depth > 8] > 300).mean() < 0.02
    ):
        return Anatomy.PHANTOM
    return Anatomy.ABDOMEN
