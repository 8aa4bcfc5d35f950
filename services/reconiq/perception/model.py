"""A perceptual bundle's two scorers."""

import math

import numpy as np

from reconiq.errors import InvalidBundle
from reconiq.perception.view import CELL_PIXELS, VIEW_VERSION, View
from reconiq.runtime.bundle import Bundle
from reconiq.runtime.session import open_session
from reconiq.volume import Modality

IMAGE_GRAPH = "image.onnx"
REFERENCE_GRAPH = "reference.onnx"


def bundle_name(modality: Modality) -> str:
    return f"perceptual-{modality.lower()}"


def probability(first: float, second: float) -> float:
    """The chance that the first of two scored images is preferred. Scores are log-odds."""
    return 0.5 + 0.5 * math.tanh((first - second) / 2)


class PerceptualModel:
    """`repeat_sd` is a slice's spread between repeated scans, without and with a reference."""

    def __init__(self, bundle: Bundle, modality: Modality, device: str = "cpu") -> None:
        manifest = bundle.manifest
        self.name, self.version = bundle_name(modality), manifest.version
        if manifest.name != self.name:
            raise InvalidBundle(f"a {self.name} bundle is needed here, not {manifest.name}")
        if manifest.inputs.get("view_version") != VIEW_VERSION:
            raise InvalidBundle(f"the {self.name} bundle was trained on images prepared in another way")
        self._image = open_session(bundle.file(IMAGE_GRAPH), device)
        self._reference = open_session(bundle.file(REFERENCE_GRAPH), device)
        try:
            self.repeat_sd = {
                form: float(manifest.inputs["repeat_sd"][form]) for form in ("image", "reference")
            }
            self._try_out(CELL_PIXELS[modality])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InvalidBundle(f"the {self.name} bundle cannot score an image: {error}") from error

    def score(self, view: View) -> float:
        session = self._image if view.reference is None else self._reference
        return float(session.run(None, view.inputs())[0][0]) + 0.0  # the reference itself is 0, not −0

    def _try_out(self, cell: int) -> None:
        image = np.linspace(0, 1, (4 * cell) ** 2, dtype=np.float32).reshape(4 * cell, -1)
        body = np.ones((4, 4), np.float32)
        if not math.isfinite(self.score(View(image, body)) + self.score(View(image, body, image**2))):
            raise ValueError("its score is not finite")
