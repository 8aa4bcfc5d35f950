"""The scan's modulation transfer function (MTF), from the edge between the skin and the air.

`edges` cuts the body's outline into `strips`, `strip_choice` picks the best of them, and `edge_spread` pools
their pixels into an edge spread function (ESF), which is transformed here. `skin_slope` finds the blur that
the skin's slope adds, which is removed, and `skin_doubt` judges whether what is left is the scanner's.

The constants of all these modules are empirical unless they give a derivation. They are checked on the water
discs, whose MTF is known, with sharp kernels, phantom walls, clipped noise, metal and truncation added. On real
scans they are checked only indirectly: by two kernels of one public scan, whose MTFs must differ as their NPS
do, by patients of one scanner, whose MTFs must agree, and through d′ on the tuning subjects (see the package's
docstring).
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import assumed, jackknifed, positive_measure
from reconiq.measures.ct.edge_spread import BINS_PER_PIXEL, Clipping, air_side, first_below
from reconiq.measures.ct.edges import Outline
from reconiq.measures.ct.noise import NoiseSpectrum
from reconiq.measures.ct.skin_doubt import (
    USUAL_EXCESS_MM2,
    SkinInView,
    kernel_variance_mm2,
    skin_in_view,
)
from reconiq.measures.ct.skin_slope import NextSlices, slope_variance_mm2
from reconiq.measures.ct.strip_choice import MASKED, ChosenStrips, choose_strips
from reconiq.measures.ct.strips import REACH_MM
from reconiq.report import Measure
from reconiq.volume import FloatArray

FREQUENCY_PER_MM = np.linspace(0, 3, 301)  # Every MTF is sampled at these frequencies.
_JACKKNIFE_GROUPS = 10
# An f50 outside these limits is not a scanner's. A background that was masked gives an edge with no blur.
_LOWEST_F50_PER_MM, _HIGHEST_F50_PER_PIXEL = 0.05, 0.85
_WIDEST_INTERVAL_RATIO = 1.4  # The MTF is withheld if the interval of f50 reaches this multiple of its value.
_TAIL_LEVEL = 0.25  # Below this level the measured MTF is replaced by a smooth tail.
_LATEST_TAIL_RATIO = 1.8  # The tail starts at this multiple of f50 at the latest. A Gaussian's starts at √2.
_TAIL_EXPONENTS = (2, 6)  # The tail falls at least as fast as a Gaussian, whose exponent is 2.
_MOST_REMOVED_SHARE = 0.5  # No more than this share of the blur's variance is ever put down to the patient.
_MOST_AIRLESS_SHARE = 0.5  # If more of the chosen strips lack real air, the MTF is in doubt.
_NO_AIR = "the air just beyond the skin is masked, padded or clipped, so the foot of the edge cannot be seen"
_BLURRED_SKIN = (
    "the little skin in view is more blurred than the noise shows the scanner to be, "
    "as when it slopes, is clothed or lies far from the centre of rotation"
)


@dataclass(frozen=True)
class Resolution:
    """A radial MTF, with what is needed to give an interval for any quantity that is derived from it.

    mtf: (frequency,), on `FREQUENCY_PER_MM`.
    replicates: (group, frequency), the jackknife's MTFs, each with one group of strips left out.
    strips: for each sampled slice, the (strip, 2) rows and columns of the strips that were used.
    skin: how much skin there was to choose from.
    slope_mm2: the variance of the blur that was put down to the skin's slope, and removed.
    doubt: why the MTF is too uncertain to give an f50, if it is. It still serves d′, which depends on it only
        weakly, and two more replicates then carry the doubt into any interval.
    """

    mtf: FloatArray
    replicates: FloatArray
    strips: list[FloatArray]
    skin: SkinInView = SkinInView.PHANTOM
    slope_mm2: float = 0.0
    doubt: str | None = None

    @property
    def f50_per_mm(self) -> Measure:
        """The frequency at which the MTF first falls to one half. It raises `Unmeasurable` if there is `doubt`.

        The figure describes the scanner, so its interval allows for another patient's skin too.
        """
        if self.doubt:
            raise Unmeasurable(self.doubt)
        patients = assumed(self.skin.log_sd)
        others = [_falls_to(mtf, 0.5) for mtf in self.replicates]
        return positive_measure(_falls_to(self.mtf, 0.5), jackknifed(np.log(others)), patients)


def measure_resolution(
    outlines_by_slice: list[list[Outline]], pixel_mm: float, next_slices: NextSlices | None = None
) -> Resolution:
    """Estimate the MTF from the sampled slices' outlines. `pixel_mm` is the larger of the two spacings."""
    outlines = [outline for each in outlines_by_slice for outline in each]
    strips = choose_strips(outlines, pixel_mm)
    measured = _measured_mtfs(strips, pixel_mm / BINS_PER_PIXEL)
    highest_per_mm = _HIGHEST_F50_PER_PIXEL / pixel_mm
    if not all(_LOWEST_F50_PER_MM < _falls_to(mtf, 0.5) < highest_per_mm for mtf in measured):
        raise Unmeasurable(MASKED)
    mtf, *replicates = map(with_smooth_tail, measured)
    resolution = Resolution(mtf, np.array(replicates), _points_by_slice(outlines_by_slice, strips.indices))
    f50 = resolution.f50_per_mm
    if f50.high > _WIDEST_INTERVAL_RATIO * f50.value:
        raise Unmeasurable("the stretches of skin in view disagree too much to give a resolution")
    slope_mm2 = 0.0
    if next_slices:
        slope_mm2 = slope_variance_mm2(outlines_by_slice, next_slices, strips.indices, _variance_mm2(mtf))
    resolution = replace(
        _sharpened(resolution, slope_mm2), skin=skin_in_view(outlines_by_slice), slope_mm2=slope_mm2
    )
    if (
        np.concatenate([outline.lacks_air for outline in outlines])[strips.indices].mean()
        > _MOST_AIRLESS_SHARE
    ):
        return _in_doubt(resolution, _MOST_REMOVED_SHARE * _variance_mm2(resolution.mtf), _NO_AIR)
    return resolution


