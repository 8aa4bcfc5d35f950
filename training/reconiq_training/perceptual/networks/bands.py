"""The shipped architecture: small networks judge each cell's band energies, and attention pools the cells."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from reconiq_training.perceptual.networks.base import Description, Form, Network, body_mean, bounded_weights
from reconiq_training.perceptual.networks.filter_bank import BANDS, FEATURES, FilterBank, noise_floors
from reconiq_training.perceptual.networks.lesion_error import LesionError

# The number of networks in each ensemble, and the width of their hidden layers. With only a few hundred rated
# images, several small networks do better than one large one.
_ENSEMBLE = {Form.IMAGE: (2, 40), Form.REFERENCE: (4, 24)}
_HEADS = 4  # attention heads, each of which pools the cells in its own way
_LESION_SCALE = 30_000  # Lesions cover little of a slice, so their error starts with this weight.
_CELLS_IN_TRAINING = 128  # the cells of a slice that one training step sees, for the scorer with a reference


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
        """Map `cells` (batch, cell, feature) and `body` (batch, cell, 1) to (batch, output)."""
        # The whitening is folded into the first layer's weights, so that the many cells are multiplied only once.
        weight = self.entry.weight @ whitening.T
        hidden = functional.silu(functional.linear(cells, weight, self.entry.bias - weight @ centre))
        attention = (torch.sigmoid(self.attention(hidden)) + 1e-4) * body
        pooled = attention.mT @ functional.silu(self.values(hidden)) / attention.sum(1)[..., None]
        return self.head(pooled.flatten(1))


class BandNetwork(Network):
    """An ensemble of small networks on the features of `FilterBank`.

    Without a reference, each member gives a score. With one, each member only chooses weights for the squared error
    in each frequency band, and the score follows from their weighted mean. The error in lesions is added to that with
    one weight for all images, so that no other fault can hide it.
    """

    centre: Tensor
    whitening: Tensor
    floor_costs: Tensor

    def __init__(self, form: Form, cell_pixels: int) -> None:
        super().__init__(form, cell_pixels)
        features, outputs = (FEATURES, 1) if form is Form.IMAGE else (3 * FEATURES, BANDS + 1)
        if form is Form.REFERENCE:
            self.lesion_error = LesionError(cell_pixels)
            self.lesion_weight = nn.Parameter(torch.tensor(1.0))
        count, width = _ENSEMBLE[form]
        self.bank = FilterBank(cell_pixels)
        self.members = nn.ModuleList(_Member(features, width, outputs) for _ in range(count))
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("whitening", torch.eye(features))
        # The cost in log-odds of each noise floor is fitted by `taught_by_noise_floors`, not by gradient descent.
        self.register_buffer("floor_costs", torch.zeros(2))

    def describe(self, image: Tensor, body: Tensor, reference: Tensor | None = None) -> Description:
        """The features as (batch, cell, feature), and the patient's share of each cell as (batch, cell, 1).

        With a reference there is a third part, (batch, BANDS + 2): the mean squared error in each band inside the
        patient, then that over the whole image, and last the `LesionError`.
        """
        features, _ = self.bank(image, body)
        if reference is None:
            return features.flatten(2).mT, body.flatten(2).mT
        difference = image - reference
        truth, _ = self.bank(reference, body)
        error, bands = self.bank(difference, body)
        everywhere = (difference * difference).mean((2, 3))
        in_lesions = self.lesion_error(difference, reference, body)
        squared_errors = torch.cat([body_mean(bands, body).flatten(1), everywhere, in_lesions], 1)
        cells = torch.cat([truth, features - truth, error], 1)
        return cells.flatten(2).mT, body.flatten(2).mT, squared_errors

    def compact(self, description: Description) -> Description:
        cells, body, *rest = description
        inside = body[0, :, 0] > 0
        return cells[:, inside], body[:, inside], *rest

    def adapt(self, descriptions: Sequence[Description]) -> None:
        # The features are whitened, because neighbouring bands are highly correlated and quality shows in the small
        # differences between them.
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
        in_bands, in_lesions = squared_errors[0][:, None, :-1], squared_errors[0][:, -1:]
        weighted = (bounded_weights(2 * outputs) * in_bands).mean(2)
        return self.score_of_error(weighted + _LESION_SCALE * self.lesion_weight**2 * in_lesions)

    def noise_floors(self, *description: Tensor) -> Tensor:
        """The two noise floors whose costs are fitted to people's ratings, as (batch, 2)."""
        return noise_floors(*description)

    def thinned(self, description: Description, rng: np.random.Generator) -> Description:
        # Without a reference every cell is kept, because two random halves of one slice differ by more than two
        # rungs of a ladder do.
        if self.form is Form.IMAGE:
            return description
        cells, body, squared_errors = description
        kept = torch.from_numpy(rng.permutation(cells.shape[1])[:_CELLS_IN_TRAINING])
        return cells[:, kept], body[:, kept], squared_errors
