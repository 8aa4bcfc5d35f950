"""How far the skin in view can be trusted to show the scanner's resolution.

Cloth, slope, motion and distance from the axis of rotation all widen the skin's edge. With skin all around the
body in many slices, the steepest strips escape most of that. With a lone slice, or a field that cuts off much of
the body, they may not, and every strip may be wrong alike, which no resampling of the strips can show.

The noise is an independent witness. It passes through the same kernel as the edge, so its blur falls short of
the edge's only by that of the focal spot and the detector. The numbers are empirical, and
docs/validation/resolution.md says what they were tuned and tested on.
"""

from enum import Enum

import numpy as np

from reconiq.measures.ct.edges import Outline, is_cut_off
from reconiq.measures.ct.noise import NoiseSpectrum

_PHANTOM_SKIN_SHARE = 0.75  # A patient lies on a couch, so no patient shows this much of the outline as skin.
_FEWEST_SLICES = 3  # Skin is scarce in fewer slices than this.
_NARROW_FIELD_MM = 340  # A narrower field that cuts off the body may lie anywhere in the scanner's bore.
USUAL_EXCESS_MM2 = 0.1  # The variance of the edge's blur usually exceeds that of the noise's blur by this.
_KERNEL_BAND_PER_MM = (0.15, 0.45)  # Anatomy leaks into the NPS below this band, and aliasing above it.


class SkinInView(Enum):
    """How much skin there is to choose from.

    log_sd: the SD of log f50 between patients of one scanner.
    most_excess_mm2: f50 is withheld if the variance of the edge's blur exceeds the noise's by more than this.
    """

    PHANTOM = (0.0, np.inf)
    AMPLE = (0.05, np.inf)
    PARTIAL = (0.06, 0.35)
    SCARCE = (0.07, 0.18)

    def __init__(self, log_sd: float, most_excess_mm2: float) -> None:
        self.log_sd, self.most_excess_mm2 = log_sd, most_excess_mm2


def skin_in_view(outlines_by_slice: list[list[Outline]]) -> SkinInView:
    """Grade the sampled slices' outlines, of which there must be at least one."""
    outlines = [outline for each in outlines_by_slice for outline in each]
    if np.concatenate([outline.skin for outline in outlines]).mean() > _PHANTOM_SKIN_SHARE:
        return SkinInView.PHANTOM
    cut_off = is_cut_off(outlines)
    if len(outlines_by_slice) < _FEWEST_SLICES or (cut_off and outlines[0].field_mm < _NARROW_FIELD_MM):
        return SkinInView.SCARCE
    return SkinInView.PARTIAL if cut_off else SkinInView.AMPLE


def kernel_variance_mm2(noise: NoiseSpectrum) -> float:
    """The variance of the Gaussian blur that best turns a ramp into this NPS, or 0 for a kernel that sharpens.

    The NPS of back-projection is a ramp before any smoothing, and a blur multiplies it by exp(−4π²σ²f²).
    """
    # The last ring lies in the corners of the spectrum, at √2 times the Nyquist frequency.
    highest_per_mm = min(_KERNEL_BAND_PER_MM[1], 0.65 * noise.frequency_per_mm[-1])
    frequency = np.linspace(min(_KERNEL_BAND_PER_MM[0], highest_per_mm / 2), highest_per_mm, 8)
    slope = np.polyfit(frequency**2, np.log(noise.nps_hu2_mm2(frequency) / frequency), 1)[0]
    return max(0.0, float(-slope) / (4 * np.pi**2))
