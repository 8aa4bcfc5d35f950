"""The task transfer function (TTF) of a round insert, by the circular edge method of AAPM TG-233.

The pixels round the insert are sorted by their distance from its centre, which samples the edge spread function
more finely than the pixels do. Its derivative is windowed and transformed.
"""

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.ct.edge_spread import first_below
from reconiq.measures.phantom.discs import Rod, surround
from reconiq.measures.phantom.falloff import Falloff, frequencies_per_mm, taper
from reconiq.volume import FloatArray, Image

# TG-233 asks for this contrast-to-noise ratio in the mean of the slices. The other limits are our own choice.
_LEAST_TOTAL_CNR = 15
_BINS_PER_PIXEL = 5
_SECTORS = 8  # The jackknife leaves out each of this many pairs of opposite sectors in turn.
_REACH_MM = 5.0  # The window reaches this far from the edge, or further for a smooth kernel.
_LEAST_REACH_CYCLES = 0.85  # The reach times f50. The window is then flat over 2.7 SDs of a Gaussian blur.
_USUAL_REACH_CYCLES = 1.3
_CNR_PER_CYCLE = 25  # At each frequency, the window reaches one cycle for this much CNR, and at least one.
_MOST_CLIPPED_SHARE = 0.05
_FLOORS_HU, _CEILINGS_HU = (-1024, -1023, -1000), (3071, 3072)
_MOST_UNEVENNESS = 0.1  # The edge's sectors may differ by this share of the contrast, beyond their noise.


def insert_transfer(images: list[Image], pixel_mm: tuple[float, float], rod: Rod) -> Falloff:
    """The TTF of one insert. This raises `Unmeasurable` if it cannot be stood behind."""
    room_mm = rod.radius_mm - max(pixel_mm) / 2
    reach_mm = min(_REACH_MM, room_mm)
    falloff = _transfer(images, pixel_mm, rod, reach_mm)
    f50_per_mm = first_below(falloff.frequency_per_mm, falloff.values, 0.5)
    if room_mm * f50_per_mm < _LEAST_REACH_CYCLES:
        raise Unmeasurable("the insert is too small for so smooth a reconstruction")
    if (wider_mm := min(_USUAL_REACH_CYCLES / f50_per_mm, room_mm)) > reach_mm:
        falloff = _transfer(images, pixel_mm, rod, wider_mm)
    falloff.falls_to(0.5)
    return falloff


def _transfer(images: list[Image], pixel_mm: tuple[float, float], rod: Rod, reach_mm: float) -> Falloff:
    near = surround(images, pixel_mm, rod.centres_mm, rod.radius_mm + reach_mm, rod.radius_mm - reach_mm)
    beyond_mm, bin_mm = near.distance_mm - rod.radius_mm, max(pixel_mm) / _BINS_PER_PIXEL
    turn = np.arctan2(*near.offsets_mm.T) / (2 * np.pi) % 1
    sectors = (turn * 2 * _SECTORS).astype(np.intp) % (2 * _SECTORS)
    cnr = _checked_cnr(near.hu, beyond_mm / reach_mm, sectors, len(images))
    size = int(2 * reach_mm / bin_mm) + 2
    bins = ((beyond_mm + reach_mm) / bin_mm).astype(np.intp).clip(0, size - 1) + sectors % _SECTORS * size
    sums = np.array([np.bincount(bins, each, _SECTORS * size) for each in (None, beyond_mm, near.hu)])
    by_sector = sums.reshape(3, _SECTORS, size).swapaxes(0, 1)
    total, frequency_per_mm = by_sector.sum(axis=0), frequencies_per_mm(pixel_mm)
    ends_mm = (np.arange(size + 1) * bin_mm) - reach_mm
    middles_mm = ends_mm[1:] - bin_mm / 2
    spreads = np.array([_spread(each, middles_mm) for each in (total, *(total - by_sector))])
    # What lies far from the edge adds mostly noise to the high frequencies, so a faint insert's window narrows there.
    reaches_mm = np.minimum(reach_mm, max(cnr / _CNR_PER_CYCLE, 1) / np.maximum(frequency_per_mm, 1e-9))
    at_mm = ends_mm[1:-1, None]
    spectra = abs(
        np.diff(spreads) @ (taper(abs(at_mm) / reaches_mm) * np.exp(-2j * np.pi * at_mm * frequency_per_mm))
    )
    # Averaging within a bin and taking the difference of two bins each multiply the spectrum by a sinc.
    values = spectra / spectra[:, :1] / np.sinc(frequency_per_mm * bin_mm) ** 2
    return Falloff(frequency_per_mm, values[0], values[1:])


def _spread(sums: FloatArray, at_mm: FloatArray) -> FloatArray:
    """The edge spread function, from each bin's count of pixels and the sums of their distances and CT numbers."""
    counts, distances_mm, hu = sums[:, sums[0] > 0.5]
    return np.asarray(np.interp(at_mm, distances_mm / counts, hu / counts))


def _checked_cnr(
    hu: FloatArray, beyond: FloatArray, sectors: np.typing.NDArray[np.intp], slices: int
) -> float:
    """The contrast-to-noise ratio (CNR) over all the slices. This raises `Unmeasurable` if the edge is unfit.

    `beyond` is each pixel's distance outside the edge, as a share of the window's reach.
    """
    inside, outside = beyond < -0.5, beyond > 0.5
    counts = np.bincount(sectors[outside], minlength=2 * _SECTORS)
    if counts.min() < max(counts.max() / 3, 1) or not inside.any():
        raise Unmeasurable("too little of the insert's surroundings is in the image")
    means_hu = np.bincount(sectors[outside], hu[outside]) / counts
    contrast_hu = abs(hu[inside].mean() - hu[outside].mean())
    noise_hu = (hu[outside] - means_hu[sectors[outside]]).std()
    if contrast_hu * slices**0.5 <= _LEAST_TOTAL_CNR * noise_hu:
        raise Unmeasurable(
            f"the insert's contrast-to-noise ratio over all its slices is under the {_LEAST_TOTAL_CNR} that "
            "AAPM TG-233 asks for; scan more slices of the module"
        )
    if (
        abs(means_hu - np.median(means_hu)).max()
        > _MOST_UNEVENNESS * contrast_hu + 1.5 * noise_hu / slices**0.5
    ):
        raise Unmeasurable("something else lies too near to the insert")
    if clipped_share(hu[beyond < 0]) > _MOST_CLIPPED_SHARE:
        raise Unmeasurable("the insert's CT numbers are clipped")
    return float(contrast_hu * slices**0.5 / max(noise_hu, 1e-3))


def clipped_share(hu: FloatArray) -> float:
    """The share of these pixels that are held at the bottom or the top of the usual CT scale."""
    # Some scanners stop at −1000 HU. That is also the true value of air, but then noise takes some pixels lower.
    is_floor = hu.min() in _FLOORS_HU and (hu.min() < -1000 or hu.max() > hu.min())
    held = (is_floor & (hu == hu.min())) | ((hu.max() in _CEILINGS_HU) & (hu == hu.max()))
    return float(held.mean())
