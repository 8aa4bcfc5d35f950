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
from tests.perceptual.stock_pairs import stock_pairs
from tests.programs import reconiq


def batch(image):
    return torch.from_numpy(image)[None, None]


@pytest.mark.parametrize("modality", Modality)
def test_descending_the_loss_leads_to_the_target(modality):
    loss, target = PerceptualLoss(modality), batch(head()[:90, :77])
    image = batch(noisy(blurred(head()[None])[0], 10)[:90, :77]).requires_grad_()
    before = (image - target).square().mean().item()
    optimiser = torch.optim.Adam([image], lr=2)
    for _ in range(60):  # The first steps go to the blobs that stand out.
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


# What piq 0.8.0 gives for `vif_p` and `haarpsi`, on float64 tensors with data_range=255 and its other defaults.
PIQ = {
    "blank reference": (1.000000, 0.051034),
    "blur": (0.420113, 0.655322),
    "flat background": (0.646183, 0.895319),
    "inverted": (0.000000, 0.310579),
    "more contrast": (1.094120, 0.952933),
    "noise": (0.512432, 0.801367),
    "odd rows": (0.262680, 0.533662),
    "odd sides": (0.455656, 0.759267),
}


@pytest.mark.parametrize("name", PIQ)
def test_vif_and_haarpsi_agree_with_piq(name):
    pair = stock_pairs()[name]
    assert [STOCK_METRICS[metric](*pair) for metric in ("VIF", "HaarPSI")] == approx(PIQ[name], abs=1e-5)


def test_two_black_images_are_a_perfect_match():
    """piq's HaarPSI is infinite here."""
    black = np.zeros((64, 64))
    assert STOCK_METRICS["VIF"](black, black) == STOCK_METRICS["HaarPSI"](black, black) == 1


@pytest.mark.long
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
