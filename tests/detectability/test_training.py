import copy
import io
import json

import joblib
import numpy as np
import pytest
import torch

from reconiq.errors import InvalidBundle
from reconiq.runtime.bundle import Bundle
from reconiq.runtime.session import open_session
from reconiq.scoring.assessor import try_out
from reconiq.scoring.observer import LearnedObserver
from reconiq.scoring.scorer import LocalScorer
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from reconiq_training.detectability.card import model_card
from reconiq_training.detectability.design import LUNG, OBSERVERS
from reconiq_training.detectability.examples import Examples
from reconiq_training.detectability.joint import joint_loss
from reconiq_training.detectability.networks import Architecture, Cdae
from reconiq_training.detectability.optimising import pretrain
from reconiq_training.onnx_export import check_parity
from tests.programs import reconiq

PATCHES = np.random.default_rng(0).normal(-850, 40, (200, 32, 32)).astype(np.float32)


def test_train_then_score_with_the_new_bundle(tmp_path):
    for patient in range(6):
        scan = chest_volume(slices=1, pixels=384, seed=patient)
        write_series(scan, tmp_path / "scans" / str(patient), PatientID=f"CHEST{patient}")
    (tmp_path / "scans" / "notes.txt").write_text("not an image")
    out = tmp_path / "bundle"
    options = ["--out", out, "--steps", 150, "--labels", 300, "--version", "7.1", "--source", "Drawn=CC0"]
    done = reconiq("train", "detectability", tmp_path / "scans", *options)
    assert done.returncode == 0, done.stderr

    bundle = Bundle.open(out)
    evaluation = bundle.manifest.evaluation
    for label in ("CT lung", "CT soft tissue"):
        record = evaluation["observers"][label]
        assert record["patients"] + record["held_out"]["patients"] == 6
        assert record["held_out"]["learned"] > 0.8
    built_in = Bundle.default("detectability")
    assert bundle.file("mr_tissue.onnx") == built_in.file("mr_tissue.onnx")
    assert bundle.file("soft_tissue.onnx") != built_in.file("soft_tissue.onnx")
    assert "**MR tissue.** No scans were given" in bundle.file("MODEL_CARD.md").decode()
    assert evaluation["held_out"]["thin"]["lowest"]["auc_ske"] > 0.85
    assert "Drawn (CC0)" in bundle.file("MODEL_CARD.md").decode()
    assert {path.name for path in out.iterdir()} == {"manifest.json", *bundle.files}
    assert all(b"reconiq_training" not in content for content in bundle.files.values())

    report = json.loads(reconiq("score", tmp_path / "scans" / "0", "--bundle", out, "--json").stdout)
    assert report["models"]["detectability"] == "7.1"
    assert report["measures"]["auc_ske"]["value"] > 0.85
    usual = json.loads(reconiq("score", tmp_path / "scans" / "0", "--json").stdout)["measures"][
        "threshold_hu"
    ]
    assert report["measures"]["threshold_hu"]["value"] == pytest.approx(usual["value"], rel=0.25)


@pytest.mark.parametrize(("trained", "weaker"), [(0.85, True), (0.94, False)])
@pytest.mark.parametrize(
    ("label", "name"), [("CT lung", "lung_threshold_hu"), ("CT soft tissue", "threshold_hu")]
)
def test_an_observer_that_is_weaker_than_the_built_in_one_gives_no_threshold(label, name, trained, weaker):
    bundle = copy.deepcopy(Bundle.default("detectability"))
    bundle.manifest.evaluation["observers"][label]["beside_built_in"] = {"trained": trained, "built_in": 0.94}
    card = model_card(bundle.manifest)
    assert f"{label}: {trained:.3f} against 0.940, on left-out patients" in card
    assert ("withholds its threshold" in card) is weaker
    report = LocalScorer([try_out("detectability", {"detectability": bundle})]).score(chest_volume(slices=4))
    assert {"auc_ske", "lung_threshold_hu", "threshold_hu"} - report.measures.keys() == (
        {name} if weaker else set()
    )
    assert ("weaker than the built-in" in report.unmeasured.get(name, "")) is weaker


def test_a_folder_without_a_usable_scan_is_refused(tmp_path):
    write_series(chest_volume(slices=1, pixels=24), tmp_path / "scans")
    done = reconiq("train", "detectability", tmp_path / "scans", "--out", tmp_path / "bundle")
    assert done.returncode == 1
    assert "no scan was found that lesions can be inserted into" in done.stderr


@pytest.mark.parametrize("observer", OBSERVERS, ids=lambda each: each.label)
def test_the_shipped_graphs_agree_with_the_shipped_svms(observer):
    bundle = Bundle.default("detectability")
    patches = PATCHES if observer.domain is LUNG else (PATCHES[:, :15, :15] + 850) / 10
    feed = {observer.domain.input_name: patches}
    (latent,) = open_session(bundle.file(observer.encoder_graph)).run(None, feed)
    svms = [joblib.load(io.BytesIO(bundle.file(name))) for name in observer.svm_files]
    expected = np.column_stack([svm.decision_function(latent) for svm in svms])
    served = LearnedObserver(bundle)
    decide = served.score_patches if observer.domain is LUNG else served.in_tissue(observer.modality)
    np.testing.assert_allclose(decide(patches).reshape(expected.shape), expected, atol=2e-3)
    with pytest.raises(InvalidBundle, match="differs from scikit-learn"):
        check_parity(bundle.file(observer.graph), feed, expected + 0.01, "scikit-learn", 2e-3)


@pytest.mark.parametrize("depth", [1, 2, 3, 8])
@pytest.mark.parametrize("observer", OBSERVERS[:2], ids=lambda each: each.label)
def test_every_depth_gives_the_latent_units_that_were_asked_for(observer, depth):
    domain = observer.domain
    network = Cdae(domain.conditioning(), domain.pixels, 1, Architecture(depth, filters=2, units=5))
    assert network.encoder(torch.zeros(3, domain.pixels, domain.pixels)).shape == (3, 5)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("reconiq_training.detectability.optimising._CHECKPOINT_STEPS", 10)

    def train(checkpoint, stop_at=None):
        steps = []

        def on_step(step, loss):
            steps.append(step)
            if step == stop_at:
                raise KeyboardInterrupt

        torch.manual_seed(0)
        network = Cdae(LUNG.conditioning(), LUNG.pixels, 2, Architecture(depth=2, filters=2, units=2))
        examples = Examples.of_one_condition(PATCHES, np.full((5, 32, 32), 50, np.float32), patient=1)
        loss = joint_loss(examples, LUNG, torch.device("cpu"))
        pretrain(
            network, torch.tensor(PATCHES), loss, steps=30, seed=1, checkpoint=checkpoint, on_step=on_step
        )
        return network.state_dict(), steps

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "state.pt", stop_at=15)
    resumed, steps = train(tmp_path / "state.pt")
    assert steps[0] == 11
    torch.testing.assert_close(resumed, train(None)[0])
