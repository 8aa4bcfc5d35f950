"""Whether a reference is the conventional reconstruction of a scan's own exposure, judged from their pixels.

The anatomy is shared in any case, so each test looks where the anatomy is weak against the noise. A scan
passes on any one of them, since no single kind of noise survives every denoiser. The limits were set between
the pairs of the tuning denoisers, and the same outputs against a second draw of the noise. They were then
adjusted on the patients of docs/validation/denoising.md.
"""

import cv2
import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.ct.slices import CtSlice
from reconiq.measures.ct.twin_spectra import EvenTissue
from reconiq.volume import FloatArray, Image

_LEAST_CORRELATION = 0.5  # Fine detail in even tissue that correlates this well is shared noise.
# Two exposures differ by at least the noise of one, so a difference below these shares of it shows sharing.
# There is one for each of the four lowest rings, where the noise itself is less and less well known.
_MOST_DIFFERENCES = np.array([0.4, 0.68, 0.82, 0.83])
_MOST_DIFFERENCE_ALONG_EDGES = 0.72
_MOST_MEAN_DIFFERENCE = 0.875  # This serves for the mean of the two kinds, which is surer than either.
_EDGE_SHARE = 0.15  # This share of the soft tissue, where the gradient is steepest, counts as edges.
_NOISE_RINGS = np.s_[2:6]  # These rings are too fine to be biased by the choice of even windows.
# No algorithm leaves the noise's power within this share of what it was, and passes on so little of the noise itself.
_SAME_POWER, _REPLACED_GAIN = 0.12, 0.8
# Noise that is added in the scanner's own texture leaves a gain that is this flat, and this close to the power.
_FLAT_GAIN, _SAME_GAIN = 0.15, 0.05


def check_sharing(even: EvenTissue, slices: list[CtSlice], images: list[Image]) -> None:
    """Raise `Unmeasurable` unless the processed `images` were made from the noise in the reference's `slices`."""
    reference, processed, cross = even.reference[0], even.processed[0], even.cross[0]
    correlation = np.mean((cross / np.sqrt(reference * processed + 1e-30))[even.fine])
    difference = (reference + processed - 2 * cross) / np.minimum(even.noise[0], reference)
    is_shared = correlation > _LEAST_CORRELATION or (difference[:4] < _MOST_DIFFERENCES).any()
    if not is_shared:
        along_edges = np.mean([*map(_difference_along_edges, slices, images)])
        both = (along_edges + difference[2:4].mean()) / 2
        # A correlation that is too weak alone still counts for something.
        is_shared = (
            along_edges - correlation / 4 < _MOST_DIFFERENCE_ALONG_EDGES or both < _MOST_MEAN_DIFFERENCE
        )
    if not is_shared:
        raise Unmeasurable(
            "the reference shares no noise with the image, so it does not seem to be of the same exposure"
        )
    gain, power = _noise_ratios(even)
    if np.abs(power - 1).max() < _SAME_POWER and gain.mean() < _REPLACED_GAIN:
        raise Unmeasurable("the reference shares only part of its noise with the image")


def may_be_noisier_copy(even: EvenTissue) -> bool:
    """Whether the reference could be the image with noise added, as then the cross-spectrum is the image's.

    A denoiser that keeps some coefficients and zeroes the rest does that too.
    """
    gain, power = _noise_ratios(even)
    is_flat = gain.std() < _FLAT_GAIN * gain.mean() and gain.mean() < _REPLACED_GAIN
    return bool(is_flat and abs(gain.mean() / power.mean() - 1) < _SAME_GAIN)


def _noise_ratios(even: EvenTissue) -> tuple[FloatArray, FloatArray]:
    """The share of the reference's noise that is passed on, and the ratio of the two powers, in each noise ring."""
    return even.gain[0, _NOISE_RINGS], (even.processed / even.reference)[0, _NOISE_RINGS]


def _difference_along_edges(ct_slice: CtSlice, processed: Image) -> float:
    """The size of the difference between the two, over that of the reference, in the curvature along edges.

    A denoiser leaves the most noise beside edges, and the anatomy changes little along them.
    """
    smooth = cv2.GaussianBlur(ct_slice.hu, (0, 0), 1.5)
    down, right = cv2.Sobel(smooth, -1, 0, 1), cv2.Sobel(smooth, -1, 1, 0)
    slope = np.hypot(down, right)
    cells = (ct_slice.body & ~ct_slice.lung).view(np.uint8)
    tissue = cv2.resize(cells, smooth.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0
    tissue &= (smooth > -300) & (smooth < 500) & (slope > 0)
    if not tissue.any():
        return 1.0
    edges = tissue & (slope >= np.quantile(slope[tissue], 1 - _EDGE_SHARE))
    dy, dx = -right[edges] / slope[edges], down[edges] / slope[edges]

    def size(image: Image) -> float:
        yy, xy, xx = (cv2.Sobel(image, -1, across, 2 - across)[edges] for across in range(3))
        return float(np.median(np.abs(dy * dy * yy + 2 * dy * dx * xy + dx * dx * xx)))

    return size(ct_slice.hu - processed) / (size(ct_slice.hu) + 1e-6)
