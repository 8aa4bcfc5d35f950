"""Finding ruined slices, whether they stand alone or in a run, and saying what is wrong with each.

Anatomy and tube current change gradually along a series, but a fault starts and stops at once. So the series
is cut wherever its roughness jumps while its anatomy does not, and a part that lies off the level of the
majority is ruined. A running median would not do, because it follows any run longer than half its window.
The modules of a phantom also start at once, so each suspect is checked against the grain of its pixels.

The thresholds are empirical. They were chosen on the public scans, with and without runs of smeared, blurred,
noisy, blank and displaced slices, and are checked in tests/measures/test_ruined.py.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import cv2
import numpy as np

from reconiq.volume import FloatArray, Image, Mask

BLANK = "blank, between slices that show the patient"
SMEARED = "smeared in one direction"
BLURRED = "far smoother than its neighbours"
NOISY = "far noisier than its neighbours"
DISPLACED = "shifted against its neighbours"

_FEWEST_SLICES = 5
# A jump in the logarithm of the roughness is at least this large, and this many times the usual step.
_LEAST_JUMP, _JUMP_OVER_USUAL = 0.12, 6.0
# New anatomy changes the thumbnail as well as the roughness. At a jump, the logarithm of the thumbnail's own
# roughness changes by less than this share of the jump.
_COARSE_SHARE = 0.4
# The thumbnail also changes by less than this share of its signal, or than this many times the median change.
_MOST_CHANGE, _CHANGE_OVER_MEDIAN = 0.12, 2.5
_LEAST_GRAIN_CHANGE = 0.3  # The logarithm of the grain must confirm the jump by this much.
_SMEARED_LOG_RATIO = 1.0  # Smearing makes the log grains of the two directions differ by this much more.
_MASKED_LOG_GRAIN = 10  # Air is masked if the logarithm of its grain is this far below the patient's.
_SMEAR_RATIO = 1.6  # Smearing lowers one direction's grain this many times as much as the other's.
_BLANK_SHARE = 0.05  # A blank slice's thumbnail has less than this share of its neighbours' contrast.
# The thumbnail changes this many times as much into and out of a displaced run as at the usual step, and by at
# least this share. The slices on either side of the run differ by less than the last share of that change.
_SHIFT_OVER_MEDIAN, _LEAST_SHIFT, _ACROSS_SHARE = 3.0, 0.05, 0.75


def ruined_slices(thumbnails: Image, roughness: FloatArray, image: Callable[[int], Image]) -> dict[int, str]:
    """What is wrong with each ruined slice, keyed by its position in the series, with the worst first.

    `thumbnails` is (slice, row, column), with the air at about 0. `roughness` is (slice, 2), the total variation
    between rows and between columns. `image` gives the pixels at a position, and is called only for suspects.
    """
    blank = _blank(thumbnails)
    faults = dict.fromkeys(np.flatnonzero(blank).tolist(), BLANK)
    shown = np.flatnonzero(~blank & (roughness.min(axis=1) > 0))
    if len(shown) < _FEWEST_SLICES:
        return faults
    images = [thumbnails[position] for position in shown]
    changes = np.array([_difference(*pair) for pair in pairwise(images)])
    runs, unsmeared = [], []
    for places, sign, beside in _suspects(
        np.log(roughness[shown]), _log_coarseness(thumbnails)[shown], changes
    ):
        own, *others = (_log_grain(image(shown[place])) for place in (places[len(places) // 2], *beside))
        change, in_air = min((own - other for other in others), key=lambda each: (sign * each[0]).max())
        size = (sign * change).max()
        # A phantom's fine pattern is as grainy as noise, but noise reaches the air too, unless that is masked.
        is_pattern = sign > 0 and in_air.max() < size / 3 and own[1].max() > own[0].max() - _MASKED_LOG_GRAIN
        if sign > 0 and min(np.ptp(other[0]) for other in others) > np.ptp(own[0]) + _SMEARED_LOG_RATIO:
            unsmeared += places  # These are the sound slices of a series that is mostly smeared.
        elif size > _LEAST_GRAIN_CHANGE and not is_pattern:
            runs.append((size, places, _reason(change, sign)))
    if unsmeared:
        runs.append((0, sorted({*range(len(shown))} - {*unsmeared}), SMEARED))
    for _, places, reason in sorted(runs, key=lambda run: -run[0]):
        faults |= dict.fromkeys(shown[places].tolist(), reason)
    for place in _displaced(images, changes):
        faults.setdefault(int(shown[place]), DISPLACED)
    return faults


def _difference(first: Image, second: Image) -> float:
    """How much two thumbnails differ, as a share of the signal in the fainter one."""
    signal = min(cv2.norm(first, cv2.NORM_L1), cv2.norm(second, cv2.NORM_L1))
    return cv2.norm(first, second, cv2.NORM_L1) / (signal + 1e-30)


def _blank(thumbnails: Image) -> Mask:
    """Mark the runs of featureless slices that have the patient directly on both sides."""
    contrast = thumbnails.std(axis=(1, 2))
    usual = np.quantile(contrast, 0.9)
    blank = np.zeros(len(contrast), bool)
    for before, after in pairwise(np.flatnonzero(contrast > _BLANK_SHARE * usual).tolist()):
        # Air between two objects is reached gradually, so the slices beside it hold little.
        if after > before + 1 and min(contrast[before], contrast[after]) > 6 * _BLANK_SHARE * usual:
            blank[before + 1 : after] = True
    return blank


def _log_coarseness(thumbnails: Image) -> FloatArray:
    """The logarithm of each thumbnail's total variation, which follows the anatomy and not the noise."""
    return np.log(sum(np.abs(np.diff(thumbnails, axis=axis)).sum(axis=(1, 2)) for axis in (1, 2)) + 1e-30)


