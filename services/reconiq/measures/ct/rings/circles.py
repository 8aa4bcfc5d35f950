"""How strongly the thin detail lines up along each circle about a centre."""

import cv2
import numpy as np

from reconiq.measures.ct.rings.polar import SECTORS, STEP_MM, Polar
from reconiq.volume import FloatArray, Image

_LEAST_VARIANCE_HU2 = 1.0  # No place weighs more than one with this noise.
_SLOPE_WEIGHT = 0.1  # A steep slope leaks through the filter, so it counts as noise too.
_NEIGHBOURHOOD = (3, 13)  # the sectors and steps of radius over which noise and anatomy are judged
_CHANCE_STEPS = 11  # The scatter among the sectors is averaged over so many steps of radius.
_INDEPENDENT_MM = 32  # On a smaller circle, neighbouring sectors are so close that they share their noise.
_BLOCK_SECTORS, _USUAL_SHARING = 8, 1.6  # In an ordinary image, up to this many sectors vote as one.

# (arc, sector): the whole circle, then halves and quarters of it that start at every eighth sector.
ARCS = np.array(
    [np.ones(SECTORS)]
    + [np.roll(np.arange(SECTORS) < SECTORS // part, at) for part in (2, 4) for at in range(0, SECTORS, 8)],
    np.float32,
)


def _gaussian(sd_mm: float) -> FloatArray:
    sd = sd_mm / STEP_MM
    return np.asarray(cv2.getGaussianKernel(2 * round(2.7 * sd) + 1, sd), float).ravel()


def _thin_line_kernel() -> Image:
    """A blur of 1.5 mm is taken away twice, which removes curved anatomy as well as slopes."""
    sharpen = -_gaussian(1.5)
    sharpen[len(sharpen) // 2] += 1
    return np.convolve(np.convolve(sharpen, sharpen), _gaussian(0.4))[8:-8].astype(np.float32)


_THIN = _thin_line_kernel()
_THIN -= _THIN.mean()
_SLOPE = np.convolve(_gaussian(0.8), [1, 0, -1]).astype(np.float32)


def votes(polar: Polar) -> Image:
    """(slice, radius, sector): the thin detail at each place, weighted by how quiet its surroundings are.

    A vote is limited to one SD of its surroundings, so that a vessel or a rib cannot outvote the rest.
    """
    found = np.empty_like(polar.hu)
    for at, hu in enumerate(polar.hu):
        thin, slope = cv2.filter2D(hu, -1, _THIN[:, None]), cv2.filter2D(hu, -1, _SLOPE[:, None])
        variance = cv2.blur(thin * thin + np.float32(_SLOPE_WEIGHT) * slope * slope, _NEIGHBOURHOOD)
        precision = 1 / np.sqrt(variance + np.float32(_LEAST_VARIANCE_HU2))
        found[at] = (thin * precision).clip(-1, 1) * precision * polar.inside[at]
    return found


def scores(summed: Image, radii_mm: FloatArray, arcs: Image = ARCS) -> FloatArray:
    """(..., radius, arc): the sum of the (..., radius, sector) votes in SDs of chance. A dark line is negative.

    Chance is what the sum would be if each sector's sign were random, so it needs no model of the noise.
    """
    squares = (summed * summed) @ arcs.T
    steps = np.arange(len(radii_mm))
    if squares.ndim == 2:
        chance = cv2.blur(squares, (1, _CHANCE_STEPS))
    else:
        near = (abs(steps - steps[:, None]) <= _CHANCE_STEPS // 2).astype(np.float32)
        chance = (near / near.sum(axis=1, keepdims=True)) @ squares
    independent = np.sqrt(np.clip(radii_mm / _INDEPENDENT_MM, 0, 1))
    return (summed @ arcs.T) / np.sqrt(abs(chance) + 1e-9) * independent[:, None]


def smoothness(summed: Image, radius_mm: float) -> float:
    """By what factor scores are too high where these (radius, sector) votes run on from one sector to the next.

    That is so in a blurred or denoised image, whose neighbouring sectors see the same anatomy.
    """
    blocks = summed.reshape(len(summed), -1, _BLOCK_SECTORS).sum(axis=2)
    sharing = (blocks * blocks).sum() / ((summed * summed).sum() + 1e-9)
    return float(np.sqrt(max(1, sharing * min(1, radius_mm / _INDEPENDENT_MM) / _USUAL_SHARING)))
