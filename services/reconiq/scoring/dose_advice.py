"""The rules for turning a difference in d′ into a change of dose, and for refusing to.

Smoothing, thicker slices, a smaller patient and a denoiser all lift d′ as more photons would, and none
of them is dose that can be given up. So a figure is given only where nothing else can explain the gap.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from reconiq.acquisition.algorithms import is_linear, strength_in_kernel
from reconiq.acquisition.phases import contrast_phase
from reconiq.acquisition.spectral import UNSTATED_ENERGY
from reconiq.acquisition.words import plain
from reconiq.report import Curve, Measure
from reconiq.volume import Acquisition

# d′ ∝ dose ** exponent. Both ranges, and the method's error, are from `reconiq study validity`.
LINEAR_EXPONENT = Measure(0.5, 0.42, 0.58)
NONLINEAR_EXPONENT = Measure(0.5, 0.3, 0.7)
METHOD_ERROR = 0.04  # 95% limit on the logarithm of a ratio of two d′, beyond their own intervals

THICKNESS_TOLERANCE = 0.02
SHARPNESS_TOLERANCE = 0.06
TEXTURE_TOLERANCE = 0.05
SIZE_TOLERANCE = 0.03
CONTRAST_TOLERANCE = 0.05
LARGEST_DOSE_RATIO = 8.0  # the exponents were measured no further apart than this
SMALLEST_FITTED_RATIO = 1.4
WATER_PER_MM = 0.02  # the share of the photons that each millimetre of water absorbs


@dataclass(frozen=True)
class Technique:
    """What must be equal on both sides. None is "not stated", which is never taken for equal.

    The exceptions are `algorithm` and its `strength`, which many scanners do not state: two blanks count
    as one unknown method.
    """

    kernel: str | None
    thickness_mm: float | None
    kvp: float | None
    contrast_phase: str | None
    algorithm: str | None = None
    strength: str | None = None
    spectral: str | None = None

    @classmethod
    def of(cls, acquisition: Acquisition, thickness_mm: float | None) -> Self:
        phase = contrast_phase(acquisition)
        strength = acquisition.strength or strength_in_kernel(acquisition.kernel)
        return cls(
            acquisition.kernel,
            thickness_mm,
            acquisition.kvp,
            phase,
            acquisition.algorithm,
            strength,
            acquisition.spectral,
        )


@dataclass(frozen=True)
class Arm:
    """One side of a comparison: a scan, or a group of scans whose d′ is adjusted to one patient size.

    diameter_mm: the water-equivalent diameter that `dprime` holds for.
    noise_frequency_per_mm: from `noise_frequency`.
    dose: in any unit that the other side shares, such as CTDIvol.
    scanner: the model. Between two models, equal doses may well give unequal d′.
    ctdi_phantom_cm: the phantom, where `dose` is a CTDIvol. Doses on different phantoms are not compared.
    rough_dose: `dose` is an mAs at an unknown pitch. It may withhold a figure, but never shapes one.
    contrast_kept: what the reconstruction leaves of a faint lesion, where a twin has shown it.
    """

    dprime: Measure
    technique: Technique
    diameter_mm: float | None
    f50_per_mm: Measure | None = None
    noise_frequency_per_mm: float | None = None
    dose: float | None = None
    scanner: str | None = None
    ctdi_phantom_cm: int | None = None
    rough_dose: bool = False
    contrast_kept: Measure | None = None


@dataclass(frozen=True)
class DoseAdvice:
    """Either `change` with the `exponent` behind it, or the reason that it is `withheld`.

    change: the share by which the candidate's dose would have to move for its d′ to equal the
    baseline's, with a 95% interval. −0.3 is a cut of 30%, and 1.0 a doubling.
    """

    change: Measure | None = None
    exponent: Measure | None = None
    withheld: str | None = None

    def sentence(self, baseline: str = "A", candidate: str = "B") -> str:
        if self.change is None:
            return f"No dose figure: {self.withheld}."
        interval = f"95% interval {self.change.low:+.0%} to {self.change.high:+.0%}"
        if self.change.low <= 0 <= self.change.high:
            return f"No change of dose is shown ({self.change.value:+.0%}, {interval})."
        amount = f"{abs(self.change.value):.0%} {'less' if self.change.value < 0 else 'more'}"
        return f"{candidate} would match {baseline}'s d′ with {amount} dose than it has now ({interval})."


def noise_frequency(nps: Curve) -> float:
    """The spectrum's mean frequency, without the lowest ones, where anatomy would pass for texture."""
    above = [(frequency, power) for frequency, power in zip(*nps, strict=True) if frequency >= 0.15]
    return sum(frequency * power for frequency, power in above) / (sum(power for _, power in above) or 1)


