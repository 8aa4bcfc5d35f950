"""The paper's family of convolutional denoising auto-encoders (CDAEs), and the pretext of recovering a blob."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from reconiq.measures.ct.patches import PATCH_PIXEL_MM, PATCH_PIXELS
from reconiq_training.detectability.networks import Conditioning
from reconiq_training.detectability.optimising import Batch, Loss

# The blobs' ranges are our choice, and take in the size and contrast of both nodules.
_BLOB_SIGMA_MM = (0.9, 1.9)
_BLOB_ELONGATION_MM = (
    -2.5,
    3,
)  # This is added to one σ where it is positive, so nearly half the blobs are round.
_BLOB_OFFSET_MM = (-0.3, 0.3)
_BLOB_CONTRAST_HU = (40, 140)
_TARGET_SCALE_HU = 100  # The decoder's target is divided by this, which brings it near to 1.


@dataclass(frozen=True)
class Architecture:
    """The shape of the encoder, which the decoder mirrors.

    It has `depth` 3 × 3 convolutions of `filters` channels with LeakyReLU, of which the first `halvings` have a
    stride of 2. One dense layer then gives `units` latent units. `pixels` is the width of a patch.

    The paper's encoder is `Architecture(depth=1, filters=16, units=25, halvings=0, pixels=64)`.
    """

    depth: int = 3
    filters: int = 16
    units: int = 25
    halvings: int = 2
    pixels: int = PATCH_PIXELS

    @property
    def strides(self) -> list[int]:
        return [2 if layer < self.halvings else 1 for layer in range(self.depth)]

    @property
    def feature_shape(self) -> tuple[int, int, int]:
        side = self.pixels >> min(self.halvings, self.depth)
        return self.filters, side, side


class Cdae(nn.Module):
    """The auto-encoder. It takes and gives (patch, row, column) images, which are conditioned or scaled first."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        filters, shape = architecture.filters, architecture.feature_shape
        features = shape[0] * shape[1] * shape[2]
        down: list[nn.Module] = []
        up: list[nn.Module] = []
        for layer, stride in enumerate(architecture.strides):
            outer = filters if layer else 1
            down += [nn.Conv2d(outer, filters, 3, stride, 1), nn.LeakyReLU(0.1)]
            up = [nn.LeakyReLU(0.1), nn.ConvTranspose2d(filters, outer, 2 + stride, stride, 1), *up]
        self.encoder = nn.Sequential(
            nn.Unflatten(1, (1, architecture.pixels)),
            *down,
            nn.Flatten(),
            nn.Linear(features, architecture.units),
        )
        self.decoder = nn.Sequential(
            nn.Linear(architecture.units, features), nn.Unflatten(1, shape), *up, nn.Flatten(1, 2)
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.decoder(self.encoder(images))


def random_blobs(like: Tensor, generator: torch.Generator) -> Tensor:
    """One faint Gaussian blob in HU near the centre of each patch, of random size, shape and angle.

    The result has the (patch, row, column) shape of `like`. About half of the patches get no blob.
    """

    def uniform(low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(len(like), 1, 1, generator=generator, device=like.device)

    pixels = like.shape[-1]
    offset_mm = (torch.arange(pixels, device=like.device) - (pixels - 1) / 2) * PATCH_PIXEL_MM
    x, y = offset_mm - uniform(*_BLOB_OFFSET_MM), offset_mm[:, None] - uniform(*_BLOB_OFFSET_MM)
    angle, short_mm = uniform(0, torch.pi), uniform(*_BLOB_SIGMA_MM)
    long_mm = short_mm + uniform(*_BLOB_ELONGATION_MM).clamp(min=0)
    along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
    shape = torch.exp(-0.5 * ((along / long_mm) ** 2 + (across / short_mm) ** 2).clamp(max=40))
    return uniform(*_BLOB_CONTRAST_HU) * (uniform(0, 1) < 0.5) * shape


def blob_recovery(conditioning: Conditioning) -> Loss:
    """The loss for adding a random blob to each patch, and asking the network for the blob alone.

    The latent units then learn to describe what is faint and central. If the network is asked for the clean
    patch, as an ordinary denoising auto-encoder is, they describe the vessels instead.
    """

    def loss(network: nn.Module, batch: Batch) -> Tensor:
        blobs = random_blobs(batch.patches, batch.generator)
        return (network(conditioning(batch.patches + blobs)) - blobs / _TARGET_SCALE_HU).square().mean()

    return loss
