import json

import numpy as np
import pytest
from pytest import approx

from benchmarks import lcd_ct
from tests.observers import scenes
from tests.programs import reconiq


@pytest.fixture
def files(tmp_path):
    paths = tmp_path / "present.npy", tmp_path / "absent.npy"
    stacks = scenes.stacks(scenes.blob(30, scenes.WHITE), scenes.WHITE, 12, np.random.default_rng(0))
    for path, stack in zip(paths, stacks, strict=True):
        np.save(path, stack)
    return paths


def test_the_table_shows_figures_and_what_is_missing(files):
    result = reconiq("observe", *files, "--lesion", "11.5,11.5,5", check=True)
    assert "cho-lg 1.00 (0.8" in " ".join(result.stdout.split())
    assert "npwe: the pixel size is needed" in result.stdout


def test_a_mistyped_lesion_is_explained(files):
    result = reconiq("observe", *files, "--lesion", "11;11")
    assert result.returncode == 1
    assert "ROW,COLUMN,DIAMETER" in result.stderr


def test_the_denoised_phantom_shows_its_four_inserts(data):
    scans = data / "ct/lcd/DL_denoised"
    stacks = scans / "dose_100/signal_present", scans / "dose_100/signal_absent"
    options = "--truth", scans / "ground_truth.mhd", "--observer", "cho-lg", "--json"
    found = [
        json.loads(line) for line in reconiq("observe", *stacks, *options, check=True).stdout.splitlines()
    ]
    assert [one["lesion"]["contrast"] for one in found] == [7, 14, 5, 3]
    assert all(one["measures"]["auc"]["low"] > 0.5 for one in found)


@pytest.mark.parametrize("observer", ["cho-lg", "npwe"])
def test_lcd_ct_is_reproduced_by_its_own_method(data, observer):
    mean, sd, ours = lcd_ct.reproduction(data / "ct/lcd", observer, splits=60)
    # Its ten splits are unseeded, so its means are known only to their standard error.
    assert np.sqrt(np.mean((mean - ours) ** 2)) == approx(np.sqrt(np.mean(sd**2) / 10), rel=0.5)