def advise(baseline: Arm, candidate: Arm) -> DoseAdvice:
    """What the candidate's d′, above or below the baseline's, is worth in dose."""
    reasons = [*_unequal_techniques(baseline.technique, candidate.technique)]
    reasons = reasons or [*_unequal_contrast(baseline, candidate)] or [*_unequal_images(baseline, candidate)]
    if reasons:
        return DoseAdvice(withheld="; ".join(reasons))

    linear = is_linear(candidate.technique.algorithm, candidate.technique.strength)
    exponent = LINEAR_EXPONENT if linear else NONLINEAR_EXPONENT
    gain = math.log(candidate.dprime.value / baseline.dprime.value)
    size_gap_mm = (candidate.diameter_mm or 0) - (baseline.diameter_mm or 0)
    margin = math.hypot(_log_margin(baseline.dprime), _log_margin(candidate.dprime), METHOD_ERROR)
    margin += exponent.value * WATER_PER_MM * abs(size_gap_mm)
    if (stated := _log_dose_ratio(baseline, candidate)) is not None:
        if gain - margin > max(exponent.low * stated, exponent.high * stated):
            return DoseAdvice(
                withheld=f"d′ is {math.exp(gain):.2f} times as high at {math.exp(stated):.2f} times the "
                "stated dose on the same model of scanner, which only processing can explain"
            )
        rough = baseline.rough_dose or candidate.rough_dose
        if not linear and not rough and abs(stated) > math.log(SMALLEST_FITTED_RATIO):
            exponent = _fitted(exponent, gain / stated, margin / abs(stated))
    if abs(gain) / exponent.value > math.log(LARGEST_DOSE_RATIO):
        return DoseAdvice(withheld=f"the gap is worth more than {LARGEST_DOSE_RATIO:g} times the dose")
    limits = [-(gain + side * margin) / power for side in (-1, 1) for power in (exponent.low, exponent.high)]
    return DoseAdvice(Measure(*map(math.expm1, (-gain / exponent.value, min(limits), max(limits)))), exponent)


def _log_dose_ratio(a: Arm, b: Arm) -> float | None:
    """The logarithm of B's stated dose over A's, if both are in the same terms on one model of scanner."""
    if a.dose and b.dose and a.ctdi_phantom_cm == b.ctdi_phantom_cm and plain(a.scanner) == plain(b.scanner):
        return math.log(b.dose / a.dose)
    return None


def _fitted(plausible: Measure, slope: float, margin: float) -> Measure:
    """The exponent that two stated doses show, kept within those that reconstructions are known to have."""
    return Measure(*(min(max(slope + side * margin, plausible.low), plausible.high) for side in (0, -1, 1)))


def _unequal_techniques(a: Technique, b: Technique) -> Iterator[str]:
    for name, ours, theirs in [
        ("kernel", a.kernel, b.kernel),
        ("slice thickness", a.thickness_mm, b.thickness_mm),
        ("tube voltage", a.kvp, b.kvp),
        ("contrast phase", a.contrast_phase, b.contrast_phase),
    ]:
        if not ours or not theirs:
            yield f"the {name} is not stated"
        elif isinstance(ours, str) or isinstance(theirs, str):
            if plain(str(ours)) != plain(str(theirs)):
                yield f"the {name} differs ({ours} and {theirs})"
        elif not math.isclose(ours, theirs, rel_tol=THICKNESS_TOLERANCE):
            yield f"the {name} differs ({ours:g} and {theirs:g})"
    if a.spectral != b.spectral:
        yield f"the spectral image differs ({a.spectral or 'ordinary'} and {b.spectral or 'ordinary'})"
    elif a.spectral == UNSTATED_ENERGY:
        yield "the energy of the monoenergetic images is not stated"
    if (plain(a.algorithm), plain(a.strength)) != (plain(b.algorithm), plain(b.strength)):
        ours, theirs = (", ".join(filter(None, [each.algorithm, each.strength])) for each in (a, b))
        yield f"the algorithm differs ({ours or 'not stated'} and {theirs or 'not stated'})"


def _unequal_contrast(a: Arm, b: Arm) -> Iterator[str]:
    """A denoiser may keep the texture and the sharpness, but a twin shows what it does to a faint lesion.

    A side without a twin is taken to keep the whole of the lesion.
    """
    ours, theirs = (arm.contrast_kept.value if arm.contrast_kept else 1.0 for arm in (a, b))
    if abs(ours - theirs) > CONTRAST_TOLERANCE:
        kept = " and ".join(
            f"{arm.contrast_kept.value:.2f}" if arm.contrast_kept else "not measured" for arm in (a, b)
        )
        yield f"the contrast kept differs ({kept}), and processing saves no dose"


def _unequal_images(a: Arm, b: Arm) -> Iterator[str]:
    """An image keeps its headers when it is filtered, so equal headers are checked against the pixels."""
    if min(a.dprime.low, b.dprime.low) <= 0:
        yield "d′ is too uncertain"
    if not a.diameter_mm or not b.diameter_mm:
        yield "the patient's size is not known"
    elif abs(math.log(b.diameter_mm / a.diameter_mm)) > SIZE_TOLERANCE:
        yield f"the patients differ in size ({a.diameter_mm:.0f} and {b.diameter_mm:.0f} mm of water)"
    if a.f50_per_mm and b.f50_per_mm:
        gap = abs(math.log(b.f50_per_mm.value / a.f50_per_mm.value))
        if gap > SHARPNESS_TOLERANCE:
            yield (
                f"the sharpness differs (f50 {a.f50_per_mm.value:.2f} and {b.f50_per_mm.value:.2f} /mm), "
                "and smoothing saves no dose"
            )
    ours, theirs = a.noise_frequency_per_mm, b.noise_frequency_per_mm
    if ours and theirs and abs(math.log(theirs / ours)) > TEXTURE_TOLERANCE:
        yield (
            f"the noise texture differs (mean frequency {ours:.2f} and {theirs:.2f} /mm), "
            "and filtering saves no dose"
        )


def _log_margin(measure: Measure) -> float:
    return math.log(measure.high / measure.low) / 2
