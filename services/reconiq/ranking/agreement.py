"""How far raters agree with themselves, with each other and with the model."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from reconiq.ranking.vote import Choice, Vote
from reconiq.report import Measure


@dataclass(frozen=True)
class Agreement:
    """How well two verdicts on each of `pairs` image pairs agree.

    The two verdicts come from two raters, or from one rater on two showings. A figure is None if the verdicts do
    not define it.

    same: the share of pairs whose two verdicts are equal, ties included, with its 95% Wilson interval.
    decided: the same share, among the pairs on which neither verdict was a tie.
    kappa: Cohen's κ. A pair's images have no order, so chance agreement assumes that each is preferred equally
        often.
    """

    pairs: int
    same: Measure | None
    decided: Measure | None
    kappa: float | None

    @classmethod
    def of(cls, verdicts: Sequence[tuple[int, int]]) -> "Agreement":
        """Each verdict is a `Vote.preference`: 1 or −1 for the preferred image, and 0 for a tie."""
        same = _share([a == b for a, b in verdicts])
        if same is None:
            return cls(0, None, None, None)
        ties_a, ties_b = (column.count(0) / len(column) for column in zip(*verdicts, strict=True))
        chance = ties_a * ties_b + (1 - ties_a) * (1 - ties_b) / 2
        kappa = (same.value - chance) / (1 - chance) if chance < 1 else None
        return cls(len(verdicts), same, _share([a == b for a, b in verdicts if a and b]), kappa)


@dataclass(frozen=True)
class Rater:
    """One rater's habits and consistency.

    left: the share of decided votes that went to the left image. It is one half unless the rater favours a side.
    repeats: the rater's agreement with themselves on the pairs that they were shown twice.
    with_model: the share of decided first votes that went to the image that the model scores higher.
    """

    name: str
    votes: int
    ties: int
    left: Measure | None
    repeats: Agreement
    with_model: Measure | None


@dataclass(frozen=True)
class Summary:
    raters: list[Rater]
    between: dict[tuple[str, str], Agreement]


def summarise(votes: Iterable[Vote], leads: Mapping[str, float | None]) -> Summary:
    """Each rater's figures, and the agreement of every two raters who voted on a common pair.

    `leads` maps a pair's id to the model's score for its first image minus that for its second. So that no pair is
    counted twice, agreement with others uses only a rater's first vote on a pair, and agreement on repeats uses
    only the first two.
    """
    cast: dict[str, list[Vote]] = defaultdict(list)
    verdicts: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for vote in votes:
        cast[vote.rater].append(vote)
        verdicts[vote.rater][vote.pair_id].append(vote.preference)
    raters = [_rater(name, cast[name], verdicts[name], leads) for name in sorted(cast)]
    between = {
        (a, b): Agreement.of([(verdicts[a][pair][0], verdicts[b][pair][0]) for pair in shared])
        for a, b in combinations(sorted(cast), 2)
        if (shared := verdicts[a].keys() & verdicts[b].keys())
    }
    return Summary(raters, between)


def _rater(
    name: str, votes: list[Vote], verdicts: dict[str, list[int]], leads: Mapping[str, float | None]
) -> Rater:
    left = [vote.choice == Choice.LEFT for vote in votes if vote.preference]
    repeats = Agreement.of([(said[0], said[1]) for said in verdicts.values() if len(said) > 1])
    model = [said[0] * lead > 0 for pair, said in verdicts.items() if said[0] and (lead := leads.get(pair))]
    return Rater(name, len(votes), len(votes) - len(left), _share(left), repeats, _share(model))


def _share(outcomes: list[bool]) -> Measure | None:
    if not outcomes:
        return None
    from scipy.stats import binomtest  # Importing this would add half a second to every node's start.

    test = binomtest(sum(outcomes), len(outcomes))
    return Measure(test.statistic, *test.proportion_ci(method="wilson"))
