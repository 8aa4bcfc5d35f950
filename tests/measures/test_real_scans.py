import numpy as np
import pytest
from pytest import approx
from scipy import ndimage

from reconiq.measures.common.roc import auc_measure
from reconiq.measures.ct.aucs import AUCS
from reconiq.measures.ct.hotelling import hotelling_scores
from reconiq.measures.ct.nodules import nodule_patches
from reconiq.measures.ct.scan import CtScan
from reconiq.report import Anatomy
from tests.measures.scans import CHESTS, assessor, coloured_noise, real, report_of, values, with_voxels


@pytest.fixture(params=CHESTS)
def chest(request, data):
    return real(data / "ct" / request.param)


def test_the_learned_observer_beats_hotelling(chest):
    report = report_of(chest)
    found = {name: measure.value for name, measure in report.measures.items()}
    assert report.anatomy is Anatomy.CHEST
    assert found.keys() >= {*AUCS, "dprime", "noise_hu", "f50_per_mm"}
    assert found["auc_ske"] >= found["auc_hotelling"] > 0.7


def test_the_learned_observer_finds_most_nodules_in_thin_slices(data):
    chests = [real(data / "ct" / name) for name in CHESTS]
    assert min(values(chest)["auc_ske"] for chest in chests if chest.thickness_mm <= 2.5) >= 0.85


def test_smoothing_is_not_rewarded_and_noise_is_punished(chest):
    plain = values(chest)
    for pixels in (0.6, 1.5):
        smooth = values(
            with_voxels(chest, ndimage.gaussian_filter(chest.slices, (0, pixels, pixels)).round())
        )
        assert smooth["f50_per_mm"] < plain["f50_per_mm"]
        for name, allowed in zip(AUCS, (0.01, 0.01, 0.03), strict=True):
            assert smooth[name] - plain[name] <= allowed, (name, pixels)
    noisy = values(with_voxels(chest, chest.slices + np.random.default_rng(0).normal(0, 100, chest.shape)))
    assert all(noisy[name] < plain[name] for name in AUCS)


def test_with_no_nodule_the_observers_are_at_chance(data):
    covered = []
    for name in CHESTS:
        scan = CtScan(real(data / "ct" / name))
        patches = scan.patches(1200)
        signal = nodule_patches(scan.resolution.mtf, scan.thickness_mm)[0]
        half = patches.centres[:, 1] < np.median(patches.centres[:, 1])
        blocks = np.unique(patches.clusters, return_inverse=True)[1]
        first = np.random.default_rng(0).permutation(blocks.max() + 1)[blocks] % 2 == 0
        for scores in (
            *assessor().models["detectability"].score_patches(patches.hu).T,
            hotelling_scores(patches.hu, signal, half)[0],
        ):
            found = auc_measure(scores[first], scores[~first], blocks[first], blocks[~first])
            assert found.value == approx(0.5, abs=0.06)
            assert (
                0 < found.high - found.low < 0.2
            )  # A constant observer, or a vast interval, would also cover.
            covered.append(found.low <= 0.5 <= found.high)
    assert len(covered) == 18
    assert sum(covered) >= 16  # Correct 95% intervals miss three times or more in 18 with a chance of 6%.


@pytest.mark.parametrize("slices", [12, 4])
@pytest.mark.parametrize("name", [*CHESTS, "odd/abdomen"])
def test_doubling_the_noise_halves_dprime(data, name, slices):
    volume = real(data / "ct" / name, slices)
    report = report_of(volume)
    curve = report.evidence.curves["nps"]
    pixel_mm = (volume.spacing.row_mm, volume.spacing.column_mm)
    extra = coloured_noise(volume.shape, pixel_mm, lambda f: 3 * np.interp(f, *curve, right=0), seed=1)
    doubled = values(with_voxels(volume, (volume.slices + extra).round()))
    assert doubled["dprime"] / report.measures["dprime"].value == approx(0.5, rel=0.15)


def test_two_kernels_of_one_scan_differ_as_their_noise_says(data):
    """Both were made from the same projections, so the MTFs' ratio is the root of the spectra's."""
    sharp, soft = (
        report_of(real(data / "ct/chest" / f"philips-{k}")).evidence.curves for k in ("sharp", "soft")
    )
    by_edge, by_noise = (
        np.interp(0.25, *sharp[curve]) / np.interp(0.25, *soft[curve]) for curve in ("mtf", "nps")
    )
    assert by_edge == approx(np.sqrt(by_noise), rel=0.2)


