"""Clipped, shifted, wrapped and damaged CT gets the right number, or a refusal that names the cause."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import reconiq
from reconiq.catalogue import CATALOGUE, MEASURES
from reconiq.errors import Unmeasurable
from reconiq.measures.ct import findings
from reconiq.report import Finding, Measure, Status, Task
from reconiq.scoring.assessor import FamilyAssessor
from reconiq.scoring.scorer import LocalScorer
from tests.measures.scans import gaussian_spectrum, real, report_of, values, water_disc, with_voxels

SERIES = ["chest/lidc-0002", "chest/philips-sharp", "odd/abdomen", "head"]


@pytest.mark.parametrize("name", SERIES)
def test_clipped_bone_changes_little(data, name):
    volume = real(data / "ct" / name, 6)
    clean, clipped = values(volume), values(with_voxels(volume, volume.slices.clip(max=300)))
    assert "noise_hu" in clipped
    assert clipped == approx({measure: clean[measure] for measure in clipped}, rel=0.12)


@pytest.mark.parametrize("name", SERIES)
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda hu: hu.clip(max=0), "clipped at 0 HU"),
        (lambda hu: hu.clip(max=80), "clipped at 80 HU"),
        (lambda hu: hu.clip(-160, 240), "window of -160 to 240 HU"),
        (lambda hu: np.rint((hu.clip(-1250, 250) + 1250) * 0.17), "grey levels"),
        (lambda hu: hu + 1024, "Rescale Intercept is lost"),
        (lambda hu: hu - 1024, "applied twice"),
        (lambda hu: hu % 2**16, "labelled unsigned"),
        (lambda hu: hu.clip(max=2047) % 2**12, "labelled unsigned"),
    ],
)
def test_spoilt_values_are_refused_with_their_cause(data, name, spoil, cause):
    volume = real(data / "ct" / name, 6)
    [report] = reconiq.score(with_voxels(volume, spoil(volume.slices)))
    assert (report.status, report.measures) == (Status.SKIPPED, {})
    assert cause in report.reason and "HU" in report.reason


def test_a_ceiling_within_reach_of_the_noise_withholds_it():
    disc = water_disc(gaussian_spectrum(70, 0.5), shape=(4, 384, 384))
    report = report_of(with_voxels(disc, disc.slices.clip(max=150)))
    assert "clipped at 150 HU" in report.unmeasured["noise_hu"] and "dprime" not in report.measures


def test_one_slice_without_its_intercept_is_left_out(data):
    volume = real(data / "ct/chest/lidc-0002", 6)
    voxels = volume.voxels()
    voxels[2] += 1024
    report = report_of(with_voxels(volume, voxels))
    assert report.slices == 5 and any("slice 3: the values are not HU" in each for each in report.warnings)


def rewritten(data, folder, change):
    """Copy the 12 slices of a real chest, calling `change` with each one's count, dataset and path."""
    for count, path in enumerate(sorted((data / "ct/chest/lidc-0002").iterdir())):
        image, copy = pydicom.dcmread(path), folder / f"{count}.dcm"
        image.save_as(copy)
        change(count, image, copy)
    return folder


@pytest.fixture
def clean(data):
    return reconiq.score(data / "ct/chest/lidc-0002")[0]


@pytest.mark.parametrize("intercept", [0, -1024])
def test_signed_pixels_labelled_unsigned_score_as_they_should(data, tmp_path, clean, intercept):
    def mislabel(_, image, path):
        hu = image.pixel_array + int(image.RescaleIntercept)
        image.PixelData = (hu - intercept).astype("<i2").tobytes()
        image.PixelRepresentation, image.RescaleIntercept = 0, intercept
        image.pop("PixelPaddingValue", None)
        image.save_as(path)

    assert reconiq.score(rewritten(data, tmp_path, mislabel))[0].measures == clean.measures


def test_a_lost_intercept_is_refused_until_it_is_given(data, tmp_path, clean):
    def lose(_, image, path):
        image.RescaleIntercept = 0
        image.save_as(path)

    assert "Rescale Intercept is lost" in reconiq.score(rewritten(data, tmp_path, lose))[0].reason
    assert reconiq.score(tmp_path, hu_offset=1024)[0].measures == clean.measures


@pytest.mark.parametrize("bytes_left", [100_000, 200, 0], ids=["pixels", "header", "empty"])
@pytest.mark.parametrize(("damaged", "status"), [(6, Status.SCORED), (7, Status.FAILED), (11, Status.FAILED)])
def test_a_series_that_is_mostly_damaged_fails(data, tmp_path, bytes_left, damaged, status):
    def cut_short(count, _, path):
        if count < damaged:
            path.write_bytes(path.read_bytes()[:bytes_left])

    report = reconiq.score(rewritten(data, tmp_path, cut_short))[0]
    assert (report.status, bool(report.measures)) == (status, status is Status.SCORED)
    assert status is Status.SCORED or f"{damaged} of 12 slices are damaged" in report.reason


def test_lost_files_and_unreadable_slices_are_counted_together():
    disc = water_disc(gaussian_spectrum(10, 0.5), shape=(5, 64, 64))
    voxels = disc.voxels()
    voxels[:2] = np.nan
    [report] = reconiq.score(replace(disc, slices=voxels, lost_slices=2))
    assert report.status is Status.FAILED and "4 of 7 slices are damaged" in report.reason


@given(st.sampled_from(CATALOGUE), st.lists(st.floats(-1e20, 1e20), min_size=3, max_size=3))
def test_a_confined_measure_keeps_its_value_and_lies_in_its_range(entry, numbers):
    low, value, high = sorted(numbers)
    allowed = entry.physical_range
    if allowed.low <= value <= allowed.high:
        found = allowed.confined(Measure(value, low, high), Task())
        assert allowed.low <= found.low <= found.value == value <= found.high <= allowed.high
    else:
        with pytest.raises(Unmeasurable, match="physical range"):
            allowed.confined(Measure(value, low, high), Task())


def test_scoring_withholds_an_impossible_value(monkeypatch):
    monkeypatch.setattr(findings, "dprime", lambda _: Finding(Measure(4e16, 1e16, 5e16)))
    disc = water_disc(gaussian_spectrum(10, 0.5), shape=(2, 384, 384))
    report = LocalScorer([FamilyAssessor("detectability")]).score(disc)
    assert "physical range" in report.unmeasured["dprime"] and "noise_hu" in report.measures


def test_a_strong_lesion_may_have_a_large_dprime():
    disc = water_disc(lambda f: 2 * f * np.exp(-((f / 0.4) ** 2)) * 50, shape=(2, 384, 384))
    assert values(disc, task=Task(30, 2000))["dprime"] > MEASURES["dprime"].physical_range.high
