"""The score with a reference, and so the loss, charge for lost lesions."""

import io

import numpy as np
import pytest
import torch

from benchmarks.lesion_loss import charges, lesions_in
from reconiq.reading import read_volume
from reconiq.runtime.bundle import Bundle
from reconiq_training.perceptual.export import WEIGHTS
from reconiq_training.perceptual.loss import PerceptualLoss


@pytest.fixture
def abdomen(data):
    volume = read_volume(data / "ct/abdomen")
    return volume.voxels()[2:5:2], volume.spacing.row_mm


def test_deleting_lesions_costs_more_than_faint_noise_or_a_mild_blur(abdomen):
    cost = charges(PerceptualLoss("CT"), *abdomen)
    assert cost["lesions deleted"] > 5 * cost["2 HU of noise"]
    assert cost["lesions deleted"] > cost["blur of 1 pixels"] > cost["blur of 0.6 pixels"]
    assert cost["lesions deleted"] > cost["lesions halved"] > 0
    assert cost["10 HU of noise, lesions deleted"] > cost["10 HU of noise"] + 0.1


def test_the_gradient_puts_deleted_lesions_back(abdomen):
    hu, pixel_mm = abdomen
    lesions = torch.tensor(lesions_in(hu, pixel_mm, 15))[:, None]
    noise = torch.randn(lesions.shape, generator=torch.Generator().manual_seed(0))
    output = (torch.tensor(hu)[:, None] + 2 * noise).requires_grad_()
    PerceptualLoss("CT")(output, torch.tensor(hu)[:, None] + lesions).backward()
    assert torch.cosine_similarity(-output.grad.flatten(), lesions.flatten(), 0) > 0.3


def test_weights_without_a_lesion_term_load_and_give_lesions_no_weight_of_their_own(abdomen):
    bundle = Bundle.default("perceptual-ct")
    with np.load(io.BytesIO(bundle.file(WEIGHTS))) as arrays:
        np.savez(
            file := io.BytesIO(), **{name: each for name, each in arrays.items() if "lesion" not in name}
        )
    without = PerceptualLoss("CT", bundle=Bundle(bundle.manifest, {WEIGHTS: file.getvalue()}))
    assert (
        charges(without, *abdomen)["lesions deleted"]
        < 0.5 * charges(PerceptualLoss("CT"), *abdomen)["lesions deleted"]
    )
