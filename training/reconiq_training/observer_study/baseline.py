"""The Hotelling observer at its best, which is the baseline for the learned observers.

It sees every patch both with and without the nodule, so its estimate of the signal has no noise. Each patch also
counts in all eight flips and quarter turns. Only the covariance is then left to converge.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reconiq.observers.linear import RIDGES
from reconiq_training.devices import best_device
from reconiq_training.observer_study import corpus
from reconiq_training.observer_study.plan import Plan
from reconiq_training.observer_study.trials import areas

_CHUNK = 4_000  # patches converted to float64 at a time, to bound the memory


def hotelling_templates(present: Tensor, absent: Tensor, ridges: np.ndarray) -> np.ndarray:
    """The Hotelling templates (K + λI)⁻¹ Δ, up to a scale, as (pixel, ridge).

    `present` and `absent` are the same patches with and without the signal, as (patch, row, column). K is their
    covariance and Δ their mean difference. Each of `ridges` is a λ, as a share of the mean pixel variance.
    """
    side = present.shape[-1]
    covariance = torch.zeros(side**2, side**2, dtype=torch.float64, device=present.device)
    for patches in (present, absent):
        for chunk in (patches - patches.mean(dim=0)).flatten(1).split(_CHUNK):
            covariance += chunk.double().T @ chunk.double()
    places = torch.arange(side**2, device=present.device).view(side, side)
    poses = [grid.rot90(turns).flatten() for grid in (places, places.T) for turns in range(4)]
    difference = (present - absent).mean(dim=0).flatten().double()
    difference = torch.stack([difference[pose] for pose in poses]).mean(dim=0)
    powers, axes = torch.linalg.eigh(sum(covariance[pose][:, pose] for pose in poses))
    shrunk = powers[:, None] + powers.mean() * torch.tensor(ridges, device=present.device)
    return (axes @ ((difference @ axes)[:, None] / shrunk)).cpu().numpy()


def converged_hotelling(folder: Path, plan: Plan, *, task: str, form: str, patches: int) -> dict[str, Any]:
    """Fit to this many training patches, choose the ridge on the validation patients, and test."""
    device = best_device()
    training = corpus.load(folder, "training")
    # Nodule 0 is the round one, and 1 to 4 are the elliptical one at the paper's four angles.
    kinds = np.zeros(patches, int) if task == "ske" else 1 + np.arange(patches) % 4
    absent_hu = torch.tensor(training.values[:patches], device=device).float()
    nodules = torch.tensor(training.lesions, device=device)
    present_hu = absent_hu + nodules[torch.tensor(training.conditions[:patches]), torch.tensor(kinds)]
    templates = hotelling_templates(corpus.shown(present_hu, form), corpus.shown(absent_hu, form), RIDGES)
    del present_hu, absent_hu
    torch.cuda.empty_cache()  # those patches took gigabytes of GPU memory, which other workers need

    def tested(split: str, weights: np.ndarray) -> list[dict[str, Any]]:
        labelled = corpus.whole(folder, split, task, form)
        decisions = labelled.patches.reshape(len(labelled.patches), -1) @ weights
        return [areas(column, labelled) for column in decisions.T]

    best = int(np.argmax([result["auc"] for result in tested("validation", templates)]))
    return tested("test", templates[:, [best]])[0] | {"ridge": RIDGES[best]}
