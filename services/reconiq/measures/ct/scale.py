"""Whether values that claim to be HU are on that scale, whatever the header or the caller says.

Only positive evidence of a known fault counts, because a tight crop or an odd phantom need not look like a
patient. The shares are our choice. No public scan is accused, and each of them is once it is given the fault.
"""

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.volume import Image, Mask

_PADDING_BELOW_HU = -1450
_OFFSET = "the values are not HU: they are 1,000 or more too high, as when the Rescale Intercept is lost"
_TOO_LOW = "the values are not HU: water is at about -1,000, as when the Rescale Intercept is applied twice"
_WRAPPED = "the values are not HU: air is denser than bone, as when signed pixels are labelled unsigned"


def check_scale(samples: Image) -> None:
    """Raise `Unmeasurable` unless a (slice, pixel) sample of the series could be HU."""
    if fault := _fault(samples.ravel()) or next(iter(_faults(samples).values()), None):
        raise Unmeasurable(fault)


def off_scale_slices(samples: Image) -> dict[int, str]:
    """What is wrong with each slice whose values are not HU, so that it can be left out.

    If most slices have a fault, none is listed, and `check_scale` refuses the series.
    """
    faults = _faults(samples)
    return faults if 2 * len(faults) <= len(samples) else {}


def _faults(samples: Image) -> dict[int, str]:
    # Each fault fills a slice with very dense values or takes its air away, which clears most slices at once.
    is_suspect = ((samples > 2500).mean(axis=1) > 0.1) | ~_within(samples, -1450, -200).any(axis=1)
    faults = {int(row): _fault(samples[row]) for row in np.flatnonzero(is_suspect)}
    return {row: fault for row, fault in faults.items() if fault}


def _within(values: Image, low: float, high: float) -> Mask:
    return (values >= low) & (values < high)


def _fault(sample: Image) -> str | None:
    values = sample[sample >= _PADDING_BELOW_HU]

    def share(low: float, high: float) -> float:
        return int(np.count_nonzero(_within(values, low, high))) / max(len(values), 1)

    # Metal is as dense as wrapped air, but never fills so much of the field. Where there is no air, small negative
    # values show as values just under a power of two.
    wraps = values.min(initial=0) >= 0 and any(
        share(2**bits - 150, 2**bits) > 0.002 for bits in range(12, 17)
    )
    if (
        (wraps or share(2500, np.inf) > 0.15)
        and share(-200, 2500) > 0.01
        and share(-200, 700) > share(850, 1200)
    ):
        return _WRAPPED
    if len(values) and share(-1450, -200) < 0.001:
        # Without the usual intercept, air lies at water's value and soft tissue at that of dense bone. Real bone
        # is spread widely, whereas soft tissue makes a narrow peak.
        tissue = share(850, 1200)
        is_peak = tissue > max(0.005, 2 * share(400, 700), share(1200, np.inf))
        if (is_peak and share(-150, 150) > 0.005) or np.median(values) > 700:
            return _OFFSET
    below = sample[_within(sample, -2200, -1700)]
    is_air = len(below) > 0.02 * len(sample) and len(np.unique(below)) > 5  # Padding has just one value.
    if is_air and share(-1200, -850) > max(0.5, 8 * share(-200, 200)):
        return _TOO_LOW
    return None
