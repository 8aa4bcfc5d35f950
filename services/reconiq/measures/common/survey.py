"""One quick pass over every slice of a series, so that the costly measures need to look at only a few.

The survey finds the slices that are damaged or ruined, that show the patient, or that differ from their neighbours, and
chooses the standard pose. Its thresholds are empirical. They are checked on synthetic series in which one slice
is made noisy, blurred or blank (tests/measures/test_survey.py).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reconiq.cores import map_slices, usable_cores
from reconiq.errors import DamagedSlice
from reconiq.measures.common.pose import Pose
from reconiq.measures.common.ruined import ruined_slices
from reconiq.volume import FloatArray, Image, Volume

_THUMBNAIL_PIXELS = 32
_SAMPLED_PIXELS = 2**15  # So many pixels are sampled from a series, or from each 64 slices of a longer one.
_SLICES_PER_JOB = 10  # Jobs are small, so that a core which comes free is soon put to use.
_MOST_CACHED_PIXELS = 2**24  # A volume up to this size, which is 64 slices of 512 × 512, stays decoded.
_MOST_KEPT_PIXELS = 2**25  # Of a larger volume, the slices that are asked for stay decoded, up to this size.
# Measures hold their whole sample in memory, so they get fewer slices of a matrix beyond any clinical scanner's.
_HUGE_SLICE_PIXELS, _MOST_HUGE_SLICES = 2048**2, 8
_LARGEST_VALUE = 1e15  # The square of a pixel value must still fit in float32.

# Without a fixed scale, the patient is whatever exceeds this share of the brightest thumbnail pixel.
_BRIGHT_SHARE = 0.15
# A slice shows the patient if the patient's area in it is at least this share of the series' ninth decile.
_LEAST_AREA_SHARE = 0.3

_OUTLIER_SDS = 5.0  # An outlier is this many robust standard deviations from the trend of its neighbours.
_MOST_OUTLIERS = 3
_FEWEST_SLICES_FOR_TREND = 5
_TREND_SLICES = 7  # The trend is a running median over this many slices.
_SD_PER_MEDIAN_DEVIATION = 1.5  # For a Gaussian, the SD is 1.48 times the median absolute deviation.
# These are added to the SDs of the two log roughnesses and of the log difference from the neighbours, so that
# a trifling change does not stand out in a very uniform series.
_LEAST_LOG_SDS = (0.01, 0.01, 0.1)


@dataclass(frozen=True)
class Background:
    """The levels that tell the patient from the air, for pixel values on a fixed scale such as HU.

    floor: lower values are raised to this, so that padding looks like air.
    tissue_above: a value above this belongs to the patient.
    off_scale: given a (slice, pixel) sample, says what is wrong with each slice that is not on the scale.
    """

    floor: float
    tissue_above: float
    off_scale: Callable[[Image], dict[int, str]]


@dataclass(frozen=True)
class Survey:
    """The result of screening every slice of a volume. Slices are named by their index in the volume.

    indices: the readable slices, in an order that does not depend on which way the stack was stored.
    occupied: those of them that show the patient and are not ruined, in the same order.
    outliers: the slices that differ most from their neighbours, with the most extreme first.
    ruined: what is wrong with each slice that is clearly ruined, with the worst first.
    samples: (slice, pixel), a sparse grid of the unaltered pixels of each of `indices`.
    pose: the flips and transposition that `upright` applies.
    warnings: what the report should say about slices that were left out.
    """

    volume: Volume
    indices: list[int]
    occupied: list[int]
    outliers: list[int]
    ruined: dict[int, str]
    samples: Image = field(repr=False)
    pose: Pose
    warnings: list[str]
    _images: dict[int, Image] = field(repr=False)

    def sample(self, count: int, among: list[int] | None = None) -> list[int]:
        """Pick up to `count` indices, spread evenly through `among` or else through the occupied slices."""
        among = among or self.occupied
        if self.volume.rows * self.volume.columns > _HUGE_SLICE_PIXELS:
            count = min(count, _MOST_HUGE_SLICES)
        picks = (2 * np.arange(count) + 1) * len(among) // (2 * count)
        return [among[pick] for pick in dict.fromkeys(picks.tolist())]

    def image(self, index: int) -> Image:
        """A (row, column) slice as it was stored. The first few are kept, to save decoding them again."""
        if (image := self._images.get(index)) is None:
            image = self.volume.image(index)
            if (len(self._images) + 1) * image.size <= _MOST_KEPT_PIXELS:
                self._images[index] = image
        return image

    def upright_pixels(self, index: int, pixels: NDArray[np.int32]) -> Image:
        """Some pixels of a slice, by their flat indices in the standard pose. The slice is not posed or kept."""
        stored = self._images[index] if index in self._images else np.asarray(self.volume.slices[index])
        return self.pose.view(stored).flat[pixels.clip(0, stored.size - 1)].astype(np.float32)

    def upright(self, image: Image) -> Image:
        """Bring a stored slice to the standard pose, which is one of the eight flips and transpositions."""
        return self.pose.image(image)


def take_survey(volume: Volume, background: Background | None = None) -> Survey:
    """Decode and screen every slice. Damaged ones are left out, with a warning.

    Without a `background` the values have no fixed scale, and the patient is whatever is bright. If most
    slices are damaged, this raises `DamagedSlice`, because the rest cannot stand for the series.
    """
    thumbnails, roughness, samples, images, faults = _screen(volume, background)
    decoded = np.setdiff1d(np.arange(len(volume)), list(faults))
    if background and len(decoded):
        faults |= {int(decoded[row]): fault for row, fault in background.off_scale(samples[decoded]).items()}
    warnings = _damage_warnings(faults, volume)
    readable = np.setdiff1d(np.arange(len(volume)), list(faults))
    signal = thumbnails[readable]
    signal -= background.floor if background else min(signal.min(), 0)
    if _is_reversed(signal, roughness[readable]):
        readable, signal = readable[::-1], signal[::-1]
    threshold = background.tissue_above - background.floor if background else _BRIGHT_SHARE * signal.max()
    area = (signal > threshold).sum(axis=(1, 2))
    found = ruined_slices(
        signal, roughness[readable], lambda place: _floored(volume, readable[place], background)
    )
    ruined = {int(readable[place]): reason for place, reason in found.items()}
    showing = readable[area >= _LEAST_AREA_SHARE * np.quantile(area, 0.9)].tolist()
    if ruined:
        first = next(iter(ruined))
        warnings.append(
            f"{len(ruined)} of {len(readable)} slices are ruined, and count only towards perceptual quality; "
            f"{volume.label(first).name} is {ruined[first]}"
        )
    return Survey(
        volume,
        indices=readable.tolist(),
        occupied=[index for index in showing if index not in ruined] or showing,
        outliers=readable[_outliers(signal, roughness[readable])].tolist(),
        ruined=ruined,
        samples=samples[readable],
        pose=Pose.of(signal.sum(axis=0, dtype=np.float64)),
        warnings=warnings,
        _images=images,
    )


def _screen(
    volume: Volume, background: Background | None
) -> tuple[Image, FloatArray, Image, dict[int, Image], dict[int, str]]:
    """Decode every slice, on as many cores as are free.

    Returns the (slice, row, column) thumbnails, the (slice, 2) `_roughness`, the (slice, pixel) samples,
    the decoded slices if the volume is small enough to keep, and what is wrong with each damaged slice.
    """
    count = len(volume)
    thumbnails = np.zeros((count, _THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS), np.float32)
    roughness = np.zeros((count, 2))
    # The grid is denser in a short series, so that any series gives enough pixels for a histogram.
    stride = max(1, round(np.sqrt(volume.rows * volume.columns * min(count, 64) / _SAMPLED_PIXELS)))
    grid = np.ix_(
        *(np.arange(min(stride, side) // 2, side, stride) for side in (volume.rows, volume.columns))
    )
    samples = np.zeros((count, grid[0].size * grid[1].size if background else 0), np.float32)
    images: dict[int, Image] = {}
    faults: dict[int, str] = {}
    keep = np.prod(volume.shape) <= _MOST_CACHED_PIXELS

    def screen(indices: range) -> None:
        floored = np.empty((volume.rows, volume.columns), np.float32)
        for index in indices:
            try:
                image = _finite(volume.slices[index])
            except DamagedSlice as error:
                faults[index] = str(error)
                continue
            if keep:
                images[index] = image
            if background:
                samples[index] = image[grid].ravel()
                # This is four times as fast as `np.maximum`.
                image = image.clip(background.floor, np.inf, out=floored)
            thumbnails[index] = _thumbnail(image)
            roughness[index] = _roughness(image)

    step = min(_SLICES_PER_JOB, -(-count // usable_cores()))
    map_slices(screen, [range(count)[first : first + step] for first in range(0, count, step)])
    return thumbnails, roughness, samples, images, faults


def _thumbnail(image: Image) -> Image:
    """Block means. Where the blocks are whole, a product averages their rows in half of OpenCV's time."""
    rows, left_over = divmod(len(image), _THUMBNAIL_PIXELS)
    if not left_over:
        image = np.full(rows, 1 / rows, np.float32) @ image.reshape(_THUMBNAIL_PIXELS, rows, -1)
    return np.asarray(cv2.resize(image, (_THUMBNAIL_PIXELS,) * 2, interpolation=cv2.INTER_AREA))


