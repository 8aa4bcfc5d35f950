"""The noise in the tissue of one MR magnitude image, as a smooth map of its standard deviation.

Small patches of tissue are taken to their cosine transform, in which the coefficients of noise are nearly
independent. So a patch can be judged flat by some of its coefficients, and its noise read from the others, without
favouring patches whose noise happens to be low (the idea is Ponomarenko's). Anatomy lies mostly at low frequencies,
and ringing at the edge of the band. The noise is therefore read in the ring of frequencies that has the least power,
and is extended to the rest of the band through the image's own filter.

The constants were chosen on the scans that docs/validation/mr.md lists as used for tuning.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reconiq.errors import Unmeasurable
from reconiq.measures.mr.band import NYQUIST, Band
from reconiq.measures.mr.slices import MrSlice, cell_means
from reconiq.volume import FloatArray, Image, Mask

_PATCH_VOXELS = 7  # A patch is this many acquired voxels wide, whatever the interpolation.
_WIDEST_PATCH_PIXELS = 40
_GENTLE_REACH = (
    0.8  # A gentle filter passes noise beyond its f50, so its band is wider: by a fifth for a Gaussian.
)
_MOST_PATCHES, _FEWEST_PATCHES = 4000, 100
_MOST_PATCH_PIXELS = 400_000
_FEWEST_FLAT = 40
_DIMMEST_SHARE = (
    0.25  # In tissue dimmer than this share of the median, taking the magnitude narrows the noise.
)
_RING_EDGES = (0.2, 0.5, 0.72, 0.92)  # The three rings lie between these shares of the band's edge.
_MAP_SIDE, _MAP_BLUR = (
    16,
    1.4,
)  # The map has this many nodes a side, and is blurred by an SD of so many of them.
_MAP_SHARE, _MAP_ROUNDS = (
    0.15,
    4,
)  # The map is drawn through this share of the patches, refined so many times.
# A patch is flat if its power is at most `_FLAT_FACTOR` times the `_FLAT_QUANTILE` of all the patches' powers.
_FLAT_QUANTILE, _FLAT_FACTOR = 0.03, 1.35
_MOST_LEAK = 0.35
_SHAPE_LEEWAY = (
    1.1  # A coefficient may have this many times the power that the filter predicts, and still be noise.
)


@dataclass(frozen=True)
class Noise:
    """The noise of a series, and what it rests on.

    sd: (node, node), the standard deviation on an even grid over the whole image, in the standard pose.
    places: (patch, 3), the slice index, row and column of the centre of each flat patch.
    powers: (patch,), the noise power of each flat patch relative to the map. Their mean is 1.
    anatomy_share: the share of the power in the quietest ring that was put down to anatomy, and taken off.
    tilt: how many times more power the flat patches have in the inner ring than in the quietest. Noise gives 1.
    rise: how many times more fine detail the median patch has than the flat ones. It is 1 in a uniform phantom.
    """

    sd: Image
    places: NDArray[np.intp]
    powers: FloatArray
    anatomy_share: float
    tilt: float
    rise: float


class _Coefficients(NamedTuple):
    """What is known of each coefficient of a patch's cosine transform.

    passed: the share of the noise power that the filter passes.
    rings: (ring, coefficient). The rings leave out the axes, where shading and straight edges lie.
    in_band: whether it lies within the outer ring.
    detail: whether it lies in the band, and is neither the mean nor a gradient.
    """

    passed: FloatArray
    rings: Mask
    in_band: Mask
    detail: Mask

    def mean(self, power: FloatArray, among: Mask) -> FloatArray:
        """The mean power of some coefficients, as it was before the filter."""
        return np.asarray(power @ (among / self.passed[among].sum()).astype(np.float32) + 1e-20)


def measure_noise(slices: list[MrSlice], bands: tuple[Band, Band]) -> Noise:
    """Map the noise, or raise `Unmeasurable` if there is too little tissue or it shows no noise."""
    edges = np.array([min(band.f50 * (1 + _GENTLE_REACH / band.order**2), NYQUIST) for band in bands])
    shape = np.minimum(np.rint(_PATCH_VOXELS * NYQUIST / edges).astype(int), _WIDEST_PATCH_PIXELS)
    most = min(_MOST_PATCHES, _MOST_PATCH_PIXELS // shape.prod()) // len(slices)
    found = [_patches(each, shape, most) for each in slices]
    patches, places = (np.concatenate(parts) for parts in zip(*found, strict=True))
    if len(patches) < _FEWEST_PATCHES:
        raise Unmeasurable("too little tissue is in view, or it is clipped or masked")
    unit = slices[0].signal
    power, kinds = _power(patches / np.float32(unit)), _coefficients(shape, edges, bands)
    nodes = (places[:, 1:] * _MAP_SIDE // slices[0].image.shape) @ [_MAP_SIDE, 1]
    fine = kinds.rings[1] | kinds.rings[2]
    relative_map = _map(nodes, kinds.mean(power, kinds.detail & ~fine), kinds.mean(power, fine))
    power /= relative_map[nodes, None].astype(np.float32)

    spectrum, flat = _flat_spectrum(power, kinds.detail)
    inner, *outer = (float(kinds.mean(spectrum, ring)) for ring in kinds.rings)
    floor, quietest = min(zip(outer, range(1, 3), strict=True))
    # The busy patches tell what share of the anatomy's power in the inner ring leaks to the quietest.
    by_ring = [kinds.mean(power, kinds.rings[ring]) for ring in (0, quietest)]
    busy = by_ring[0] > max(float(np.median(by_ring[0])), 2 * floor)
    leak = (
        np.clip(np.median((by_ring[1][busy] - floor) / (by_ring[0][busy] - floor)), 0, _MOST_LEAK)
        if busy.any()
        else 0
    )
    share = float(leak / (1 - leak) * max(inner / floor - 1, 0))
    level = min(inner, floor * max(1 - share, 0.5))
    ceiling = (
        _SHAPE_LEEWAY
        * level
        * np.where(kinds.in_band, kinds.passed, np.maximum(kinds.passed, kinds.passed[fine].mean()))
    )
    variance = np.minimum(spectrum * level / min(inner, floor), ceiling).mean()
    sd = unit * np.sqrt(relative_map * variance).reshape(_MAP_SIDE, _MAP_SIDE).astype(np.float32)
    powers = kinds.mean(power, fine)
    return Noise(
        sd,
        places[flat],
        powers[flat] / powers[flat].mean(),
        share,
        inner / floor,
        float(np.median(powers) / floor),
    )


def _patches(mr_slice: MrSlice, shape: NDArray[np.intp], most: int) -> tuple[Image, NDArray[np.intp]]:
    """Up to `most` (patch, row, column) patches of tissue, and their places. None is clipped or constant."""
    image, cell = mr_slice.image, mr_slice.cell
    usable = mr_slice.body & ~mr_slice.blank & (mr_slice.coarse > _DIMMEST_SHARE * mr_slice.signal)
    if np.count_nonzero(clipped := image == image.max()) > 1:
        usable &= cell_means(clipped.astype(np.float32), cell) == 0
    footprint = np.ones(-(-shape // cell), np.uint8)
    cells = np.argwhere(cv2.erode(usable.view(np.uint8), footprint, anchor=(0, 0), borderValue=(0,)))
    if not len(cells):
        return np.empty((0, *shape), np.float32), np.empty((0, 3), np.intp)
    corners = cells[np.linspace(0, len(cells) - 1, min(most, len(cells))).astype(int)] * cell
    patches = sliding_window_view(image, tuple(shape))[corners[:, 0], corners[:, 1]]
    return patches, np.c_[np.full(len(corners), mr_slice.index), corners + shape // 2]


def _power(patches: Image) -> Image:
    """The squares of the orthonormal cosine transform of each patch, as (patch, coefficient)."""
    down, across = (cv2.dct(np.eye(side, dtype=np.float32), flags=cv2.DCT_ROWS) for side in patches.shape[1:])
    rows = (patches.reshape(-1, len(across)) @ across).reshape(patches.shape)
    return np.asarray((down.T @ rows).reshape(len(patches), -1) ** 2)


def _coefficients(shape: NDArray[np.intp], edges: FloatArray, bands: tuple[Band, Band]) -> _Coefficients:
    down, across = np.indices(shape.tolist()).reshape(2, -1)
    per_pixel = down / (2 * shape[0]), across / (2 * shape[1])
    radius = np.hypot(per_pixel[0] / edges[0], per_pixel[1] / edges[1])
    ring = np.searchsorted(_RING_EDGES, radius) * (down > 0) * (across > 0)
    in_band = radius <= _RING_EDGES[-1]
    passed = (bands[0].mtf(per_pixel[0]) * bands[1].mtf(per_pixel[1])) ** 2
    return _Coefficients(passed, ring == np.arange(1, 4)[:, None], in_band, in_band & (down + across > 1))


def _map(nodes: NDArray[np.intp], structure: FloatArray, fine: FloatArray) -> FloatArray:
    """The noise power at each node, up to a factor, from the patches with the least structure for their place."""
    offsets = np.subtract.outer(np.arange(_MAP_SIDE), np.arange(_MAP_SIDE))
    kernel = np.exp(-0.5 * (offsets / _MAP_BLUR) ** 2)

    def blurred(at: NDArray[np.intp], values: FloatArray | None) -> FloatArray:
        return np.ravel(kernel @ np.bincount(at, values, _MAP_SIDE**2).reshape(kernel.shape) @ kernel)

    count = max(int(_MAP_SHARE * len(nodes)), _FEWEST_FLAT)
    level: FloatArray = np.ones(_MAP_SIDE**2)
    for _ in range(_MAP_ROUNDS):
        flat = np.argpartition(structure / level[nodes], count)[:count]
        level = np.exp(blurred(nodes[flat], np.log(fine[flat])) / blurred(nodes[flat], None))
    return level


def _flat_spectrum(power: Image, detail: Mask) -> tuple[FloatArray, Mask]:
    """The mean power of each coefficient in the flat patches, and which patches those are.

    For each coefficient, flatness is judged without that coefficient, so its mean is not biased by the choice.
    """
    counted = detail.astype(np.float32)
    totals = power @ counted
    ranked = np.sort(totals)
    limit = max(_FLAT_FACTOR * ranked[int(_FLAT_QUANTILE * len(ranked))], ranked[_FEWEST_FLAT])
    near = totals <= 2 * limit
    chosen = totals[near, None] - power[near] * counted <= limit
    return (power[near] * chosen).sum(axis=0) / chosen.sum(axis=0), totals <= limit
