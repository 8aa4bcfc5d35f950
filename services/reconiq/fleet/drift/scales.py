"""The measures that a chart follows, and the scale on which each scatters evenly."""

import math
from dataclasses import dataclass

import numpy as np

from reconiq.volume import FloatArray


@dataclass(frozen=True)
class Scale:
    """least_sd: scatter is taken to be at least this, so that a phantom's trivial shifts raise nothing."""

    label: str
    logarithmic: bool
    least_sd: float

    def forward(self, values: FloatArray) -> FloatArray:
        return np.log(np.where(values > 0, values, np.nan)) if self.logarithmic else values

    def back(self, values: FloatArray) -> FloatArray:
        return np.exp(values) if self.logarithmic else values

    def change(self, shift: float) -> float:
        """A shift on this scale as people quote it: a share, or a difference of scores."""
        return math.expm1(shift) if self.logarithmic else shift

    def phrase(self, shift: float) -> str:
        amount = f"{abs(self.change(shift)):{'.0%' if self.logarithmic else '.2f'}}"
        return f"{self.label} {'rose' if shift > 0 else 'fell'} {amount}"


FOLLOWED = {
    "dprime": Scale("d′", logarithmic=True, least_sd=0.02),
    "noise_hu": Scale("noise", logarithmic=True, least_sd=0.02),
    "f50_per_mm": Scale("resolution", logarithmic=True, least_sd=0.03),
    # In log-odds, and about what a rescan of one patient moves it by: a preference of 62 to 38.
    "perceptual": Scale("perceptual quality", logarithmic=False, least_sd=0.5),
}
STATED_DOSE = Scale("CTDIvol", logarithmic=True, least_sd=0.02)