def checked_against_noise(resolution: Resolution, noise: NoiseSpectrum) -> Resolution:
    """Put an MTF in doubt if it comes from little skin, and is more blurred than the noise allows.

    The excess may be the patient's, as with cloth, or may blur a lesion too, as with motion. So half of it is
    removed, and the replicates are made to reach from none of it to all.
    """
    excess_mm2 = _variance_mm2(resolution.mtf) - kernel_variance_mm2(noise)
    if excess_mm2 + resolution.slope_mm2 <= resolution.skin.most_excess_mm2:
        return resolution
    half_mm2 = max(excess_mm2 - USUAL_EXCESS_MM2, USUAL_EXCESS_MM2) / 2
    return _in_doubt(_sharpened(resolution, half_mm2), half_mm2, _BLURRED_SKIN)


def _in_doubt(resolution: Resolution, margin_mm2: float, doubt: str) -> Resolution:
    """Withhold f50, and widen every interval to allow for this much more or less variance of the blur."""
    # Two more replicates at ±δ add about 2δ² to the jackknife's variance, and an interval spans about ±2 SD.
    either_way = [_without_blur(resolution.mtf, sign * margin_mm2 / 2 / 2**0.5) for sign in (-1, 1)]
    return replace(resolution, replicates=np.vstack([resolution.replicates, either_way]), doubt=doubt)


def _variance_mm2(mtf: FloatArray) -> float:
    """The variance of the Gaussian blur that has this MTF's f50."""
    return float(np.log(2) / 2 / (np.pi * _falls_to(mtf, 0.5)) ** 2)


def _sharpened(resolution: Resolution, variance_mm2: float) -> Resolution:
    variance_mm2 = min(variance_mm2, _MOST_REMOVED_SHARE * _variance_mm2(resolution.mtf))
    mtf, *replicates = (
        _without_blur(each, variance_mm2) for each in (resolution.mtf, *resolution.replicates)
    )
    return replace(resolution, mtf=mtf, replicates=np.array(replicates))


