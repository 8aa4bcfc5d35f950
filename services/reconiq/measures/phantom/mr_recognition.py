"""Telling an MR phantom from a patient, by its plain outline and its featureless liquid.

The thresholds are empirical. docs/methods/mr-phantoms.md gives the margins on real scans.
"""

import cv2
import numpy as np

from reconiq.measures.mr.slices import MrSlice, shrunk
from reconiq.measures.phantom.outline import Outline, outline_of

# Texture is a cell's difference from the mean of its 3 × 3 block, as a share of that mean. A smooth coil profile
# has none. The rounder an outline, the less like a patient it is, so the more noise or inserts it may hold.
# Each rule is a least roundness, a share of the cells, and the texture that this share must stay under.
_RULES = ((0.95, 0.25, 0.015), (0.89, 0.25, 0.008), (0.0, 0.5, 0.006))
_LEAST_SOLIDITY = 0.93
_FEWEST_CELLS = 20


def phantom_outline(section: MrSlice, aspect: float) -> Outline | None:
    """The outline of the phantom in a slice, or None if it shows none. A pixel is `aspect` times as tall as wide."""
    core = shrunk(section.tissue, 1)
    if core.sum() < _FEWEST_CELLS:
        return None
    local = cv2.blur(section.coarse, (3, 3))[core]
    texture = np.sort(np.abs(section.coarse[core] / local - 1))
    # The tissue leaves out a side that a faulty coil has made dim, and the body takes in a strong ghost.
    outlines = filter(None, (outline_of(mask, aspect) for mask in (section.tissue, section.body)))
    convex = [each for each in outlines if each.solidity >= _LEAST_SOLIDITY]
    met = [roundness for roundness, share, most in _RULES if texture[int(share * len(texture))] < most]
    return next((each for roundness in met for each in convex if each.roundness >= roundness), None)
