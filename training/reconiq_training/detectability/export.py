"""The observer as ONNX, checked against the torch and scikit-learn models that it came from."""

import copy
import io
import logging
import warnings

import joblib
import numpy as np
import torch
from sklearn.pipeline import Pipeline
from torch import Tensor, nn

from reconiq.errors import InvalidBundle
from reconiq.measures.patches import PATCH_PIXELS
from reconiq.runtime.session import open_session
from reconiq.scoring.detectability import GRAPH
from reconiq.volume import Image

TOLERANCE = 2e-3  # of a decision value, whose margin is 1: float32 rounding over thousands of support vectors


class RbfHead(nn.Module):
    """Scalers and SVMs as Gemm, Exp and MatMul, which run many times faster than ONNX's own SVM operator.

    exp(−γ|x − s|²) = exp(2γ s·x − γ|x|² − γ|s|²), and the exponent is linear in x and its squares.
    """

    def __init__(self, svms: list[Pipeline]) -> None:
        super().__init__()
        units = svms[0][0].n_features_in_
        centre = svms[0][0].mean_
        weights, biases, duals = [], [], []
        for task, (scaler, svc) in enumerate(svms):
            metric = svc.gamma / scaler.scale_**2
            support = scaler.inverse_transform(svc.support_vectors_) - centre
            weights.append(np.c_[2 * metric * support, np.broadcast_to(-metric, support.shape)])
            biases.append(-(support**2) @ metric)
            duals.append(np.outer(svc.dual_coef_[0], np.eye(len(svms))[task]))
        self.centre = nn.Parameter(torch.tensor(centre, dtype=torch.float32))
        self.exponent = _linear(np.vstack(weights), np.concatenate(biases))
        self.vote = _linear(np.vstack(duals).T, np.array([svc.intercept_[0] for _, svc in svms]))
        assert self.exponent.in_features == 2 * units

    def forward(self, latent: Tensor) -> Tensor:
        centred = latent - self.centre
        return self.vote(self.exponent(torch.cat([centred, centred * centred], dim=1)).exp())


def _linear(weight: np.ndarray, bias: np.ndarray) -> nn.Linear:
    layer = nn.Linear(*weight.shape[::-1])
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return layer


def encode(encoder: nn.Module, patches: Image) -> np.ndarray:
    device = next(encoder.parameters()).device
    with torch.no_grad():
        return torch.cat(
            [encoder(batch.to(device)).cpu() for batch in torch.tensor(patches).split(512)]
        ).numpy()


def export_observer(encoder: nn.Module, svms: dict[str, Pipeline], check_hu: Image) -> dict[str, bytes]:
    """The bundle's model files. `encoder` takes HU, and `svms` holds `ske` then `sks`."""
    latent = encode(encoder, check_hu)
    decisions = np.column_stack([svm.decision_function(latent) for svm in svms.values()])
    encoder = copy.deepcopy(encoder).cpu()
    files = {
        "encoder.onnx": _to_onnx(encoder, "latent"),
        GRAPH: _to_onnx(nn.Sequential(encoder, RbfHead(list(svms.values()))), "decisions"),
    }
    check_parity(files["encoder.onnx"], check_hu, latent, "torch")
    check_parity(files[GRAPH], check_hu, decisions, "scikit-learn")
    for task, svm in svms.items():
        joblib.dump(svm, stream := io.BytesIO(), compress=3)
        files[f"svm_{task}.joblib"] = stream.getvalue()
    return files


def check_parity(graph: bytes, patches_hu: Image, expected: np.ndarray, source: str) -> None:
    gap = np.abs(open_session(graph).run(None, {"patches_hu": patches_hu})[0] - expected).max()
    if not gap <= TOLERANCE:
        raise InvalidBundle(f"export failed: ONNX differs from {source} by {gap:.2g}, more than {TOLERANCE}")


def _to_onnx(network: nn.Module, output: str) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            network.eval(),
            (torch.zeros(2, PATCH_PIXELS, PATCH_PIXELS),),
            input_names=["patches_hu"],
            output_names=[output],
            dynamic_shapes=({0: "patch"},),
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for part in (
        model.graph,
        *model.graph.node,
        *model.graph.value_info,
        *model.graph.input,
        *model.graph.output,
    ):
        part.ClearField("metadata_props")  # stack traces, with this machine's paths in them
    return model.SerializeToString()
