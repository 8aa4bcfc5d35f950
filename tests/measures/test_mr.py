"""MR `snr` and `f50_per_mm`, against images whose noise and filter are known, and against real repeated scans."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import reconiq
from reconiq.errors import Unmeasurable
from reconiq.measures.mr.resolution import f50_per_mm
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.mr.slices import Air
from reconiq.measures.mr.snr import snr
from reconiq.reading import read_volume
from reconiq.volume import Acquisition
from tests.measures import mr_scans as mr

BODY = mr.body()
LARGE = mr.body(320)  # This keeps over 100 voxels across it after the narrowest filter.
INSIDE = abs(BODY) > 250
SCANNED = abs(BODY + 25 * mr.noise(BODY, 0))
SPECKLE = np.random.default_rng(1).uniform(0, 2000, BODY.shape)


@pytest.mark.parametrize("seed", range(8))
def test_a_known_noise_and_filter_are_found(seed):
    random = np.random.default_rng(seed)
    true_snr, f50, scale = np.exp(random.uniform(np.log([10, 0.2, 1e-3]), np.log([150, 0.42, 1e3])))
    shape, f50_tolerance = ((mr.box, 0.05), (mr.gaussian, 0.25))[seed % 2]
    mtf = shape(LARGE, f50)
    images = scale * abs(mr.filtered(LARGE, mtf) + 1000 / true_snr * mr.noise(LARGE, seed, mtf))
    for measure, truth, tolerance in ((snr, true_snr, 0.15), (f50_per_mm, f50 / 0.8, f50_tolerance)):
        found = mr.taken(measure, images, (4, 0.8, 0.8))
        assert found.value == pytest.approx(truth, rel=tolerance)
        assert found.low <= truth <= found.high


def test_noise_that_varies_across_the_image_is_mapped():
    sd = np.geomspace(12, 48, BODY.shape[2])
    truth = np.median((abs(BODY) / sd)[INSIDE])
    assert mr.taken(snr, abs(BODY + sd * mr.noise(BODY, 0))).value == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize(
    ("images", "air"),
    [
        (SCANNED, Air.NOISE),
        (SCANNED * INSIDE, Air.MASKED),
        (np.where(INSIDE, SCANNED, SPECKLE), Air.SPECKLED),
    ],
    ids=list(Air)[:3],
)
def test_the_background_is_recognised_and_moves_neither_measure(images, air):
    scan = mr.scan_of(images)
    assert scan.air is air
    assert snr(scan).measure.value == pytest.approx(40, rel=0.1)
    assert f50_per_mm(scan).measure.value == pytest.approx(0.5, rel=0.05)


def test_a_saturation_band_and_clipped_fat_are_not_taken_for_quiet_tissue():
    signal = BODY.copy()
    signal[:, 50:70] = 0
    signal[:, 125:] *= 2
    images = np.minimum(abs(signal + 25 * mr.noise(BODY, 0)), 1900)
    assert mr.taken(snr, images).value == pytest.approx(np.median(images[images > 250]) / 25, rel=0.1)


def test_interpolation_changes_neither_measure():
    images = mr.zero_filled(BODY + 25 * mr.noise(BODY, 0))
    assert mr.taken(snr, images, (4, 0.5, 0.5)).value == pytest.approx(40, rel=0.1)
    assert mr.taken(f50_per_mm, images, (4, 0.5, 0.5)).value == pytest.approx(0.5, rel=0.06)


def test_interpolation_does_not_hide_a_gentle_filter():
    images = mr.zero_filled(mr.filtered(BODY + 25 * mr.noise(BODY, 0), mr.gaussian(BODY, 0.33)))
    assert mr.taken(f50_per_mm, images, (4, 0.5, 0.5)).value == pytest.approx(0.33, rel=0.15)


def test_flips_and_transposition_change_nothing_and_the_marks_follow():
    images = SCANNED[:, 20:]
    for measure in (snr, f50_per_mm):
        before = measure(mr.scan_of(images, (4, 0.9, 1.1)))
        turned = images[::-1, ::-1].swapaxes(1, 2)
        after = measure(mr.scan_of(turned, (4, 1.1, 0.9)))
        assert after.measure.value == pytest.approx(before.measure.value, rel=1e-4)
        (sites,) = after.evidence.sites.values()
        assert np.mean([turned[index, int(row), int(column)] > 250 for index, row, column in sites]) > 0.7


@pytest.mark.parametrize(
    ("images", "reason"),
    [
        (np.zeros((3, 64, 64)), "no patient"),
        (abs(mr.noise(BODY, 0)), "no patient"),
        (np.minimum(SCANNED, 900), "clipped at the highest"),
        (abs(BODY / 50 + 0.15 * mr.noise(BODY, 0)).round(), "grey levels"),
        (SCANNED[:, 90:102, 90:102], "too little tissue"),
    ],
)
def test_snr_is_withheld_with_a_reason(images, reason):
    with pytest.raises(Unmeasurable, match=reason):
        snr(mr.scan_of(images))


def test_lossy_images_are_withheld():
    scan = MrScan(replace(mr.scan_of(SCANNED).volume, acquisition=Acquisition(lossy=True)))
    for measure in (snr, f50_per_mm):
        with pytest.raises(Unmeasurable, match="lossy"):
            measure(scan)


@pytest.mark.parametrize("seed", range(30))
def test_odd_images_give_a_number_or_a_reason(seed):
    random = np.random.default_rng(seed)
    rows, columns = np.exp(random.uniform(0, 6, 2)).astype(int)
    image = cv2.resize(SCANNED[0], (columns, rows)) - random.choice([0, 500, 2000])
    images = [image, np.sign(image) * (abs(image) > 900), image.round(-2)][seed % 3][None]
    for measure in (snr, f50_per_mm):
        found = mr.taken(measure, images)
        assert found is None or 0 < found.low <= found.high


def test_a_png_without_a_spacing_has_an_snr_but_no_f50(tmp_path):
    cv2.imwrite(str(tmp_path / "slice.png"), np.rint(SCANNED[0] / 8).astype(np.uint8))
    (report,) = reconiq.score(tmp_path / "slice.png", modality="MR")
    assert report.measures["snr"].value == pytest.approx(40, rel=0.1)
    assert "spacing" in report.unmeasured["f50_per_mm"]


@pytest.mark.parametrize("name", mr.PHANTOM_REPEATS)
def test_real_phantoms_agree_with_the_two_image_method(data, name):
    first, second = (read_volume(data / "mr/repeats" / name / each) for each in ("first.dcm", "second.dcm"))
    truth = mr.two_image_snr(first.voxels(), second.voxels())
    assert snr(MrScan(first)).measure.value == pytest.approx(truth, rel=0.3 if truth > 300 else 0.15)


def test_a_coarse_head_is_withheld_since_its_anatomy_would_pass_for_noise(data):
    with pytest.raises(Unmeasurable, match="voxels across"):
        snr(MrScan(read_volume(data / "mr/repeats/brain-epi/first.dcm")))


@pytest.mark.parametrize(("name", "reason"), [("2", "clipped"), ("4", "outweigh the noise")])
def test_compressed_sensing_that_leaves_no_noise_earns_no_snr(data, name, reason):
    with pytest.raises(Unmeasurable, match=reason):
        snr(MrScan(read_volume(data / f"mr/accelerated/ffe-compressed-{name}")))


def test_real_spines_follow_added_noise_and_a_smaller_matrix(data):
    for seed, folder in enumerate(sorted((data / "mr/spine").glob("*/"))[-4:]):
        images = mr.spine(folder)
        before, after = (
            mr.taken(snr, each) for each in (images, mr.with_noise_doubled(images, (4, 1, 1), seed))
        )
        assert after.value == pytest.approx(before.value / 2, rel=0.15)
        cut = abs(mr.filtered(images, mr.box(images, 0.2)))
        assert mr.taken(f50_per_mm, cut).value == pytest.approx(0.2, rel=0.05)


def test_a_coarse_brain_that_is_textured_everywhere_is_withheld(data):
    # Its background shows an SNR over 50, whereas its flattest patches would give 9.
    with pytest.raises(Unmeasurable, match="voxels across"):
        snr(MrScan(read_volume(data / "mr/dicom/uih-grid/001.dcm")))
