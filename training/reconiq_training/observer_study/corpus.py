"""The study's patches, split by patient, and the two forms in which an observer may be shown them."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reconiq.cores import usable_cores
from reconiq.errors import InvalidInput
from reconiq.measures.ct.scan import CtScan
from reconiq.volume import Image
from reconiq_training.detectability.examples import Examples
from reconiq_training.detectability.lung import lung_examples
from reconiq_training.detectability.networks import Conditioning
from reconiq_training.observer_study.plan import TASKS, Plan

FEWEST_PATIENTS = 6  # two for each split
_WATER_PER_CM = 0.2  # a round figure for water's linear attenuation coefficient; the paper gives none


class Labelled(NamedTuple):
    """Patches as (patch, row, column), and for each its label (1 if it has the nodule) and its patient's number."""

    patches: Image
    labels: np.ndarray
    patients: np.ndarray

    def by_class(self) -> tuple[Image, Image]:
        """The patches with the nodule, and those without."""
        return self.patches[self.labels == 1], self.patches[self.labels == 0]


def write_corpus(patients: Sequence[Sequence[CtScan]], plan: Plan, folder: Path) -> None:
    """Cut and save the patches of each split that is not yet in `folder`.

    The first quarter of the patients is for testing, the next sixth for validation, and the rest for training.
    """
    order = range(len(patients))
    tested, validated = max(2, len(order) // 4), max(2, len(order) // 6)
    for split, members, count in (
        ("test", order[:tested], plan.test_patches),
        ("validation", order[tested : tested + validated], plan.validation_patches),
        ("training", order[tested + validated :], plan.training_patches),
    ):
        if not (folder / split).exists():
            examples = _examples({member: patients[member] for member in members}, count, plan)
            (partial := folder / f"{split}.partial").mkdir(parents=True, exist_ok=True)
            for name, array in vars(examples).items():
                np.save(partial / name, array)
            partial.rename(folder / split)


def _examples(patients: dict[int, Sequence[CtScan]], count: int, plan: Plan) -> Examples:
    scans = [(scan, patient) for patient, own in patients.items() for scan in own]
    # A long series holds more anatomy than a single slice, but must not swamp the other patients. Its share of the
    # patches therefore grows only as the 0.4th power of its slices.
    shares = np.array([len(scan.lung_slices) ** 0.4 / len(patients[patient]) for scan, patient in scans])
    # More patches are asked for than are needed, because small lungs yield fewer than their share.
    wanted = 1.2 * count * shares / shares.sum() + 12

    def cut(index: int) -> Examples:
        scan, patient = scans[index]
        rng = np.random.default_rng([plan.seed, patient, index])
        part = lung_examples(scan, patient, int(wanted[index]), rng, pixels=plan.raw_pixels)
        return replace(part, values=np.rint(part.values).astype(np.int16))

    with ThreadPoolExecutor(usable_cores()) as pool:
        every = Examples.joined(list(pool.map(cut, range(len(scans)))))
    if len(every.values) < count:
        raise InvalidInput(
            f"{len(patients)} patients gave {len(every.values)} of {count} lung patches; add scans"
        )
    kept = np.random.default_rng(plan.seed).permutation(len(every.values))[:count]
    return Examples(every.values[kept], every.lesions, every.conditions[kept], every.patients[kept])


def load(folder: Path, split: str) -> Examples:
    """A split's patches, which are in random order. The files are memory-mapped, so that workers share one copy."""
    return Examples(
        *(np.load(folder / split / f"{field.name}.npy", mmap_mode="r") for field in fields(Examples))
    )


def shown(patches_hu: Tensor, form: str) -> Tensor:
    """Patches in HU, as (patch, row, column), converted to the form that an observer is given.

    The `raw` form is the paper's: the whole patch as attenuation in cm⁻¹. The `conditioned` form is reconiq's: the
    middle of the patch, passed through `Conditioning`.
    """
    if form == "raw":
        return _WATER_PER_CM * (1 + patches_hu / 1000)
    return Conditioning().to(patches_hu.device)(patches_hu)


def draw(folder: Path, split: str, task: str, form: str, count: int, seed: int) -> Labelled:
    """A random set of `count` labelled patches.

    It depends on neither the observer nor the form, so all are comparable.
    """
    rng = np.random.default_rng([TASKS.index(task), count, seed])
    patches_hu, labels, patients = load(folder, split).labelled(task, count, rng)
    return Labelled(shown(torch.tensor(patches_hu), form).numpy(), labels, patients)


@functools.lru_cache(maxsize=8)
def whole(folder: Path, split: str, task: str, form: str) -> Labelled:
    """Every patch of a split, half of them with the nodule."""
    return draw(folder, split, task, form, len(load(folder, split).values), seed=0)
