"""d′ after denoisers, against the truth from lesions that were put in before them."""

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from reconiq.measures.ct import denoised as judgement
from reconiq.measures.ct.overstatement import Overstatement, estimate_overstatement
from reconiq.report import Task
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import datasets
from reconiq_training.commands import study, train
from reconiq_training.denoising import bank, corpus, fitting
from reconiq_training.denoising.experiment import Experiment, tomographic_noise
from reconiq_training.denoising.study import run_study
from tests.measures.scans import (
    closed_form_dprime,
    coloured_noise,
    gaussian_spectrum,
    real,
    report_of,
    with_voxels,
)


def denoised(volume, family, noise_hu, **options):
    hu = volume.voxels()
    white = np.random.default_rng(0).standard_normal(hu.shape, np.float32)
    return with_voxels(volume, bank.Denoiser(family, **options)(hu, noise_hu, white))


def test_a_third_of_the_families_are_held_out():
    assert (
        len(bank.TUNED_ON) == 12 and len(bank.HELD_OUT) == 6 and not set(bank.TUNED_ON) & set(bank.HELD_OUT)
    )


def test_the_experiment_finds_the_closed_form_where_nothing_is_done():
    spectrum, shape = gaussian_spectrum(20, 0.6), (2, 6, 200, 200)
    noises = coloured_noise((12, *shape[2:]), (0.7, 0.7), spectrum, 0).reshape(shape).astype(np.float32)
    experiment = Experiment.of(np.zeros(shape[1:], np.float32), noises, 0.7, 5.0, 0.1874 / 0.6)
    _, truth = experiment.run(lambda hu, draw: hu)
    assert truth == pytest.approx((closed_form_dprime(spectrum), 1), rel=0.06)
    assert experiment.run(lambda hu, draw: hu / 2)[1] == pytest.approx((truth.dprime, 0.5), rel=1e-3)


@pytest.fixture(scope="module")
def cases(data, tmp_path_factory):
    """A patient whom the network never saw. The two learned denoisers would have to be trained first."""
    subjects = corpus.subjects_in([data / "ct/abdomen"])
    stand_ins = dict.fromkeys(["residual network", "two-scale network"], bank.FILTERS["none"])
    found = run_study(subjects, bank.FILTERS | stand_ins, 1, tmp_path_factory.mktemp("work"))
    return [case for case in found if case.family not in stand_ins]


def is_right(ratio):
    return 0.6 <= ratio <= 1.25


@pytest.mark.long
def test_one_scan_withholds_or_mends_most_wrong_values_and_keeps_the_linear_ones(cases):
    """Not every one: docs/validation/denoising.md gives the share that gets through."""
    wrong = [case for case in cases if not is_right(case.uncorrected)]
    left = [case for case in cases if case.alone and not is_right(case.alone.value)]
    assert len(wrong) >= 8 and len(left) <= len(wrong) / 4
    assert all(is_right(case.alone.value) for case in cases if case.family in bank.LINEAR)


@pytest.mark.long
def test_the_twin_gives_a_right_dprime_and_contrast(cases):
    paired = [case for case in cases if case.kept_error is not None]
    assert len(paired) >= 0.9 * len(cases) and not any(case.false_twin for case in cases)
    assert [
        case for case in paired if not (is_right(case.paired.value) and abs(case.kept_error) <= 0.15)
    ] == []


@pytest.mark.parametrize(
    "denoiser",
    [
        bank.Denoiser("non-local means", 1.1, 0.7),
        bank.Denoiser("non-local means", 1.1, 0.7, paint=0.4),
        bank.Denoiser("blob eraser", 1.2, 0.5),
    ],
    ids=["flattened", "repainted", "erased"],
)
def test_a_denoiser_that_hides_lesions_gets_no_dprime_from_one_scan(data, denoiser):
    plain = real(data / "ct/abdomen", 3)
    white = np.random.default_rng(0).standard_normal((2, *plain.shape), np.float32)
    noisy = plain.voxels() + 25 * tomographic_noise(white[0], 0.2)
    assert "dprime" in report_of(with_voxels(plain, noisy)).measures
    report = report_of(with_voxels(plain, denoiser(noisy, 30, white[1])))
    assert "looks denoised" in report.unmeasured["dprime"]


