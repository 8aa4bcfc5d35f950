"""The probe against closed forms, a report's own figures, and methods whose effect is known."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reconiq
from benchmarks.probe import closed_form_kept, smoothed
from reconiq import RawScan, Task
from reconiq.errors import InvalidInput, Unmeasurable
from reconiq.probing.judging import judge
from reconiq.probing.planting import plant
from reconiq.probing.subjects import subjects_of
from reconiq.volume import Spacing
from tests.measures.scans import closed_form_dprime, gaussian_spectrum, values, water_disc, with_voxels

SPECTRUM = gaussian_spectrum(20, 0.6)
DARK = Task(5, -20)


@pytest.fixture(scope="module")
def disc():
    """Water with a blur of 0.6 mm, in slices that are too far apart to share a lesion."""
    return replace(water_disc(SPECTRUM, shape=(3, 320, 320)), spacing=Spacing(10, 0.7, 0.7))


def quick(method, scans, tasks=DARK, **options):
    return reconiq.probe(method, scans, tasks, **{"thresholds": False, "lesions": 60} | options)


def unchanged(images):
    return images


def eraser(images):
    """Takes out blobs of a lesion's size, and leaves the fine noise."""
    return images - smoothed(images, 1.5) + smoothed(images, 9)


@pytest.mark.parametrize(("diameter_mm", "sigma_mm"), [(3, 0.7), (5, 0.7), (5, 2.0), (4, 3.0)])
def test_a_linear_filter_keeps_the_closed_form_contrast(disc, diameter_mm, sigma_mm):
    found = quick(lambda hu: smoothed(hu, sigma_mm / 0.7), disc, Task(diameter_mm, -20)).tasks[0]
    assert found.contrast_kept.value == pytest.approx(closed_form_kept(diameter_mm, 0.6, sigma_mm), rel=0.03)


def test_without_processing_the_figures_are_the_closed_form_and_a_reports(disc):
    result = reconiq.probe(unchanged, disc, [DARK, Task(5, 40)], lesions=300)
    dark, bright = result.tasks
    assert dark.dprime_before.value == pytest.approx(closed_form_dprime(SPECTRUM), rel=0.05)
    assert bright.dprime_after.value == pytest.approx(2 * dark.dprime_before.value, rel=1e-3)
    assert dark.threshold_after == dark.threshold_before
    assert dark.threshold_before.low < values(disc)["threshold_hu"] < dark.threshold_before.high
    assert result.merit.value == pytest.approx(1) and not result.is_random
    assert json.loads(json.dumps(result.to_json()))["tasks"][1]["task"]["contrast_hu"] == 40


def test_erasers_rank_below_no_processing_and_a_broken_method_is_set_aside(disc):
    plain = disc.voxels()
    methods = {
        "eraser": eraser,
        "broken": lambda hu: hu[0],
        "memory": lambda hu: plain,
        "faint only": lambda hu: np.where(abs(hu - plain) < 25, plain, hu),
        "same": unchanged,
    }
    found = quick(methods, disc, [Task(5, -200), DARK], thresholds=True)
    assert found.ranking[:3] == ["no processing", "same", "eraser"] and "shape" in found.failed["broken"]
    strong, faint = found["faint only"].tasks
    assert strong.contrast_kept.value > 0.95 and faint.contrast_kept.value == 0 == faint.dprime_after.value
    assert faint.threshold_after.value > 1.3 * faint.threshold_before.value
    gone = found["memory"].tasks[0]
    assert gone.threshold_after is None and "reaches an AUC" in gone.withheld["threshold_after"]
    assert gone.withheld["threshold_after"] in str(found)


def test_a_method_may_alter_its_input_and_reuse_its_output(disc):
    before, buffer = disc.voxels(), np.empty(disc.shape, np.float32)

    def in_place(hu):
        hu[:] = buffer[:] = smoothed(hu, 1)
        return buffer

    assert quick(in_place, disc).tasks == quick(lambda hu: smoothed(hu, 1), disc).tasks
    assert np.array_equal(disc.voxels(), before)


def test_a_random_method_is_noticed_and_its_noise_is_not_taken_for_signal(disc):
    random = np.random.default_rng(0)

    def noisier(hu):
        """Doubles the variance of noise that has the scan's own texture."""
        noise = smoothed(random.standard_normal(hu.shape, np.float32), 0.6 / 0.7)
        return hu + 20 * noise / noise.std()

    result = quick(noisier, disc, lesions=150)
    assert result.is_random
    assert result.tasks[0].contrast_kept.value == pytest.approx(1, abs=0.05)
    assert result.tasks[0].dprime_ratio.value == pytest.approx(0.5**0.5, rel=0.1)


@pytest.mark.parametrize(
    ("method", "words"),
    [
        (lambda hu: 1 / 0, "raised ZeroDivisionError"),
        (lambda hu: None, "returned NoneType"),
        (lambda hu: hu[:, 1:], r"shape \(1, 319, 300\).*\(1, 320, 300\)"),
        (lambda hu: np.where(hu == hu.max(), np.nan, hu), "NaN or infinite values in 1 of"),
        (lambda hu: (hu + 1000) / 2000, "must return HU"),
        (lambda hu: np.clip(hu + 128, 0, 255), "between 0 and 255"),
        (lambda hu: hu[:, :, ::-1], "mirrored"),
        (lambda hu: np.roll(hu, 3, axis=1), "moved the images by 3"),
        (np.zeros_like, "do not show the scan"),
    ],
)
def test_an_unusable_output_is_refused_with_its_cause(disc, method, words):
    with pytest.raises(InvalidInput, match=words):
        quick(method, disc.voxels()[0, :, :300], spacing=(5, 0.7, 0.7), modality="CT")


