"""What every architecture has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import StrEnum

import numpy as np
import torch
from torch import Tensor, nn

Description = tuple[Tensor, ...]


class Form(StrEnum):
    IMAGE = "image"  # the abstract's "raw image"
    REFERENCE = "reference"  # its "subtraction"


class Network(nn.Module, ABC):
    """Maps a batch of views to scores in two steps, so that training can do the first just once.

    `describe` has nothing to learn. `opinions` must ignore zeros padded onto the end of any axis.
    """

    offset: Tensor

    def __init__(self, form: Form, cell_pixels: int) -> None:
        super().__init__()
        self.form, self.cell_pixels = form, cell_pixels
        self.log_steepness = nn.Parameter(torch.tensor(0.5), requires_grad=form is Form.REFERENCE)
        self.register_buffer("offset", torch.zeros(()))

    @abstractmethod
    def describe(self, image: Tensor, body: Tensor, reference: Tensor | None = None) -> Description: ...

    @abstractmethod
    def opinions(self, *description: Tensor) -> Tensor:
        """(batch, member): the scores of an ensemble's members, each trained on its own loss."""

    def judge(self, *description: Tensor) -> Tensor:
        return self.opinions(*description).mean(1) + self.offset

    def forward(self, image: Tensor, body: Tensor, reference: Tensor | None = None) -> Tensor:
        return self.judge(*self.describe(image, body, reference))

    def initialise(self, generator: torch.Generator) -> None:
        """Draw the first weights without torch's global generator, which folds in other threads share."""
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                bound = layer.weight[0].numel() ** -0.5
                for parameter in layer.parameters():
                    nn.init.uniform_(parameter, -bound, bound, generator)

    def compact(self, description: Description) -> Description:
        """One view's description, without what `judge` would ignore."""
        return description

    def thinned(self, description: Description, rng: np.random.Generator) -> Description:
        """A random part of one view's description, for one step of training."""
        return description

    def adapt(self, descriptions: Sequence[Description]) -> None:
        """Fit the scaling of the inputs, before the first step of training."""

    def score_of_error(self, weighted_squared_error: Tensor) -> Tensor:
        """0 for no error and negative for any other, so nothing can outscore the reference."""
        return -self.log_steepness.exp() * torch.log1p(weighted_squared_error / 0.01**2)


def bounded_weights(raw: Tensor) -> Tensor:
    """Between e⁻⁴ and e⁴: no error is free, and none is infinitely dear."""
    return torch.exp(4 * torch.tanh(raw / 4))


def body_mean(values: Tensor, body: Tensor) -> Tensor:
    """(batch, channel, row, column) to (batch, channel, 1, 1)."""
    return (values * body).sum((2, 3), keepdim=True) / body.sum((2, 3), keepdim=True)
