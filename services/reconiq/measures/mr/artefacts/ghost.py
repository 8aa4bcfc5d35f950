"""The ghost artefact: a faint copy of the object, shifted along a row or a column and wrapped round.

Uneven noise, dim tissue and saturation bands brighten the background too, but they do not repeat the object's
edges. So the image's gradient is regressed on its own shifted copy, at every shift along both axes. Each pixel is
weighted by how quiet its surroundings are, which lets the air decide where there is any. The slope is the
ghost's strength. The thresholds are empirical.
"""

from typing import NamedTuple

import cv2
import numpy as np

from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.phantom.outline import outline_of
from reconiq.report import Sighting
from reconiq.volume import FloatArray, Image

_SIDE = (
    120  # Slices are resampled to this many pixels a side, so that a half, third or quarter of it is whole.
)
_LEAST_SHIFT = _SIDE // 10  # Over shorter shifts, anatomy resembles itself.
_QUIETEST = 0.005  # No gradient counts as quieter than this share of the signal, so that a mask cannot rule.
_FAINTEST, _STRONGEST = 0.02, 0.6  # A fainter ghost does no harm, and a stronger copy is a second object.
# A shift must stand out from the others by so many robust SDs. Half the field is where ghosts most often fall.
_LEAST_SDS, _LEAST_SDS_AT_HALF = 9.0, 5.0
# Cut off at this share of the signal, a slice shows only its shape. Twins' shapes correlate by more than this.
_SHAPE_LEVEL, _TWIN_CORRELATION = 0.4, 0.45
_TILE_CORRELATION = 0.7  # The shapes of a montage's tiles correlate by more than this.
_TILES_ACROSS = (2, 3, 4, 5, 6, 8)
_NEIGHBOURS = 3  # A true copy matches at one shift, and no longer at this many pixels to either side.


class Copy(NamedTuple):
    """A ghost: its axis, its shift on the small grid, its share of the object's signal, and its clearest slice."""

    axis: int
    shift: int
    strength: float
    clearest: int

    def pixels(self, image: Image) -> int:
        """The shift in the pixels of a slice."""
        return round(self.shift / _SIDE * int(image.shape[self.axis]))

    def removed_from(self, image: Image) -> Image:
        """A slice in the standard pose as it would roughly be without this ghost."""
        return image - np.float32(self.strength) * np.roll(image, self.pixels(image), self.axis)


