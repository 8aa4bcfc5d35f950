"""Whether two reconstructions show the same slice, even if one of them is badly aliased.

Outlines settle it for kernels and denoisers. Undersampling ruins an outline, but it leaves the lines of k-space that
were sampled as they were, and no other slice has the same phases along a whole line.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from reconiq.perception.outlines import slice_outline
from reconiq.volume import Image

# The correlation of outlines that makes two reconstructions the same slice. It was set on real pairs: two CT
# kernels and twelve denoisers give over 0.98, and chest slices that are two apart give under 0.95.
_SAME_OUTLINE = 0.97
_NAMED_OUTLINE = 0.8  # enough where the user has named both files alike; other patients give up to 0.7
# The agreement of phases is the mean cosine of their differences. These limits were set on real brains, spines and
# chests with simulated undersampling; docs/methods/same-anatomy.md has the figures.
_SAME_PLACE = 0.18  # over all fine detail; slices a few mm away also pass
_SAME_SLICE = 0.55  # which a slice two away does not give
_SAME_COARSE = 0.6  # over coarse shapes, since two patients on one couch share its fine detail
_BETTER = 0.15  # the share by which another slice must agree better to be the true match
_CHANCE = 0.01  # the SD of the agreement of unrelated slices
_SAME_LINES = 0.7  # over the few lines that agree best
_STANDING_OUT = 0.3  # by which those lines exceed the median line
_LINES = 3
_FAINT = 0.3  # of the RMS amplitude
# A shift also leaves some lines as they were, but it turns as many others over.
_TURNED_OVER = -0.5
_AIR_HU = -1000  # padding lies below this, and would draw an outline of its own
_PIXELS = 128
_COARSEST = 8  # cycles across the image; below this, all patients share the shape of a body


def alike_groups(images: Sequence[Image], *, in_stacks: bool, named_alike: bool = False) -> list[int]:
    """A label for each (row, column) image, which it shares with those of the same slice.

    Likeness is passed on, since two methods that each resemble a third may share no line of k-space. Images that
    are `in_stacks` need less in common, because `fits_better` can then rule out a nearby slice, and so do
    those from files that are `named_alike`.
    """
    outlines = np.array([slice_outline(np.maximum(image, _AIR_HU)).ravel() for image in images])
    phases = np.array([_phases(image) for image in images])
    linked = outlines @ outlines.T >= (_NAMED_OUTLINE if named_alike else _SAME_OUTLINE)
    least_detail = _SAME_PLACE if in_stacks or named_alike else _SAME_SLICE
    for index in range(1, len(images)):
        agreement = _agreement(phases[:index], phases[index])
        similar = linked[index, :index] | (_detail(agreement) >= least_detail)
        linked[index, :index] = (similar & (_coarse(agreement) >= _SAME_COARSE)) | _share_lines(agreement)
    return [int(label) for label in connected_components(np.tril(linked), directed=False)[1]]


def fits_better(image: Image, twin: Image, neighbours: Sequence[Image]) -> bool:
    """Whether a slice next to `twin` is the better match for `image`, as when one stack is offset."""
    own, *others = _detail(
        _agreement(np.array([_phases(each) for each in (twin, *neighbours)]), _phases(image))
    )
    return any(other > max(own * (1 + _BETTER) + _CHANCE, _SAME_PLACE) for other in others)


def _phases(image: Image) -> NDArray[np.complex64]:
    """Phasors as (sign of the row frequency, row frequency, column frequency), from 1 cycle upward."""
    spectrum = np.fft.rfft2(
        cv2.resize(np.maximum(image, _AIR_HU), (_PIXELS, _PIXELS), interpolation=cv2.INTER_AREA)
    )
    half = _PIXELS // 2
    both = np.stack([spectrum[1:half, 1:half], spectrum[:half:-1, 1:half]])
    # A line that was not sampled holds only faint echoes of the image's edges, which patients share. So a phasor
    # shrinks if it is far weaker than others at its distance from the centre.
    size = np.abs(both)
    rings = np.hypot(*np.ogrid[1:half, 1:half]).astype(int)
    power = np.bincount(rings.ravel(), np.mean(size**2, axis=0).ravel()) / np.maximum(
        np.bincount(rings.ravel()), 1
    )
    least = _FAINT * np.sqrt(power)[rings] + 1e-6 * np.abs(spectrum).max() + 1e-30
    return np.asarray(both / np.maximum(size, least), np.complex64)


def _agreement(several: NDArray[np.complex64], one: NDArray[np.complex64]) -> NDArray[np.float32]:
    """The cosines of the differences in phase, as (image, row frequency, column frequency)."""
    return np.asarray((several * one.conj()).real.mean(axis=1))


def _coarse(agreement: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(agreement[:, :_COARSEST, :_COARSEST].mean(axis=(1, 2)))


def _detail(agreement: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(agreement[:, _COARSEST:, _COARSEST:].mean(axis=(1, 2)))


def _share_lines(agreement: NDArray[np.float32]) -> NDArray[np.bool_]:
    shared = np.zeros(len(agreement), bool)
    for along in (1, 2):
        lines = np.sort(agreement.mean(axis=along)[:, _COARSEST - 1 :])
        least = np.maximum(_SAME_LINES, np.median(lines, axis=1) + _STANDING_OUT)
        shared |= (lines[:, -_LINES:].mean(axis=1) >= least) & (lines[:, 0] > _TURNED_OVER)
    return shared
