"""Finding the speckle that fills the air around the patient in a ratio image, such as MP2RAGE's.

Such speckle is as bright as tissue, so no threshold on the signal removes it. It is told from tissue by changing
from one pixel to the next, and from thermal noise by being far stronger outside the patient than inside.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from reconiq.volume import Image

_BEND = np.array([1, -2, 1], np.float32) / np.sqrt(np.float32(6))  # has unit gain for white noise
# Roughness is the mean size of the finest detail. Over the mean signal it is about 0.4 in pure noise, and it falls
# to this limit in tissue with a signal-to-noise ratio of 5.
_LEAST_ROUGHNESS = 0.16
_TIMES_THE_TISSUE = 3.0  # Speckle is at least so many times as rough as the patient.
_LEAST_SHARE = 0.02  # A smaller share of the image is neither a background nor a patient.
_EVEN = 0.1  # Speckle without a patient varies by less than this share of its mean, on a grid of 12 by 12.


def speckle_outside(image: Image, step: int = 1) -> NDArray[np.bool_] | None:
    """A (row, column) mask of the speckle around the patient, or None if the image has none.

    Only every `step`th row and column is looked at, so that interpolation does not make the speckle look smooth.
    """
    sampled = np.ascontiguousarray(image[::step, ::step])
    detail = np.abs(cv2.sepFilter2D(sampled, -1, _BEND, _BEND))
    roughness, signal = _local_mean(detail), _local_mean(np.abs(sampled))
    rough = roughness > _LEAST_ROUGHNESS * signal
    # Ordinary air is rough too, but dark. Most images have nothing that is both rough and bright.
    if np.mean(rough & (signal > 0.25 * signal.mean())) < _LEAST_SHARE:
        return None
    speckle = _reaching_the_edge(rough, empty=signal == 0)
    if speckle.mean() < _LEAST_SHARE:
        return None
    patient = ~speckle & (signal > 0.25 * signal.mean())
    if patient.mean() < _LEAST_SHARE:
        coarse = cv2.resize(signal, (12, 12), interpolation=cv2.INTER_AREA)
        return np.ones(image.shape, bool) if coarse.std() < _EVEN * coarse.mean() else None
    if np.median(roughness[speckle]) < _TIMES_THE_TISSUE * np.median(roughness[patient]):
        return None
    return cv2.resize(speckle.astype(np.uint8), image.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0


def _local_mean(values: Image) -> Image:
    """Means over 6 × 6 pixels, on a grid of half the size."""
    even = values[: values.shape[0] // 2 * 2, : values.shape[1] // 2 * 2]
    halved = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.blur(halved, (3, 3)), np.float32)


def _reaching_the_edge(rough: NDArray[np.bool_], empty: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The broad rough regions that reach the image's edge, directly or across an empty border.

    Narrow ones are left out, since they are the skull or a zipper.
    """
    outside = cv2.morphologyEx((rough | empty).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    outside = cv2.morphologyEx(outside, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    framed = np.pad(outside, 1, constant_values=1)
    cv2.floodFill(framed, None, (0, 0), (2,))
    return np.asarray((framed[1:-1, 1:-1] == 2) & ~empty)