CROPPED_SCANS = ["chest/philips-soft", "phantoms/thorax", "phantoms/modulated", "odd/abdomen"]
DEEP_CROPS = ["tenth off each side", "fifth off one side", "small round field"]


def cropped(volume, crop):
    """The volume in a smaller field of view. The fractions are of the body's width, but for the border."""
    voxels = volume.slices
    left, right = np.flatnonzero((voxels[0] > -300).sum(axis=0) > 25)[[0, -1]]
    tenth = (right - left) // 10
    radius = np.hypot(*np.ogrid[-255.5:256, -255.5:256])
    crops = {
        "border": voxels[:, 51:-51, 51:-51],
        "twentieth off each side": voxels[:, :, left + tenth // 2 : right - tenth // 2],
        "tenth off each side": voxels[:, :, left + tenth : right - tenth],
        "fifth off one side": voxels[:, :, left + 2 * tenth :],
        "small round field": np.where(radius < 4.2 * tenth, voxels, -2000),
    }
    return with_voxels(volume, crops[crop])


@pytest.mark.parametrize(
    ("name", "crop"),
    [
        *((name, "border") for name in CROPPED_SCANS),
        ("phantoms/modulated", "twentieth off each side"),
        ("odd/abdomen", "twentieth off each side"),
    ],
)
def test_a_slightly_cropped_field_keeps_the_diameter(data, name, crop):
    """Three of these crops take over 1.5% off the diameter, so they pass only if the tissue is restored."""
    volume = real(data / "ct" / name, 4)
    assert values(cropped(volume, crop))["diameter_mm"] == approx(values(volume)["diameter_mm"], rel=0.01)


@pytest.mark.parametrize("crop", DEEP_CROPS)
@pytest.mark.parametrize("name", CROPPED_SCANS)
def test_a_deeply_cropped_field_withholds_the_diameter(data, name, crop):
    report = report_of(cropped(real(data / "ct" / name, 4), crop))
    assert "diameter_mm" not in report.measures
    assert "cuts off" in report.unmeasured["diameter_mm"]


@pytest.mark.parametrize("crop", ["border", *DEEP_CROPS])
@pytest.mark.parametrize("name", CROPPED_SCANS)
def test_the_edge_of_a_cropped_field_is_not_taken_for_skin(data, name, crop):
    volume = cropped(real(data / "ct" / name, 4), crop)
    from_field_edge = ndimage.distance_transform_edt(np.pad(volume.slices[0] > -2000, 1))[1:-1, 1:-1]
    scan = CtScan(volume)
    edges = scan.survey.pose.sites(0, np.concatenate(scan.resolution.strips), volume.shape[1:])
    assert min(from_field_edge[round(row), round(column)] for _, row, column in edges) > 2
    if not scan.resolution.doubt:
        whole = CtScan(real(data / "ct" / name, 16)).resolution.f50_per_mm.value
        assert scan.resolution.f50_per_mm.value == approx(whole, rel=0.12)


def test_an_abdomen_has_noise_and_resolution_but_no_lung(data):
    report = report_of(real(data / "ct/odd/abdomen", 16))
    assert report.anatomy is Anatomy.ABDOMEN
    assert set(report.measures) >= {"dprime", "threshold_hu", "noise_hu", "f50_per_mm", "diameter_mm"}
    assert not {"lung_threshold_hu", "auc_ske", "auc_sks", "auc_hotelling"} & set(report.measures)
    assert all("no lung" in report.unmeasured[name] for name in AUCS)


def test_what_cannot_be_outlined_or_has_only_scraps_of_skin_is_withheld(data):
    assert "outlined" in report_of(real(data / "ct/odd/tilted-export/S2010")).unmeasured["diameter_mm"]
    chest = real(data / "ct/chest/philips-soft")
    assert "skin" in report_of(with_voxels(chest, chest.slices[:, 86:-86, 86:-86])).unmeasured["f50_per_mm"]


def test_phantom_noise_agrees_with_a_region_of_interest(data):
    volume = real(data / "ct/phantoms/catphan-uniform")
    regions = volume.slices[:, 160:352, 160:352].reshape(-1, 4, 48, 4, 48)
    assert values(volume)["noise_hu"] == approx(regions.std(axis=(2, 4)).mean(), rel=0.06)
