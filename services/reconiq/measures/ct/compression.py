"""CT that has been through lossy compression.

A codec spends its bits on edges and discards noise, so a harshly compressed scan looks quieter than the scanner
made it. Mild compression leaves the noise whole, and is measured. The limits are empirical, from public scans
coded as JPEG, JPEG-LS and JPEG 2000 (tests/measures/test_compression.py).
"""

from reconiq.errors import Unmeasurable
from reconiq.volume import Acquisition

_HIGHEST_RATIO = 10.5  # Archives that aim at 10 to 1 overshoot it a little.
_HIGHEST_KURTOSIS = 3.15  # Above this `noise_kurtosis`, the codec has flattened some noise and kept the rest.
_REMEDY = "score the original series"


def check_ratio(made: Acquisition) -> None:
    """Raise `Unmeasurable` unless the images are lossless, or are known to be only mildly compressed."""
    if not made.lossy:
        return
    if made.compression_ratio is None:
        raise Unmeasurable(f"lossy compression of an unstated ratio may have removed noise; {_REMEDY}")
    if made.compression_ratio > _HIGHEST_RATIO:
        raise Unmeasurable(f"lossy compression of {made.compression_ratio:.0f} to 1 removes noise; {_REMEDY}")


def check_noise_survived(made: Acquisition, kurtosis: float) -> None:
    """Raise `Unmeasurable` if a lossy codec may have reshaped noise, as even a mild one does to faint noise."""
    check_ratio(made)
    if made.lossy and kurtosis > _HIGHEST_KURTOSIS:
        raise Unmeasurable(f"lossy compression may have altered the noise, which is not Gaussian; {_REMEDY}")
