"""The learned observer of a detectability bundle: an auto-encoder and two SVMs in one ONNX graph."""

import numpy as np

from reconiq.abandon import stop_if_abandoned
from reconiq.errors import InvalidBundle, InvalidInput
from reconiq.measures.ct.patches import INPUT_SPEC, PATCH_PIXELS
from reconiq.runtime.bundle import Bundle
from reconiq.runtime.session import open_session
from reconiq.volume import Image

GRAPH = "observer.onnx"
_CPU_BATCH = 64  # few enough patches that their feature maps stay in the processor's cache
_GPU_BATCH = 4096


class LearnedObserver:
    def __init__(self, bundle: Bundle, device: str = "cpu") -> None:
        manifest = bundle.manifest
        if manifest.name != "detectability" or manifest.inputs != INPUT_SPEC:
            raise InvalidBundle(
                f"{manifest.name} {manifest.version} is not a detectability model for {INPUT_SPEC}"
            )
        self.version = manifest.version
        self._session = open_session(bundle.file(GRAPH), device)
        self._batch = _CPU_BATCH if device == "cpu" else _GPU_BATCH

    def score_patches(self, patches_hu: Image) -> Image:
        """(patch, 2) decision values for the round and the elliptical nodule; higher means present."""
        if patches_hu.shape[1:] != (PATCH_PIXELS, PATCH_PIXELS) or not len(patches_hu):
            raise InvalidInput(f"patches must be n × {PATCH_PIXELS} × {PATCH_PIXELS}, not {patches_hu.shape}")
        stop_if_abandoned()
        patches_hu = np.asarray(patches_hu, np.float32)
        if len(patches_hu) <= self._batch:
            return self._session.run(["decisions"], {"patches_hu": patches_hu})[0]
        starts = range(0, len(patches_hu), self._batch)
        return np.concatenate(
            [self.score_patches(patches_hu[start : start + self._batch]) for start in starts]
        )
