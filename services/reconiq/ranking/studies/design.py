"""The order and the sides in which each rater is shown a study's pairs."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Contest:
    """Two methods on one slice of one case. `first` made the pair's first image."""

    id: int
    case: str
    slice: int
    first: str
    second: str

    @property
    def methods(self) -> tuple[str, ...]:
        return tuple(sorted((self.first, self.second)))


def deal(contests: Sequence[Contest], seat: int, rng: random.Random) -> list[tuple[Contest, bool]]:
    """Every contest once, for the rater who was invited `seat`-th, with whether its second image goes on the left.

    The list is made of rounds. A round shows every slice once, and goes through the cases before it returns to one.
    The two methods that a slice shows rotate from slice to slice and from round to round, as in a Latin square, and
    each two methods change sides every time they meet. So a rater who stops early has still seen the cases, the
    methods and the sides about equally often. Shuffling each pass through the cases hides the pattern.

    Raters are seated in twos. The second sees the contests of the first with the sides reversed, and the next two
    begin one round later.
    """
    by_case: dict[str, dict[int, dict[tuple[str, ...], Contest]]] = defaultdict(lambda: defaultdict(dict))
    for contest in sorted(contests, key=lambda each: (each.case, each.slice)):
        by_case[contest.case][contest.slice][contest.methods] = contest
    matches = sorted({contest.methods for contest in contests})
    # Layer k holds the k-th slice of every case that has one.
    layers: dict[int, list[dict[tuple[str, ...], Contest]]] = defaultdict(list)
    for slices in by_case.values():
        for depth, on_slice in enumerate(slices.values()):
            layers[depth].append(on_slice)
    # A round takes up the rotation where the last one left it. After `cycle` rounds that would repeat the first
    # round, so the rotation then skips one step.
    size = sum(map(len, layers.values()))
    cycle = len(matches) // (math.gcd(size, len(matches)) or 1)
    hand, met = [], Counter[tuple[str, ...]]()
    for turn in range(len(matches)):
        start = (seat // 2 + turn) * size + seat // 2 // cycle + turn // cycle
        for layer in layers.values():
            drawn = []
            for place, on_slice in enumerate(layer, start):
                if due := on_slice.get(match := matches[place % len(matches)]):
                    met[match] += 1
                    drawn.append((due, match[(met[match] + seat) % 2] == due.second))
            hand += rng.sample(drawn, len(drawn))
            # The next layer must not give each case the same two methods again.
            start += len(layer) if len(layer) % len(matches) else 1
    return hand
