"""Feature extractors learnt from unlabelled patches, and the observer that puts an SVM behind one."""

import hashlib
import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from reconiq.measures.ct.patches import PATCH_PIXELS
from reconiq.volume import FloatArray
from reconiq_training.detectability.export import encode
from reconiq_training.detectability.networks import Conditioning, middle
from reconiq_training.detectability.optimising import Batch, Loss, pretrain
from reconiq_training.detectability.svm import fit_svm
from reconiq_training.devices import best_device
from reconiq_training.observer_study import corpus
from reconiq_training.observer_study.cdae import Architecture, Cdae, blob_recovery
from reconiq_training.observer_study.plan import Plan

Recipe = dict[str, Any]
"""How to train an encoder: its `pretext` and `form` and, for a CDAE, its `architecture`, `weight_decay` and `steps`."""

MOST_UNITS = 32  # the paper searches from 2 to 32 latent units
_MASKED_SHARE = 0.2  # the share of pixels that the paper's pretext zeroes; the paper gives no figure
_DENOISED_HU = 50.0  # the SD of the white noise that the denoising pretext adds
_PCA_PATCHES = 20_000


def _masking(network: nn.Module, batch: Batch) -> Tensor:
    """The paper's pretext: restore zeroed pixels of the raw patch, through a sigmoid, by cross-entropy."""
    clean = corpus.shown(batch.patches, "raw").clamp(0, 1)
    kept = torch.rand(clean.shape, generator=batch.generator, device=clean.device) >= _MASKED_SHARE
    return nn.functional.binary_cross_entropy_with_logits(network(clean * kept), clean)


def _loss(pretext: str, device: torch.device) -> Loss:
    conditioning = Conditioning().to(device)

    def denoising(network: nn.Module, batch: Batch) -> Tensor:
        patches_hu = batch.patches
        noise = _DENOISED_HU * torch.randn(patches_hu.shape, generator=batch.generator, device=device)
        return (network(conditioning(patches_hu + noise)) - conditioning(patches_hu)).square().mean()

    mean = {"masking": _masking, "denoising": denoising, "blobs": blob_recovery(conditioning)}[pretext]
    # The paper's loss is a sum over pixels (its equation 6), so the mean is scaled up to keep λ on the paper's
    # scale.
    return lambda network, batch: mean(network, batch) * batch.patches[0].numel()


def _weights_file(folder: Path, recipe: Recipe) -> Path:
    name = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:16]
    return folder / "encoders" / f"{name}.pt"


def train_encoder(folder: Path, plan: Plan, *, recipe: Recipe) -> dict[str, float]:
    """Fit an encoder to the training patients' patches, without nodules or labels, and save its weights."""
    started, device = time.perf_counter(), best_device()
    patches_hu = torch.tensor(
        corpus.load(folder, "training").values[: _PCA_PATCHES if recipe["pretext"] == "pca" else None]
    )
    patches_hu = (patches_hu if recipe["form"] == "raw" else middle(patches_hu, PATCH_PIXELS)).to(device)
    torch.manual_seed(plan.seed)
    if recipe["pretext"] == "pca":
        samples = corpus.shown(patches_hu.float(), recipe["form"]).flatten(1)
        weights = {"1.weight": torch.pca_lowrank(samples, 2 * MOST_UNITS, niter=6)[2].T[:MOST_UNITS].clone()}
    else:
        network = Cdae(Architecture(**recipe["architecture"]))
        pretrain(
            network,
            patches_hu,
            _loss(recipe["pretext"], device),
            steps=recipe["steps"],
            seed=plan.seed,
            weight_decay=2 * recipe["weight_decay"],  # the paper's penalty λW² has the gradient 2λW
            # Raw patches make the dense layer far wider, and it needs a lower learning rate.
            learning_rate=1e-3 if recipe["form"] == "raw" else 4e-3,
        )
        weights = network.encoder.state_dict()
    path = _weights_file(folder, recipe)
    path.parent.mkdir(exist_ok=True)
    torch.save(weights, path)
    return {"seconds": time.perf_counter() - started}


def load_encoder(folder: Path, recipe: Recipe) -> nn.Module:
    weights = torch.load(_weights_file(folder, recipe), map_location="cpu", weights_only=True)
    if recipe["pretext"] == "pca":
        encoder = nn.Sequential(nn.Flatten(), nn.Linear(weights["1.weight"].shape[1], MOST_UNITS, bias=False))
    else:
        encoder = Cdae(Architecture(**recipe["architecture"])).encoder.to(best_device())
    encoder.load_state_dict(weights)
    return encoder.eval()


def multiply_adds(architecture: Architecture) -> int:
    """The encoder's arithmetic for one patch, which is what serving it costs."""
    total, side = 0, architecture.pixels
    for layer, stride in enumerate(architecture.strides):
        side //= stride
        total += 9 * side**2 * architecture.filters * (architecture.filters if layer else 1)
    return total + side**2 * architecture.filters * architecture.units


@dataclass
class EncodedSvm:
    """An RBF SVM on an encoder's first `units` outputs. It chooses C and σ by cross-validation on its own labels."""

    encoder: nn.Module
    plan: Plan
    units: int | None = None

    def _latent(self, patches: FloatArray) -> np.ndarray:
        return encode(self.encoder, patches.astype(np.float32, copy=False))[:, : self.units]

    def fit(self, present: FloatArray, absent: FloatArray) -> Self:
        order = np.random.default_rng(0).permutation(len(present) + len(absent))
        latent, labels = self._latent(np.concatenate([present, absent]))[order], order < len(present)
        searched = np.s_[: self.plan.tuning_labels]
        self._svm = fit_svm(
            latent[searched], labels[searched], penalties=self.plan.svm_penalties, widths=self.plan.svm_widths
        ).fit(latent, labels)
        self.penalty, self.sigma = self._svm[-1].C, (2 * self._svm[-1].gamma) ** -0.5
        return self

    def decide(self, patches: FloatArray) -> FloatArray:
        return self._svm.decision_function(self._latent(patches))
