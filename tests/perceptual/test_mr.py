"""What must lower the MR score, and what must leave it alone. The hearts were not trained on."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import ndimage

import reconiq
from benchmarks.perceptual_mr import shifts
from reconiq.perception.corruptions import mr
from reconiq.perception.speckle import speckle_outside
from reconiq.perception.view import Presentation, view_of
from reconiq.reading import read_volume
from reconiq.volume import Modality
from reconiq_training.perceptual.job import Job
from reconiq_training.perceptual.networks import Architecture, Form, build
from reconiq_training.perceptual.rankings import Candidate, Labels, Picture, Ranking
from reconiq_training.perceptual.ranknet import Schedule, described, scores
from reconiq_training.perceptual.scans import series_under
from tests.perceptual.images import head, noisy

SHOWN = Presentation("MR", "arbitrary", pixel_mm=(1.0, 1.0))


def speckled(image, seed, brightest=300):
    return np.where(image > 20, image, np.random.default_rng(seed).uniform(0, brightest, image.shape)).astype(
        "f4"
    )


@pytest.mark.parametrize(
    "series",
    [
        pytest.param("heart/101", marks=pytest.mark.xfail(reason="noise raises it", strict=True)),
        "brain/patient01-t1.nii.gz",
    ],
)
def test_faults_lower_the_score_and_the_background_does_not_move_it(data, score, series):
    volume = read_volume(data / "mr" / series, modality=Modality.MR)
    found = shifts(volume, lambda one: score(one).measures["perceptual"].value, 0)
    for name, shift in found.items():
        if "background" in name or "border" in name:
            assert shift == approx(0, abs=0.6), name
        elif name not in ("saturation band", "noise of 1% of the signal"):
            assert shift < 0, name


@given(st.integers(0, 999), st.floats(100, 600))
def test_speckle_is_found_outside_the_patient_and_not_inside(seed, brightest):
    image = head(seed, 160)
    found = speckle_outside(speckled(image, seed, brightest))
    assert found[image < 20].mean() > 0.95
    assert not found[
        ndimage.binary_erosion(image > 50, iterations=8)
    ].any()  # The view ignores the outer 8 mm.


@given(st.integers(0, 999), st.floats(0, 60))
def test_thermal_noise_is_not_taken_for_speckle(seed, sd):
    assert (
        speckle_outside(
            np.hypot(noisy(head(seed, 160), sd, seed), noisy(np.zeros((160, 160), "f4"), sd, seed + 1))
        )
        is None
    )


def test_two_repeats_differ_little_for_their_speckle():
    image = head(0, 160)
    view = view_of(speckled(image, 1), SHOWN, speckled(image, 2))
    assert np.mean(np.abs(view.image - view.reference) > 0.02) < 0.02  # The speckle covers 59% of the image.


def test_a_zipper_is_one_line_and_a_spike_one_sample_of_k_space():
    image = head().astype(complex)
    rows, columns = np.nonzero(mr.zipper(image, 0.5, np.random.default_rng(0)) - image)
    assert sorted([len(set(rows)), len(set(columns))]) == [1, 96]
    stripes = mr.spike(image, 0.5, np.random.default_rng(0)) - image
    assert np.linalg.matrix_rank(stripes, tol=1e-6) == 1
    assert np.ptp(np.abs(stripes)) == approx(0, abs=1e-6)


def test_the_summaries_do_not_depend_on_the_grey_scale():
    network, view = build(Architecture.SUMMARIES, Form.IMAGE, 8), view_of(head(0, 160), SHOWN)
    image, body = map(torch.from_numpy, view.inputs().values())
    for one, other in zip(network.describe(image, body), network.describe(0.7 * image, body), strict=True):
        assert one.numpy() == approx(other.numpy(), abs=0.01)


def test_a_scorer_taught_by_ratings_puts_the_median_rated_scan_at_zero():
    job = Job(Modality.MR, architecture=Architecture.SUMMARIES, schedules={Form.IMAGE: Schedule(steps=40)})
    scans = [Candidate(str(sd), [Picture(np.abs(noisy(head(sd), sd)), SHOWN)], grade=-sd) for sd in range(11)]
    unused = np.zeros((11, 11))
    lesson = described(job.untrained(Form.IMAGE), Ranking(scans, unused, unused, Labels.PEOPLE))
    found = scores(job.trained(Form.IMAGE, [lesson]), lesson.candidates)
    assert np.median(found) == approx(0, abs=1e-3)
    assert found[0] > 0 > found[-1]


def test_numbered_slices_belong_to_the_patient_of_their_folder(data):
    folders = [data / "mr/spine" / name for name in ("0001", "0005")]
    assert [mention.subject for one in folders for mention, _ in series_under(one, Modality.MR)] == 3 * [
        "0001"
    ] + 3 * ["0005"]


def test_a_phantom_under_the_heads_name_is_not_validated(data):
    [report] = reconiq.score(data / "mr/acr/siemens-skyra")
    assert any("not validated for a phantom" in each for each in report.warnings)
