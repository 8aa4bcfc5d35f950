"""The MTF of a low-contrast lesion, where the reconstruction blurs such a lesion more than the skin.

An edge-preserving reconstruction keeps the skin's step of 1,000 HU sharp, but smooths a lesion that is no
stronger than the noise as much as it smooths the noise. The NPS of tomographic noise is a ramp before any
smoothing, so √(NPS / f) is the transfer function of that smoothing.

The correction applies only where the noise is not Gaussian, which a linear reconstruction cannot cause.
In a linear scan, anatomy that leaks into the NPS would be mistaken for smoothing.

The constants were tuned on the tuning subjects (see the package's docstring), against the d′ of repeat scans.
tests/validity/test_estimators.py checks that four real linear scans get no correction.
"""

from dataclasses import replace

import numpy as np

from reconiq.measures.ct.noise import NoiseSpectrum
from reconiq.measures.ct.resolution import FREQUENCY_PER_MM, Resolution
from reconiq.volume import FloatArray

# The correction of d′ starts at the first `noise_kurtosis`, and applies in full from the second.
EDGE_PRESERVING_KURTOSIS = (3.15, 3.45)
_LINEAR_SHORTFALL = 1.1  # Even in a linear scan, √(NPS / f) falls short of the MTF by about this factor.


def faint_resolution(skin: Resolution, noise: NoiseSpectrum, kurtosis: tuple[float, float]) -> Resolution:
    """Lower the skin's MTF towards the noise's transfer function, wherever that is the lower of the two.

    The correction grows from none to all as the noise's kurtosis goes through the range `kurtosis`.
    """
    share = np.interp(noise.kurtosis, kurtosis, (0, 1))
    if share == 0:
        return skin
    transfer = _noise_transfer(noise)
    mtf, replicates = (each - share * np.maximum(each - transfer, 0) for each in (skin.mtf, skin.replicates))
    return replace(skin, mtf=mtf, replicates=replicates)


def _noise_transfer(noise: NoiseSpectrum) -> FloatArray:
    """√(NPS / f) on `FREQUENCY_PER_MM`, scaled so that it is `_LINEAR_SHORTFALL` at the lowest ring."""
    frequency = noise.frequency_per_mm[1:]
    logs = np.log(noise.rings[1:] / frequency) / 2
    return _LINEAR_SHORTFALL * np.exp(np.interp(FREQUENCY_PER_MM, frequency, logs - logs[0]))
