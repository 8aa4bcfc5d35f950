"""The true d′ after a denoiser, from what one scan lacks: lesions put in before it, and a second draw of noise.

None of the estimators under test is used for the truth. Only the task and the observer are shared.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from reconiq.errors import Unmeasurable
from reconiq.measures.common.frequencies import radial_per_mm
from reconiq.measures.common.sphere import sphere_in_slice
from reconiq.probing.observers import npwe_template, share_kept
from reconiq.report import Task
from reconiq.volume import FloatArray, Image

_PATCH_MM = 23.0  # Each lesion is measured in a square of this side.
_EVEN_MM = 14.0  # A site is ranked by the range of the anatomy in a square of this side.
_SITES_PER_SLICE, _FEWEST_SITES = 14, 5
_LEAN_HU = (-30, 250)


class Truth(NamedTuple):
    """The lesion's d′, and the share of its contrast that is left: its projection on its processed self."""

    dprime: float
    contrast_kept: float


def tomographic_noise(white: Image, f50_per_pixel: float) -> Image:
    """Give white noise the ramp of back-projection and a kernel's roll-off in its last two axes."""
    frequency = radial_per_mm(white.shape[-2:], (1, 1))
    return textured_noise(white, frequency * 0.25 ** ((frequency / f50_per_pixel) ** 2))


def textured_noise(white: Image, nps: FloatArray) -> Image:
    """Filter white noise to unit variance and a power of the shape of `nps`, at the frequencies of `rfft2`."""
    noise = fft.irfft2(fft.rfft2(white) * np.sqrt(nps, dtype=np.float32), white.shape[-2:])
    return np.asarray(noise / noise.std(), np.float32)


@dataclass(frozen=True)
class Experiment:
    """Two scans of one object that differ only in their noise, and the first again with lesions in it.

    first, second, with_lesions: (slice, row, column) in HU.
    lesion: the (row, column) lesion as the scanner shows it, in the middle of its patch.
    sites: (lesion, 3), the slice and the first row and column of each lesion's patch.
    """

    first: Image
    second: Image
    with_lesions: Image
    lesion: FloatArray
    sites: list[tuple[int, int, int]]
    pixel_mm: float

    @classmethod
    def of(
        cls, anatomy: Image, noises: Image, pixel_mm: float, thickness_mm: float, f50_per_mm: float
    ) -> "Experiment":
        """Add each of the two `noises` to the anatomy, and put the default task's lesion in its evenest tissue."""
        side = 2 * round(_PATCH_MM / pixel_mm / 2)
        radius_mm = pixel_mm * np.hypot(*np.mgrid[-side // 2 : side // 2, -side // 2 : side // 2])
        blur = 0.5 ** ((radial_per_mm((side, side), (pixel_mm, pixel_mm)) / f50_per_mm) ** 2)
        lesion = fft.irfft2(fft.rfft2(sphere_in_slice(radius_mm, Task(), thickness_mm)) * blur)
        sites = [(k, *at) for k, image in enumerate(anatomy) for at in _even_sites(image, side, pixel_mm)]
        if len(sites) < _FEWEST_SITES:
            raise Unmeasurable("too little even tissue to put lesions in")
        first, second = anatomy + noises
        with_lesions = first.copy()
        for k, top, left in sites:
            with_lesions[k, top : top + side, left : left + side] += lesion
        return cls(first, second, with_lesions, lesion, sites, pixel_mm)

    def run(self, denoise: Callable[[Image, int], Image]) -> tuple[Image, Truth]:
        """The first scan after `denoise`, and the truth about it.

        `denoise` is also told which draw of the noise it is given, 0 or 1, in case it makes up a texture.
        """
        first, marked, second = denoise(self.first, 0), denoise(self.with_lesions, 0), denoise(self.second, 1)
        response = self._patches(marked - first).mean(axis=0)
        side = len(response)
        template = npwe_template(response, (self.pixel_mm, self.pixel_mm))
        # The observer's response to noise is sampled at every position in the middle of each patch.
        scatter = np.array([cv2.filter2D(each, -1, template) for each in first - second], np.float32)
        middle = np.s_[:, side // 4 : -side // 4, side // 4 : -side // 4]
        noise_sd = np.sqrt(np.mean(self._patches(scatter)[middle] ** 2) / 2)
        kept = share_kept(response, self.lesion)
        return first, Truth(float(np.vdot(template, response) / noise_sd), float(kept))

    def _patches(self, scan: Image) -> Image:
        side = len(self.lesion)
        return np.array([scan[k, top : top + side, left : left + side] for k, top, left in self.sites])


def _even_sites(image: Image, side: int, pixel_mm: float) -> list[tuple[int, int]]:
    """The first row and column of the patches in the evenest lean tissue, whose middles keep apart."""
    smooth = cv2.GaussianBlur(image, (0, 0), 1.8 / pixel_mm)
    square = np.ones((round(_EVEN_MM / pixel_mm),) * 2, np.uint8)
    low, high = cv2.erode(smooth, square), cv2.dilate(smooth, square)
    half = side // 2
    spread = np.where((low > _LEAN_HU[0]) & (high < _LEAN_HU[1]), high - low, np.inf)[half:-half, half:-half]
    sites: list[tuple[int, int]] = []
    apart = 3 * side // 4
    while len(sites) < _SITES_PER_SLICE and spread.size and np.isfinite(spread.min()):
        top, left = divmod(int(spread.argmin()), spread.shape[1])
        sites.append((top, left))
        spread[max(top - apart, 0) : top + apart, max(left - apart, 0) : left + apart] = np.inf
    return sites
