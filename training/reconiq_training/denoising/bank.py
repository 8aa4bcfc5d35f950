"""The bank of denoisers: its families, which of them are kept out of training, and a random member of each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from reconiq.volume import Image
from reconiq_training.denoising import filters, transforms
from reconiq_training.denoising.experiment import tomographic_noise

Filter = Callable[[Image, float, float], Image]
"""Takes an image in HU, a threshold in HU and a size from 0 to 1, as the functions in `filters` do."""

LINEAR = ("none", "gaussian", "sharpened")
TUNED_ON = (
    "bilateral",
    "median",
    "non-local means",
    "total variation",
    "diffusion",
    "adaptive Wiener",
    "flat smoother",
    "blob eraser",
    "wavelet",
    "coring",
    "penalised",
    "residual network",
)
HELD_OUT = ("guided", "Kuwahara", "morphological", "sliding DCT", "low rank", "two-scale network")

FILTERS: dict[str, Filter] = {
    "none": lambda hu, threshold_hu, size: hu,
    "gaussian": filters.gaussian,
    "sharpened": filters.sharpened,
    "bilateral": filters.bilateral,
    "median": filters.median,
    "non-local means": filters.non_local_means,
    "total variation": filters.total_variation,
    "diffusion": filters.diffusion,
    "adaptive Wiener": filters.adaptive_wiener,
    "flat smoother": filters.flat_smoother,
    "blob eraser": filters.blob_eraser,
    "wavelet": transforms.wavelet,
    "coring": transforms.coring,
    "penalised": transforms.penalised,
    "guided": filters.guided,
    "Kuwahara": filters.kuwahara,
    "morphological": filters.morphological,
    "sliding DCT": transforms.sliding_dct,
    "low rank": transforms.low_rank,
}


@dataclass(frozen=True)
class Denoiser:
    """One member of a family, with what a vendor may do to make its output look natural.

    strength: the threshold, as a multiple of the noise's standard deviation.
    size: the reach, from 0 to 1.
    share: the weight of the filter's output in a blend with its input.
    paint: the standard deviation of a made-up texture that is added, as a multiple of the noise's.
    paint_f50: the frequency, in cycles per pixel, at which that texture's roll-off is one half.
    sharpen: the weight of an unsharp mask that is applied last.
    """

    family: str
    strength: float = 1.0
    size: float = 0.5
    share: float = 1.0
    paint: float = 0.0
    paint_f50: float = 0.2
    sharpen: float = 0.0

    def __call__(
        self, hu: Image, noise_hu: float, white: Image, bank: Mapping[str, Filter] = FILTERS
    ) -> Image:
        """Denoise (slice, row, column) images. The made-up texture is shaped from `white`, a noise of that shape."""
        filtered = np.array([bank[self.family](each, self.strength * noise_hu, self.size) for each in hu])
        out = hu + self.share * (filtered - hu)
        if self.sharpen:
            out += self.sharpen * (out - np.array([filters.blurred(each, 1.2) for each in out]))
        if self.paint:
            out += self.paint * noise_hu * tomographic_noise(white, self.paint_f50)
        return np.asarray(out, np.float32)


def random_denoiser(family: str, rng: np.random.Generator, repainted: bool = False) -> Denoiser:
    """A member of the family. Half are plain, and the rest are blended, repainted or sharpened."""
    strength, size = float(np.exp(rng.uniform(np.log(0.55), np.log(1.9)))), rng.random()
    if family in LINEAR:
        return Denoiser(family, size=size)
    finish = rng.random()
    return Denoiser(
        family,
        strength,
        size,
        share=rng.uniform(0.35, 0.9) if finish < 0.28 else 1,
        paint=rng.uniform(0.2, 0.6) if repainted or 0.25 < finish < 0.43 else 0,
        paint_f50=rng.uniform(0.15, 0.3),
        sharpen=rng.uniform(0.3, 1) if 0.43 < finish < 0.5 else 0,
    )
