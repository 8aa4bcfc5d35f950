"""The two encoders, and the three observers that are built on them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import nn

from reconiq.measures.thresholds.patches import TISSUE_PIXELS
from reconiq.scoring.observer import GRAPH, LABELS, TISSUE_GRAPHS
from reconiq.volume import Modality
from reconiq_training.detectability.networks import Conditioning, TissueConditioning

_LUNG_PIXELS = 20  # The encoder sees only this middle of a patch of lung, since the rest adds nothing.
_LUNG_TAPER_PIXELS = 20  # So small a patch needs hardly any taper.


@dataclass(frozen=True)
class Domain:
    """One kind of patch, and how its encoder is trained.

    input_name: the name of the graphs' input.
    strengths: the range of factors by which a lesion is scaled, which takes in the contrasts that are scored.
    lesion_scale: the decoder's target is divided by this, which brings it near to 1.
    blinding_sd: white noise of this SD is added in training. The encoder then cannot rely on frequencies that a
        smooth scan leaves empty, at which a lesion is known no better than the tail of the MTF.
    """

    name: str
    input_name: str
    pixels: int
    conditioning: Callable[[], nn.Module]
    strengths: tuple[float, float]
    lesion_scale: float
    blinding_sd: float


LUNG = Domain(
    "lung",
    "patches_hu",
    _LUNG_PIXELS,
    partial(Conditioning, _LUNG_PIXELS, _LUNG_TAPER_PIXELS),
    (0.35, 1.1),
    100,
    0,
)
# CT and MR share an encoder, which does better on unseen patients of each than one of their own.
TISSUE = Domain("even tissue", "patches", TISSUE_PIXELS, TissueConditioning, (0.5, 1.5), 10, 1.5)


@dataclass(frozen=True)
class Observer:
    """An encoder with an SVM for each of its `tasks`, and the names of its graphs in the bundle."""

    label: str
    domain: Domain
    modality: Modality
    tasks: tuple[str, ...]
    graph: str
    encoder_graph: str

    @property
    def svm_files(self) -> list[str]:
        return [f"svm_{task}.joblib" for task in self.tasks]

    @property
    def files(self) -> list[str]:
        return [self.graph, self.encoder_graph, *self.svm_files]


def _in_tissue(modality: Modality) -> Observer:
    stem = TISSUE_GRAPHS[modality].removesuffix(".onnx")
    return Observer(
        LABELS[TISSUE_GRAPHS[modality]], TISSUE, modality, (stem,), f"{stem}.onnx", f"{stem}_encoder.onnx"
    )


IN_LUNG = Observer(LABELS[GRAPH], LUNG, Modality.CT, ("ske", "sks"), GRAPH, "encoder.onnx")
OBSERVERS = (IN_LUNG, _in_tissue(Modality.CT), _in_tissue(Modality.MR))
