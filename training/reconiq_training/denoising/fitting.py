"""Training the networks that `reconiq.measures.ct.overstatement` runs.

Each network predicts whether a scan was denoised and, if it was, the mean and the spread of the logarithm of d′
over the truth. Several are trained from different starts, and their disagreement adds to the spread where a scan
is unlike any in training.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from reconiq.measures.ct.overstatement import LEAST_SD
from reconiq.volume import Image
from reconiq_training.denoising.examples import REAL, Example

_WIDTHS = (96, 48)
_BATCH = 128
_HARMFUL = 0.35  # An example has its full weight if d′ is off by this much in its logarithm.
_REAL_HARM = 2.5  # Real scans are few among the examples, and are most of what will be scored.
_INPUT_NOISE = 0.2  # The signs are jittered by this many SDs, so that none is leant on.


def network(signs: int) -> nn.Module:
    """Its three outputs are the log-odds of denoising, the mean, and the logarithm of the standard deviation."""
    first, second = _WIDTHS
    return nn.Sequential(
        nn.Linear(signs, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU(), nn.Linear(second, 3)
    )


def fit(examples: Sequence[Example], members: int, steps: int) -> dict[str, Image]:
    """Train the networks. Each of their weights has a first axis for the member."""
    signs = np.array([each.signs for each in examples], np.float64)
    mean, sd = signs.mean(axis=0), signs.std(axis=0) + 0.02
    labels = [(each.log_ratio, each.is_denoised, _harm(each)) for each in examples]
    inputs, targets = (torch.tensor(each, dtype=torch.float32) for each in ((signs - mean) / sd, labels))
    states = [_train(inputs, targets, steps, seed).state_dict() for seed in range(members)]
    weights = {name: np.array([state[name].numpy() for state in states]) for name in states[0]}
    return weights | {"mean": mean.astype(np.float32), "sd": sd.astype(np.float32)}


def _harm(example: Example) -> float:
    """What it costs to mistake an example. Missing a denoiser matters only as far as it moves d′."""
    if example.is_denoised:
        return float(np.clip(abs(example.log_ratio) / _HARMFUL, 0.1, 1))
    return _REAL_HARM if example.family == REAL else 1


def _train(inputs: Tensor, targets: Tensor, steps: int, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    member = network(inputs.shape[1])
    optimiser = torch.optim.AdamW(member.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(inputs), (_BATCH,))
        log_odds, mean, log_sd = member(inputs[batch] + _INPUT_NOISE * torch.randn(_BATCH, inputs.shape[1])).T
        log_ratio, denoised, harm = targets[batch].T
        variance = (2 * log_sd).exp() + LEAST_SD**2
        # The Gaussian likelihood is weighted by the SD, or the easy examples would take all the attention.
        misfit = ((mean - log_ratio) ** 2 / variance + variance.log()) * variance.detach().sqrt()
        mistake = nn.functional.binary_cross_entropy_with_logits(log_odds, denoised, harm)
        optimiser.zero_grad()
        ((misfit * denoised).mean() + 2 * mistake).backward()
        nn.utils.clip_grad_norm_(member.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return member
