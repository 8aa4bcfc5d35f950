import io
import json

import joblib
import numpy as np
import pytest
import torch
from reconiq_training.detectability.pretext import blob_recovery, pretrain

from reconiq.errors import InvalidBundle
from reconiq.runtime.bundle import Bundle
from reconiq.runtime.session import open_session
from reconiq.scoring.observer import LearnedObserver
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from reconiq_training.detectability.networks import Architecture, Cdae, Conditioning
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
    assert evaluation["training"]["patients"] + evaluation["held_out"]["thin"]["patients"] == 6
    assert evaluation["held_out"]["thin"]["lowest"]["auc_ske"] > 0.85
    assert "Drawn (CC0)" in bundle.file("MODEL_CARD.md").decode()
    assert {path.name for path in out.iterdir()} == {"manifest.json", *bundle.files}
    assert all(b"reconiq_training" not in content for content in bundle.files.values())

    report = json.loads(reconiq("score", tmp_path / "scans" / "0", "--bundle", out, "--json").stdout)
    assert report["models"]["detectability"] == "7.1"
    assert report["measures"]["auc_ske"]["value"] > 0.85


def test_a_folder_without_lung_is_refused(tmp_path):
    write_series(chest_volume(slices=1, pixels=256, lungs=False), tmp_path / "scans")
    done = reconiq("train", "detectability", tmp_path / "scans", "--out", tmp_path / "bundle")
    assert done.returncode == 1
    assert "no axial CT with lung" in done.stderr


def test_the_shipped_graph_agrees_with_the_shipped_svms():
    bundle = Bundle.default("detectability")
    (latent,) = open_session(bundle.file("encoder.onnx")).run(None, {"patches_hu": PATCHES})
    svms = [joblib.load(io.BytesIO(bundle.file(f"svm_{task}.joblib"))) for task in ("ske", "sks")]
    expected = np.column_stack([svm.decision_function(latent) for svm in svms])
    np.testing.assert_allclose(LearnedObserver(bundle).score_patches(PATCHES), expected, atol=2e-3)
    with pytest.raises(InvalidBundle, match="differs from scikit-learn"):
        check_parity(
            bundle.file("observer.onnx"), {"patches_hu": PATCHES}, expected + 0.01, "scikit-learn", 2e-3
        )


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("reconiq_training.detectability.pretext._CHECKPOINT_STEPS", 10)

    def train(checkpoint, stop_at=None):
        steps = []

        def on_step(step, loss):
            steps.append(step)
            if step == stop_at:
                raise KeyboardInterrupt

        torch.manual_seed(0)
        network = Cdae(Architecture(depth=2, filters=2, units=2))
        loss = blob_recovery(Conditioning())
        pretrain(
            network, torch.tensor(PATCHES), loss, steps=30, seed=1, checkpoint=checkpoint, on_step=on_step
        )
        return network.state_dict(), steps

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "state.pt", stop_at=15)
    resumed, steps = train(tmp_path / "state.pt")
    assert steps[0] == 11
    torch.testing.assert_close(resumed, train(None)[0])