def _floored(volume: Volume, index: int, background: Background | None) -> Image:
    image = volume.image(index)
    return np.maximum(image, np.float32(background.floor)) if background else image


def _damage_warnings(faults: dict[int, str], volume: Volume) -> list[str]:
    """Warn of the damaged slices, or raise `DamagedSlice` if they and the lost ones are most of the series."""
    count, damaged = len(volume) + volume.lost_slices, len(faults) + volume.lost_slices
    if len(faults) == len(volume):
        raise DamagedSlice(f"no slice can be read: {faults[min(faults)]}")
    example = f"; {volume.label(min(faults)).name}: {faults[min(faults)]}" if faults else ""
    if 2 * damaged > count:
        raise DamagedSlice(
            f"{damaged} of {count} slices are damaged, and the rest cannot stand for the series{example}"
        )
    return [f"{len(faults)} of {len(volume)} slices were left out{example}"] if faults else []


def _is_reversed(thumbnails: Image, roughness: FloatArray) -> bool:
    """Whether the stack is stored against the standard order, in which the end with more signal comes last.

    Roughness breaks the tie for a phantom that is the same all the way along.
    """
    offset = np.arange(len(thumbnails)) - (len(thumbnails) - 1) / 2
    totals = thumbnails.sum(axis=(1, 2), dtype=np.float64)
    return bool((offset @ totals, offset @ roughness.sum(axis=1)) < (0, 0))


