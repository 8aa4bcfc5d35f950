"""Model-labelled rankings, called ladders: of two severities of one corruption on one slice, the milder wins.

A severity runs from 0 to 1, on the scale that docs/methods/perceptual.md gives for each corruption.
"""

from collections.abc import Sequence

import numpy as np

from reconiq.perception.corruptions import CORRUPTIONS, corrupt
from reconiq.volume import Modality
from reconiq_training.perceptual.augmentation import background_masked, on_finer_matrix, partly_dark, posed
from reconiq_training.perceptual.rankings import Candidate, Labels, Picture, Ranking, preference_of_gap

CLEARLY_DIFFERENT = 0.35  # the least difference in severity at which a pair counts towards accuracy
# These are the kinds of the clean slice, and of its masked or resampled twin that should score the same.
CLEAN, UNCHANGED = "clean", "unchanged"
FAINT = "faint"  # the kind of a slice to which faint faults are added, and the start of their kinds
_LOG_ODDS_PER_SEVERITY = 12.0  # the difference in score that training aims for between severities 0 and 1
# Each rung of a ladder draws its severity from one of these ranges.
_FAINT_RUNGS = ((0.05, 0.12), (0.15, 0.3))
_ADDED_TO_MR = ("zipper", "spike", "ghosting", "ripple", "motion")  # artefacts that could pass for detail
_RUNGS = ((0.08, 0.3), (0.35, 0.6), (0.7, 1.0))


def corrupted(picture: Picture, kind: str, severity: float, seed: int) -> Picture:
    """A corrupted copy of the picture, with the original as its reference."""
    image, shown, _ = picture
    damaged = corrupt(image, shown.modality, {kind: severity}, np.random.default_rng(seed), shown.anatomy)
    return Picture(damaged, shown, image)


def ladder(subject: str, cohort: str, picture: Picture, seed: int, kinds: int = 3) -> Ranking[Picture]:
    """A ranking of a clean slice, its twin, and three severities each of `kinds` random corruptions.

    The twin has its background masked, its matrix changed or, for MR, a part made dark. It ties with the clean
    slice, which teaches the scorer to ignore these changes.
    """
    rng = np.random.default_rng(seed)
    picture = posed(picture, seed)
    picture = picture._replace(reference=picture.image)
    twin = background_masked(picture) if rng.random() < 0.6 else on_finer_matrix(picture, rng.uniform(1.2, 2))
    if picture.shown.modality is Modality.MR and rng.random() < 0.4:
        twin = partly_dark(picture, rng)
    candidates = [
        Candidate(subject, [picture], kind=CLEAN, grade=0.0, cohort=cohort),
        Candidate(subject, [twin], kind=UNCHANGED, grade=0.0),
    ]
    for kind in map(str, rng.permutation(list(CORRUPTIONS[picture.shown.modality]))[:kinds]):
        pattern = int(rng.integers(2**32))
        for severity in (rng.uniform(*rung) for rung in _RUNGS):
            sample = corrupted(picture, kind, severity, pattern)
            candidates.append(Candidate(subject, [sample], kind=kind, grade=-severity))
    return ranked_by_severity(candidates)


def faint_noise_ladder(subject: str, picture: Picture, seed: int) -> Ranking[Picture]:
    """A ranking which teaches that even faint noise makes a slice worse, however smooth the slice was.

    Without such rankings, a scorer that has learnt to dislike blur takes added noise for restored detail.
    """
    rng = np.random.default_rng(seed)
    if picture.shown.modality is Modality.MR:
        return _faint_mr_ladder(subject, posed(picture, seed), rng)
    smoothing = str(rng.choice(["blur", "over_smoothing"]))
    base = corrupted(posed(picture, seed), smoothing, max(rng.uniform(-0.3, 0.4), 0), seed)
    noise = str(rng.choice(["noise", "low_dose"]))
    severities = np.array([0, *(rng.uniform(*rung) for rung in _FAINT_RUNGS)])
    candidates = [Candidate(subject, [corrupted(base, noise, one, seed)], kind=noise) for one in severities]
    preferred = preference_of_gap(2 * _LOG_ODDS_PER_SEVERITY * (severities - severities[:, None]))
    return Ranking(candidates, preferred, np.zeros_like(preferred), Labels.MODEL)


def _faint_mr_ladder(subject: str, picture: Picture, rng: np.random.Generator) -> Ranking[Picture]:
    """Faint noise and two faint artefacts, each compared only with the slice that it was added to.

    The slice may be smoothed, either before the fault is added or after, as a scanner's filter would smooth both.
    """
    smoothing = str(rng.choice(["apodization", "ringing", "wavelet_compression"]))
    strength, pattern = max(rng.uniform(-0.4, 0.5), 0), int(rng.integers(2**32))
    base = corrupted(picture, smoothing, strength, pattern)
    afterwards = smoothing != "wavelet_compression" and rng.random() < 0.5

    def with_fault(kind: str, severity: float) -> Picture:
        if afterwards:
            return corrupted(corrupted(picture, kind, severity, pattern), smoothing, strength, pattern)
        return corrupted(base, kind, severity, pattern)

    candidates = [Candidate(subject, [base], kind=FAINT)]
    for kind in ("noise", "noise", *map(str, rng.permutation(_ADDED_TO_MR)[:2])):
        severity = rng.uniform(0.08, 0.35)
        candidates.append(
            Candidate(subject, [with_fault(kind, severity)], kind=f"{FAINT} {kind}", grade=-severity)
        )
    gap = np.full((len(candidates),) * 2, np.nan)
    gap[1:, 0] = [one.grade for one in candidates[1:]]
    gap[0, 1:] = -gap[1:, 0]
    preferred = preference_of_gap(2 * _LOG_ODDS_PER_SEVERITY * gap)
    return Ranking(candidates, preferred, np.nan_to_num(np.sign(gap)), Labels.MODEL)


def ranked_by_severity(candidates: Sequence[Candidate[Picture]]) -> Ranking[Picture]:
    """Compare each candidate with the clean slice and with the other severities of its own corruption.

    Different corruptions are never compared, because no rule says how much blur is worth how much noise.
    """
    kind = np.array([candidate.kind for candidate in candidates])
    grade = np.array([candidate.grade for candidate in candidates])
    comparable = (kind[:, None] == kind) | (kind[:, None] == CLEAN) | (kind == CLEAN)
    gap = np.where(comparable, grade[:, None] - grade, np.nan)
    verdict = np.where(np.abs(gap) >= CLEARLY_DIFFERENT, np.sign(gap), 0)
    return Ranking(list(candidates), preference_of_gap(_LOG_ODDS_PER_SEVERITY * gap), verdict, Labels.MODEL)
