import json

import numpy as np
import pytest
import torch
from pytest import approx

from reconiq.errors import InvalidInput
from reconiq.volume import Modality
from reconiq_training.perceptual.loss import PerceptualLoss
from reconiq_training.perceptual.study.reconstruction import Reconstructor
from reconiq_training.perceptual.study.stock_metrics import STOCK_METRICS
from tests.perceptual.images import blurred, head, noisy
from tests.programs import reconiq


def batch(image):
    return torch.from_numpy(image)[None, None]


@pytest.mark.parametrize("modality", Modality)
def test_descending_the_loss_leads_to_the_target(modality):
    loss, target = PerceptualLoss(modality), batch(head()[:90, :77])
    image = batch(noisy(blurred(head()[None])[0], 10)[:90, :77]).requires_grad_()
    before = (image - target).square().mean().item()
    optimiser = torch.optim.Adam([image], lr=2)
    for _ in range(30):
        optimiser.zero_grad()
        loss(image, target).backward()
        optimiser.step()
    assert (image - target).square().mean() < before / 10
    assert loss(target, target) == 0


def test_the_mr_loss_ignores_scale_and_phase_and_takes_an_empty_target():
    loss, target, image = PerceptualLoss("mr"), batch(head()), batch(np.abs(noisy(head(), 10)))
    assert loss(image * 1e-4j, target * 1e-4j).item() == approx(loss(image, target).item(), rel=1e-3)
    assert 0 < loss(image, 0 * target) < np.inf
    with pytest.raises(InvalidInput, match="batch, 1, row, column"):
        loss(image[0], target[0])


def test_the_untrained_reconstructor_inverts_fully_sampled_k_space():
    network = Reconstructor(torch.ones(96, dtype=torch.bool))
    assert torch.allclose(network.transform(network.acquire(batch(head()))).abs(), batch(head()), atol=0.01)


@pytest.mark.parametrize(("name", "perfect"), [("MSE", 0), ("SSIM", 1), ("VIF", 1), ("HaarPSI", 1)])
def test_stock_metrics_peak_at_the_reference(name, perfect):
    values = [STOCK_METRICS[name](noisy(head(), sd), head()) for sd in (0, 5, 20)]
    assert values[0] == approx(perfect, abs=1e-4)
    assert values[0] > values[1] > values[2]


def test_the_quick_study_runs_every_step(data, tmp_path):
    run = reconiq("study", "perceptual", "--data", data, "--out", tmp_path, "--quick")
    assert run.returncode == 0, run.stderr
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert (
        figures["CT"]["VIF"]["people"]["pair_accuracy"]["pairs"]
        == figures["CT"]["bands"]["reference"]["people"]["pair_accuracy"]["pairs"]
    )
    assert figures["MR"]["spearman_with_mse"]["reference"]["value"] < -0.5
    assert figures["MR"]["reconstruction"]["learned loss"]["MSE"]["value"] > 0
    assert {path.name for path in tmp_path.glob("*.png")} == {
        "reconstruction.png",
        "sensitivity-ct.png",
        "sensitivity-mr.png",
    }
