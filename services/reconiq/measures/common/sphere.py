"""The task's lesion, a sphere, as a slice through its centre shows it before any blur."""

import functools

import numpy as np

from reconiq.report import Task
from reconiq.volume import FloatArray

_SAMPLES = 256  # The lesion's diameter is divided into this many steps for its transform.


def sphere_in_slice(radius_mm: FloatArray, task: Task, thickness_mm: float) -> FloatArray:
    """The lesion's contrast at these distances from its centre, averaged over the slice."""
    chord_mm = np.sqrt(np.maximum(task.diameter_mm**2 - 4 * radius_mm**2, 0))
    return task.contrast_hu * np.minimum(chord_mm / thickness_mm, 1)


def sphere_spectrum(task: Task, thickness_mm: float, frequency_per_mm: FloatArray) -> FloatArray:
    """The lesion's Fourier transform at these radial frequencies, in its unit of contrast times mm².

    By the projection-slice theorem, it is the transform of the lesion's projection on one axis. The lesion is
    symmetric, so each of the two integrals is twice that over the positive half of its axis.
    """
    x_mm, projection = _projection(task, thickness_mm)
    distinct, places = np.unique(frequency_per_mm, return_inverse=True)
    return (4 * x_mm[0] * np.cos(2 * np.pi * distinct[:, None] * x_mm) @ projection)[places]


@functools.lru_cache(maxsize=32)
def _projection(task: Task, thickness_mm: float) -> tuple[FloatArray, FloatArray]:
    step_mm = task.diameter_mm / _SAMPLES
    x_mm = (np.arange(_SAMPLES // 2) + 0.5) * step_mm
    return x_mm, 2 * step_mm * sphere_in_slice(np.hypot(x_mm, x_mm[:, None]), task, thickness_mm).sum(axis=0)
