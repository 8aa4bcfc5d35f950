"""A study's result: which method its raters prefer, and how well each metric foresaw their votes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from reconiq.ranking.store import RankingStore
from reconiq.ranking.studies.bradley_terry import Estimate, Fit, Outcomes, are_linked
from reconiq.ranking.studies.design import Contest
from reconiq.ranking.studies.metrics import TITLES
from reconiq.ranking.studies.organising import contests_of
from reconiq.ranking.studies.progress import Progress, progress_of
from reconiq.ranking.studies.tables import ballots, contests, raters, versions
from reconiq.ranking.tables import votes
from reconiq.ranking.vote import Vote

Metrics = Mapping[tuple[int, str], Mapping[str, float]]  # by slice and method, then by the metric's name


class Judgement(NamedTuple):
    """A vote on a contest. `won` is 1 if its first method was preferred, 0 if its second, and a half for a tie."""

    rater: str
    contest: Contest
    won: float
    weight: float = 1


@dataclass(frozen=True)
class Standing:
    """`metrics` holds the method's mean of each metric, over the slices on which every method has it."""

    method: str
    score: Estimate
    metrics: dict[str, float]


@dataclass(frozen=True)
class Duel:
    """`preferred` is the chance that `method` is preferred to `other`, with a tie as half."""

    method: str
    other: str
    wins: int
    ties: int
    losses: int
    preferred: Estimate

    @property
    def is_clear(self) -> bool:
        return (self.preferred.low or 0) > 0.5


@dataclass(frozen=True)
class Foresight:
    """The share of `votes` that went as a metric says. Only votes that preferred one image count."""

    metric: str
    votes: int
    agreement: Estimate


@dataclass(frozen=True)
class Result:
    """The methods stand best first, and there are none until votes join them all.

    by_rater: the scores from each rater's votes alone, where those join all the methods.
    between_raters: how often two raters who each preferred one image of a pair preferred the same one.
    """

    study: Progress
    standings: list[Standing]
    duels: list[Duel]
    metrics: list[Foresight]
    by_rater: dict[str, dict[str, float]]
    between_raters: float | None

    @property
    def verdict(self) -> str:
        if not self.standings:
            return "There is no result yet, because the votes do not compare every method with the others."
        best = self.standings[0]
        if best.score.low is None:
            return f"{best.method} leads, but a conclusion needs votes from at least two raters on two cases."
        if close := [each.other for each in self.duels if each.method == best.method and not each.is_clear]:
            return f"{best.method} leads, but these votes cannot tell it from {' or '.join(close)}."
        beaten = self.standings[1].method if len(self.standings) == 2 else "every other method"
        return f"Raters prefer {best.method} to {beaten}."


def result_of(store: RankingStore, study: int) -> Result:
    (progress,) = progress_of(store, study)
    cast, identical, metrics = _read(store, study)
    names = progress.methods
    # Identical pictures are ties that nobody was shown. They count for each rater as far as that rater has come.
    shown = progress.slices * len(names) * (len(names) - 1) // 2 - len(identical)
    counted = cast + [
        Judgement(rater, contest, 0.5, done / shown)
        for rater, done in Counter(each.rater for each in cast).items()
        for contest in identical
    ]
    if not (cast and (fit := _fit(counted, names))):
        return Result(progress, [], [], [], {}, None)
    order = [int(each) for each in np.argsort(-fit.scores, kind="stable")]
    means = _means(metrics, names)
    tally = Counter((each.contest.first, each.contest.second, each.won) for each in cast)
    duels = []
    for i, j in combinations(order, 2):
        counts = [tally[names[i], names[j], won] + tally[names[j], names[i], 1 - won] for won in (1, 0.5, 0)]
        duels.append(Duel(names[i], names[j], counts[0], counts[1], counts[2], fit.lead(i, j).as_share()))
    by_rater = {
        rater.name: dict(zip(names, map(float, own.scores), strict=True))
        for rater in progress.raters
        if rater.done and (own := _fit([each for each in counted if each.rater == rater.name], names))
    }
    standings = [Standing(names[i], fit.score(i), means[names[i]]) for i in order]
    foresight = [found for name in TITLES if (found := _foresight(name, cast, metrics))]
    return Result(progress, standings, duels, foresight, by_rater, _between_raters(cast))


