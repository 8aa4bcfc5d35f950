"""A transfer function that was measured on a test object, and the frequencies at which it falls."""

from dataclasses import dataclass

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import assumed, jackknifed, positive_measure
from reconiq.measures.ct.edge_spread import first_below
from reconiq.report import Curve, Measure
from reconiq.volume import FloatArray

_STEP_PER_MM = 0.01
_METHOD_LOG_SD = 0.015  # This allows for the window, and for the width of a wire or the gap round an insert.
_WIDEST_INTERVAL_RATIO = 1.25  # A frequency is withheld if its interval reaches this multiple of it.


def frequencies_per_mm(pixel_mm: tuple[float, float]) -> FloatArray:
    """From zero to the Nyquist frequency, beyond which the pixels say nothing."""
    return np.arange(0, 0.5 / max(pixel_mm) + 1e-9, _STEP_PER_MM)


def taper(share_of_reach: FloatArray) -> FloatArray:
    """A window that is 1 up to 0.6 of its reach, and then falls to 0 as a raised cosine."""
    return np.asarray(np.cos(np.pi / 2 * np.clip((share_of_reach - 0.6) / 0.4, 0, 1)) ** 2)


@dataclass(frozen=True)
class Falloff:
    """`values` is (frequency,), and `replicates` is (replicate, frequency), scattered as a jackknife's are."""

    frequency_per_mm: FloatArray
    values: FloatArray
    replicates: FloatArray

    def falls_to(self, level: float) -> Measure:
        """The frequency at which it first falls to this level. This raises `Unmeasurable` if that is unsure."""
        if self.values.min() >= level:
            raise Unmeasurable(
                f"the pixels are too large to show where the transfer function falls to {level:.0%}; "
                "reconstruct a smaller field of view"
            )
        value, *others = (
            first_below(self.frequency_per_mm, each, level) for each in (self.values, *self.replicates)
        )
        found = positive_measure(value, jackknifed(np.log(np.maximum(others, 1e-3))), assumed(_METHOD_LOG_SD))
        if found.high > _WIDEST_INTERVAL_RATIO * value:
            raise Unmeasurable(
                f"the noise hides where the transfer function falls to {level:.0%}; scan more slices of the module"
            )
        return found

    @property
    def curve(self) -> Curve:
        """The values at every second frequency, up to three times f50, beyond which there is only noise."""
        last = 3 * first_below(self.frequency_per_mm, self.values, 0.5)
        shown = np.flatnonzero(self.frequency_per_mm <= last)[::2]
        return Curve(self.frequency_per_mm[shown].round(4).tolist(), self.values[shown].round(4).tolist())
