"""Two series side by side: each difference with its interval, and what the gap in d′ is worth in dose."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from reconiq.report import Measure, Report, Task
from reconiq.scoring.dose_advice import Arm, DoseAdvice, Technique, advise
from reconiq.scoring.likeness import anatomy_match, shared_noise
from reconiq.scoring.scorer import Scorer
from reconiq.volume import Volume

SAME_ANATOMY = 0.85
SAME_NOISE = 0.4


@dataclass(frozen=True)
class Comparison:
    """differences: B less A, for each measure that both have. dose: how B's would change to match A."""

    a: Report
    b: Report
    differences: dict[str, Measure]
    dose: DoseAdvice

    def to_json(self) -> dict[str, Any]:
        return {
            "a": self.a.to_json(),
            "b": self.b.to_json(),
            "differences": {name: asdict(gap) for name, gap in self.differences.items()},
            "dose": asdict(self.dose),
        }


def compare_volumes(
    a: Volume, b: Volume, scorer: Scorer, *, task: Task | None = None, reference: Volume | None = None
) -> Comparison:
    ours, theirs = (scorer.score(volume, task=task, reference=reference) for volume in (a, b))
    differences = {
        name: difference(measure, theirs.measures[name])
        for name, measure in ours.measures.items()
        if name in theirs.measures
    }
    return Comparison(ours, theirs, differences, dose_between(a, ours, b, theirs))


def difference(a: Measure, b: Measure) -> Measure:
    """B less A, from their own uneven intervals (Zou and Donner's MOVER), taking them as independent."""
    gap = b.value - a.value
    below, above = (
        math.hypot(b.value - b.low, a.high - a.value),
        math.hypot(b.high - b.value, a.value - a.low),
    )
    return Measure(gap, gap - below, gap + above)


def dose_between(a: Volume, report_a: Report, b: Volume, report_b: Report) -> DoseAdvice:
    """The rules for any dose advice, and two more that need the pixels: one patient, and no filtered copy."""
    for name, report in (("A", report_a), ("B", report_b)):
        if "dprime" not in report.measures:
            reason = report.unmeasured.get("dprime") or report.reason or f"it is {report.modality}"
            return DoseAdvice(withheld=f"{name} has no d′ ({reason})")
    baseline, candidate = _arm(a, report_a), _arm(b, report_b)
    baseline, candidate = (
        replace(arm, dose=dose) for arm, dose in zip((baseline, candidate), _doses(a, b), strict=True)
    )
    noise = shared_noise(a, b)
    one_exposure = noise is not None and noise.correlation > SAME_NOISE
    if one_exposure and baseline.technique.contrast_phase is candidate.technique.contrast_phase is None:
        baseline, candidate = (
            replace(arm, technique=replace(arm.technique, contrast_phase="shared"))
            for arm in (baseline, candidate)
        )
    advice = advise(baseline, candidate)
    if advice.withheld:
        return advice
    if anatomy_match(a, b) < SAME_ANATOMY:
        return DoseAdvice(withheld="the two series do not show the same part of the same patient")
    if noise and one_exposure and baseline.dose == candidate.dose:
        only_noise_added = noise.b_over_a > 0.99 and abs(noise.slope - 1) < 0.05
        if not only_noise_added:
            return DoseAdvice(withheld="both come from one exposure, and processing it saves no dose")
    return advice


def _arm(volume: Volume, report: Report) -> Arm:
    diameter, spectrum = report.measures.get("diameter_mm"), report.evidence.curves.get("nps")
    return Arm(
        report.measures["dprime"],
        Technique.of(volume.acquisition, volume.thickness_mm),
        diameter.value if diameter else None,
        report.measures.get("f50_per_mm"),
        float(np.average(spectrum.x, weights=spectrum.y)) if spectrum else None,
        scanner=volume.acquisition.model,
    )


def _doses(a: Volume, b: Volume) -> tuple[float | None, float | None]:
    """In the first unit that both state."""
    for name in ("ctdivol_mgy", "exposure_mas"):
        ours, theirs = getattr(a.acquisition, name), getattr(b.acquisition, name)
        if ours and theirs:
            return ours, theirs
    return None, None
