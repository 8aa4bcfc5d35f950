"""The transfer function of a faint lesion, from a phantom's low-contrast insert, as AAPM TG-233 describes.

A nonlinear reconstruction blurs an edge more the fainter it is. So an insert stands for a lesion only if their
contrasts are alike, and a phantom stands for a patient only if their noise is alike too. The limits are our choice.
"""

from typing import NamedTuple

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.ct.denoised import looks_denoised
from reconiq.measures.ct.faint import EDGE_PRESERVING_KURTOSIS, faint_resolution
from reconiq.measures.ct.resolution import FREQUENCY_PER_MM, Resolution, with_smooth_tail
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.phantom.objects import transfers_of

_LIKE_CONTRAST_RATIO = (
    2.0  # An insert within this ratio of the lesion's contrast is blurred as the lesion is.
)
_LOW_CONTRAST_HU = 150  # This admits the ACR's polyethylene and acrylic, and the Catphan's polystyrene.


class InsertTransfer(NamedTuple):
    """`is_like_lesion` says whether the insert's contrast is near the task's, so that its blur needs no allowance."""

    resolution: Resolution
    contrast_hu: float
    is_like_lesion: bool


def insert_transfer(scan: CtScan) -> InsertTransfer:
    """The transfer function of the insert whose contrast is nearest to the task's, or else `Unmeasurable`."""
    lesion_hu = abs(scan.task.contrast_hu)
    most_hu = max(_LOW_CONTRAST_HU, _LIKE_CONTRAST_RATIO * lesion_hu)
    faint = [pair for pair in transfers_of(scan) if abs(pair[0].contrast_hu) <= most_hu]
    if not faint:
        raise Unmeasurable("no low-contrast insert gives a transfer function")
    insert, falloff = min(faint, key=lambda pair: abs(np.log(abs(pair[0].contrast_hu) / lesion_hu)))
    mtf, *replicates = (
        with_smooth_tail(np.interp(FREQUENCY_PER_MM, falloff.frequency_per_mm, each, right=0))
        for each in (falloff.values, *falloff.replicates)
    )
    resolution, ratio = Resolution(mtf, np.array(replicates), strips=[]), abs(insert.contrast_hu) / lesion_hu
    if ratio > _LIKE_CONTRAST_RATIO:
        if looks_denoised(scan):
            raise Unmeasurable("the image looks denoised, and no insert is as faint as the lesion")
        resolution = faint_resolution(resolution, scan.noise, EDGE_PRESERVING_KURTOSIS)
    return InsertTransfer(
        resolution, insert.contrast_hu, 1 / _LIKE_CONTRAST_RATIO <= ratio <= _LIKE_CONTRAST_RATIO
    )
