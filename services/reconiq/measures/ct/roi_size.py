"""Where the ROIs of the noise spectrum must be smaller than usual.

An adult has room for ROIs of `ROI_MM` in the liver, the blood pool or the fat under the skin. A child has not,
and nor has a chest whose fat the field of view cuts off. Anatomy then leaks into the spectrum and passes for
noise. A smaller ROI fits between the structures, but has to extrapolate more of the low frequencies, so it is
used only where it shows clearly less of them.

The numbers are empirical. They were tuned on the public scans, cropped and shrunk, and
docs/validation/cut-off-and-small.md gives the results.
"""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.ct.periodogram import ROI_MM
from reconiq.measures.ct.slices import CtSlice
from reconiq.volume import FloatArray

NO_ROOM = "too little even soft tissue to measure the noise in"

# Each smaller side in mm has its margin, which is the factor by which it must lower the SD of the noise at a
# lesion's frequencies. In a chest that is about as far as it does so by chance, where there is no anatomy.
_SMALLER_SIDES = {12.0: 1.03, 8.0: 1.05}
_SMALLEST_SIDE = {6.0: 1.1}  # Only a small body gets this one.
_MARGIN_WITHOUT_LUNG = 1.15  # Other anatomy has more room, so its margins are wider by this factor.
_FIRST_STEP_WITHOUT_LUNG = (
    1.25  # It also keeps the usual ROIs unless the next size lowers the SD by this much.
)
_FEWEST_PIXELS = 8  # An ROI is at least this many pixels wide.
# A body is small if a circle of its area is narrower than the first of these with lungs, or the second without.
# A field that cuts off the body may show part of an adult, so then it must have lungs, and be below the second.
_SMALL_CHEST_MM, _SMALL_BODY_MM = 240, 140
# In an adult of this diameter, lean tissue has up to this much more noise power than the fat under the skin.
_ADULT_MM, _ADULT_EXCESS = 330, 1.2

_LESION_BAND_PER_MM = np.array([0.12, 0.17, 0.22])  # These frequencies matter most to the default task.
_CAUTION = 1.5  # Each reason to distrust a smaller ROI widens its margin by this factor.
FEWEST_SLICES = 3  # In fewer slices, a smaller ROI can come out much lower by chance.
# Noise is not Gaussian above these kurtoses, in the usual ROIs and in the smallest.
_USUAL_KURTOSIS, _SMALLEST_KURTOSIS = 3.15, 2.95
# An NPS is coarse if it falls by this ratio between these frequencies.
_COARSE_RATIO, _COARSE_PER_MM = 3.4, np.array([0.2, 0.4])
# Anatomy fills even the best ROIs if their NPS is coarse, and its SD is this much below that of the 12 mm ROIs.
_STILL_FALLING_RATIO = 1.4
_LAST_STEP_RATIO = 1.25  # In a small body it does so too if the smallest ROIs lower the SD by this much more.


class Spectrum(Protocol):
    """What the choice needs of the NPS that ROIs of one side give."""

    @property
    def kurtosis(self) -> float: ...

    def nps_hu2_mm2(self, frequency_per_mm: FloatArray) -> FloatArray: ...


class Room(NamedTuple):
    """What room a body has for ROIs.

    has_lung: whether at least half of the slices show lung.
    is_small: whether the body is a child's, or as small.
    is_cramped: whether it is small, or is a chest that the field of view cuts off.
    margins: for each smaller side in mm, from the largest down, the factor by which it must lower the noise.
    most_level_ratio: how many times the noise power of the most uniform tissue the lean tissue can have.
    """

    has_lung: bool
    is_small: bool
    is_cramped: bool
    margins: dict[float, float]
    most_level_ratio: float


def room_for_rois(slices: list[CtSlice], cut_off: bool | None) -> Room:
    """Judge the sampled slices. `cut_off` is as in `noise.measure_noise`."""
    has_lung = 2 * sum(bool(each.lung.any()) for each in slices) >= len(slices)
    area_mm2 = np.mean([np.count_nonzero(each.body) * each.cell_mm**2 for each in slices])
    diameter_mm = 2 * float(np.sqrt(area_mm2 / np.pi))
    if cut_off:
        is_small = has_lung and diameter_mm < _SMALL_BODY_MM
    else:
        is_small = diameter_mm < (_SMALL_CHEST_MM if has_lung else _SMALL_BODY_MM)
    is_cramped = is_small or (bool(cut_off) and has_lung)
    widening = 1 if has_lung else _MARGIN_WITHOUT_LUNG
    if not is_cramped or cut_off is None or len(slices) < FEWEST_SLICES:
        widening = _CAUTION
    margins = {
        side_mm: margin * widening
        for side_mm, margin in (_SMALLER_SIDES | (_SMALLEST_SIDE if is_small else {})).items()
        if side_mm >= _FEWEST_PIXELS * max(slices[0].pixel_mm)
    }
    # Noise grows towards the middle of a body because the rays there are weakened more, so in a small body it is
    # nearly even. Any fine detail beyond this ratio is anatomy.
    level_ratio = 1 + _ADULT_EXCESS * (diameter_mm / _ADULT_MM) ** 2 if is_small else np.inf
    return Room(has_lung, is_small, is_cramped, margins, float(level_ratio))


def choose_side(found: Mapping[float, Spectrum], room: Room) -> float:
    """The side whose spectrum holds the least anatomy. This raises `Unmeasurable` if anatomy fills them all."""
    if not found:
        raise Unmeasurable(NO_ROOM)
    sd = {side: np.sqrt(noise.nps_hu2_mm2(_LESION_BAND_PER_MM).mean()) for side, noise in found.items()}
    # Denoising and smoothing leave their noise at the low frequencies, where a small ROI would miss it. In a
    # small body the usual ROIs cannot show denoising, because anatomy raises their kurtosis too.
    smallest = found[min(found)]
    is_smooth = smallest.kurtosis > _SMALLEST_KURTOSIS or _is_coarse(smallest)
    is_denoised = not room.is_small and ROI_MM in found and found[ROI_MM].kurtosis > _USUAL_KURTOSIS
    caution = _CAUTION ** (is_smooth + is_denoised)
    # Anatomy falls most at the first step down in size. Coarse noise hardly falls there, but does at the next.
    first_step = sd.get(ROI_MM, np.inf) / sd.get(max(_SMALLER_SIDES), 1e-6)
    least_step = caution * (1 if room.has_lung else _FIRST_STEP_WITHOUT_LUNG)
    if least_step > 1 and first_step < least_step:
        return ROI_MM
    best = min(found, key=lambda side: sd[side] * (1 if side == ROI_MM else caution * room.margins[side]))
    if best < ROI_MM and _is_full_of_anatomy(best, sd, found[best], room):
        raise Unmeasurable(NO_ROOM)
    return best


def _is_full_of_anatomy(side_mm: float, sd: Mapping[float, float], noise: Spectrum, room: Room) -> bool:
    """Whether the SD at a lesion's frequencies has not levelled off by the time that ROIs are this small."""
    if _is_coarse(noise) and sd.get(max(_SMALLER_SIDES), np.inf) > _STILL_FALLING_RATIO * sd[side_mm]:
        return True
    next_larger = min((side for side in sd if side > side_mm), default=None)
    is_last = room.is_small and side_mm == min(sd)
    return is_last and (next_larger is None or sd[next_larger] > _LAST_STEP_RATIO * sd[side_mm])


def _is_coarse(noise: Spectrum) -> bool:
    coarse, fine = noise.nps_hu2_mm2(_COARSE_PER_MM)
    return bool(coarse > _COARSE_RATIO * fine)