def _without_blur(mtf: FloatArray, variance_mm2: float) -> FloatArray:
    """Divide an MTF by that of a Gaussian blur. The gain is capped where the MTF is only its smooth tail."""
    return with_smooth_tail(mtf * np.exp(np.minimum(2 * variance_mm2 * (np.pi * FREQUENCY_PER_MM) ** 2, 3)))


def _measured_mtfs(strips: ChosenStrips, bin_mm: float) -> FloatArray:
    """(1 + group, frequency): the MTF of all the strips, and then with each group of them left out."""
    groups = _bin_by_distance(strips, bin_mm, min(_JACKKNIFE_GROUPS, len(strips.hu)))
    total, clipping = groups.sum(axis=0), Clipping.of(strips.hu, strips.distance_mm)
    offset_mm = np.arange(0, REACH_MM - 1, bin_mm / 2) + bin_mm / 4
    sides = np.array([air_side(sums, offset_mm, clipping) for sums in (total, *(total - groups))])
    # For a symmetric ESF with the air side s(x), integration by parts gives MTF = 1 − ∫ ω sin(ωx) s(x) dx.
    # That avoids differentiating a noisy ESF into a line spread function.
    omega = 2 * np.pi * FREQUENCY_PER_MM[:, None]
    transform = omega * np.sin(omega * offset_mm) * bin_mm / 2
    mtfs = 1 - sides @ transform.T
    # Binning multiplies the MTF by one sinc, and linear interpolation between the bins by two more. The
    # correction is held constant above 0.4 cycles per bin, where it would only amplify noise.
    return mtfs / np.sinc(np.minimum(FREQUENCY_PER_MM * bin_mm, 0.4)) ** 3


def _bin_by_distance(strips: ChosenStrips, bin_mm: float, groups: int) -> FloatArray:
    """(group, 3, bin): for each group of consecutive strips, the sums that `air_side` takes."""
    _, hu, distance_mm = strips
    half = int(REACH_MM / bin_mm)
    size = 2 * half + 1
    bins = np.rint(distance_mm / bin_mm).astype(np.intp) + half
    near = (bins >= 0) & (bins < size)
    bins += (np.arange(len(hu)) * groups // len(hu) * size)[:, None]
    hu, bins = hu[near], bins[near]
    sums = [np.bincount(bins, summed, groups * size) for summed in (None, distance_mm[near], hu)]
    return np.array(sums, np.float64).reshape(3, groups, size).swapaxes(0, 1)


def _points_by_slice(outlines_by_slice: list[list[Outline]], chosen: NDArray[np.intp]) -> list[FloatArray]:
    """The (strip, 2) middles of the chosen strips in each slice."""
    points = np.concatenate([outline.points for outlines in outlines_by_slice for outline in outlines])
    ends = np.cumsum([sum(len(outline.points) for outline in outlines) for outlines in outlines_by_slice])
    return np.split(points[chosen], np.searchsorted(chosen, ends[:-1]))


def _falls_to(mtf: FloatArray, level: float) -> float:
    return first_below(FREQUENCY_PER_MM, mtf, level)


def with_smooth_tail(mtf: FloatArray) -> FloatArray:
    """Replace the MTF's noisy tail, which an observer could mistake for signal, by a curve exp(−a fⁿ).

    The exponent n is that of the curve through the points at which the MTF is one half and one quarter.
    """
    f50 = _falls_to(mtf, 0.5)
    f25 = min(_falls_to(mtf, _TAIL_LEVEL), _LATEST_TAIL_RATIO * f50)
    exponent = np.clip(np.log(2) / np.log(f25 / f50), *_TAIL_EXPONENTS)
    tail = _TAIL_LEVEL ** np.minimum((FREQUENCY_PER_MM / f25) ** exponent, 40)  # The cap avoids underflow.
    return np.where(f25 > FREQUENCY_PER_MM, mtf, tail)
