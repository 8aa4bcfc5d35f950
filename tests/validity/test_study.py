import json

import pytest

from tests.programs import reconiq


@pytest.mark.long
def test_the_quick_study_finds_single_scans_close_to_the_truth(tmp_path):
    run = reconiq("study", "validity", "--quick", "--out", tmp_path, check=True)
    findings = json.loads((tmp_path / "findings.json").read_text())
    assert len(findings["trials"]) == 4
    for trial in findings["trials"]:
        error = trial["single"]["dprime"]["value"] / trial["truth"]["dprime"] - 1
        assert abs(error) < (0.1 if trial["protocol"]["algorithm"] == "fbp" else 0.3), trial
        assert abs(trial["single"]["auc_ske"]["value"] - trial["truth"]["auc_ske"]) < 0.03, trial
        if trial["protocol"]["algorithm"] == "fbp":
            assert (
                abs(trial["single"]["lung_threshold_hu"]["value"] / trial["truth"]["lung_threshold_hu"] - 1)
                < 0.25
            )
    assert findings["coverage"]["procedural"]["dprime"]["measured"] == 4

    (ladder,) = findings["ladders"]
    (pair,) = ladder["pairs"]
    assert pair["advice"]["change"]["low"] < pair["true_change"] < pair["advice"]["change"]["high"] < 0
    changes = [advice["change"] for each in ladder["filtered"].values() for advice in each]
    assert len(changes) == 10  # Each of five filtered copies is compared with two scans.
    assert not any(change and change["high"] < 0 for change in changes)

    assert "Spearman" in run.stdout
    assert (tmp_path / "agreement.png").read_bytes().startswith(b"\x89PNG")
