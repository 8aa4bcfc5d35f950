"""The shipped architecture: small networks judge each cell's band energies, and attention pools the cells."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from reconiq_training.perceptual.networks.base import Description, Form, Network, body_mean, bounded_weights
from reconiq_training.perceptual.networks.filter_bank import BANDS, FEATURES, FilterBank, noise_floors

# Members and their width. With only a few hundred rated images, several small networks beat one large one.
_ENSEMBLE = {Form.IMAGE: (2, 40), Form.REFERENCE: (4, 24)}
_HEADS = 4
_CELLS_IN_TRAINING = 128


class _Member(nn.Module):
    def __init__(self, features: int, width: int, outputs: int) -> None:
        super().__init__()
        self.entry = nn.Linear(features, width)
        self.attention = nn.Linear(width, _HEADS)
        self.values = nn.Linear(width, width // 2)
        self.head = nn.Sequential(
            nn.Linear(_HEADS * (width // 2), width), nn.SiLU(), nn.Linear(width, outputs)
        )

    def forward(self, cells: Tensor, body: Tensor, centre: Tensor, whitening: Tensor) -> Tensor:
        weight = self.entry.weight @ whitening.T  # folded, so that the cells are multiplied only once
        hidden = functional.silu(functional.linear(cells, weight, self.entry.bias - weight @ centre))
        attention = (torch.sigmoid(self.attention(hidden)) + 1e-4) * body
        pooled = attention.mT @ functional.silu(self.values(hidden)) / attention.sum(1)[..., None]
        return self.head(pooled.flatten(1))


class BandNetwork(Network):
    """With a reference, it only chooses how much each band of the difference counts."""

    centre: Tensor
    whitening: Tensor
    floor_costs: Tensor

    def __init__(self, form: Form, cell_pixels: int) -> None:
        super().__init__(form, cell_pixels)
        features, outputs = (FEATURES, 1) if form is Form.IMAGE else (3 * FEATURES, BANDS + 1)
        count, width = _ENSEMBLE[form]
        self.bank = FilterBank(cell_pixels)
        self.members = nn.ModuleList(_Member(features, width, outputs) for _ in range(count))
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("whitening", torch.eye(features))
        self.register_buffer("floor_costs", torch.zeros(2))  # fitted to ratings, not by gradient

    def describe(self, image: Tensor, body: Tensor, reference: Tensor | None = None) -> Description:
        features, _ = self.bank(image, body)
        if reference is None:
            return features.flatten(2).mT, body.flatten(2).mT
        difference = image - reference
        truth, _ = self.bank(reference, body)
        error, bands = self.bank(difference, body)
        everywhere = (difference * difference).mean((2, 3))
        squared_errors = torch.cat([body_mean(bands, body).flatten(1), everywhere], 1)
        cells = torch.cat([truth, features - truth, error], 1)
        return cells.flatten(2).mT, body.flatten(2).mT, squared_errors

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

    def opinions(self, *description: Tensor) -> Tensor:
        cells, body, *squared_errors = description
        outputs = torch.stack(
            [member(cells, body, self.centre, self.whitening) for member in self.members], 1
        )
        if self.form is Form.IMAGE:
            return 3 * outputs[..., 0] - noise_floors(cells, body) @ self.floor_costs[:, None]
        return self.score_of_error((bounded_weights(2 * outputs) * squared_errors[0][:, None]).mean(2))

    def thinned(self, description: Description, rng: np.random.Generator) -> Description:
        if self.form is Form.IMAGE:  # the rungs of a ladder differ by less than two halves of a slice do
            return description
        cells, body, squared_errors = description
        kept = torch.from_numpy(rng.permutation(cells.shape[1])[:_CELLS_IN_TRAINING])
        return cells[:, kept], body[:, kept], squared_errors
