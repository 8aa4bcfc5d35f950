"""The job behind `reconiq train denoising`: run the experiments, and fit the network to them."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reconiq.reading import read_volume
from reconiq_training.denoising.bank import TUNED_ON, Filter
from reconiq_training.denoising.corpus import Subject, full_bank, subjects_in, trials
from reconiq_training.denoising.examples import (
    Example,
    examples_as_scanned,
    examples_as_simulated,
    examples_of_phantoms,
    examples_of_trial,
)
from reconiq_training.denoising.fitting import fit
from reconiq_training.simulation.anatomy import Subject as Anatomy
from reconiq_training.validity.design import Design
from reconiq_training.validity.scans import Archive

# The linear filters are drawn too, and the two families that are hardest to see are drawn twice as often.
_DRAWN = (*TUNED_ON, "gaussian", "sharpened", "non-local means", "blob eraser")
_FAMILIES_PER_TRIAL = 5


@dataclass(frozen=True)
class Recipe:
    """trials: experiments, of five denoisers each. variants: examples of each scan without a denoiser."""

    trials: int = 3200
    variants: int = 24
    denoiser_steps: int = 600
    members: int = 8
    steps: int = 6000


QUICK = Recipe(trials=2, variants=2, denoiser_steps=10, members=2, steps=10)


def training_examples(
    subjects: Sequence[Subject],
    archives: Sequence[Archive],
    bank: Mapping[str, Filter],
    recipe: Recipe,
    work: Path,
) -> Iterator[Example]:
    rng = np.random.default_rng(0)
    families = [rng.choice(_DRAWN, _FAMILIES_PER_TRIAL, replace=False).tolist() for _ in range(recipe.trials)]
    # A made-up texture is the hardest thing to see, so some further trials paint one on after every denoiser.
    smoothing = [rng.choice(TUNED_ON, _FAMILIES_PER_TRIAL - 1).tolist() for _ in range(recipe.trials // 5)]
    for trial in itertools.chain(
        trials(subjects, families, bank, work), trials(subjects, smoothing, bank, work, repainted=True)
    ):
        yield from examples_of_trial(trial, rng)
    for subject in subjects:
        yield from examples_as_scanned(subject, recipe.variants, rng)
    yield from examples_of_phantoms(recipe.trials // 3, rng)
    for archive in archives:
        yield from examples_as_simulated(archive, recipe.variants, rng)


def train_denoising(
    paths: Sequence[Path], simulated: Sequence[Path], out: Path, work: Path, recipe: Recipe
) -> int:
    """Write the weights to `out`, and return the number of examples that they were fitted to."""
    subjects = subjects_in(paths)
    archives = [
        Archive(path.name, Anatomy.scanned(read_volume(path)), work, Design().slices) for path in simulated
    ]
    examples = list(
        training_examples(subjects, archives, full_bank(subjects, work, recipe.denoiser_steps), recipe, work)
    )
    with out.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **fit(examples, recipe.members, recipe.steps))
    return len(examples)
