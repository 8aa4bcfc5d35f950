"""The training loop of the auto-encoders, with its checkpoints."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

BATCH = 128
_CHECKPOINT_STEPS = 500


class Batch(NamedTuple):
    """Some patches without lesions, their indices among all the patches, and this step's random numbers."""

    patches: Tensor
    picks: Tensor
    generator: torch.Generator


Loss = Callable[[nn.Module, Batch], Tensor]


def pretrain(
    network: nn.Module,
    patches: Tensor,
    loss: Loss,
    *,
    steps: int,
    seed: int,
    learning_rate: float = 4e-3,
    weight_decay: float = 0.0,
    checkpoint: Path | None = None,
    on_step: Callable[[int, Tensor], None] = lambda step, loss: None,
) -> None:
    """Train the network on the patches' device. A run that resumes from `checkpoint` ends as an unbroken one does."""
    network.to(patches.device).train()
    optimiser = torch.optim.Adam(network.parameters(), weight_decay=weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, learning_rate, total_steps=steps, pct_start=0.15
    )
    parts = {"network": network, "optimiser": optimiser, "schedule": schedule}
    if checkpoint and checkpoint.exists():
        for name, state in torch.load(checkpoint, map_location=patches.device, weights_only=True).items():
            parts[name].load_state_dict(state)  # type: ignore[attr-defined]
    generator = torch.Generator(patches.device)
    for step in range(schedule.last_epoch, steps):
        # Each step has its own seed, so that a resumed run draws the same batches.
        generator.manual_seed(seed * 1_000_003 + step)
        picks = torch.randint(len(patches), (BATCH,), generator=generator, device=patches.device)
        batch = patches[picks]
        # The steps cycle through the eight rotations and reflections of a square.
        batch = (batch.mT if step & 4 else batch).rot90(step, (1, 2))
        value = loss(network, Batch(batch.float(), picks, generator))
        optimiser.zero_grad()
        value.backward()
        optimiser.step()
        schedule.step()
        on_step(step + 1, value.detach())
        if checkpoint and ((step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps):
            partial = checkpoint.with_suffix(".partial")
            torch.save({name: part.state_dict() for name, part in parts.items()}, partial)  # type: ignore[attr-defined]
            partial.replace(checkpoint)
    network.eval()