def _finite(stored: np.ndarray) -> Image:
    """Convert a slice to float32, or raise `DamagedSlice` if it holds NaN, infinite or absurd values."""
    image = np.ascontiguousarray(stored, np.float32)
    if (
        stored.dtype.kind == "f"
        and not cv2.checkRange(image, minVal=-_LARGEST_VALUE, maxVal=_LARGEST_VALUE)[0]
    ):
        raise DamagedSlice(f"it holds values that are not finite, or beyond ±{_LARGEST_VALUE:g}")
    return image


def _roughness(image: Image) -> tuple[float, float]:
    """The total variation between rows, and between columns. Noise raises it, and blur lowers it."""
    if min(image.shape) < 2:
        return 0.0, 0.0
    return cv2.norm(image[1:], image[:-1], cv2.NORM_L1), cv2.norm(image[:, 1:], image[:, :-1], cv2.NORM_L1)


def _outliers(thumbnails: Image, roughness: FloatArray) -> list[int]:
    """The positions of slices whose roughness, or difference from both neighbours, breaks the local trend."""
    if len(thumbnails) < _FEWEST_SLICES_FOR_TREND:
        return []
    steps = np.array([cv2.norm(a, b, cv2.NORM_L1) for a, b in pairwise(thumbnails)])
    from_closer_neighbour = np.minimum(np.r_[steps[0], steps], np.r_[steps, steps[-1]])
    features = np.c_[roughness, from_closer_neighbour]
    # A fiftieth of the mean is added, so that the logarithm of a nearly empty slice stays within bounds.
    features = np.log(features + 0.02 * features.mean(axis=0) + 1e-30)
    padded = np.pad(features, ((_TREND_SLICES // 2,) * 2, (0, 0)), "reflect")
    deviation = np.abs(features - np.median(sliding_window_view(padded, _TREND_SLICES, axis=0), axis=-1))
    robust_sd = _SD_PER_MEDIAN_DEVIATION * np.median(deviation, axis=0) + _LEAST_LOG_SDS
    z_scores = (deviation / robust_sd).max(axis=1)
    return [i for i in np.argsort(-z_scores)[:_MOST_OUTLIERS].tolist() if z_scores[i] > _OUTLIER_SDS]
