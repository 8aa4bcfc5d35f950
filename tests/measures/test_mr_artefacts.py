"""Zippers, spikes, motion and shading, added to real scans that the thresholds were not chosen on."""

import numpy as np
import pytest
from scipy import ndimage

import reconiq
from benchmarks import mr_faults
from benchmarks.mr_artefacts import NORMAL, load, named
from reconiq.volume import Spacing

MM = Spacing(5, 1, 1)


def rng(seed=0):
    return np.random.default_rng(seed)


def disc(slices=3, shape=(128, 160)):
    rows, columns = np.indices(shape)
    inside = np.hypot(rows - shape[0] / 2 + 3, columns - shape[1] / 2 - 5) < 52
    noise = rng().normal(0, 15, (slices, *shape, 2)) @ [1, 1j]
    return abs(ndimage.gaussian_filter(1000.0 * inside, 1) + noise).astype("f4")


def marks(images, kind):
    [report] = reconiq.score(images, spacing=(5, 1, 1), modality="MR")
    return np.array(report.evidence.sites[kind])


@pytest.fixture(scope="module")
def head(data):
    return load(data / "mr/brain/patient03-t1.nii.gz")


@pytest.fixture(scope="module")
def spines(data):
    return [load(path) for path in sorted((data / "mr/spine").glob("*/"))[1::10]]


@pytest.mark.parametrize(("kind", "level"), [("zipper", 0.5), ("spike", 0.06)])
def test_a_fault_in_one_slice_of_a_long_series_is_placed(head, kind, level):
    images, spacing = head[0].copy(), head[1]
    images[[17]] = getattr(mr_faults, kind)(images[[17]], level, rng())
    assert named(images, spacing) == {kind: [17]}
    assert named(images[::-1, ::-1].swapaxes(1, 2), spacing) == {kind: [len(images) - 1 - 17]}


@pytest.mark.parametrize(
    ("kind", "level", "least"), [("zipper", 0.2, 10), ("spike", 0.04, 10), ("motion", 2, 6)]
)
def test_faults_in_spines_get_their_own_name_only(spines, kind, level, least):
    found = [
        set(named(getattr(mr_faults, kind)(images, level, rng(seed)), spacing))
        for seed, (images, spacing) in enumerate(spines)
    ]
    assert found.count({kind}) >= least and set().union(*found) == {kind}


def test_clean_scans_are_not_accused(data, head, spines):
    others = [
        load(data / "mr" / name)
        for name in ("heart/301", "acr/philips-achieva", "accelerated/ffe-compressed-2")
    ]
    assert [found for each in (head, *spines, *others) if (found := named(*each))] == []


@pytest.mark.parametrize(("feature", "level"), [each for each in NORMAL if each[0] != "tagging"])
def test_normal_features_are_not_taken_for_these_four_faults(head, spines, feature, level):
    for images, spacing in ((head[0][20:29:4], head[1]), spines[0]):
        found = named(getattr(mr_faults, feature)(images, level, rng()), spacing)
        assert found.keys().isdisjoint({"zipper", "spike", "motion", "shading"})


def test_cardiac_tags_are_not_a_spike(data):
    images, spacing = load(data / "mr/heart/301")
    assert named(mr_faults.tagging(images, 0.8, rng()), spacing) == {}


@pytest.mark.parametrize("seed", range(4))
def test_a_zipper_is_marked_on_both_sides_of_its_column(seed):
    images, column = disc(), int(rng(seed).integers(10, 150))
    images[1, :, column] = abs(images[1, :, column] + rng(seed).normal(0, 200, (128, 2)) @ [1, 1j])
    slices, rows, columns = marks(images, "zipper").T
    assert set(slices) == {1} and set(rows) == {0, 127}
    assert columns.mean() == pytest.approx(column, abs=1)


@pytest.mark.parametrize("seed", range(4))
def test_the_marks_of_a_spike_run_along_its_stripes(seed):
    frequency = rng(seed).uniform(0.08, 0.4, 2) * rng(seed).choice([-1, 1], 2)
    images = disc()
    images[2] = abs(images[2] + 30 * np.exp(2j * np.pi * np.tensordot(frequency, np.indices((128, 160)), 1)))
    ends = marks(images, "spike")
    along = ends[1, 1:] - ends[0, 1:]
    assert set(ends[:, 0]) == {2}
    assert abs(along @ frequency) < 0.05 * np.hypot(*along) * np.hypot(*frequency)


@pytest.mark.parametrize("transposed", [False, True])
def test_the_arrow_of_motion_follows_the_phase_encoding(head, transposed):
    spectrum = np.fft.fft2(head[0][20:29:4])
    moved = (np.arange(256) % 16 < 5)[:, None]
    images = abs(np.fft.ifft2(spectrum * np.exp(-4j * np.pi * np.fft.fftfreq(256) * moved)))
    first, last = marks(images.swapaxes(1, 2) if transposed else images, "motion")[:2, 1:]
    assert abs(first - last).argmax() == transposed


@pytest.mark.parametrize("side", [(50, 0), (-35, 35), (0, -50)])
def test_shading_is_outlined_on_the_dim_side_but_a_bright_side_is_normal(side):
    place = np.add((61, 85), side)
    near = np.exp(-((np.indices((128, 160)).T - place) ** 2).sum(axis=2).T / (2 * 24**2))
    assert np.hypot(*(marks(disc() * (1 - 0.6 * near), "shading")[:, 1:].mean(axis=0) - place)) < 22
    assert named(disc() * (1 + 2 * near), MM) == {}


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 8, 300), (1, 32, 32), (3, 33, 500), (2, 100, 100)])
def test_blank_and_tiny_images_and_pure_noise_are_not_accused(shape):
    for images in (np.zeros(shape), np.ones(shape), rng().rayleigh(1, shape), rng().normal(size=shape)):
        assert named(images, MM) == {}


def test_the_grid_of_a_coarsely_scanned_phantom_is_no_spike(data):
    reports = reconiq.score(data / "mr/dicom/philips-enhanced-fieldmap.dcm")
    assert [list(each.artefacts) for each in reports if each.status == "scored"] == [[]]
