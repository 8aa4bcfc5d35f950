"""Two small networks that are trained to denoise CT, as stand-ins for the vendors' learned reconstructions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from reconiq.volume import Image
from reconiq_training.denoising.experiment import tomographic_noise

_PATCH, _BATCH = 40, 12


class Residual(nn.Module):
    """A plain stack of dilated convolutions that predicts the noise, trained on the squared error."""

    exponent = 2

    def __init__(self, width: int = 12) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Conv2d(1, width, 3, padding=1, padding_mode="replicate")]
        for dilation in (2, 3, 1):
            layers += [nn.ReLU(), nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)]
        self.layers = nn.Sequential(*layers, nn.ReLU(), nn.Conv2d(width, 1, 3, padding=1))

    def forward(self, detail: Tensor) -> Tensor:
        return torch.as_tensor(self.layers(detail))


class TwoScale(nn.Module):
    """An encoder and decoder with a skip connection that predicts the noise, trained on the absolute error."""

    exponent = 1

    def __init__(self, width: int = 10) -> None:
        super().__init__()
        self.encode = nn.Sequential(nn.Conv2d(1, width, 5, padding=2), nn.Tanh())
        self.coarse = nn.Sequential(
            nn.Conv2d(width, 2 * width, 3, stride=2, padding=1),
            nn.LeakyReLU(),
            nn.Conv2d(2 * width, width, 3, padding=2, dilation=2),
            nn.LeakyReLU(),
        )
        self.decode = nn.Sequential(
            nn.Conv2d(2 * width, width, 1), nn.LeakyReLU(), nn.Conv2d(width, 1, 3, padding=1)
        )

    def forward(self, detail: Tensor) -> Tensor:
        fine = self.encode(detail)
        coarse = nn.functional.interpolate(self.coarse(fine), fine.shape[2:], mode="bilinear")
        return torch.as_tensor(self.decode(torch.cat([fine, coarse], 1)))


def _detail(images: Tensor) -> Tensor:
    """What a network is shown: the image in units of its noise, less its local mean, and compressed."""
    mean = images
    for kernel, padding in (((13, 1), (6, 0)), ((1, 13), (0, 6))):
        mean = nn.functional.avg_pool2d(mean, kernel, 1, padding, count_include_pad=False)
    return torch.asinh((images - mean) / 3) * 3


class LearnedDenoiser:
    """A network that is trained on noiseless (row, column) images with tomographic noise added.

    The weights are kept in `checkpoint`, and are read from there if it exists.
    """

    def __init__(self, kind: type[Residual | TwoScale], clean: Sequence[Image], checkpoint: Path, steps: int):
        torch.manual_seed(0)
        self.network = kind()
        if not checkpoint.exists():
            self._train(clean, kind.exponent, steps)
            torch.save(self.network.state_dict(), checkpoint)
        self.network.load_state_dict(torch.load(checkpoint))

    def __call__(self, hu: Image, threshold_hu: float, size: float) -> Image:
        """Denoise an image. The network takes `threshold_hu` for the noise's standard deviation."""
        with torch.no_grad():
            noise = self.network(_detail(torch.from_numpy(hu / np.float32(threshold_hu))[None, None]))
        return np.asarray(hu - threshold_hu * noise[0, 0].numpy(), np.float32)

    def _train(self, clean: Sequence[Image], exponent: int, steps: int) -> None:
        rng = np.random.default_rng(0)
        optimiser = torch.optim.Adam(self.network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
        for _ in range(steps):
            patches = np.array([_soft_patch(clean, rng) / rng.uniform(15, 50) for _ in range(_BATCH)])
            white = rng.standard_normal((_BATCH, _PATCH, _PATCH), np.float32)
            noise = torch.from_numpy(tomographic_noise(white, rng.uniform(0.16, 0.3)))[:, None]
            predicted = self.network(_detail(torch.from_numpy(patches)[:, None] + noise))
            loss = ((predicted - noise).abs() ** exponent).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()


def _soft_patch(clean: Sequence[Image], rng: np.random.Generator) -> Image:
    """A random patch, which is drawn again a few times while its centre lies in air."""
    for _ in range(5):
        image = clean[int(rng.integers(len(clean)))]
        top, left = rng.integers(np.subtract(image.shape, _PATCH) + 1)
        if image[top + _PATCH // 2, left + _PATCH // 2] > -200:
            break
    return image[top : top + _PATCH, left : left + _PATCH]
