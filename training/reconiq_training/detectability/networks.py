"""The convolutional denoising auto-encoder (CDAE), and the conditioning of the patches that it takes."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from reconiq.measures.ct.patches import PATCH_PIXELS

_TAPER_SIGMA_PIXELS = 6  # This is 4.2 mm, which is about the round nodule's radius.
_COMPRESSION_HU = (
    300  # A nodule of 130 HU stays on the nearly linear part of tanh, and a vessel saturates it.
)
_COMPRESSION_CLUTTERS = (
    20  # This does the same for even tissue, whose noise is about 4 clutters in each pixel.
)
_HIDDEN = 32
_LEAK = 0.1


def middle(patches: Tensor, pixels: int) -> Tensor:
    """The central square of this width from each (patch, row, column) image."""
    first = (patches.shape[-1] - pixels) // 2
    return patches[:, first : first + pixels, first : first + pixels]


class Conditioning(nn.Module):
    """Subtract the median of a lung patch's centre, compress its vessels with tanh, and taper it with a Gaussian.

    The input is (patch, row, column) in HU, and the output is its middle `pixels`. On raw HU the few latent units
    are spent on vessels and the chest wall, and the observer scores near chance. This step is exported with the
    encoder, so a served model takes plain HU.
    """

    taper: Tensor
    across: Tensor
    down: Tensor

    def __init__(self, pixels: int = PATCH_PIXELS, taper_sigma_pixels: float = _TAPER_SIGMA_PIXELS) -> None:
        super().__init__()
        self.pixels = pixels
        profile = torch.exp(-0.5 * ((torch.arange(pixels) - (pixels - 1) / 2) / taper_sigma_pixels) ** 2)
        self.register_buffer("taper", torch.outer(profile, profile))
        # Two matrix products average the central 20 × 20 pixels in 5 × 5 blocks, which is quicker than pooling.
        block = (torch.arange(pixels) - (pixels // 2 - 10)) // 4
        means = (block[:, None] == torch.arange(5)) / 4
        self.register_buffer("across", means)
        self.register_buffer("down", torch.kron(means, torch.eye(5)))

    def forward(self, hu: Tensor) -> Tensor:
        hu = middle(hu, self.pixels)
        # The median of 25 block means is as robust as that of their 400 pixels, and far quicker to find.
        blocks = (hu @ self.across).flatten(1) @ self.down
        median = blocks.topk(13).values[:, -1:, None]
        return torch.tanh((hu - median) * (1 / _COMPRESSION_HU)) * self.taper


class TissueConditioning(nn.Module):
    """Compress the edges in patches of even tissue, which come with their level removed and in units of clutter."""

    def forward(self, patches: Tensor) -> Tensor:
        return torch.tanh(patches * (1 / _COMPRESSION_CLUTTERS))


@dataclass(frozen=True)
class Architecture:
    """The shape of an encoder: `depth` convolutions, a dense layer, and `units` latent units.

    The first convolution has `filters` channels, and the others twice as many. The first two have a stride of 2
    and no padding, which is what makes the encoder cheap.
    """

    depth: int = 2
    filters: int = 16
    units: int = 8


class Cdae(nn.Module):
    """The auto-encoder for conditioned patches that are `pixels` wide, with a classifier for each of its tasks.

    Only `encoder` is kept. The decoder and the classifiers are linear, which leaves all the work to it.
    """

    def __init__(self, conditioning: nn.Module, pixels: int, tasks: int, architecture: Architecture) -> None:
        super().__init__()
        self.pixels = pixels
        # The first kernel has the parity of the patch, so that it covers the patch evenly.
        shapes = [(4 + pixels % 2, 2, 0), (3, 2, 0), *[(3, 1, 1)] * architecture.depth][: architecture.depth]
        layers, channels, side = [conditioning, nn.Unflatten(1, (1, pixels))], 1, pixels
        for layer, (kernel, stride, padding) in enumerate(shapes):
            filters = architecture.filters * (2 if layer else 1)
            layers += [nn.Conv2d(channels, filters, kernel, stride, padding), nn.LeakyReLU(_LEAK)]
            channels, side = filters, (side + 2 * padding - kernel) // stride + 1
        self.encoder = nn.Sequential(
            *layers,
            nn.Flatten(),
            nn.Linear(channels * side**2, _HIDDEN),
            nn.LeakyReLU(_LEAK),
            nn.Linear(_HIDDEN, architecture.units),
        )
        self.decoder = nn.Sequential(
            nn.Linear(architecture.units, pixels**2), nn.Unflatten(1, (pixels, pixels))
        )
        self.classifier = nn.Linear(architecture.units, tasks)

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """The (patch, row, column) lesion that is recovered, and the (patch, task) log-odds that one is present."""
        latent = self.encoder(patches)
        return self.decoder(latent), self.classifier(latent)
