"""The observer as ONNX, checked against the torch and scikit-learn models that it came from."""

import copy
import io

import joblib
import numpy as np
import torch
from sklearn.pipeline import Pipeline
from torch import Tensor, nn

from reconiq.scoring.detectability import GRAPH
from reconiq.volume import Image
from reconiq_training.onnx_export import check_parity, to_onnx

TOLERANCE = 2e-3  # of a decision value, whose margin is 1: float32 rounding over thousands of support vectors


class RbfHead(nn.Module):
    """Scalers and SVMs as Gemm, Exp and MatMul, which run many times faster than ONNX's own SVM operator.

    exp(−γ|x − s|²) = exp(2γ s·x − γ|x|² − γ|s|²), and the exponent is linear in x and its squares.
    """

    def __init__(self, svms: list[Pipeline]) -> None:
        super().__init__()
        centre = svms[0][0].mean_
        weights, biases, duals = [], [], []
        for task, (scaler, svc) in enumerate(svms):
            metric = svc.gamma / scaler.scale_**2
            # The classes take turns, or the running sum would grow large and lose float32's last digits.
            order = np.concatenate([np.linspace(0, 1, count) for count in svc.n_support_]).argsort(
                kind="stable"
            )
            support = scaler.inverse_transform(svc.support_vectors_[order]) - centre
            weights.append(np.c_[2 * metric * support, np.broadcast_to(-metric, support.shape)])
            biases.append(-(support**2) @ metric)
            duals.append(np.outer(svc.dual_coef_[0, order], np.eye(len(svms))[task]))
        self.centre = nn.Parameter(torch.tensor(centre, dtype=torch.float32))
        self.exponent = _linear(np.vstack(weights), np.concatenate(biases))
        self.vote = _linear(np.vstack(duals).T, np.array([svc.intercept_[0] for _, svc in svms]))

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
    observer = nn.Sequential(encoder, RbfHead(list(svms.values())))
    files = {}
    for name, network, output, expected, source in (
        ("encoder.onnx", encoder, "latent", latent, "torch"),
        (GRAPH, observer, "decisions", decisions, "scikit-learn"),
    ):
        files[name] = to_onnx(network, (torch.tensor(check_hu[:2]),), ["patches_hu"], output, ({0: "patch"},))
        check_parity(files[name], {"patches_hu": check_hu}, expected, source, TOLERANCE)
    for task, svm in svms.items():
        joblib.dump(svm, stream := io.BytesIO(), compress=3)
        files[f"svm_{task}.joblib"] = stream.getvalue()
    return files
