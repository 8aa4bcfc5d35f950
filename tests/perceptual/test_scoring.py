from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import expit

from reconiq.errors import InvalidBundle, InvalidInput
from reconiq.perception.corruptions import corrupt, random_recipe
from reconiq.perception.findings import preference
from reconiq.perception.model import PerceptualModel
from reconiq.perception.validated import validation_warnings
from reconiq.report import Anatomy, Report
from reconiq.runtime.bundle import Bundle
from reconiq.synthetic.chest import chest_volume
from reconiq.volume import Acquisition, Modality, Plane, Spacing, Units, Volume
from tests.perceptual.images import blurred, head, noisy, with_voxels

CHEST = chest_volume(slices=4, pixels=256)
# Near-isotropic and deep enough to be cut in all three planes.
HEAD = Volume(
    np.stack([head(3, 64)[:, 4:] * (1 + index / 100) for index in range(64)]),
    64,
    60,
    Modality.MR,
    Units.ARBITRARY,
    Spacing(2.0, 1.9, 2.1),
)


@pytest.mark.parametrize("volume", [CHEST, HEAD], ids=["CT", "MR"])
@pytest.mark.parametrize("axes", [(0,), (1,), (0, 1, 2)])
@pytest.mark.parametrize("transpose", [False, True])
def test_storage_order_does_not_change_the_numbers(score, volume, axes, transpose):
    def stored(voxels):
        voxels, step = np.flip(voxels, axes), volume.spacing
        if transpose:
            return with_voxels(volume, voxels.mT, spacing=Spacing(step.slice_mm, step.column_mm, step.row_mm))
        return with_voxels(volume, voxels)

    clean = volume.voxels()
    worse = noisy(clean, 10)
    expected = score(with_voxels(volume, worse), reference=volume).measures
    found = score(stored(worse), reference=stored(clean)).measures
    assert set(found) == {"perceptual", "perceptual_reference"}
    for name, measure in found.items():
        assert vars(measure) == approx(vars(expected[name]), abs=1e-4)


@pytest.fixture(scope="module")
def long_series():
    return chest_volume(slices=300, pixels=128, field_mm=380, step_mm=1.0)


@pytest.mark.parametrize(
    ("index", "spoil"),
    [
        (0, lambda image: noisy(image, 60)),
        (137, lambda image: blurred(image[None])[0]),
        (211, lambda image: np.full_like(image, -1000)),
        (
            299,
            lambda image: corrupt(
                image, Modality.CT, {"streaks": 0.8}, np.random.default_rng(0), Anatomy.CHEST
            ),
        ),
    ],
)
def test_one_spoilt_slice_among_300_is_the_worst(score, long_series, index, spoil):
    voxels = long_series.voxels()
    voxels[index] = spoil(voxels[index])
    assert score(with_voxels(long_series, voxels)).evidence.worst_slices[0] == index


def test_the_reference_itself_scores_zero(score):
    measure = score(CHEST, reference=CHEST).measures["perceptual_reference"]
    assert (measure.value, measure.high) == (0, 0)


@given(st.integers(0, 999), st.sampled_from(Modality))
def test_nothing_outscores_the_reference(models, seed, modality):
    rng = np.random.default_rng(seed)
    image = corrupt(head(), Modality.MR, random_recipe(Modality.MR, rng), rng)
    assert models[modality].score_displayed([image], head())[0] < 0


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (with_voxels(CHEST, CHEST.voxels()[:3]), "shape is 3 × 256 × 256, but the image's is 4 × 256 × 256"),
        (replace(CHEST, spacing=replace(CHEST.spacing, row_mm=0.5)), "another geometry: its spacing"),
        (replace(CHEST, plane=Plane.CORONAL), "another geometry: its plane is coronal"),
        (replace(CHEST, positions_mm=(500, 502.5, 505, 507.5)), "another geometry: its slice position"),
        (with_voxels(CHEST, CHEST.voxels()[:, ::-1]), "flipped"),
        (with_voxels(CHEST, np.roll(CHEST.voxels(), 30, axis=2)), "other content"),
        (replace(CHEST, units=Units.DISPLAY), "intensity scale"),
        (replace(CHEST, modality=Modality.MR, units=Units.ARBITRARY), "modality is MR"),
    ],
)
def test_a_mismatched_reference_is_refused_by_name(score, models, reference, words):
    volume = replace(CHEST, positions_mm=(0, 2.5, 5, 7.5), plane=Plane.AXIAL)
    report = score(volume, reference=reference)
    assert words in report.unmeasured["perceptual_reference"]
    assert set(report.measures) == {"perceptual"}
    with pytest.raises(InvalidInput, match=words):
        preference(models[Modality.CT], volume, volume, reference)


