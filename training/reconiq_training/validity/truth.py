"""The true noise, d′ and AUCs, from repeat scans.

None of the estimators under test is used here: no NPS, MTF, skin edge or lung mask. Only the definitions are
shared, which are the eye filter, the patch size and the learned observer.
"""

from collections.abc import Callable

import cv2
import numpy as np
from scipy import fft
from scipy.stats import mannwhitneyu

from reconiq.measures.ct.dprime import eye_filter
from reconiq.measures.ct.patches import PATCH_PIXEL_MM, PATCH_PIXELS
from reconiq.volume import FloatArray, Image
from reconiq_training.simulation.lesions import Shape
from reconiq_training.validity.scans import SHAPES, Repeats

Observer = Callable[[Image], FloatArray]
"""Takes (patch, row, column) HU to (patch, 2) decision values, for the round and the elliptical nodule."""

_SIGNAL_REACH_MM = 8.0  # A reconstructed sphere is cut out to this distance, which is halfway to the next.
# Variances are pooled under a Gaussian of this σ, because the logarithm of a variance from a few repeats is biased.
_POOLED_MM = 12.0
FEWEST_SITES = 20  # With fewer nodules of a shape, no true AUC is given for it.


def ground_truth(repeats: Repeats, pixel_mm: float, observer: Observer) -> dict[str, float]:
    """The true values, keyed by the name of the single-scan measure that each one tests."""
    truth = {"noise_hu": _noise(repeats, pixel_mm), "dprime": true_dprime(repeats, pixel_mm)}
    if repeats.fat.any():
        truth["noise_in_fat_hu"] = _noise(repeats._replace(tissue=repeats.fat), pixel_mm)
    for column, (name, shape) in enumerate({"auc_ske": Shape.ROUND, "auc_sks": Shape.ELLIPTICAL}.items()):
        sites = sites_of(repeats, shape)
        if len(sites) >= FEWEST_SITES:
            present, absent = (
                observer(np.array([lung_patch(scans[r, s], y, x, pixel_mm) for r, s, y, x in sites]))[
                    :, column
                ]
                for scans in (repeats.present, repeats.absent)
            )
            truth[name] = float(mannwhitneyu(present, absent).statistic) / len(sites) ** 2
    return truth


def true_dprime(repeats: Repeats, pixel_mm: float) -> float:
    """Run the NPWE observer on the images, and divide its mean response to the spheres by its SD on noise.

    Its template is made from the mean reconstructed sphere, so it has the blur that a faint lesion really gets.
    """
    reach, pixels = int(_SIGNAL_REACH_MM / pixel_mm), repeats.absent.shape[-1]
    change = repeats.present - repeats.absent
    spheres = [
        change[r, s, y - reach : y + reach + 1, x - reach : x + reach + 1]
        for r, s, y, x in sites_of(repeats, Shape.SPHERE)
    ]
    signal = np.roll(np.pad(np.mean(spheres, axis=0), (0, pixels - 2 * reach - 1)), -reach, axis=(0, 1))
    frequency = np.hypot(fft.fftfreq(pixels, pixel_mm)[:, None], fft.rfftfreq(pixels, pixel_mm))
    template = fft.rfft2(signal) * eye_filter(frequency) ** 2
    return float(np.vdot(signal, fft.irfft2(template))) / _noise(repeats, pixel_mm, template.conj())


def _noise(repeats: Repeats, pixel_mm: float, template: np.ndarray | None = None) -> float:
    """The standard deviation between repeats, as a geometric mean over the tissue.

    With a `template`, which is in the frequency domain, the images are first filtered by it.
    """
    images = repeats.absent.astype(np.float32)
    if template is not None:
        images = fft.irfft2(fft.rfft2(images) * template.astype(np.complex64))
    local = []
    for variance, tissue in zip(images.var(axis=0, ddof=1), repeats.tissue.astype(np.float32), strict=True):
        total, area = (
            cv2.GaussianBlur(a, (0, 0), _POOLED_MM / pixel_mm) for a in (variance * tissue, tissue)
        )
        local.append(total[tissue > 0] / area[tissue > 0])
    return float(np.exp(np.log(np.concatenate(local)).mean() / 2))


def sites_of(repeats: Repeats, shape: Shape) -> list[list[int]]:
    """The repeat, slice, row and column of each lesion of this shape."""
    return repeats.sites[repeats.sites[:, 4] == SHAPES.index(shape), :4].tolist()


def lung_patch(image: np.ndarray, row: int, column: int, pixel_mm: float) -> Image:
    """Resample the observer's patch around one pixel of a slice."""
    scale = PATCH_PIXEL_MM / pixel_mm
    to_image = np.c_[scale * np.eye(2), np.array([column, row]) - scale * (PATCH_PIXELS - 1) / 2]
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, to_image, (PATCH_PIXELS, PATCH_PIXELS), flags=flags), np.float32)
