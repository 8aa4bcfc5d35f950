"""Small studies whose methods differ in noise, so that each picture's method can be told from its pixels."""

import numpy as np

from reconiq.ranking.pictures import Picture, decode
from reconiq.ranking.studies.organising import Slice, create_study, invite
from reconiq.ranking.studies.reading import cast_shown, study_ballots
from reconiq.volume import Modality
from tests.ranking.pairs import vote_on

NOISE = {"learned": 2, "iterative": 8, "fbp": 24}


def slices_of(cases, each=1, noise=NOISE, seed=0):
    rng = np.random.default_rng(seed)
    return [
        Slice(
            f"s{case:024x}",
            {method: Picture.of(rng.normal(120, sd, (32, 32))) for method, sd in noise.items()},
            Picture.of(rng.normal(120, 1, (32, 32))),
            {method: {"perceptual": -sd, "psnr": sd} for method, sd in noise.items()},
        )
        for case in range(cases)
        for _ in range(each)
    ]


def add_study(store, raters=("ann", "bo"), cases=4, name="Low dose", seed=0, **options):
    study = create_study(store, name, Modality.CT, slices_of(cases, seed=seed), **options)
    invite(store, study, raters)
    return study


def vote_for_less_noise(store, study, rater, count=1000, contrary=False):
    for ballot in study_ballots(store, study, rater, count):
        left, right = (
            np.abs(np.diff(decode(store.png(each)) * 1.0)).mean() for each in (ballot.left, ballot.right)
        )
        cast_shown(store, vote_on(ballot, rater, "left" if (left < right) != contrary else "right"))