def test_scans_and_tasks_that_cannot_be_probed_are_named(disc, tmp_path):
    (tmp_path / "notes.txt").write_text("no image")
    result = quick(unchanged, [tmp_path, with_voxels(disc, disc.voxels()[:1])], [DARK, Task(30, -20)])
    assert result.tasks[0].contrast_kept and result.tasks[1].contrast_kept is None
    assert "too little even tissue" in result.tasks[1].withheld["contrast_kept"]
    assert any("scan 1 was left out" in note for note in result.notes)
    with pytest.raises(InvalidInput, match="spacing"):
        quick(unchanged, disc.voxels(), modality="CT")
    with pytest.raises(InvalidInput, match="function first"):
        quick(disc, unchanged)
    with pytest.raises(InvalidInput, match="tasks must be"):
        quick(unchanged, disc, [(5, -20)])
    with pytest.raises(Unmeasurable, match="too little even tissue"):
        quick(unchanged, with_voxels(disc, disc.voxels()[:1]), Task(30, -20))


@pytest.fixture(scope="module")
def thin(disc):
    volume = with_voxels(
        disc, np.tile(disc.voxels(), (5, 1, 1)), spacing=Spacing(1, 0.7, 0.7), thickness_mm=1
    )
    return subjects_of(volume, f50_per_mm=0.3)[0]


@settings(max_examples=4, deadline=None, derandomize=True)
@given(diameter_mm=st.floats(2, 8), seed=st.integers(0, 99))
def test_a_lesion_is_a_whole_sphere_that_keeps_apart_from_the_others(thin, diameter_mm, seed):
    trial = plant(thin, Task(diameter_mm, -20), seed, lesions=40, thresholds=False)
    copy = trial.copies[1]
    change = trial.given(copy) - thin[0].images
    reach = int(diameter_mm / 2 + 1)
    index, row, column = next(site for site in copy.sites if reach <= site[0] < 15 - reach)
    box = change[index - reach : index + reach + 1, row - 9 : row + 10, column - 9 : column + 10]
    assert box.sum() * 0.7**2 == pytest.approx(-20 * np.pi * diameter_mm**3 / 6, rel=0.02)


def test_outputs_made_elsewhere_are_judged_by_a_trial_planted_again(disc):
    def planted(seed):
        return plant(subjects_of(disc)[0], DARK, seed, 60, False)

    first, again = planted(3), planted(3)
    outputs = {copy.name: eraser(first.given(copy)) for copy in first.copies}
    assert first.fingerprint == again.fingerprint != planted(4).fingerprint
    assert judge(again, lambda copy: outputs[copy.name]).tasks == quick(eraser, disc, seed=3).tasks


def centred(transform, array):
    return np.fft.fftshift(transform(np.fft.ifftshift(array, (-2, -1)), norm="ortho"), (-2, -1))


def test_lesions_go_into_the_k_space_of_each_coil():
    y, x = np.mgrid[-64:64, -64:64]
    coils = np.array([(1 + x / 200) * np.exp(0.03j * y), (1 - x / 200) * np.exp(-0.05j * x)])
    noise = np.random.default_rng(0).standard_normal((3, 2, 128, 128, 2)) @ [1, 1j]
    kspace = centred(np.fft.fft2, 100 * (np.hypot(x, y) < 50) * coils + 3 * noise)
    central = np.abs(np.arange(128) - 64) <= 12

    def zero_filled(samples):
        assert not samples[..., ~central].any()
        return 1e-3 * np.linalg.norm(centred(np.fft.ifft2, samples), axis=1)

    result = quick(zero_filled, RawScan.from_kspace(kspace, (10, 1, 1), mask=central), Task(5, -10))
    # A sphere within one slice is a chord in each pixel, and the mask keeps a known share of its energy.
    fine = np.hypot(*(np.mgrid[-512:512, -512:512] / 8))
    power = abs(centred(np.fft.fft2, np.sqrt(np.maximum(6.25 - fine**2, 0))))[448:576, 448:576] ** 2
    assert result.tasks[0].contrast_kept.value == pytest.approx(
        power[:, central].sum() / power.sum(), rel=0.04
    )
    cropped = RawScan.from_kspace(kspace, (10, 1, 1), crop=(112, 104))
    assert np.allclose(
        cropped.conventional(kspace), np.linalg.norm(centred(np.fft.ifft2, kspace), axis=1)[:, 8:-8, 12:-12]
    )
    assert quick(cropped.conventional, cropped, Task(5, -10)).tasks[0].contrast_kept.value == pytest.approx(1)
    assert result.unit == "%" and result.tasks[0].lesion_before.min() == pytest.approx(-10 * 5 / 10, rel=0.1)


def test_lesions_go_through_the_users_own_projector(disc):
    def forward(hu):
        """Stands for a scanner that blurs by 0.6 mm, and measures attenuation in another order."""
        return (0.02 * (1 + smoothed(hu, 0.6 / 0.7) / 1000)).swapaxes(1, 2)

    def conventional(data):
        return np.ascontiguousarray(1000 * (data.swapaxes(1, 2) / 0.02 - 1))

    data = 0.02 * (1 + disc.voxels().swapaxes(1, 2) / 1000)
    scan = RawScan(data, forward, conventional, (5, 0.7, 0.7))
    found = quick(lambda data: smoothed(conventional(data), 2), scan).tasks[0]
    assert found.contrast_kept.value == pytest.approx(closed_form_kept(5, 0.6, 1.4), rel=0.03)
    assert found.dprime_before.value == pytest.approx(closed_form_dprime(SPECTRUM), rel=0.07)
    with pytest.raises(InvalidInput, match="`forward` gave the shape"):
        quick(conventional, replace(scan, forward=lambda hu: hu[0]))
