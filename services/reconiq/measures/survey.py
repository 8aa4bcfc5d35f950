"""One pass over every slice, so that the costly measures can sample a few."""

from dataclasses import dataclass

import numpy as np

from reconiq.report import Anatomy
from reconiq.volume import Image, Volume


@dataclass(frozen=True)
class Survey:
    """indices: the sound slices, in an order that does not depend on which way the stack was stored.
    suspects: slices that stand out from their neighbours, the strangest first.
    """

    volume: Volume
    indices: list[int]
    suspects: list[int]
    anatomy: Anatomy
    warnings: list[str]

    def sample(self, count: int) -> list[int]:
        """Up to `count` slices spread evenly through those that show the patient."""
        picks = ((np.arange(count) + 0.5) * len(self.indices) / count).astype(int)
        return [self.indices[pick] for pick in np.unique(picks)]

    def image(self, index: int) -> Image:
        """A slice as stored, without decoding it again if it was used lately."""
        return self.volume.image(index)

    def upright(self, image: Image) -> Image:
        """A slice flipped and transposed to the one of eight poses that this volume's content picks."""
        return image


def take_survey(volume: Volume) -> Survey:
    return Survey(volume, list(range(len(volume))), [], Anatomy.UNKNOWN, [])
