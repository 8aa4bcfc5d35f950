"""The loss that trains an encoder on unlabelled patches, into which lesions are inserted as it goes.

The decoder must recover the lesion alone. If it is asked for the clean patch, as an ordinary denoising auto-encoder
is, the latent units describe the vessels instead. Classifiers are trained jointly with it, as the paper suggests,
which gains 0.02 of AUC in lung.
"""

import torch
from torch import Tensor, nn

from reconiq_training.detectability.design import Domain
from reconiq_training.detectability.examples import Examples
from reconiq_training.detectability.networks import middle
from reconiq_training.detectability.optimising import BATCH, Batch, Loss

_RECOVERY_WEIGHT = 30  # This makes the two parts of the loss about equal.


def task_count(examples: Examples) -> int:
    """There is one task for the round lesion, and another if there are elliptical ones."""
    return min(examples.lesions.shape[1], 2)


def joint_loss(examples: Examples, domain: Domain, device: torch.device) -> Loss:
    """The loss on batches of the examples' patches, of which every other one gets a lesion."""
    lesions = torch.tensor(examples.lesions, device=device)
    conditions = torch.tensor(examples.conditions, device=device)
    turn, tasks = torch.arange(BATCH, device=device), task_count(examples)
    present, task = turn % 2 == 1, turn // 2 % tasks
    # Each classifier sees every patch without a lesion, and the patches with its own.
    wanted = present[:, None] & (task[:, None] == torch.arange(tasks, device=device))
    counted = (wanted | ~present[:, None]).float()
    faintest, strongest = domain.strengths

    def loss(network: nn.Module, batch: Batch) -> Tensor:
        strength, angle = torch.rand(2, BATCH, generator=batch.generator, device=device)
        kinds = task * (1 + (angle * (lesions.shape[1] - 1)).long())
        lesion = middle(lesions[conditions[batch.picks], kinds], domain.pixels)
        lesion = lesion * (present * (faintest + (strongest - faintest) * strength))[:, None, None]
        shown = middle(batch.patches, domain.pixels) + lesion
        if domain.blinding_sd:
            shown += domain.blinding_sd * torch.randn(shown.shape, generator=batch.generator, device=device)
        recovered, log_odds = network(shown)
        recovery = (recovered - lesion / domain.lesion_scale).square().mean()
        decision = nn.functional.binary_cross_entropy_with_logits(log_odds, wanted.float(), counted)
        return _RECOVERY_WEIGHT * recovery + decision

    return loss
