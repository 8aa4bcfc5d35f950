"""The true thresholds, from lesions that went through the scanner and its reconstruction.

Only the definitions are shared with the measures: the patches' geometry, the choice of the most even third, and the
learned observers. No MTF, mask or search of the product's is used.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.stats import mannwhitneyu

from reconiq.measures.ct.nodules import CONTRAST_HU
from reconiq.measures.thresholds.patches import Resampler, clutter_of, levelled, most_even
from reconiq.measures.thresholds.search import SEEN_AUC
from reconiq.measures.thresholds.sphere import Decide
from reconiq.report import Task
from reconiq.scoring.observer import LearnedObserver
from reconiq.volume import FloatArray, Image, Modality
from reconiq_training.simulation.lesions import Shape
from reconiq_training.simulation.protocol import Protocol
from reconiq_training.validity.scans import Archive, Repeats
from reconiq_training.validity.truth import FEWEST_SITES, lung_patch, sites_of

_FEWEST_SPHERES = 150
_STEPS = 2.0 ** np.arange(-6, 6.5, 0.5)  # A factor is bracketed on this ladder.


def true_thresholds(
    archive: Archive, protocol: Protocol, count: int, observer: LearnedObserver
) -> dict[str, float]:
    """The true values by measure, where the subject has enough tissue or lung.

    A nonlinear reconstruction treats each contrast differently. So the usual lesions give only a first estimate.
    The subject is scanned again with lesions of about that contrast, and only the small remainder is scaled.
    """
    pixel_mm = archive.subject.field_mm / protocol.pixels

    def factors(repeats: Repeats, sphere_sign: int) -> list[float | None]:
        return [
            _for_spheres(repeats, pixel_mm, observer, sphere_sign),
            _for_nodules(repeats, pixel_mm, observer),
        ]

    # Rounding to the ladder lets another model use the same cached scans.
    first = [
        float(2 ** (round(2 * np.log2(each or 1)) / 2))
        for each in factors(archive.repeats(protocol, count), -1)
    ]
    rest = factors(archive.with_strengths(protocol, count, -first[0], first[1]), 1)
    usual = {"threshold_hu": Task().contrast_hu, "lung_threshold_hu": CONTRAST_HU}
    return {
        name: contrast_hu * strength * factor
        for (name, contrast_hu), strength, factor in zip(usual.items(), first, rest, strict=True)
        if factor
    }


def seen_factor(absent: Image, present: Image, decide: Callable[[Image], FloatArray]) -> float | None:
    """The factor on the change from `absent` to `present` patches at which the AUC is 0.9, if there is one."""
    without = decide(absent)

    def excess(factor: float) -> float:
        decisions = decide(absent + np.float32(factor) * (present - absent))
        return float(mannwhitneyu(decisions, without).statistic) / len(absent) ** 2 - SEEN_AUC

    seen = next((step for step in _STEPS if excess(step) > 0), None)
    return (
        None if seen is None or seen == _STEPS[0] else float(brentq(excess, seen / 2**0.5, seen, rtol=1e-3))
    )


def tissue_factor(absent: Image, present: Image, decide: Decide, relative: bool) -> float | None:
    """`seen_factor` for the most even of some resampled patches of tissue."""
    absent, present = levelled(absent, relative), levelled(present, relative)
    even = most_even(absent)
    clutter = np.float32(clutter_of(absent[even]))
    return seen_factor(absent[even] / clutter, present[even] / clutter, decide)


def _for_spheres(repeats: Repeats, pixel_mm: float, observer: LearnedObserver, sign: int) -> float | None:
    """The factor for the spheres, which are first turned from bright to dark if `sign` is −1."""
    sites = sites_of(repeats, Shape.SPHERE)
    if len(sites) < _FEWEST_SPHERES:
        return None
    resampler = Resampler((pixel_mm, pixel_mm), Task().diameter_mm)
    absent, present = (
        np.concatenate(
            [resampler.around(scans[r, s], np.array([[y, x]])) for r, s, y, x in sites], dtype=np.float32
        )
        for scans in (repeats.absent, repeats.present)
    )
    decide = observer.in_tissue(Modality.CT)
    return tissue_factor(absent, absent + sign * (present - absent), decide, relative=False)


def _for_nodules(repeats: Repeats, pixel_mm: float, observer: LearnedObserver) -> float | None:
    sites = sites_of(repeats, Shape.ROUND)
    if len(sites) < FEWEST_SITES:
        return None
    absent, present = (
        np.array([lung_patch(scans[r, s], y, x, pixel_mm) for r, s, y, x in sites])
        for scans in (repeats.absent, repeats.present)
    )
    return seen_factor(absent, present, lambda patches: observer.score_patches(patches)[:, 0])
