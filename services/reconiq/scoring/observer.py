"""The learned observers of a detectability bundle. Each is an auto-encoder and its SVMs in one ONNX graph."""

from functools import partial
from typing import Any, Self

import numpy as np

from reconiq.abandon import stop_if_abandoned
from reconiq.errors import InvalidBundle, InvalidInput, Unmeasurable
from reconiq.measures.ct.patches import INPUT_SPEC, PATCH_PIXELS
from reconiq.measures.thresholds.sphere import Decide
from reconiq.runtime.bundle import RETRAIN, Bundle
from reconiq.runtime.session import Session, open_session
from reconiq.volume import Image, Modality

GRAPH = "observer.onnx"
TISSUE_GRAPHS = {Modality.CT: "soft_tissue.onnx", Modality.MR: "mr_tissue.onnx"}
LABELS = {
    GRAPH: "CT lung",
    TISSUE_GRAPHS[Modality.CT]: "CT soft tissue",
    TISSUE_GRAPHS[Modality.MR]: "MR tissue",
}
_WEAKER_AUC = 0.02  # Near an AUC of 0.9, a loss of this much raises a threshold by about a tenth.
_CPU_BATCH = 64  # few enough patches that their feature maps stay in the processor's cache
_GPU_BATCH = 4096


def is_weak(record: dict[str, Any]) -> bool:
    """Whether an observer's training record shows that it sees lesions less well than the built-in one."""
    aucs = record.get("beside_built_in")
    return aucs is not None and aucs["trained"] < aucs["built_in"] - _WEAKER_AUC


class LearnedObserver:
    def __init__(self, bundle: Bundle, device: str = "cpu") -> None:
        manifest = bundle.manifest
        if manifest.name != "detectability" or manifest.inputs != INPUT_SPEC:
            raise InvalidBundle(
                f"{manifest.name} {manifest.version} is not a detectability model for {INPUT_SPEC}"
            )
        self.version = manifest.version
        self._session = open_session(bundle.file(GRAPH), device)
        self._in_tissue = {
            modality: open_session(bundle.files[name], device)
            for modality, name in TISSUE_GRAPHS.items()
            if name in bundle.files
        }
        self._records = manifest.evaluation.get("observers", {})
        self._batch = _CPU_BATCH if device == "cpu" else _GPU_BATCH

    def score_patches(self, patches_hu: Image) -> Image:
        """(patch, 2) decision values for the round and the elliptical nodule; higher means present."""
        if patches_hu.shape[1:] != (PATCH_PIXELS, PATCH_PIXELS) or not len(patches_hu):
            raise InvalidInput(f"patches must be n × {PATCH_PIXELS} × {PATCH_PIXELS}, not {patches_hu.shape}")
        return self._run(self._session, "patches_hu", np.asarray(patches_hu, np.float32))

    def in_lung(self) -> Self:
        """The observer for the lung's threshold. This raises `Unmeasurable` if it is too weak to give one."""
        self._require_strong(GRAPH)
        return self

    def in_tissue(self, modality: Modality) -> Decide:
        """The observer for even tissue. This raises `Unmeasurable` if the bundle has none, or a weak one."""
        if modality not in self._in_tissue:
            raise Unmeasurable(
                f"detectability model {self.version} was not trained for this measure; {RETRAIN}"
            )
        self._require_strong(TISSUE_GRAPHS[modality])
        decide = partial(self._run, self._in_tissue[modality], "patches")
        return lambda patches: decide(patches)[:, 0]

    def _require_strong(self, graph: str) -> None:
        if is_weak(self._records.get(LABELS[graph], {})):
            raise Unmeasurable(
                f"the {LABELS[graph]} observer of detectability model {self.version} is weaker than the built-in "
                f"one, so its threshold would read too high; {RETRAIN}"
            )

    def _run(self, session: Session, name: str, patches: Image) -> Image:
        stop_if_abandoned()
        if len(patches) <= self._batch:
            return session.run(["decisions"], {name: patches})[0]
        starts = range(0, len(patches), self._batch)
        return np.concatenate(
            [self._run(session, name, patches[start : start + self._batch]) for start in starts]
        )
