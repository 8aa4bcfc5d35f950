"""Scans that a method receives as k-space or projections, so that lesions must be put into those."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from reconiq.errors import InvalidInput
from reconiq.reading.given import SpacingLike

Array = NDArray[Any]

_PLANE = (-2, -1)
_SENSITIVITY_BLUR_PIXELS = 3.0  # Coils and phase vary more slowly than this, and noise more quickly.


@dataclass(frozen=True, eq=False)
class RawScan:
    """Measured data, with the two operators that tie it to images of (slice, row, column), in HU for CT.

    forward: gives the noiseless data of an image, as a projector does.
    conventional: the reconstruction that methods are compared with, such as filtered back-projection.
    spacing: that of the images, in mm as (slice, row, column).
    degrade: what is done to the data after lesions go in and before a method gets it, such as dropping views.
        It must do the same on every call.
    """

    data: Array = field(repr=False)
    forward: Callable[[Array], Array]
    conventional: Callable[[Array], Array]
    spacing: SpacingLike
    modality: str = "CT"
    degrade: Callable[[Array], Array] = np.asarray

    @classmethod
    def from_kspace(
        cls,
        kspace: Array,
        spacing: SpacingLike,
        *,
        mask: Array | None = None,
        crop: tuple[int, int] | None = None,
    ) -> Self:
        """Cartesian k-space of (slice, row, column) or (slice, coil, row, column), with its origin in the middle.

        The conventional image is the root sum of squares of the coils' images, and `crop` keeps so many of its
        middle rows and columns. Samples that are zero were not measured, and stay zero. A method gets the
        k-space times `mask`, and is still compared with the image of all of it.
        """
        data = np.asarray(kspace)
        if data.ndim not in (3, 4) or data.dtype.kind != "c" or not data.size or not np.isfinite(data).all():
            raise InvalidInput(
                "k-space must be finite complex numbers of (slice, row, column) or (slice, coil, row, column)"
            )
        by_coil = (len(data), -1, *data.shape[-2:])
        rows, columns = map(_middle, data.shape[-2:], crop or data.shape[-2:])
        kept = np.s_[..., rows, columns]
        sampled = _checked_mask(mask, data.shape)
        measured = (data != 0).reshape(by_coil).any(axis=1, keepdims=True)
        smooth = ndimage.gaussian_filter(
            _centred(fft.ifft2, data.reshape(by_coil)), _SENSITIVITY_BLUR_PIXELS, axes=_PLANE
        )
        sensitivities = smooth / np.maximum(np.linalg.norm(smooth, axis=1, keepdims=True), 1e-30)

        def forward(images: Array) -> Array:
            coils = np.zeros_like(sensitivities)
            coils[kept] = sensitivities[kept] * images[:, None]
            return (measured * _centred(fft.fft2, coils)).reshape(data.shape)

        def conventional(samples: Array) -> Array:
            return np.linalg.norm(_centred(fft.ifft2, samples.reshape(by_coil))[kept], axis=1)

        return cls(data, forward, conventional, spacing, "MR", lambda samples: samples * sampled)


def _centred(transform: Callable[..., Array], values: Array) -> Array:
    return np.asarray(fft.fftshift(transform(fft.ifftshift(values, _PLANE), norm="ortho"), _PLANE))


def _middle(side: int, kept: int) -> slice:
    if not 0 < kept <= side:
        raise InvalidInput(f"a side of {side} pixels cannot be cropped to {kept}")
    return slice((side - kept) // 2, (side - kept) // 2 + kept)


def _checked_mask(mask: Array | None, shape: tuple[int, ...]) -> Array:
    sampled = np.asarray(True if mask is None else mask, bool)
    try:
        return np.broadcast_to(sampled, shape)
    except ValueError:
        raise InvalidInput(f"a mask of shape {sampled.shape} does not fit k-space of {shape}") from None
