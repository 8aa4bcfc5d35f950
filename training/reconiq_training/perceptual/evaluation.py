"""Cross-validation by subject, and the figures that it gives."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from reconiq.volume import FloatArray
from reconiq_training.perceptual.ladders import CLEAN, FAINT, UNCHANGED
from reconiq_training.perceptual.rankings import Labels, Ranking
from reconiq_training.perceptual.ratings import REFERENCE

_CLEARLY_OVER_SMOOTHED = 3  # points beyond the ideal, on the CT readers' noise scale of 1 to 14
_HEAVY_SEVERITY = 0.7  # where the top rung of a ladder begins
_RESAMPLES = 2000  # for bootstrap intervals


class Scored(NamedTuple):
    """A ranking with a score for each of its candidates. A candidate that was not scored has NaN."""

    ranking: Ranking[Any]
    scores: FloatArray

    def column(self, field: str) -> np.ndarray:
        """One field of every candidate, as an array."""
        return np.array([getattr(candidate, field) for candidate in self.ranking.candidates])

    def hits(self, among: Any = True) -> FloatArray:
        """For each counted pair, 1 if the scores order it rightly, 0 if wrongly, and ½ if they are equal.

        `among` selects the pairs. It is a mask that broadcasts to (preferred candidate, other candidate).
        """
        gap = self.scores[:, None] - self.scores
        return (1 + np.sign(gap[(self.ranking.verdict > 0) & np.isfinite(gap) & among])) / 2


def folds_of(rankings: Iterable[Ranking[Any]], count: int, seed: int) -> list[set[str]]:
    """Deal the subjects into at most `count` folds, spreading those that people ranked evenly among them."""
    subjects: dict[Labels, set[str]] = defaultdict(set)
    for ranking in rankings:
        subjects[ranking.labels] |= {candidate.subject for candidate in ranking.candidates}
    rng = np.random.default_rng(seed)
    groups = (subjects[Labels.PEOPLE], subjects[Labels.MODEL] - subjects[Labels.PEOPLE])
    order = [str(subject) for group in groups for subject in rng.permutation(sorted(group))]
    return [set(order[start::count]) for start in range(min(count, len(order)))]


def accuracy(
    scored: Sequence[Scored], among: Callable[[Scored], Any] = lambda _: True
) -> dict[str, Any] | None:
    """The share of pairs that the scores put in the right order, or None if no pair counts.

    With five rankings or more, it has a 95% bootstrap interval. Whole rankings are resampled, because the pairs
    within one share images and are not independent.
    """
    counts = np.array([(hits.sum(), hits.size) for one in scored if (hits := one.hits(among(one))).size])
    if not counts.size:
        return None
    figure = {"value": round(counts[:, 0].sum() / counts[:, 1].sum(), 4), "pairs": int(counts[:, 1].sum())}
    if len(counts) < 5:
        return figure
    right, total = np.random.default_rng(0).choice(counts, (_RESAMPLES, len(counts))).sum(1).T
    return figure | _interval(right / total)


def against_people(scored: Sequence[Scored]) -> dict[str, Any]:
    """How well the scores agree with people's votes and ratings. A figure without data is left out."""
    scored = [one for one in scored if one.ranking.labels is Labels.PEOPLE]
    figures = {
        "pair_accuracy": accuracy(scored),
        "spearman": _spearman(scored[0]) if len(scored) == 1 else None,
        "knowing_only_the_method": _knowing_only_the_method(scored),
        "over_smoothed_wins_a_tie": _over_smoothed_wins(scored),
        "outscores_its_reference": _share(
            [one.scores[:-1] > one.scores[-1] for one in scored if one.column("kind")[-1] == REFERENCE]
        ),
    }
    return {name: figure for name, figure in figures.items() if figure}


def against_corruptions(scored: Sequence[Scored]) -> dict[str, Any]:
    """How well the scores order the model-labelled ladders, overall and for each kind of corruption."""
    scored = [one for one in scored if one.ranking.labels is Labels.MODEL]
    if not scored:
        return {}
    kinds = sorted({kind for one in scored for kind in one.column("kind")} - {CLEAN, FAINT, UNCHANGED})
    clean = [one.scores[one.column("kind") == CLEAN] for one in scored]
    moved = [
        one.scores[one.column("kind") == UNCHANGED][:, None] - own
        for one, own in zip(scored, clean, strict=True)
    ]
    heavy = np.concatenate([one.scores[one.column("grade") <= -_HEAVY_SEVERITY] for one in scored])
    figures = {
        "pair_accuracy": accuracy(scored),
        "by_kind": {
            str(kind): accuracy(scored, lambda one, kind=kind: one.column("kind") == kind)  # type: ignore[misc]
            for kind in kinds
        },
        "clean_beats_heavily_corrupted_across_subjects": _share([np.concatenate(clean)[:, None] > heavy]),
    }
    if (shifts := np.concatenate([shift.ravel() for shift in moved])).size:
        figures["median_shift_from_mask_or_matrix"] = {"value": round(float(np.median(np.abs(shifts))), 4)}
    return figures


def _spearman(scored: Scored) -> dict[str, Any] | None:
    known = np.isfinite(scored.scores + scored.column("grade"))
    scores, grades = scored.scores[known], scored.column("grade")[known]
    if len(scores) < 10:
        return None
    picks = np.random.default_rng(0).integers(len(scores), size=(_RESAMPLES, len(scores)))
    resampled = stats.pearsonr(
        stats.rankdata(scores[picks], axis=1), stats.rankdata(grades[picks], axis=1), axis=1
    )
    value = round(float(stats.spearmanr(scores, grades).statistic), 4)
    return {"value": value, "subjects": len(scores)} | _interval(resampled.statistic)


def _knowing_only_the_method(scored: Sequence[Scored]) -> dict[str, Any] | None:
    """The accuracy of a baseline that never looks at the pixels.

    It scores each image by the mean rating that its method, such as a denoiser, got in the other rankings of the
    same anatomy.
    """
    grades = defaultdict(list)
    for index, one in enumerate(scored):
        for candidate in one.ranking.candidates:
            if candidate.kind and np.isfinite(candidate.grade):
                grades[candidate.kind, candidate.anatomy].append((index, candidate.grade))
    guesses = []
    for index, one in enumerate(scored):
        elsewhere = (
            [grade for other, grade in grades[each.kind, each.anatomy] if other != index]
            for each in one.ranking.candidates
        )
        guesses.append(Scored(one.ranking, np.array([np.mean(own) if own else np.nan for own in elsewhere])))
    return accuracy(guesses)


def _over_smoothed_wins(scored: Sequence[Scored]) -> dict[str, Any] | None:
    """Among pairs of equally rated images of which just one is over-smoothed, how often that one scores higher."""
    wins = []
    for one in scored:
        grade, smoothing = one.column("grade"), one.column("smoothing")
        pairs = (
            np.isclose(grade[:, None], grade)
            & (smoothing[:, None] >= _CLEARLY_OVER_SMOOTHED)
            & (smoothing < 1)
        )
        wins.append((one.scores[:, None] > one.scores)[pairs])
    return _share(wins)


def _share(outcomes: Sequence[np.ndarray]) -> dict[str, Any] | None:
    flat = np.concatenate([np.empty(0), *(outcome.ravel() for outcome in outcomes)])
    return {"value": round(float(flat.mean()), 4), "pairs": flat.size} if flat.size else None


def _interval(resampled: FloatArray) -> dict[str, float]:
    low, high = np.nanquantile(resampled, [0.025, 0.975]).round(4).tolist()
    return {"low": low, "high": high}
