"""The detectability index d′ of the non-prewhitening observer with an eye filter (NPWE).

    d′ = ∬ W² T² E² / √(∬ W² T² E⁴ N)

W is the lesion's spectrum, T the MTF, E the eye filter and N the NPS. The integrals run over the plane of
spatial frequencies, and every term is taken to be radially symmetric. The observer has no internal noise.
"""

import functools

import numpy as np

from reconiq.measures.common.intervals import jackknifed, positive_measure
from reconiq.measures.common.sphere import sphere_spectrum
from reconiq.measures.ct.noise import NoiseSpectrum
from reconiq.measures.ct.resolution import FREQUENCY_PER_MM, Resolution
from reconiq.report import Measure, Task
from reconiq.volume import FloatArray

# The eye filter is f^1.3 exp(−c f²), with its peak at 4 cycles per degree. The FDA's LCD_CT toolkit uses the same
# form (npwe_2d.m), and credits it to Burgess (JOSA, 1994).
_EYE_EXPONENT = 1.3
_EYE_PEAK_PER_MM = 0.46  # A degree spans 8.7 mm of a life-size image that is seen from 500 mm.


def eye_filter(frequency_per_mm: FloatArray) -> FloatArray:
    """The eye's contrast sensitivity, on an arbitrary scale that cancels in d′."""
    decay = _EYE_EXPONENT / 2 * (frequency_per_mm / _EYE_PEAK_PER_MM) ** 2
    return frequency_per_mm**_EYE_EXPONENT * np.exp(-decay)


@functools.lru_cache(maxsize=32)
def lesion_spectrum(task: Task, thickness_mm: float) -> FloatArray:
    """W in HU mm² on `FREQUENCY_PER_MM`."""
    return sphere_spectrum(task, thickness_mm, FREQUENCY_PER_MM)


def npwe(mtfs: FloatArray, nps: FloatArray, task: Task, thickness_mm: float) -> tuple[FloatArray, FloatArray]:
    """d′ for each MTF and NPS, and what each frequency contributes to the variance of the observer's response.

    Both are (..., frequency) on `FREQUENCY_PER_MM`. The NPS is zero at frequencies that the pixels do not hold.
    """
    eye_squared = eye_filter(FREQUENCY_PER_MM) ** 2
    ring_area = 2 * np.pi * FREQUENCY_PER_MM * FREQUENCY_PER_MM[1] * (nps > 0)
    signal = (lesion_spectrum(task, thickness_mm) * mtfs) ** 2 * eye_squared * ring_area
    variance = signal * eye_squared * nps
    return signal.sum(axis=-1) / np.sqrt(variance.sum(axis=-1)), variance


def measure_dprime(noise: NoiseSpectrum, resolution: Resolution, task: Task, thickness_mm: float) -> Measure:
    """d′ for the task's lesion, with an interval that combines the errors of the NPS and of the MTF."""
    mtfs = np.vstack([resolution.mtf, resolution.replicates])
    (value, *replicates), variance = npwe(mtfs, noise.nps_hu2_mm2(FREQUENCY_PER_MM), task, thickness_mm)
    return positive_measure(
        value, *noise.log_sd_errors(FREQUENCY_PER_MM, variance[0]), jackknifed(np.log(replicates))
    )