def named_votes(store: RankingStore, study: int) -> list[dict[str, object]]:
    """One row for each vote, with its methods, for an analysis of the user's own. `case` is the opaque subject."""
    cast, _, metrics = _read(store, study)
    measured = [name for name in TITLES if any(name in each for each in metrics.values())]
    rows = []
    for rater, contest, won, _ in cast:
        one, other = contest.methods
        row: dict[str, object] = {"rater": rater, "case": contest.case, "slice": contest.slice + 1}
        row |= {"method_a": one, "method_b": other, "a_preferred": won if one == contest.first else 1 - won}
        for name in measured:
            row |= {
                f"{name}_{side}": metrics[contest.slice, each].get(name)
                for side, each in (("a", one), ("b", other))
            }
        rows.append(row)
    return rows


def _read(store: RankingStore, study: int) -> tuple[list[Judgement], list[Contest], Metrics]:
    """The study's votes, its contests between identical pictures, and its metrics."""
    query = (
        sa.select(ballots.c.contest_id, votes)
        .select_from(raters.join(ballots).join(votes, votes.c.ballot == ballots.c.ballot))
        .where(raters.c.study_id == study)
        .order_by(votes.c.id)
    )
    with store.database.read() as connection:
        rows = connection.execute(versions.select().where(versions.c.study_id == study))
        metrics = {(row.slice, row.method): row.metrics for row in rows}
        by_id = {each.id: each for each in contests_of(connection, study)}
        cast = []
        for row in connection.execute(query):
            vote = Vote(row.ballot, row.pair_id, row.rater, row.swapped, row.choice, None)
            cast.append(Judgement(row.rater, by_id[row.contest_id], (vote.preference + 1) / 2))
        return cast, contests_of(connection, study, contests.c.pair_id.is_(None)), metrics


def _outcomes(judged: Sequence[Judgement], first: Sequence[int], second: Sequence[int]) -> Outcomes:
    rater, case = (
        np.unique(labels, return_inverse=True)[1]
        for labels in ([each.rater for each in judged], [each.contest.case for each in judged])
    )
    won, weight = np.array([(each.won, each.weight) for each in judged], float).T
    return Outcomes(rater, case, np.array(first), np.array(second), won, weight)


def _fit(judged: Sequence[Judgement], names: list[str]) -> Fit | None:
    first = [names.index(each.contest.first) for each in judged]
    outcomes = _outcomes(judged, first, [names.index(each.contest.second) for each in judged])
    return Fit(outcomes, len(names)) if are_linked(outcomes, len(names)) else None


def _foresight(metric: str, cast: Sequence[Judgement], metrics: Metrics) -> Foresight | None:
    """Agreement is fitted as a contest between the metric's favourite and the other image, for its interval."""
    judged = []
    for each in cast:
        contest = each.contest
        first, second = (metrics[contest.slice, name].get(metric) for name in (contest.first, contest.second))
        if each.won != 0.5 and first is not None and second is not None:
            judged.append(each._replace(won=0.5 + (each.won - 0.5) * np.sign(first - second)))
    if not judged:
        return None
    fitted = Fit(_outcomes(judged, [0] * len(judged), [1] * len(judged)), 2).lead(0, 1).as_share()
    # The share itself is the plain count, which lies a little further from a half than the fitted one.
    share = fmean(each.won for each in judged)
    if fitted.low is None or fitted.high is None:
        return Foresight(metric, len(judged), Estimate(share))
    return Foresight(metric, len(judged), Estimate(share, min(fitted.low, share), max(fitted.high, share)))


def _means(metrics: Metrics, names: list[str]) -> dict[str, dict[str, float]]:
    means: dict[str, dict[str, float]] = {method: {} for method in names}
    slices = {number for number, _ in metrics}
    for name in TITLES:
        if whole := [at for at in slices if all(name in metrics[at, method] for method in names)]:
            for method in names:
                means[method][name] = fmean(metrics[at, method][name] for at in whole)
    return means


def _between_raters(cast: Sequence[Judgement]) -> float | None:
    said = defaultdict(list)
    for each in cast:
        if each.won != 0.5:
            said[each.contest.id].append(each.won)
    same = [one == other for verdicts in said.values() for one, other in combinations(verdicts, 2)]
    return fmean(same) if same else None
