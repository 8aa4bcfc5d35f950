"""The measures that the charts follow, and the arithmetic of the scale on which each is charted."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from reconiq.catalogue import CATALOGUE, DriftScale
from reconiq.report import ArtefactKind
from reconiq.volume import FloatArray


@dataclass(frozen=True)
class Scale(DriftScale):
    """least_shift: the control limits lie at least this far from the baseline, however steady the chart is."""

    least_shift: float = 0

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

DOSE = "dose"
# A fixed tube current states one CTDIvol in every exam, and a recalibration moves that by a few percent. So dose must
# move by 15% to raise an alert. That and the tails are our own choices, which benchmarks/dose_watch.py measures.
_DOSE_SCALE = Scale(DOSE, True, least_sd=0.02, least_shift=math.log(1.15), fall_tail=1e-5, rise_tail=1e-5)

CHARTED = FOLLOWED | {DOSE: _DOSE_SCALE}
"""Everything that has a running average: the followed measures, and the stated dose beside them."""

TRACED = CHARTED | ARTEFACTS

STATED_DOSE = Scale("CTDIvol", logarithmic=True, least_sd=0.02)
"""The dose in the headers, as an alert names a step in it among the likely causes."""

SIZE = "diameter_mm"
"""The measure of patient size, for which every followed measure is adjusted."""


def followed_among(rows: Iterable[Iterable[str]]) -> list[str]:
    """The charted measures that any of these rows names, in the catalogue's order."""
    present = {name for names in rows for name in names}
    return [name for name in FOLLOWED if name in present]
