"""What the pixels say of how two CT series are related, whatever their headers claim."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from reconiq.errors import DamagedSlice
from reconiq.volume import Image, Volume

_SKETCH_PIXELS, _SKETCH_PIXEL_MM = 128, 4.0
_PROBES, _CANDIDATES = 5, 48


class SharedNoise(NamedTuple):
    """The fine detail of flat tissue in B against that in A.

    slope: of the noisier on the quieter. It is 1 where noise was added, and more where it was filtered out.
    """

    correlation: float
    slope: float
    b_over_a: float


def anatomy_match(a: Volume, b: Volume) -> float:
    """How well slices from all through each series are found in the other, after moving and turning them.

    It is the median correlation of their coarse structure, the lower of the two ways round.
    """
    ours, theirs = _sketches(a), _sketches(b)
    return min(_found(ours, theirs), _found(theirs, ours)) if len(ours) and len(theirs) else 0.0


def shared_noise(a: Volume, b: Volume) -> SharedNoise | None:
    """None unless the series have slices on one grid, as a scan and a processed copy of it do."""
    if (a.rows, a.columns) != (b.rows, b.columns):
        return None
    samples = []
    pairs = _same_slices(a, b)
    for pick in _spread(len(pairs), _PROBES):
        ours, theirs = _sound(a, pairs[pick][0]), _sound(b, pairs[pick][1])
        if ours is None or theirs is None:
            continue
        smooth = [cv2.GaussianBlur(image, (0, 0), 2) for image in (ours, theirs)]
        span = cv2.morphologyEx(smooth[0], cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8))
        tissue = np.abs(smooth[0]) < 150
        if tissue.any():
            flat = tissue & (span <= np.percentile(span[tissue], 40))
            samples.append(np.array([(ours - smooth[0])[flat], (theirs - smooth[1])[flat]]))
    if not samples:
        return None
    detail = np.hstack(samples).astype(float)
    (power_a, product), (_, power_b) = detail @ detail.T
    if min(power_a, power_b) == 0:
        return None
    return SharedNoise(
        product / math.sqrt(power_a * power_b), product / min(power_a, power_b), math.sqrt(power_b / power_a)
    )


def _same_slices(a: Volume, b: Volume) -> list[tuple[int, int]]:
    places = {round(z_mm, 1): index for index, z_mm in enumerate(b.positions_mm or ())}
    ours = [round(z_mm, 1) for z_mm in a.positions_mm or ()]
    pairs = [(index, places[z_mm]) for index, z_mm in enumerate(ours) if z_mm in places]
    return pairs or [(index, index) for index in range(len(a)) if len(a) == len(b)]


def _spread(length: int, count: int) -> list[int]:
    return sorted({int((step + 0.5) * length / count) for step in range(count)}) if length else []


def _sound(volume: Volume, index: int) -> Image | None:
    try:
        return volume.image(index)
    except DamagedSlice:
        return None  # the report already warns of it


def _sketches(volume: Volume) -> Image:
    """Band-passed thumbnails of unit length, each centred on the body."""
    if volume.spacing is None:
        return np.empty(0, np.float32)
    scale = np.array([volume.spacing.column_mm, volume.spacing.row_mm]) / _SKETCH_PIXEL_MM
    sketches = []
    for index in _spread(len(volume), _CANDIDATES):
        image = _sound(volume, index)
        if image is None:
            continue
        density = image.clip(-1000, 400) + 1000
        small = cv2.resize(density, None, fx=scale[0], fy=scale[1], interpolation=cv2.INTER_AREA)
        moments = cv2.moments(np.maximum(small - 500, 0))
        if moments["m00"] > 0:
            shift = _SKETCH_PIXELS / 2 - np.array([moments["m10"], moments["m01"]]) / moments["m00"]
            small = cv2.warpAffine(small, np.c_[np.eye(2), shift], (_SKETCH_PIXELS, _SKETCH_PIXELS))
            band = cv2.GaussianBlur(small, (0, 0), 1) - cv2.GaussianBlur(small, (0, 0), 3)
            sketches.append(band / np.linalg.norm(band))
    return np.array(sketches, np.float32)


def _found(probes: Image, candidates: Image) -> float:
    middle = (_SKETCH_PIXELS / 2, _SKETCH_PIXELS / 2)
    matches, ends = [], []
    for probe in probes[_spread(len(probes), _PROBES)]:
        likeness = np.tensordot(candidates, probe)
        ends.append(likeness.argmax() / max(len(candidates) - 1, 1) if np.ptp(likeness) > 0.01 else 0.5)
        nearest = candidates[likeness.argmax()]
        room = np.pad(nearest, 3)
        best = 0.0
        for turn_deg in range(-6, 7, 2):
            turned = cv2.warpAffine(probe, cv2.getRotationMatrix2D(middle, turn_deg, 1), probe.shape)
            best = max(best, float(cv2.matchTemplate(room, turned, cv2.TM_CCORR_NORMED).max()))
        matches.append(best)
    # Neighbouring stretches of one patient look alike too, but then nearly every match is the same end slice.
    beyond_an_end = len(ends) > 1 and max(ends.count(0), ends.count(1)) >= 0.8 * len(ends)
    return 0.0 if beyond_an_end else float(np.median(matches))
