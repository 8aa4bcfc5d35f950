"""The measures that the charts follow, and the arithmetic of the scale on which each is charted."""

import math
from collections.abc import Iterable

import numpy as np

from reconiq.catalogue import CATALOGUE, DriftScale
from reconiq.report import ArtefactKind
from reconiq.volume import FloatArray


class Scale(DriftScale):
    def forward(self, values: FloatArray) -> FloatArray:
        return np.log(np.where(values > 0, values, np.nan)) if self.logarithmic else values

    def back(self, values: FloatArray) -> FloatArray:
        return np.exp(values) if self.logarithmic else values

    def change(self, shift: float) -> float:
        """A shift on this scale as people quote it: a share of the value, or a difference."""
        return math.expm1(shift) if self.logarithmic else shift

    def phrase(self, shift: float) -> str:
        amount = f"{abs(self.change(shift)):{'.0%' if self.logarithmic else '.2f'}}"
        return f"{self.noun} {'rose' if shift > 0 else 'fell'} {amount} {self.unit}".rstrip()


FOLLOWED = {entry.name: Scale(**vars(entry.drift)) for entry in CATALOGUE if entry.drift}

ARTEFACTS = {kind.value: Scale(kind.value, logarithmic=False, least_sd=1) for kind in ArtefactKind}
"""An artefact's trace is counted and not averaged, so only the noun of its scale matters."""

TRACED = FOLLOWED | ARTEFACTS

STATED_DOSE = Scale("CTDIvol", logarithmic=True, least_sd=0.02)
"""The dose in the headers raises no alert, but an alert names a step in it as a likely cause."""

SIZE = "diameter_mm"
"""The measure of patient size, for which every followed measure is adjusted."""


def followed_among(rows: Iterable[Iterable[str]]) -> list[str]:
    """The charted measures that any of these rows names, in the catalogue's order."""
    present = {name for names in rows for name in names}
    return [name for name in FOLLOWED if name in present]
