"""Finding motion from the bands that it leaves in a slice's spectrum.

Lines of k-space that were taken with the patient in different places disagree in phase. Taking the magnitude of the
image mixes each line with its mirror image, so the disagreement turns into weak and strong lines, which run along
the readout. The spectrum of anatomy is speckle without such bands. No background is needed.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reconiq.measures.common.frequencies import half_spectrum
from reconiq.measures.mr.artefacts.every_slice import is_patterned
from reconiq.measures.mr.scan import MrScan
from reconiq.report import Anatomy, Sighting
from reconiq.volume import FloatArray, Image

_LOWEST, _HIGHEST = 0.03, 0.33  # The part of the spectrum that is used, in cycles per pixel.
_FINEST_MM = 0.65  # Finer pixels are mostly interpolated, so that part is then narrowed in proportion.
_FEWEST_LINES = 28  # It must be this many lines wide, which takes a matrix of 96.
_PIECES = 7  # Each half of a line is cut into this many pieces, since a large shift makes a band come and go.
_TREND_LINES = 15  # A running median of this length removes the spectrum's fall, and the edge of any filter.
# Neighbouring pieces must correlate this well in three slices with this many lines. With less to go on, the limit
# is raised. Their covariance, in squared natural logarithms, must also be large enough for the eye to see.
_LEAST_CORRELATION, _USUAL_LINES, _LEAST_COVARIANCE = 0.17, 77, 0.002
_CLIFF, _CLIFF_LINES = (
    0.9,
    4,
)  # The log spectrum falls this far in so many lines, for good, where zero-filling starts.
_FIRST_SLICES, _MOST_SLICES = 3, 48


def motion(scan: MrScan) -> Sighting | None:
    """Search three slices. If most of them are banded in one direction, search the others too."""
    if (
        scan.anatomy is Anatomy.PHANTOM
    ):  # A phantom lies still, and its regular structures make bands of their own.
        return None
    highest = [_HIGHEST * min(1, each / _FINEST_MM) for each in scan.pixel_mm]
    survey, first = scan.survey, [each.index for each in scan.slices]
    first = survey.sample(_FIRST_SLICES, first)
    shape = np.array(scan.slice_at(first[0]).image.shape)
    rows, columns = (
        np.arange(round(_LOWEST * side), round(top * side)) for side, top in zip(shape, highest, strict=True)
    )
    # A zipper or stripes would make bands of their own.
    if min(len(rows), len(columns)) < _FEWEST_LINES or is_patterned(scan, first):
        return None

    def banding(index: int) -> FloatArray:
        return _banding(survey.upright(survey.image(index)), rows, columns)

    scarcity = max(1, _USUAL_LINES**2 / (len(rows) * len(columns))) * _FIRST_SLICES / len(first)
    least = _LEAST_CORRELATION * scarcity**0.25
    found = {index: banding(index) for index in first}
    usual = np.median(list(found.values()), axis=0)
    axis = int(usual.argmax())
    if usual[axis] <= least:
        return None
    found |= {index: banding(index) for index in survey.sample(_MOST_SLICES) if index not in found}
    clearest = max(first, key=lambda index: found[index][axis])
    slices = sorted(index for index, each in found.items() if each[axis] > least)
    return Sighting(slices, scan.sites(clearest, _arrow(shape, axis)))


def _banding(image: Image, rows: np.ndarray, columns: np.ndarray) -> FloatArray:
    """How strongly this part of the spectrum is banded, if the phase is encoded down the image, and if across it."""
    spectrum = half_spectrum(image)
    quadrants = np.abs(spectrum[np.array([rows, -rows]), columns[0] : columns[-1] + 1])
    logs = np.log(quadrants + np.float32(1e-7 * abs(spectrum[0, 0]) + 1e-30))
    logs = logs[:, : _acquired(logs.mean(axis=(0, 2))), : _acquired(logs.mean(axis=(0, 1)))]
    if min(logs.shape[1:]) < _FEWEST_LINES:
        return np.zeros(2)
    return np.array([_correlation(logs), _correlation(logs.swapaxes(1, 2))])


def _acquired(profile: Image) -> int:
    """How many lines of a log spectrum come before any cliff, beyond which k-space was filled with zeros."""
    beyond = np.maximum.accumulate(profile[::-1])[::-1]
    falls = profile[:-_CLIFF_LINES] - beyond[_CLIFF_LINES:]
    return int(falls.argmax()) if falls.max() > _CLIFF else len(profile)


def _correlation(logs: Image) -> float:
    """How well neighbouring pieces of a line agree, in a (quadrant, line, sample) log spectrum. It is 0 if faint."""
    width = logs.shape[2] // _PIECES
    # The last sample of each piece is left out, because the speckle correlates from one sample to the next.
    pieces = logs[..., : width * _PIECES].reshape(2, -1, _PIECES, width)[..., :-1].mean(axis=3)
    # This smoothing removes the alternation of odd and even lines, which is a ghost and not motion.
    pieces = (pieces[:, :-2] + 2 * pieces[:, 1:-1] + pieces[:, 2:]) / 4
    # A median of noisy pieces is biased beside a step, such as the edge of zero-filling, so steps are removed first.
    pieces -= _trend(pieces.mean(axis=(0, 2), keepdims=True))
    bands = pieces - _trend(pieces)
    bands -= bands.mean(axis=1, keepdims=True)
    whole = np.concatenate([bands[0, :, ::-1], bands[1]], axis=1)
    # Medians are taken along the lines, so that a bright spot, as from ringing, does not count.
    covariance = float(np.median((whole[:, 1:] * whole[:, :-1]).mean(axis=0)))
    return covariance / float(np.median((whole**2).mean(axis=0))) if covariance > _LEAST_COVARIANCE else 0.0


def _arrow(shape: np.ndarray, axis: int) -> FloatArray:
    """The ends of the five lines of a double arrow along an axis, near the side of the image."""
    barbs = [
        [(tip, 0.06), (tip + back, side)]
        for tip, back in ((0.3, 0.04), (0.7, -0.04))
        for side in (0.04, 0.08)
    ]
    ends = np.reshape([[(0.3, 0.06), (0.7, 0.06)], *barbs], (-1, 2))
    return np.asarray((ends[:, ::-1] if axis else ends) * shape)


def _trend(pieces: FloatArray) -> FloatArray:
    """The running median of (quadrant, line, piece) values, along the lines."""
    half = _TREND_LINES // 2
    windows = sliding_window_view(
        np.pad(pieces, ((0, 0), (half, half), (0, 0)), "edge"), _TREND_LINES, axis=1
    )
    return np.sort(windows, axis=-1)[..., half]