def ghost(scan: MrScan) -> Sighting | None:
    """The slices that show a ghost, with its outline in the clearest."""
    if (copy := ghost_copy(scan)) is None:
        return None
    least = max(_FAINTEST, copy.strength / 2) / 2
    slices = [index for index in sorted(scan.survey.occupied) if _strength_in(scan, index, copy) > least]
    section = scan.slice_at(copy.clearest)
    offset = copy.pixels(section.image) // section.cell
    outline = outline_of(section.tissue)
    shifted = np.roll(outline.inside if outline else section.tissue, offset, copy.axis)
    marks = []
    for border in cv2.findContours(shifted.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        corners = section.centres(cv2.approxPolyDP(border, 0.8, closed=True)[:, 0, ::-1].astype(np.float64))
        marks += Sighting.outlined([], scan.sites(copy.clearest, corners)).marks
    return Sighting(sorted({*slices, copy.clearest}), marks)


@once_per_scan
def ghost_copy(scan: MrScan) -> Copy | None:
    """The clearest ghost in the sampled slices, or in one that differs from its neighbours, if there is any."""
    sampled = [each.index for each in scan.slices]
    odd = [index for index in scan.survey.outliers if index not in sampled and index in scan.survey.occupied]
    indices = sampled + odd
    images = np.stack([_resampled(scan, index) for index in indices])
    shifts = np.arange(_SIDE)
    far = np.minimum(shifts, _SIDE - shifts) >= _LEAST_SHIFT
    needed_sds = np.where(shifts == _SIDE // 2, _LEAST_SDS_AT_HALF, _LEAST_SDS)
    best, best_margin = None, 1.0
    for axis in (0, 1):
        products, energies = _regression_sums(images, axis)
        # A ghost may be in every slice or in one, so the last row pools the sample, and the others stand alone.
        products, energies = (
            np.vstack([each, each[: len(sampled)].sum(axis=0)]) for each in (products, energies)
        )
        strengths, scores = products / energies, products / np.sqrt(energies)
        beside = np.maximum(np.roll(scores, _NEIGHBOURS, axis=1), np.roll(scores, -_NEIGHBOURS, axis=1))
        peaks = scores - np.maximum(beside, 0)
        sds = peaks / np.maximum(1, 1.48 * np.median(np.abs(scores[:, far]), axis=1, keepdims=True))
        margins = sds / needed_sds * (far & (strengths >= _FAINTEST) & (strengths <= _STRONGEST))
        margins[:-1] /= 1.5  # A single slice needs more, because there are several of them to try.
        row, shift = map(int, np.unravel_index(margins.argmax(), margins.shape))
        clearest = int(peaks[:-1, shift].argmax())
        copy = Copy(axis, shift, float(strengths[row, shift]), indices[clearest])
        image = images[clearest]
        if margins[row, shift] > best_margin and not (_is_twin(image, copy) or _is_montage(image, axis)):
            best, best_margin = copy, margins[row, shift]
    return best


def _is_twin(image: Image, copy: Copy) -> bool:
    """Whether the match is a second object, such as the other bottle of a pair or the other leg.

    The shift then lays tissue on tissue and air on air, whereas a ghost falls wherever it may.
    """
    return _correlation(np.minimum(image, _SHAPE_LEVEL), copy.axis, copy.shift) > _TWIN_CORRELATION


def _is_montage(image: Image, axis: int) -> bool:
    """Whether the image is a grid of slices, in which a tile would pass for its neighbour's ghost along `axis`.

    A ghost repeats the object along one axis only, so the grid is known by its period along the other. Along `axis`,
    tissue must fall on tissue too, which it does not for two legs with air above and below them.
    """
    shape = np.minimum(image, _SHAPE_LEVEL)
    return any(
        _correlation(shape, 1 - axis, period) > _TILE_CORRELATION
        and _correlation(shape, 1 - axis, period // 2) < _TWIN_CORRELATION
        and _correlation(image, axis, period) > 0
        for period in (_SIDE // tiles for tiles in _TILES_ACROSS)
    )


def _correlation(image: Image, axis: int, shift: int) -> float:
    """How well an image's lines along an axis match their shifted copies, from −1 to 1."""
    lines = image - image.mean(axis=axis, keepdims=True)
    return float(np.vdot(lines, np.roll(lines, shift, axis)) / max(np.vdot(lines, lines), 1e-9))


def _resampled(scan: MrScan, index: int) -> Image:
    """A whole slice in the standard pose, on the small grid and in units of the series' signal."""
    small = cv2.resize(
        scan.survey.upright(scan.survey.image(index)), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA
    )
    return np.asarray(small / np.float32(max(each.signal for each in scan.slices)))


def _weighted_gradients(images: Image, axis: int) -> tuple[Image, Image]:
    """The gradients of (slice, row, column) images along `axis`, which is put last, and the weight of each."""
    lines = np.ascontiguousarray(images if axis else images.swapaxes(1, 2))
    gradients = np.roll(lines, -1, axis=2) - lines
    energy = cv2.blur(np.square(gradients).reshape(-1, _SIDE), (5, 5)).reshape(gradients.shape)
    return gradients, 1 / (np.abs(energy) + np.float32(_QUIETEST**2))


def _regression_sums(images: Image, axis: int) -> tuple[FloatArray, FloatArray]:
    """The (slice, shift) weighted sums of gradient × shifted gradient, and of the shifted gradient's square."""
    gradients, weights = _weighted_gradients(images, axis)

    def correlation(here: Image, source: Image) -> FloatArray:
        return np.asarray(
            np.fft.irfft((np.fft.rfft(here) * np.fft.rfft(source).conj()).sum(axis=1), _SIDE), np.float64
        )

    return correlation(weights * gradients, gradients), np.maximum(correlation(weights, gradients**2), 1e-9)


def _strength_in(scan: MrScan, index: int, copy: Copy) -> float:
    """The slope of the regression in one slice, at a known shift."""
    gradients, weights = _weighted_gradients(_resampled(scan, index)[None], copy.axis)
    source = np.roll(gradients, copy.shift, axis=2)
    weighted = weights * source
    return float(np.vdot(weighted, gradients) / max(np.vdot(weighted, source), 1e-9))
