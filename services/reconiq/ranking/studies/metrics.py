"""What the metrics say of the pictures that raters see. For every metric, higher is better."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from reconiq.errors import Unmeasurable
from reconiq.perception.display import WHITE
from reconiq.ranking.pictures import decode
from reconiq.ranking.studies.organising import Slice
from reconiq.scoring.scorer import Scorer
from reconiq.volume import Modality, Units, Volume

Grey = NDArray[np.float64]
TITLES = {
    "perceptual": "Perceptual",
    "perceptual_reference": "Perceptual, to reference",
    "ssim": "SSIM",
    "psnr": "PSNR, dB",
}
_ROUNDING = 1 / 12  # the mean squared error of rounding to grey levels, which keeps a copy's PSNR finite


def measured(shown: Slice, modality: Modality, scorer: Scorer) -> Slice:
    """The slice with each method's metrics. A metric that is withheld, or needs a missing reference, is left out."""
    clean = decode(shown.reference.png) if shown.reference else None
    reference = None if clean is None else _volume(clean, modality)
    metrics = {}
    for method, picture in shown.pictures.items():
        pixels = decode(picture.png)
        try:
            measures = scorer.score(_volume(pixels, modality), reference=reference).measures
        except Unmeasurable:
            measures = {}
        metrics[method] = {name: measures[name].value for name in TITLES if name in measures}
        if clean is not None:
            both = pixels.astype(float), clean.astype(float)
            metrics[method] |= {"ssim": ssim(*both), "psnr": psnr(*both)}
    return replace(shown, metrics=metrics)


def _volume(pixels: NDArray[np.uint8], modality: Modality) -> Volume:
    rows, columns = pixels.shape
    return Volume(pixels[None], rows, columns, modality, Units.DISPLAY)


def format_metric(name: str, value: float) -> str:
    digits = {"ssim": 3, "psnr": 1}.get(name, 2)
    return f"{value:z.{digits}f}"


def psnr(image: Grey, reference: Grey) -> float:
    return float(10 * np.log10(WHITE**2 / max(float(np.mean((image - reference) ** 2)), _ROUNDING)))


def ssim(image: Grey, reference: Grey) -> float:
    """The mean structural similarity of two displayed images, under a Gaussian window with an SD of 1.5 pixels."""
    a, b, aa, bb, ab = (
        np.asarray(cv2.GaussianBlur(each, (11, 11), 1.5), float)[5:-5, 5:-5]
        for each in (image, reference, image**2, reference**2, image * reference)
    )
    dark, flat = (0.01 * WHITE) ** 2, (0.03 * WHITE) ** 2
    brightness = (2 * a * b + dark) / (a**2 + b**2 + dark)
    structure = (2 * (ab - a * b) + flat) / (aa - a**2 + bb - b**2 + flat)
    return float(np.mean(brightness * structure))
