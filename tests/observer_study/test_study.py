import json
import shutil

import numpy as np
import pytest
import torch
import typer
from pytest import approx
from torch.utils.flop_counter import FlopCounterMode
from typer.testing import CliRunner

from reconiq.errors import InvalidInput
from reconiq.measures.common.roc import auc
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from reconiq_training.commands.study_observers import command
from reconiq_training.observer_study import corpus
from reconiq_training.observer_study.baseline import hotelling_templates
from reconiq_training.observer_study.cdae import Architecture, Cdae
from reconiq_training.observer_study.encoders import EncodedSvm, multiply_adds
from reconiq_training.observer_study.journal import Journal
from reconiq_training.observer_study.plan import QUICK, TASKS, Plan
from reconiq_training.observer_study.results import NAMES, difference, where
from reconiq_training.observer_study.supervised import SupervisedObserver
from reconiq_training.observer_study.trials import CANDIDATES, areas
from tests.observers import scenes


def study(scans, output):
    app = typer.Typer()
    app.command()(command)
    arguments = [str(scans), "--output", str(output), "--quick"]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    scans, output = tmp_path_factory.mktemp("scans"), tmp_path_factory.mktemp("study")
    for patient in range(6):
        volume = chest_volume(slices=2, pixels=256, seed=patient)
        write_series(volume, scans / str(patient), PatientID=f"P{patient}")
    assert "converged Hotelling, raw" in study(scans, output)
    return scans, output


@pytest.mark.long
def test_the_quick_study_reports_every_observer_on_unseen_patients(finished, tmp_path):
    scans, output = finished
    results = json.loads((output / "results.json").read_text())
    for name in NAMES:
        for task in TASKS:
            assert where(results["curves"], name=name, task=task, labels=100, split="test"), name
    chosen_from = results["tuning"] + [row for found in results["cdae_search"] for row in found["tasks"]]
    assert {row["split"] for row in chosen_from} == {"validation"}
    patients = [set(corpus.load(output, split).patients) for split in ("training", "validation", "test")]
    assert sum(map(len, patients)) == len(set.union(*patients)) == 6
    assert "Bayesian search" in (output / "tables.md").read_text()
    assert len(list(output.glob("*.png"))) == 2

    # Lose the last jobs, one of them in mid-write, and go on.
    resumed = shutil.copytree(output, tmp_path / "resumed")
    lines = (output / "journal.jsonl").read_text().splitlines(keepends=True)
    (resumed / "journal.jsonl").write_text("".join(lines[:-6]) + lines[-6][:20])
    study(scans, resumed)
    rewritten = (resumed / "journal.jsonl").read_text().splitlines(keepends=True)
    assert rewritten[:-6] == lines[:-6] and len(rewritten) == len(lines)
    again = json.loads((resumed / "results.json").read_text())
    assert [row["auc"] for row in again["curves"]] == approx([row["auc"] for row in results["curves"]])

    with pytest.raises(InvalidInput, match="6 patients, but found 1"):
        study(scans / "0", tmp_path / "few")


def test_a_folder_of_another_study_is_refused(tmp_path):
    with Journal(tmp_path, QUICK, "these scans", 1, print):
        pass
    for plan, scans in ((QUICK, "other scans"), (Plan(), "these scans")):
        with pytest.raises(InvalidInput, match="other scans or settings"):
            Journal(tmp_path, plan, scans, 1, print)


def test_every_observer_has_the_same_tuning_budget():
    assert {len(candidates) for candidates in CANDIDATES.values()} == {Plan().candidates}


def test_the_baseline_converges_to_the_ideal_linear_observer():
    signal = scenes.blob(2, scenes.RAMP)
    absent = torch.tensor(scenes.noise(scenes.RAMP, 3000, np.random.default_rng(0)))
    template = hotelling_templates(absent + torch.tensor(signal), absent, np.array([1e-4]))
    assert scenes.template_dprime(template.reshape(signal.shape), signal, scenes.RAMP) == approx(2, rel=0.02)


@pytest.mark.parametrize("name", ["slnn", "cnn", "svm"])
def test_learned_observers_come_near_the_ideal_one(name):
    rng, signal = np.random.default_rng(1), scenes.blob(3, scenes.WHITE)  # an ideal AUC of 0.983
    held_out = np.concatenate(scenes.stacks(signal, scenes.WHITE, 50, rng))
    stopping = corpus.Labelled(held_out, np.repeat([1, 0], 50), np.zeros(100))
    pooling = torch.nn.Sequential(torch.nn.AvgPool2d(4), torch.nn.PReLU(init=1), torch.nn.Flatten())
    observer = {
        "slnn": SupervisedObserver(stopping, 100, seed=0, learning_rate=3e-3),
        "cnn": SupervisedObserver(stopping, 100, seed=0, depth=2, filters=4),
        "svm": EncodedSvm(pooling, QUICK),
    }[name].fit(*scenes.stacks(signal, scenes.WHITE, 150, rng))
    present, absent = scenes.stacks(signal, scenes.WHITE, 300, rng)
    assert 0.92 < auc(observer.decide(absent), observer.decide(present)) < 0.995


def test_the_serving_cost_is_what_torch_counts():
    architecture = Architecture(depth=3, filters=8, units=7, halvings=2)
    with FlopCounterMode(display=False) as counter:
        Cdae(architecture).encoder(torch.zeros(1, 32, 32))
    assert 2 * multiply_adds(architecture) == counter.get_total_flops()


def test_a_difference_between_equal_observers_usually_holds_zero():
    rng = np.random.default_rng(0)
    tested = corpus.Labelled(None, np.arange(600) % 2, np.arange(600) // 50)

    def result():  # each observer suits some patients better than others
        skill = rng.normal(1, 0.4, 12)[tested.patients]
        return [areas(rng.normal(size=600) + skill * tested.labels, tested)]

    gains = [difference(result(), result()) for _ in range(200)]
    assert 0.9 <= np.mean([gain.low <= 0 <= gain.high for gain in gains]) <= 0.99
