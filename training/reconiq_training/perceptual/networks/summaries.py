"""The architecture of the built-in MR scorer without a reference: a weighted sum of statistics of the whole slice.

A network that judges cell by cell learns the anatomy that it was trained on, and on other anatomy it can take noise
for detail. These statistics mean the same in any anatomy, and only their weights are learnt.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from reconiq_training.perceptual.networks.base import Description, Form, Network, body_mean
from reconiq_training.perceptual.networks.filter_bank import FilterBank

_SPECTRAL = 9 + 9 + 12 + 12 + 12 + 9  # the statistics that `describe` lists as `spectral`
_FAULTS = 6 + 1 + 1 + 2  # the leans, shading, a line and two measures of echoes
# These two statistics agree best with the raters. One is the finest slope in the quietest cells, which is thermal
# noise. The other is the third octave's curvature in the quietest bright tissue, where motion leaves ripples.
_NOISE_FLOORS = [0, 9 + 7]
_WIDTH = 32  # of the hidden layer
_SHORTEST_ECHO_PIXELS = 12  # Over shorter distances, anatomy resembles itself.


class SummaryNetwork(Network):
    """Scores a slice from the noise floors, mean energies and edges of its bands, less the cost of its faults."""

    centre: Tensor
    whitening: Tensor
    floor_costs: Tensor

    def __init__(self, form: Form, cell_pixels: int) -> None:
        super().__init__(form, cell_pixels)
        self.bank = FilterBank(cell_pixels)
        self.direct = nn.Linear(_SPECTRAL, 1)
        self.bent = nn.Sequential(nn.Linear(_SPECTRAL, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, 1))
        self.fault_costs = nn.Parameter(torch.zeros(_FAULTS))
        self.register_buffer("centre", torch.zeros(_SPECTRAL))
        self.register_buffer("whitening", torch.eye(_SPECTRAL))
        self.register_buffer("floor_costs", torch.zeros(2))  # fitted by `taught_by_noise_floors`

    def describe(self, image: Tensor, body: Tensor, reference: Tensor | None = None) -> Description:
        """The statistics of the bands as (batch, statistic), and the signs of faults as (batch, sign)."""
        # The grey scale is set again from the inside of the patient, so that the background has no say in it.
        grey = functional.avg_pool2d(image, self.cell_pixels)
        image = image * (0.5 * body_mean(grey, body) / (body_mean(grey * grey, body) + 1e-6))
        features, _ = self.bank(image, body)
        cells, inside = features.flatten(2), body.flatten(2)
        bands, blocks, peaks, lean, _, brightest, darkest, shading = cells.split([12, 9, 9, 6, 1, 1, 1, 1], 1)
        # Most statistics leave out dark cells, such as a saturation band's. The first leaves out only masked ones,
        # because the air within the patient shows the noise best.
        tissue, lit = (_above(one, 0.06, 0.16) * inside for one in (darkest, brightest))
        spectral = [
            _soft_extreme(blocks, _above(darkest, 0, 2e-4) * inside, -3),
            _soft_extreme(blocks, _above(darkest, 0.25, 0.35) * inside, -3),
            _soft_extreme(bands, tissue, -2),
            _mean(bands, tissue),
            _soft_extreme(bands, lit, 1),
            _soft_extreme(peaks, tissue, 1),
        ]
        corners = image[:, 0, 1:] - image[:, 0, :-1]
        corners = corners[..., 1:] - corners[..., :-1]
        size = corners.abs()
        softened = corners / (size + size.mean((1, 2), keepdim=True) + 1e-4)
        within = functional.interpolate(body, scale_factor=self.cell_pixels)[:, 0, 1:, 1:]
        roughness = size.sqrt() * within
        faults = [
            _mean(lean, tissue).abs(),
            4 * shading[..., 0],
            torch.maximum(_line(roughness, within), _line(roughness.mT, within.mT)),
            torch.maximum(_echo(softened), _echo(softened.mT)),
        ]
        return torch.cat(spectral, 1), torch.cat(faults, 1)

    def adapt(self, descriptions: Sequence[Description]) -> None:
        spectral = torch.cat([description[0] for description in descriptions]).double()
        variances, axes = torch.linalg.eigh(torch.cov(spectral.T, correction=0))
        self.centre.copy_(spectral.mean(0))
        self.whitening.copy_((axes / (variances + 0.03).sqrt()) @ axes.T)

    def opinions(self, *description: Tensor) -> Tensor:
        spectral, faults = description
        # The costs are positive, so no sign of a fault can raise the score.
        return self._merit(spectral) - (faults * functional.softplus(3 * self.fault_costs)).sum(
            1, keepdim=True
        )

    def _merit(self, spectral: Tensor) -> Tensor:
        """The score before faults, from (..., statistic) to (..., 1)."""
        whitened = (spectral - self.centre) @ self.whitening
        floors = torch.stack([spectral[..., index] for index in _NOISE_FLOORS], -1)
        return self.direct(whitened) + self.bent(whitened) - (floors * self.floor_costs).sum(-1, keepdim=True)

    def noise_floors(self, *description: Tensor) -> Tensor:
        """The two noise floors whose costs are fitted to people's ratings, as (batch, 2)."""
        return description[0][:, _NOISE_FLOORS]


def _above(grey: Tensor, low: float, high: float) -> Tensor:
    """A weight that climbs from nearly 0 at `low` to 1 at `high`. It is never 0, so that every mean exists."""
    return ((grey - low) / (high - low)).clamp(1e-9, 1.0)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean over the cells, from (batch, channel, cell) to (batch, channel)."""
    return (values @ weights.mT)[..., 0] / weights.sum(2)


def _soft_extreme(log_energies: Tensor, weights: Tensor, power: float) -> Tensor:
    """The log of a power mean of energies. A negative power follows the quietest cells, and a positive the edges."""
    return torch.log(_mean(torch.exp(power * (log_energies + 7)), weights)) / power


def _line(roughness: Tensor, within: Tensor) -> Tensor:
    """How far the roughest row stands out from the rows on both sides, as a zipper does.

    `roughness` is the square root of the size of the finest detail, so that detail all along a row counts for more
    than a strong edge in one place. It and the patient's mask `within` are (batch, row, column). Gives (batch, 1).
    """
    rows = roughness.sum(2) / (within.sum(2) + 16)  # A row that barely touches the patient counts for little.
    excess = rows[:, 4:-4].square() - torch.maximum(rows[:, :-8], rows[:, 8:]).square()
    return torch.log1p((excess.amax(1, keepdim=True).relu() / 0.02).square())


def _echo(detail: Tensor) -> Tensor:
    """How strongly the fine detail repeats at some distance along the rows, as it does in a ghost or in stripes.

    `detail` is (batch, row, column), and the result (batch, 2). The first number follows the highest peak of the
    autocorrelation, and the second its root mean square, which the many faint copies of motion and ripple raise.
    """
    detail = detail[:, ::2]
    products = detail.mT @ detail
    side = products.shape[1]
    # Reading the padded matrix in rows that are one longer puts each of its diagonals in a column.
    flat = functional.pad(functional.pad(products, (0, side)).flatten(1), (0, side))
    by_distance = flat.reshape(-1, side, 2 * side + 1)[..., :side].sum(1)
    squared = (by_distance[:, _SHORTEST_ECHO_PIXELS:] / (by_distance[:, :1] + 1e-6)).square()
    # Each is scaled by what chance gives in a clean slice, below which it hardly counts.
    strengths = torch.stack([squared.amax(1) / 0.05**2, squared.mean(1) / 0.012**2], 1)
    return torch.log1p(strengths.square()) / 2