def test_a_second_denoised_reconstruction_is_no_twin(data):
    """The reference has lost much of the lesion itself, so the image would seem to keep too much of it."""
    plain = real(data / "ct/abdomen", 3)
    white = np.random.default_rng(0).standard_normal((2, *plain.shape), np.float32)
    noisy = plain.voxels() + 25 * tomographic_noise(white[0], 0.2)
    flattened, erased = (
        with_voxels(plain, denoiser(noisy, 30, white[1]))
        for denoiser in (bank.Denoiser("non-local means", 1.1, 0.7), bank.Denoiser("blob eraser", 1.2, 0.5))
    )
    assert "reference looks denoised" in report_of(flattened, reference=erased).unmeasured["contrast_kept"]


def test_heavy_denoising_withholds_the_aucs_and_other_tasks_with_a_reason(data):
    plain = real(data / "ct/chest/lidc-0001", 4)
    hu = plain.voxels()
    noisy = with_voxels(
        plain, hu + 40 * tomographic_noise(np.random.default_rng(1).normal(size=hu.shape), 0.2)
    )
    assert report_of(noisy, task=Task(2, 100)).measures.keys() >= {"dprime", "auc_ske", "auc_hotelling"}
    report = report_of(denoised(noisy, "non-local means", 45, strength=1.3), task=Task(2, 100))
    for name in ("dprime", "auc_ske", "auc_sks", "auc_hotelling"):
        assert "looks denoised" in report.unmeasured[name]
    assert "noise_hu" in report.measures


def test_the_served_network_is_the_trained_one():
    torch.manual_seed(0)
    network, signs = fitting.network(20), np.random.default_rng(0).standard_normal(20, np.float32)
    weights = {name: each.numpy()[None] for name, each in network.state_dict().items()} | {"mean": 0, "sd": 1}
    log_odds, mean, log_sd = network(torch.from_numpy(signs)).detach()
    expected = log_odds.sigmoid(), mean, np.hypot(log_sd.exp().item(), 0.05)
    assert estimate_overstatement(signs, weights) == pytest.approx(
        [float(each) for each in expected], abs=1e-5
    )


def test_the_commands_run_on_a_sites_own_scans(tmp_path):
    for image in datasets(chest_volume(slices=2, pixels=256, width_mm=180, lungs=False)):
        image.save_as(tmp_path / f"{image.InstanceNumber}.dcm", enforce_file_format=True)
    scans, out, work = [str(each) for each in tmp_path.iterdir()], tmp_path / "weights", tmp_path / "work"
    result = CliRunner().invoke(train.app, ["denoising", *scans, "--quick", f"--out={out}", f"--work={work}"])
    assert result.exit_code == 0, result.output
    with np.load(out) as weights:
        assert len(weights["0.weight"]) == 2 and all(np.isfinite(each).all() for each in weights.values())

    # The study finds its learned denoisers already trained.
    for checkpoint in list(work.glob("*.pt")):
        checkpoint.rename(checkpoint.with_name(checkpoint.name.replace("-10.", "-600.")))
    result = CliRunner().invoke(study.app, ["denoising", *scans, "--members=1", f"--work={work}"])
    assert "| held out | 6 |" in result.output and "| linear | 3 |" in result.output


def test_a_corrected_dprime_says_so_and_has_a_wider_interval(monkeypatch):
    chest = chest_volume(slices=2, pixels=256, lungs=False)
    plain = report_of(chest)
    monkeypatch.setattr(
        judgement, "estimate_overstatement", lambda signs: Overstatement(1, np.log(1.5), 0.08)
    )
    corrected = report_of(chest)
    before, after = plain.measures["dprime"], corrected.measures["dprime"]
    assert (
        after.value == pytest.approx(before.value / 1.5) and after.high / after.low > before.high / before.low
    )
    assert "divided by 1.50" in corrected.warnings[0] and not plain.warnings
