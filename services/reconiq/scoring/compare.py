"""Two series side by side: each difference with its interval, and what the gap in d′ is worth in dose."""

import math
import os
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from reconiq.acquisition.dose import comparable_doses
from reconiq.errors import InvalidInput
from reconiq.reading import Found, Source, read_volume
from reconiq.reading.found import BAD_INPUT
from reconiq.reading.given import SpacingLike
from reconiq.report import Measure, Report, Status, Task
from reconiq.scoring.api import default_scorer, read_reference, score_each
from reconiq.scoring.dose_advice import Arm, DoseAdvice, Technique, advise, noise_frequency
from reconiq.scoring.likeness import anatomy_match, shared_noise
from reconiq.scoring.mr_summary import mr_summary
from reconiq.scoring.scorer import Scorer
from reconiq.volume import Modality, Volume

SAME_ANATOMY = 0.85
SAME_NOISE = 0.4


@dataclass(frozen=True)
class Comparison:
    """differences: B less A, for each measure that both have. dose: how B's would change to match A."""

    a: Report
    b: Report
    differences: dict[str, Measure]
    dose: DoseAdvice
    volumes: tuple[Volume, ...] = field(repr=False, compare=False)

    @property
    def summary(self) -> str:
        """The outcome in words: the change of dose in CT, and the measures and settings that differ in MR."""
        if self.a.modality == Modality.MR:
            return mr_summary(self.a, self.b, self.differences, self.volumes)
        return self.dose.sentence()

    def to_json(self) -> dict[str, Any]:
        return {
            "a": self.a.to_json(),
            "b": self.b.to_json(),
            "differences": {name: asdict(gap) for name, gap in self.differences.items()},
            "dose": asdict(self.dose),
            "summary": self.summary,
        }


def compare(
    a: Source | Volume,
    b: Source | Volume,
    *,
    spacing: SpacingLike | None = None,
    modality: str | None = None,
    hu_offset: float | None = None,
    reference: Source | Volume | None = None,
    task: Task | None = None,
    scorer: Scorer | None = None,
) -> Comparison:
    """Score two series and set B against A. Each source must hold one; the rest is as for `score`."""
    given: dict[str, Any] = {"modality": modality, "spacing": spacing, "hu_offset": hu_offset}
    found = [_one_series(name, source, given) for name, source in (("A", a), ("B", b))]
    volumes = tuple(volume for _, volume in found)
    if volumes[0].modality is not volumes[1].modality:
        raise InvalidInput(
            f"A is {volumes[0].modality} and B is {volumes[1].modality}: their scores share no scale"
        )
    scored = score_each(
        (Found(*each) for each in found),
        scorer or default_scorer(),
        task=task,
        reference=read_reference(reference, **given),
    )
    ours, theirs = (report for _, report in scored)
    for name, report in (("A", ours), ("B", theirs)):
        if report.status is not Status.SCORED:
            raise InvalidInput(f"{name} cannot be scored: {report.reason}")
    differences = {
        name: difference(measure, theirs.measures[name])
        for name, measure in ours.measures.items()
        if name in theirs.measures
    }
    return Comparison(ours, theirs, differences, dose_between(volumes[0], ours, volumes[1], theirs), volumes)


def _one_series(name: str, source: Source | Volume, given: dict[str, Any]) -> tuple[str | None, Volume]:
    if isinstance(source, Volume):
        return None, source
    try:
        return os.fspath(source) if isinstance(source, str | os.PathLike) else None, read_volume(
            source, **given
        )
    except BAD_INPUT as error:
        raise InvalidInput(f"{name} cannot be used: {error}") from error


def difference(a: Measure, b: Measure) -> Measure:
    """B less A, from their own uneven intervals (Zou and Donner's MOVER), taking them as independent."""
    gap = b.value - a.value
    below, above = (
        math.hypot(b.value - b.low, a.high - a.value),
        math.hypot(b.high - b.value, a.value - a.low),
    )
    return Measure(gap, gap - below, gap + above)


def dose_between(a: Volume, report_a: Report, b: Volume, report_b: Report) -> DoseAdvice:
    """Apply the rules for any dose advice, and check in the pixels for one patient and no filtered copy."""
    for name, report in (("A", report_a), ("B", report_b)):
        if "dprime" not in report.measures:
            reason = report.unmeasured.get("dprime", f"it is {report.modality}")
            return DoseAdvice(withheld=f"{name} has no d′ ({reason})")
    doses = comparable_doses(a.acquisition, b.acquisition)
    baseline = replace(_arm(a, report_a), dose=doses.first, rough_dose=doses.rough)
    candidate = replace(_arm(b, report_b), dose=doses.second, rough_dose=doses.rough)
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
        noise_frequency(spectrum) if spectrum else None,
        scanner=volume.acquisition.model,
        contrast_kept=report.measures.get("contrast_kept"),
    )
