"""Imitating another dose and kernel, so that training sees more protocols than the data has.

The ranges are our choice, and were not fitted to any scanner.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reconiq.measures.common.frequencies import radial_per_mm
from reconiq.volume import FloatArray, Image

THICKNESS_FACTORS = (0.6, 1.1)  # An altered scan's lesions are averaged over a thickness scaled within these.
_SOFTER_SHARE = 0.55  # This share of the alterations get a softer kernel, and the rest a sharper one.
_MOST_BLUR_MM = 1.2  # A softer kernel adds a Gaussian blur whose σ is up to this.
_BOOST_PEAK_PER_MM = 0.45  # A sharper kernel adds the most gain at this frequency.
_NOISE_PEAKS_PER_MM = (0.2, 0.8)  # The NPS of the added noise peaks within these, if it has a ramp.


@dataclass(frozen=True)
class Alteration:
    """Added noise, and a kernel that either blurs or boosts. `ramp` is the noise's power of the frequency."""

    blur_mm: float
    boost: float
    noise_sd: float
    noise_peak_per_mm: float
    ramp: float

    @classmethod
    def drawn(cls, rng: np.random.Generator, most_noise: float, most_boost: float, ramp_share: float) -> Self:
        """A random alteration. `ramp_share` of them have back-projection's ramp, and the rest smoothed white noise."""
        softer = rng.random() < _SOFTER_SHARE
        blur_mm, boost = (rng.uniform(0, _MOST_BLUR_MM), 0.0) if softer else (0.0, rng.uniform(0, most_boost))
        noise_sd = most_noise * rng.random() ** 2  # The square makes mild noise the most common.
        peak_per_mm = rng.uniform(*_NOISE_PEAKS_PER_MM)
        # A ramp in power is a square root in amplitude.
        return cls(blur_mm, boost, noise_sd, peak_per_mm, 0.5 if rng.random() < ramp_share else 0.0)

    def gain(self, frequency_per_mm: FloatArray) -> FloatArray:
        """The factor by which the new kernel changes the MTF."""
        relative = (frequency_per_mm / _BOOST_PEAK_PER_MM) ** 2
        sharpened = 1 + self.boost * relative * np.exp(1 - relative)
        return sharpened * np.exp(-2 * (np.pi * self.blur_mm * frequency_per_mm) ** 2)

    def applied(
        self, images: list[Image], pixel_mm: tuple[float, float], rng: np.random.Generator
    ) -> list[Image]:
        shape = images[0].shape
        frequency = radial_per_mm(shape, pixel_mm)
        texture = frequency**self.ramp * np.exp(-0.25 * (frequency / self.noise_peak_per_mm) ** 2)
        kernel = self.gain(frequency).astype(np.float32)
        texture *= self.noise_sd / np.sqrt(np.mean(texture**2)) * kernel.clip(max=1.5)
        noises = (
            np.fft.rfft2(rng.standard_normal(shape, np.float32)) * texture.astype(np.float32) for _ in images
        )
        return [
            np.fft.irfft2(np.fft.rfft2(image) * kernel + noise, shape).astype(np.float32)
            for image, noise in zip(images, noises, strict=True)
        ]