def test_preference_is_the_logistic_of_the_difference_in_scores(score, models):
    worse = with_voxels(CHEST, noisy(CHEST.voxels(), 40))
    gap = score(CHEST).measures["perceptual"].value - score(worse).measures["perceptual"].value
    assert preference(models[Modality.CT], CHEST, worse) == approx(expit(gap))
    assert preference(models[Modality.CT], worse, CHEST) < 0.5
    assert preference(models[Modality.CT], worse, worse, CHEST) == 0.5


@pytest.mark.parametrize("volume", [CHEST, HEAD], ids=["CT", "MR"])
@pytest.mark.parametrize(
    ("voxels", "words"), [(np.zeros((2, 64, 64)), "patient"), (head()[None, 40:60], "32 rows")]
)
def test_a_blank_or_tiny_image_gets_a_reason_and_no_score(score, volume, voxels, words):
    report = score(with_voxels(volume, voxels))
    assert not report.measures
    assert words in report.unmeasured["perceptual"]
    assert report.reason == report.unmeasured["perceptual"]
    backwards = Report(unmeasured=dict(reversed(report.unmeasured.items())))
    assert backwards.concluded().reason == report.reason


def test_the_interval_covers_the_mean_of_repeated_scans(score):
    scans = [
        chest_volume(slices=1, pixels=256, noise_seed=seed, shift_mm=(0, seed / 3, -seed / 5))
        for seed in range(20)
    ]
    measures = [score(scan).measures["perceptual"] for scan in scans]
    mean = np.mean([measure.value for measure in measures])
    assert sum(measure.low <= mean <= measure.high for measure in measures) >= 17


@pytest.mark.parametrize(
    ("volume", "anatomy", "words"),
    [
        (CHEST, Anatomy.CHEST, "the chest"),
        (CHEST, Anatomy.ABDOMEN, None),
        (replace(CHEST, plane=Plane.CORONAL), Anatomy.UNKNOWN, "coronal"),
        (HEAD, Anatomy.UNKNOWN, "an unknown sequence"),
        (
            replace(HEAD, acquisition=Acquisition(body_part="BRAIN", description="t1_mprage")),
            Anatomy.UNKNOWN,
            None,
        ),
        (
            replace(HEAD, acquisition=Acquisition(body_part="KNEE", description="T1 TSE")),
            Anatomy.UNKNOWN,
            "anatomy",
        ),
        (
            replace(HEAD, acquisition=Acquisition(body_part="HEAD", echo_time_ms=90)),
            Anatomy.UNKNOWN,
            "sequence",
        ),
    ],
)
def test_what_nobody_rated_is_flagged(volume, anatomy, words):
    warnings = validation_warnings(volume, anatomy)
    assert words in warnings[0] if words else not warnings


def test_the_wrong_bundle_is_refused():
    ct = Bundle.default("perceptual-ct")
    with pytest.raises(InvalidBundle, match="not detectability"):
        PerceptualModel(Bundle.default("detectability"))
    swapped = replace(ct, files=ct.files | {"image.onnx": ct.files["reference.onnx"]})
    with pytest.raises(InvalidBundle, match="cannot score"):
        PerceptualModel(swapped)


@pytest.mark.parametrize(
    ("description", "rated"),
    [
        ("REST1 w SMS", False),
        ("T1 map ep2d", False),
        ("T1 FEEPI", False),
        ("T1 epilepsy", True),
        ("sT1W_3D", True),
        ("AxT1", True),
        ("3DT1", True),
    ],
)
def test_t1_is_a_word_and_not_part_of_one(description, rated):
    head = replace(HEAD, acquisition=Acquisition(body_part="HEAD", description=description))
    assert (validation_warnings(head, Anatomy.UNKNOWN) == []) is rated
