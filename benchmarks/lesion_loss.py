"""What the reference score charges for lost lesions, and what training on it as a loss does to them.

python -m benchmarks.lesion_loss DATA [OTHER-BUNDLES]
"""

import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

import reconiq
from reconiq.measures.common.sphere import sphere_in_slice
from reconiq.reading import read_volume
from reconiq.report import Task
from reconiq.runtime.bundle import Bundle
from reconiq.volume import Image
from reconiq_training.denoising.experiment import tomographic_noise
from reconiq_training.denoising.networks import Residual
from reconiq_training.perceptual.loss import PerceptualLoss

Loss = Callable[[Tensor, Tensor], Tensor]
_CROP, _NOISE_HU = 96, 25


def lesions_in(hu: Image, pixel_mm: float, count: int, seed: int = 0) -> Image:
    """`count` dark spheres of 5 mm and 20 HU in the soft tissue of each slice."""
    rng, offset_mm = np.random.default_rng(seed), np.arange(-6, 7) * pixel_mm
    sphere = sphere_in_slice(np.hypot(offset_mm, offset_mm[:, None]), Task(5, -20), 3).astype(np.float32)
    marks = np.zeros_like(hu)
    for image, mark in zip(hu, marks, strict=True):
        smooth = cv2.GaussianBlur(image, (0, 0), 2)
        places = np.argwhere(
            cv2.erode(((smooth > 0) & (smooth < 200)).view(np.uint8), np.ones((13, 13), np.uint8))
        )
        mark[*rng.choice(places, count).T] = 1
    return np.stack(
        [cv2.GaussianBlur(cv2.filter2D(each, -1, sphere), (0, 0), 0.6 / pixel_mm) for each in marks]
    )


def charges(loss: Loss, hu: Image, pixel_mm: float, count: int = 15) -> dict[str, float]:
    """The loss for each fault, against the slices with lesions."""
    target = hu + lesions_in(hu, pixel_mm, count)
    noise = np.random.default_rng(1).standard_normal(hu.shape, np.float32)
    faults = {
        "lesions deleted": hu,
        "lesions halved": (hu + target) / 2,
        "2 HU of noise": target + 2 * noise,
        "10 HU of noise": target + 10 * noise,
        "10 HU of noise, lesions deleted": hu + 10 * noise,
        **{
            f"blur of {sigma} pixels": np.stack([cv2.GaussianBlur(each, (0, 0), sigma) for each in target])
            for sigma in (0.6, 1)
        },
    }
    with torch.no_grad():
        return {
            name: round(loss(torch.tensor(images)[:, None], torch.tensor(target)[:, None]).item(), 2)
            for name, images in faults.items()
        }


def trained(loss: Loss, targets: list[Image], pixel_mm: float, steps: int = 500) -> Callable[[Image], Image]:
    """A small denoiser, trained on crops of the targets with noise added. Every loss gets the same batches."""
    torch.manual_seed(0)
    network, rng = Residual(), np.random.default_rng(0)
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps)
    places = [np.argwhere(np.abs(_middles(each)) < 150) for each in targets]

    def denoised(hu: Tensor) -> Tensor:
        return hu - _NOISE_HU * network(hu.clamp(-300, 400) / 100)

    for _ in range(steps):
        corners = [(index, *rng.choice(places[index])) for index in rng.integers(len(targets), size=3)]
        crops = np.stack(
            [targets[i][row : row + _CROP, column : column + _CROP] for i, row, column in corners]
        )
        noisy = crops + _noise(crops.shape, pixel_mm, rng)
        optimiser.zero_grad()
        loss(denoised(torch.tensor(noisy)[:, None]), torch.tensor(crops)[:, None]).backward()
        optimiser.step()
        schedule.step()
    return lambda hu: denoised(torch.tensor(hu)[:, None])[:, 0].detach().numpy()


def _middles(image: Image) -> Image:
    """The middle pixel of each crop, by the crop's first corner."""
    return image[_CROP // 2 : -_CROP // 2, _CROP // 2 : -_CROP // 2]


def _noise(shape: tuple[int, ...], pixel_mm: float, rng: np.random.Generator) -> Image:
    noise = tomographic_noise(rng.standard_normal(shape, np.float32), 0.35 * pixel_mm)
    return (noise * _NOISE_HU / noise.std()).astype(np.float32)


def main(data: Path, *other_bundles: Path) -> None:
    abdomen = read_volume(data / "ct/abdomen")
    hu, pixel_mm = abdomen.voxels().clip(min=-1024), abdomen.spacing.row_mm
    bundles = [Bundle.default("perceptual-ct"), *map(Bundle.open, other_bundles)]
    losses: dict[str, Loss] = {each.manifest.version: PerceptualLoss("CT", bundle=each) for each in bundles}
    for version, loss in losses.items():
        print(version, charges(loss, hu, pixel_mm), flush=True)
    # The denoisers learn from another patient, whose slices are smoothed and given lesions to stand for clean ones.
    clean = read_volume(data / "ct/chest/lidc-0001").voxels()[::4].clip(min=-1024)
    clean = np.stack([cv2.GaussianBlur(each, (0, 0), 0.8) for each in clean])
    targets = [*(clean + lesions_in(clean, pixel_mm, 40))]
    losses["MSE"] = torch.nn.functional.mse_loss
    methods = {name: trained(loss, targets, pixel_mm) for name, loss in losses.items()}
    noisy = hu + _noise(hu.shape, pixel_mm, np.random.default_rng(2))
    spacing = (abdomen.thickness_mm, pixel_mm, pixel_mm)
    print(reconiq.probe(methods, noisy, spacing=spacing, modality="CT", tasks=[Task(5, -20)]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
