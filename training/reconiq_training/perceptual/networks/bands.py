"""The shipped architecture: a small network judges each cell's band energies, and attention pools the cells."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from reconiq_training.perceptual.networks.base import Description, Form, Network, body_mean, bounded_weights
from reconiq_training.perceptual.networks.filter_bank import BANDS, FEATURES, FilterBank, noise_floors

_WIDTH = 48
_HEADS, _PER_HEAD = 4, 8


class BandNetwork(Network):
    """With a reference, it only chooses how much each band of the difference counts."""

    centre: Tensor
    whitening: Tensor

    def __init__(self, form: Form, cell_pixels: int) -> None:
        super().__init__(form, cell_pixels)
        features, outputs = (FEATURES, 1) if form is Form.IMAGE else (3 * FEATURES, BANDS + 1)
        self.bank = FilterBank(cell_pixels)
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("whitening", torch.eye(features))
        self.entry = nn.Linear(features, _WIDTH)
        self.cell = nn.Sequential(nn.SiLU(), nn.Linear(_WIDTH, _HEADS * (_PER_HEAD + 1)))
        self.head = nn.Sequential(
            nn.Linear(_HEADS * _PER_HEAD + 2, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, outputs)
        )

    def describe(self, image: Tensor, body: Tensor, reference: Tensor | None = None) -> Description:
        features, _ = self.bank(image, body)
        if reference is None:
            return features.flatten(2).mT, body.flatten(2).mT
        difference = image - reference
        truth, _ = self.bank(reference, body)
        error, bands = self.bank(difference, body)
        everywhere = (difference * difference).mean((2, 3))
        squared_errors = torch.cat([body_mean(bands, body).flatten(1), everywhere], 1)
        return (
            torch.cat([truth, features - truth, error], 1).flatten(2).mT,
            body.flatten(2).mT,
            squared_errors,
        )

    def compact(self, description: Description) -> Description:
        cells, body, *rest = description
        inside = body[0, :, 0] > 0
        return cells[:, inside], body[:, inside], *rest

    def adapt(self, descriptions: Sequence[Description]) -> None:
        # Neighbouring bands move together, and quality lies in their small differences.
        cells = torch.cat([description[0][0, ::4] for description in descriptions]).double()
        scale = cells.std(0) + 1e-3
        variances, axes = torch.linalg.eigh(torch.cov((cells / scale).T))
        self.centre.copy_(cells.mean(0))
        self.whitening.copy_((axes / (variances + 0.03).sqrt()) @ axes.T / scale[:, None])

    def judge(self, *description: Tensor) -> Tensor:
        cells, body, *squared_errors = description
        weight = self.entry.weight @ self.whitening.T  # folded, so that the cells are multiplied only once
        hidden = nn.functional.linear(cells, weight, self.entry.bias - weight @ self.centre)
        attention, values = self.cell(hidden).split([_HEADS, _HEADS * _PER_HEAD], dim=2)
        attention = (torch.sigmoid(attention) + 1e-4) * body
        every_pooling = (attention.mT @ nn.functional.silu(values)) / attention.sum(1)[..., None]
        pooled = [every_pooling[:, head, head * _PER_HEAD : (head + 1) * _PER_HEAD] for head in range(_HEADS)]
        output = self.head(torch.cat([*pooled, noise_floors(cells, body)], 1))
        if self.form is Form.IMAGE:
            return 3 * output[:, 0] + self.offset
        return self.score_of_error((bounded_weights(2 * output) * squared_errors[0]).mean(1))
