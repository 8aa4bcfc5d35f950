"""Unlabelled patches for training, with the lesions that can be inserted to label them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reconiq.volume import Image

VARIANTS = 12  # Each scan gives patches under this many conditions, of which every third is unaltered.


@dataclass(frozen=True)
class Examples:
    """Patches without lesions, and the lesions that can be added to them.

    values: (patch, row, column), in HU for lung and in units of the clutter for even tissue.
    lesions: (condition, kind, row, column), as each condition's MTF and slice thickness would show them. The
        first kind is the round one, and lung has the elliptical nodule at four angles after it.
    conditions: (patch,), each patch's index into `lesions`.
    patients: (patch,), the number that identifies each patch's patient.
    """

    values: Image
    lesions: Image
    conditions: np.ndarray
    patients: np.ndarray

    @classmethod
    def of_one_condition(cls, values: Image, lesions: Image, patient: int) -> Self:
        return cls(values, lesions[None], np.zeros(len(values), int), np.full(len(values), patient))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        offsets = np.cumsum([0, *(len(part.lesions) for part in parts)])
        return cls(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.lesions for part in parts]),
            np.concatenate([part.conditions + offset for part, offset in zip(parts, offsets, strict=False)]),
            np.concatenate([part.patients for part in parts]),
        )

    def labelled(
        self, task: str, count: int, rng: np.random.Generator, strengths: tuple[float, float] | None = None
    ) -> tuple[Image, np.ndarray, np.ndarray]:
        """Draw up to `count` distinct patches, and add a lesion to every other one.

        The lesion is elliptical for the task `sks`, and otherwise round. With `strengths` it is scaled by a random
        factor in that range. Returns the patches, their labels (1 where a lesion is present), and their patients.
        """
        picks = rng.choice(len(self.values), min(count, len(self.values)), replace=False)
        labels = np.arange(len(picks)) % 2
        kinds = rng.integers(1, self.lesions.shape[1], len(picks)) if task == "sks" else 0
        factors = labels * (rng.uniform(*strengths, len(picks)) if strengths else 1)
        present = factors.astype(np.float32)[:, None, None]
        return (
            self.values[picks] + present * self.lesions[self.conditions[picks], kinds],
            labels,
            self.patients[picks],
        )