def _suspects(
    log_roughness: FloatArray, log_coarseness: FloatArray, changes: FloatArray
) -> Iterator[tuple[list[int], float, list[int]]]:
    """Yield each part of the series that the jumps have moved off the level of the majority.

    A part is given as its places, +1 if it is rougher or −1 if smoother, and the sound places beside it.
    """
    steps = np.diff(log_roughness, axis=0)
    sizes = np.abs(steps).max(axis=1)
    # A low quantile stands for the usual step, since a short series may have a jump at half of its steps.
    limit = max(_LEAST_JUMP, _JUMP_OVER_USUAL * np.quantile(sizes, 0.35))
    jumps = sizes > limit
    # Each step's change of anatomy is given as a multiple of what a fault alone may cause.
    anatomy = np.maximum(
        np.abs(np.diff(log_coarseness)) / (_COARSE_SHARE * sizes + 1e-30),
        changes / max(_MOST_CHANGE, _CHANGE_OVER_MEDIAN * float(np.median(changes))),
    )
    levels = np.r_[np.zeros((1, 2)), np.cumsum(steps * jumps[:, None], axis=0)]
    levels -= np.median(levels, axis=0)
    sound = np.flatnonzero(np.abs(levels).max(axis=1) <= limit)
    for start, stop in pairwise([0, *(np.flatnonzero(jumps) + 1).tolist(), len(levels)]):
        bounds = [anatomy[step] for step in (start - 1, stop - 1) if 0 <= step < len(steps)]
        if start in sound or not len(sound) or np.mean(bounds) > 1:
            continue
        axis = np.abs(levels[start]).argmax()
        sign = float(np.sign(levels[start, axis]))
        beside = [*sound[sound < start][-1:], *sound[sound >= stop][:1]]
        # A fault may start at once and fade gradually, and the slices after it must not be blamed. So each
        # slice's own roughness must also lie off that of the sound slices beside its part.
        apart = sign * (log_roughness[start:stop, axis, None] - log_roughness[beside, axis])
        if places := (start + np.flatnonzero(apart.min(axis=1) > limit / 2)).tolist():
            yield places, sign, beside


def _log_grain(image: Image) -> FloatArray:
    """The logarithm of the typical second difference, as (patient or air, down the columns or along the rows).

    The largest quarter of the differences is left out, so that the grain follows the noise and not the edges.
    """
    smooth = cv2.blur(image, (9, 9))
    inside = (smooth > smooth.mean())[1:-1, 1:-1]
    bends = np.abs([np.diff(image, 2, axis=0)[:, 1:-1], np.diff(image, 2, axis=1)[1:-1]])
    sizes = (np.sort(bends[:, part])[:, : part.sum() * 3 // 4] for part in (inside, ~inside))
    return np.log([each.sum(axis=1, dtype=float) / max(each.shape[1], 1) + 1e-30 for each in sizes])


def _reason(change: FloatArray, sign: float) -> str:
    if sign > 0:
        return NOISY
    return SMEARED if change.min() < _SMEAR_RATIO * change.max() else BLURRED


def _displaced(images: list[Image], changes: FloatArray) -> list[int]:
    """The places of the runs whose anatomy jumps away, and then jumps back to where it was."""
    jumps = np.flatnonzero(
        changes > max(_LEAST_SHIFT, _SHIFT_OVER_MEDIAN * float(np.median(changes)))
    ).tolist()
    places: list[int] = []
    for before, last in pairwise(jumps):
        returns = _difference(images[before], images[last + 1]) < _ACROSS_SHARE * min(changes[[before, last]])
        is_short = 2 * (last - before) < len(images)
        if returns and is_short and before not in places and _is_shifted(*images[before : before + 2]):
            places += range(before + 1, last + 1)
    return places


def _is_shifted(first: Image, second: Image) -> bool:
    """Whether two thumbnails become much more alike when one is moved onto the other."""
    shift = cv2.phaseCorrelate(*(cv2.GaussianBlur(each, (0, 0), 0.7) for each in (first, second)))[0]
    steps = np.rint(2 * np.array(shift)) / 2
    moved = cv2.warpAffine(first, np.c_[np.eye(2), steps], first.shape[::-1], borderMode=cv2.BORDER_WRAP)
    return _difference(np.asarray(moved, np.float32), second) < _ACROSS_SHARE * _difference(first, second)
