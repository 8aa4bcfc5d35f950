"""Exporting the observer to ONNX, and checking it against the torch and scikit-learn models that it came from."""

import copy
import io

import joblib
import numpy as np
import torch
from sklearn.pipeline import Pipeline
from torch import Tensor, nn

from reconiq.volume import Image
from reconiq_training.detectability.design import Observer
from reconiq_training.onnx_export import check_parity, to_onnx

# An exported decision value may differ by this much, on a scale where the SVM's margin is 1. That allows for
# float32 rounding in a sum over the support vectors.
TOLERANCE = 2e-3


class RbfHead(nn.Module):
    """The scalers and SVMs, from (patch, unit) latent units to (patch, task) decision values.

    They are written as MatMul, Exp and Gemm, which run many times faster than ONNX's own SVM operator. For a
    support vector s, exp(−γ|x − s|²) = exp(2γ s·x − γ|x|² − γ|s|²), so the exponent is linear in x, |x|² and 1.
    """

    def __init__(self, svms: list[Pipeline]) -> None:
        super().__init__()
        centre = svms[0][0].mean_
        metrics = np.column_stack([svc.gamma / scaler.scale_**2 for scaler, svc in svms])
        exponents, duals = [], []
        for task, (scaler, svc) in enumerate(svms):
            # The two classes' support vectors are interleaved, so that their terms cancel as they are added.
            # Otherwise the running sum would grow large and lose float32's last digits.
            order = np.concatenate([np.linspace(0, 1, count) for count in svc.n_support_]).argsort(
                kind="stable"
            )
            support = scaler.inverse_transform(svc.support_vectors_[order]) - centre
            own_norm = np.tile(np.eye(len(svms))[task], (len(support), 1))
            metric = metrics[:, task]
            exponents.append(np.c_[2 * metric * support, -own_norm, -(support**2) @ metric].T)
            duals.append(svc.dual_coef_[:, order])
        self.centre = _constant(centre)
        self.norms = _constant(np.c_[metrics, np.zeros(len(centre))])
        self.one = _constant(np.eye(len(svms) + 1)[-1])
        self.exponents = nn.ParameterList(map(_constant, exponents))
        self.duals = nn.ParameterList(map(_constant, duals))
        self.intercepts = _constant(np.array([svc.intercept_[0] for _, svc in svms]))

    def forward(self, latent: Tensor) -> Tensor:
        centred = latent - self.centre
        terms = torch.cat([centred, torch.addmm(self.one, centred * centred, self.norms)], dim=1)
        # With the vector on the left, ONNX Runtime takes its matrix-vector kernel, which is four times as quick.
        votes = [
            nn.functional.linear(dual, (terms @ exponent).exp())
            for exponent, dual in zip(self.exponents, self.duals, strict=True)
        ]
        return torch.cat(votes).T + self.intercepts


def _constant(values: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.tensor(np.ascontiguousarray(values), dtype=torch.float32))


def encode(encoder: nn.Module, patches: Image) -> np.ndarray:
    """The (patch, unit) latent units of (patch, row, column) patches."""
    device = next(encoder.parameters()).device
    with torch.no_grad():
        return torch.cat(
            [encoder(batch.to(device)).cpu() for batch in torch.tensor(patches).split(512)]
        ).numpy()


def export_observer(
    observer: Observer, encoder: nn.Module, svms: list[Pipeline], check: Image
) -> dict[str, bytes]:
    """Make an observer's files, by name, and check each graph on the patches `check`. Each task has an SVM."""
    latent = encode(encoder, check)
    decisions = np.column_stack([svm.decision_function(latent) for svm in svms])
    encoder, name = copy.deepcopy(encoder).cpu(), observer.domain.input_name
    files = {}
    for file, network, output, expected, source in (
        (observer.encoder_graph, encoder, "latent", latent, "torch"),
        (observer.graph, nn.Sequential(encoder, RbfHead(svms)), "decisions", decisions, "scikit-learn"),
    ):
        files[file] = to_onnx(network, (torch.tensor(check[:2]),), [name], output, ({0: "patch"},))
        check_parity(files[file], {name: check}, expected, source, TOLERANCE)
    for file, svm in zip(observer.svm_files, svms, strict=True):
        joblib.dump(svm, stream := io.BytesIO(), compress=3)
        files[file] = stream.getvalue()
    return files
