"""The learned observer's thresholds, against closed forms, lesions inserted in k-space, and real scans."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from benchmarks import thresholds as experiments
from reconiq import ContrastDetail, Report, Task
from reconiq.errors import Unmeasurable
from reconiq.measures.common.sphere import sphere_spectrum
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.thresholds.ct import lung_threshold_hu, threshold_hu
from reconiq.measures.thresholds.mr import even_tissue_of, threshold_percent
from reconiq.measures.thresholds.search import find_threshold
from reconiq.reading import read
from reconiq.rpc.reports import report_from_proto, report_to_proto, task_from_proto, task_to_proto
from reconiq.runtime.bundle import Bundle
from reconiq.scoring.assessor import try_out
from reconiq.scoring.scorer import LocalScorer
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from reconiq.volume import Acquisition
from tests.measures.scans import coloured_noise, gaussian_spectrum, real, report_of, water_disc, with_voxels
from tests.programs import reconiq

DPRIME_AT_THRESHOLD = np.sqrt(2) * norm.ppf(0.9)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(sd=st.floats(0.5, 200), guess=st.floats(0.1, 10))
def test_the_search_finds_the_closed_form_from_any_start(sd, guess):
    noise = sd * norm.ppf((np.arange(2000) + 0.5) / 2000)
    found = find_threshold(lambda contrast: noise + contrast, np.arange(2000), guess * sd, 1e4)
    assert found.value == pytest.approx(DPRIME_AT_THRESHOLD * sd, rel=0.02)
    assert found.low < DPRIME_AT_THRESHOLD * sd < found.high


def test_a_lesion_that_is_never_seen_has_no_threshold():
    noise = np.random.default_rng(0).normal(size=500)
    with pytest.raises(Unmeasurable, match="however strong"):
        find_threshold(lambda contrast: noise + np.tanh(contrast), np.arange(500), 1, 1000)


@pytest.mark.parametrize(("diameter_mm", "sd_hu"), [(5, 10), (5, 40), (8, 20)])
def test_in_plain_noise_the_threshold_is_a_little_above_the_ideal_observers(diameter_mm, sd_hu):
    spectrum, frequency = gaussian_spectrum(sd_hu, 0.6), np.linspace(0, 0.7, 200)
    blur = np.exp(-2 * (np.pi * 0.6 * frequency) ** 2)
    signal = sphere_spectrum(Task(diameter_mm, 1), 5.0, frequency) * blur
    per_hu = np.sqrt(np.trapezoid(signal**2 / spectrum(frequency) * 2 * np.pi * frequency, frequency))
    found = report_of(water_disc(spectrum), task=Task(diameter_mm)).measures["threshold_hu"]
    assert 0.95 < found.value / (DPRIME_AT_THRESHOLD / per_hu) < 1.3


def test_the_spheres_spectrum_starts_at_its_volume_over_the_slice():
    assert sphere_spectrum(Task(4, 10), 8.0, np.zeros(1))[0] == pytest.approx(
        10 * np.pi * 4**3 / 6 / 8, rel=0.002
    )


@pytest.mark.parametrize("path", ["ct/abdomen", "ct/phantoms/thorax"])
def test_smoothing_buys_no_threshold_and_a_quarter_of_the_dose_costs_some(data, path):
    volume = real(data / path, 6)
    voxels, pixel_mm = volume.voxels(), volume.spacing.row_mm
    for measure in (threshold_hu, lung_threshold_hu):
        before = experiments.measured(measure, volume)
        for sigma_mm in (0.6, 1.5):
            smooth = np.stack([cv2.GaussianBlur(each, (0, 0), sigma_mm / pixel_mm) for each in voxels])
            assert experiments.measured(measure, with_voxels(volume, smooth)) > 0.92 * before
    report = report_of(volume)
    nps = report.evidence.curves["nps"]
    extra = coloured_noise(voxels.shape, (pixel_mm,) * 2, lambda f: 3 * np.interp(f, *nps, right=0), seed=1)
    noisy = with_voxels(volume, (voxels + extra).astype(np.float32))
    assert experiments.measured(threshold_hu, noisy) > 1.3 * report.measures["threshold_hu"].value


def test_the_thresholds_are_withheld_wherever_dprime_is(data):
    volume = real(data / "ct/abdomen", 4)
    denoise = experiments.smoothers(volume.spacing.row_mm, 18)["non-local means"]
    reasons = report_of(with_voxels(volume, denoise(volume.voxels()))).unmeasured
    assert "looks denoised" in reasons["dprime"]
    assert reasons["threshold_hu"] == reasons["lung_threshold_hu"] == reasons["dprime"]


@pytest.fixture
def spine(data):
    return next(volume for anatomy, volume in experiments.mr_subjects(data, 1) if anatomy == "spine")


@pytest.mark.parametrize("sequence", [(0.75, 0, 10), (0.5, 0, 30, 6)])
def test_the_mr_threshold_is_that_of_lesions_inserted_before_k_space(spine, sequence):
    sequence = experiments.Sequence(*sequence)
    truth = experiments.true_percent(spine, sequence)
    assert experiments.single_percent(spine, sequence) == pytest.approx(truth, rel=0.2)


def test_mr_that_is_denoised_or_says_so_has_no_threshold(spine):
    sequence = experiments.Sequence(0.75, 0, 10)
    denoise = experiments.smoothers(0.6875, experiments.signal(spine.voxels()) / 10)["non-local means"]
    assert np.isnan(experiments.single_percent(spine, sequence, denoise))
    learned = replace(spine, acquisition=Acquisition(strength="AIR Recon DL high"))
    assert "reconstructed by AIR Recon DL high" in report_of(learned).unmeasured["threshold_percent"]


def test_whether_mr_looks_denoised_does_not_depend_on_the_task(data):
    (found,) = read(data / "mr/brain/patient03-t1.nii.gz", modality="MR")
    assert all(even_tissue_of(MrScan(found.volume, task=Task(diameter_mm))) for diameter_mm in (5, 20))


def test_the_mr_threshold_does_not_depend_on_the_scale_of_the_signal(spine):
    scaled = experiments.like(spine, spine.voxels() * 16)
    assert experiments.measured(threshold_percent, scaled) == pytest.approx(
        experiments.measured(threshold_percent, spine), rel=1e-3
    )


def test_the_contrast_detail_curve_falls_with_size_and_survives_every_encoding():
    volume = water_disc(gaussian_spectrum(20, 0.6))
    report = report_of(volume, task=ContrastDetail())
    curve = report.contrast_detail
    values = [each.value for each in curve.values()]
    assert [*curve] == [3, 5, 8, 12] and values == sorted(values, reverse=True)
    assert curve[5].value == pytest.approx(report.measures["threshold_hu"].value, abs=1e-3)
    assert report.task == Task() and not report_of(volume).contrast_detail
    assert Report.from_json(json.loads(json.dumps(report.to_json()))).contrast_detail == curve
    sent = report_from_proto(report_to_proto(report)).contrast_detail
    assert [each.value for each in sent.values()] == pytest.approx(values)
    assert task_from_proto(task_to_proto(ContrastDetail(8))) == ContrastDetail(8)


def test_the_command_prints_and_draws_the_curve(tmp_path):
    write_series(chest_volume(slices=2), tmp_path / "scan")
    done = reconiq(
        "score", tmp_path / "scan", "--contrast-detail", "--html", tmp_path / "report.html", check=True
    )
    assert "contrast-detail: 12 mm needs" in done.stdout
    assert "The faintest lesion by size" in (tmp_path / "report.html").read_text()


def test_a_bundle_for_lung_alone_still_serves_and_says_what_it_lacks():
    whole = Bundle.default("detectability")
    lung_only = Bundle(whole.manifest, {"observer.onnx": whole.file("observer.onnx")})
    report = LocalScorer([try_out("detectability", {"detectability": lung_only})]).score(
        chest_volume(slices=2)
    )
    assert "was not trained for this measure" in report.unmeasured["threshold_hu"]
    assert {"auc_ske", "lung_threshold_hu"} <= report.measures.keys()
