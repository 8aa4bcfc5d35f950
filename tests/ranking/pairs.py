"""Small pairs whose better image is known: `one` has less noise than `other`."""

from datetime import UTC, datetime

import numpy as np

from reconiq.ranking.pictures import Pair, Picture
from reconiq.ranking.vote import Choice, Vote
from reconiq.volume import Modality


def noisy_pair(seed, extra_noise=20.0, modality=Modality.CT, pixels=32):
    rng = np.random.default_rng(seed)
    clean = np.full((pixels, pixels), 100.0 + seed % 50)
    clean[0, : seed // 50] = 0
    one, other = (Picture.of(rng.normal(clean, sd)) for sd in (3, 3 + extra_noise))
    return Pair(one, other, Picture.of(clean), modality, f"s{seed % 4:024x}")


def add_pairs(store, count, **options):
    pairs = [noisy_pair(seed, **options) for seed in range(count)]
    for pair in pairs:
        store.add(pair)
    return pairs


def vote_on(ballot, rater, choice):
    when = datetime(2026, 3, 4, 9, 30, tzinfo=UTC)
    return Vote(ballot.id, ballot.pair, rater, ballot.left > ballot.right, Choice(choice), when)
