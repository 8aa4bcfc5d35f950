import functools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx
from scipy import ndimage

from reconiq.catalogue import methods_for
from reconiq.errors import DamagedSlice
from reconiq.measures.common.survey import take_survey
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.scans import scan_of
from reconiq.report import Anatomy, Status
from reconiq.synthetic.anatomy import Patient
from reconiq.synthetic.chest import chest_volume
from reconiq.volume import Modality, Spacing, Units, Volume
from tests.measures.scans import report_of, values, with_voxels


@functools.cache
def chest():
    return chest_volume(slices=20, pixels=320, step_mm=10, seed=3)


def every_value(volume):
    """The values of all the measures, since two scans with none would also agree."""
    report = report_of(volume)
    assert (len(report.measures), set(report.unmeasured)) == (10, {"contrast_kept", "fat_hu"})
    return {name: measure.value for name, measure in report.measures.items()}


@settings(max_examples=8)
@given(st.sets(st.integers(0, 2)), st.booleans())
def test_flips_and_transposition_change_nothing(flipped, transposed):
    voxels = np.flip(chest().slices, tuple(flipped))
    turned = with_voxels(chest(), voxels.swapaxes(1, 2) if transposed else voxels)
    assert every_value(turned) == approx(every_value(chest()), rel=1e-9)


def test_padding_is_the_same_however_it_is_written():
    outside = np.hypot(*np.ogrid[-159.5:160, -159.5:160]) > 160
    first, second = (
        every_value(with_voxels(chest(), np.where(outside, hu, chest().slices))) for hu in (-3024, -1024)
    )
    assert first == approx(second, rel=1e-9)


@pytest.mark.parametrize(
    "turn", [lambda a: a, lambda a: a[::-1, ::-1].swapaxes(1, 2)], ids=["plain", "turned"]
)
def test_sites_point_at_lung_skin_and_tissue_and_never_at_the_couch(turn):
    options = {"pixels": 320, "pixel_mm": chest().spacing.row_mm, "thickness_mm": 2.5}
    truth = turn(np.stack([Patient(3).slab(z_mm, **options) for z_mm in chest().positions_mm]))
    trunk = np.stack(
        [ndimage.binary_fill_holes(ndimage.binary_opening(s > -300, iterations=3)) for s in truth]
    )
    sites = report_of(with_voxels(chest(), turn(chest().slices))).evidence.sites
    assert all(len(sites[kind]) >= 5 for kind in ("patches", "noise", "edges"))
    at = {kind: tuple(np.rint(found).astype(int).T) for kind, found in sites.items()}
    assert trunk[at["patches"]].all()
    assert np.mean(truth[at["patches"]] < -600) > 0.9
    assert (np.abs(truth[at["noise"]]) < 300).all()
    assert (ndimage.maximum_filter(trunk, (1, 7, 7)) & ~ndimage.minimum_filter(trunk, (1, 7, 7)))[
        at["edges"]
    ].all()


def test_a_few_lung_slices_in_a_long_abdomen_are_found():
    abdomen = chest_volume(slices=4, pixels=320, lungs=False, seed=3)
    assert report_of(abdomen).anatomy is Anatomy.ABDOMEN
    long = with_voxels(chest(), np.concatenate([np.tile(abdomen.slices, (30, 1, 1)), chest().slices]))
    assert values(long)["auc_ske"] == approx(values(chest())["auc_ske"], abs=0.02)


@pytest.mark.parametrize("place", [0, 7, 19])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda image: image + np.random.default_rng(0).normal(0, 40, image.shape),
        lambda image: ndimage.gaussian_filter(image, 1.5),
        lambda image: np.full_like(image, -1000),
    ],
    ids=["noise", "blur", "blank"],
)
def test_one_spoiled_slice_stands_out(place, spoil):
    voxels = chest().voxels()
    voxels[place] = spoil(voxels[place])
    assert CtScan(with_voxels(chest(), voxels)).survey.outliers[0] == place


def test_a_clean_series_has_no_outliers():
    assert CtScan(chest()).survey.outliers == []


def test_slices_that_are_not_numbers_are_left_out():
    voxels = chest().voxels()
    voxels[4, 100, 100] = np.nan
    report = report_of(with_voxels(chest(), voxels))
    assert report.slices == 19
    assert "slice 5" in report.warnings[0]
    assert report.measures["noise_hu"].value == approx(values(chest())["noise_hu"], rel=0.05)
    with pytest.raises(DamagedSlice, match="not finite"):
        report_of(with_voxels(chest(), voxels[4:5]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"spacing": None}, "spacing"),
        ({"spacing": Spacing(1, 0.007, 0.007)}, "unit"),
        ({"units": Units.DISPLAY}, "HU"),
    ],
)
def test_what_is_not_ct_in_hu_is_skipped_with_the_cause(change, cause):
    report = report_of(replace(chest(), **change))
    assert (report.status, report.measures) == (Status.SKIPPED, {})
    assert cause in report.reason


def test_without_a_thickness_nothing_is_inserted():
    report = report_of(replace(chest(), thickness_mm=None))
    assert set(report.measures) == {"noise_hu", "f50_per_mm", "diameter_mm", "air_hu"}
    assert "thickness" in report.unmeasured["dprime"]


@settings(max_examples=150)
@given(
    arrays(
        np.float32,
        st.tuples(*[st.integers(1, 7)] * 3),
        elements=st.sampled_from([-3024, -1000, -850, 0, 3000]),
    ),
    st.integers(1, 40),
    st.floats(0.1, 4),
    st.sampled_from([0, 20, 500]),
    st.sampled_from([0, 1]),
)
def test_any_picture_gets_a_measure_or_a_reason(blocks, zoom, pixel_mm, noise_hu, blur):
    voxels = ndimage.gaussian_filter(np.kron(blocks, np.ones((1, zoom, zoom))), (0, blur, blur))
    voxels += np.random.default_rng(0).normal(0, noise_hu, voxels.shape)
    report = report_of(with_voxels(chest(), voxels, spacing=Spacing(1, pixel_mm, pixel_mm)))
    expected = {entry.name for entry, method in methods_for("CT", report.anatomy) if not method.if_present}
    assert report.measures.keys().isdisjoint(report.unmeasured)
    assert {*report.measures, *report.unmeasured} >= {name for name in expected if "perceptual" not in name}
    assert all(report.unmeasured.values())
    assert np.isfinite([(each.low, each.value, each.high) for each in report.measures.values()]).all()


@pytest.mark.parametrize(
    ("modality", "units", "scale"),
    [
        (Modality.MR, Units.ARBITRARY, 1e-6),
        (Modality.MR, Units.ARBITRARY, 1e6),
        (Modality.MR, Units.DISPLAY, 200),
        (Modality.CT, Units.DISPLAY, 200),
    ],
)
def test_values_without_a_fixed_scale_are_surveyed_by_their_brightness(modality, units, scale):
    """On the scale of HU, the dark background here would be water, and every slice would show a patient."""
    disc = np.hypot(*np.ogrid[-28:36, -30:34]) < 20
    voxels = np.abs(np.random.default_rng(0).normal(0, 0.02, (14, 64, 64)))
    voxels[3:12] += disc
    survey = scan_of(Volume(scale * voxels, 64, 64, modality, units)).survey
    assert sorted(survey.indices) == list(range(14))
    assert sorted(survey.occupied) == list(range(3, 12))


def test_a_huge_matrix_gets_a_smaller_sample_and_keeps_few_slices_decoded():
    survey = take_survey(chest_volume(slices=20, pixels=64))
    assert len(survey.sample(16)) == 16
    blank = np.broadcast_to(np.int16(0), (20, 4096, 4096))
    huge = replace(survey, volume=replace(survey.volume, slices=blank, rows=4096, columns=4096), _images={})
    assert len(huge.sample(16)) == 8
    assert [huge.image(index) is huge.image(index) for index in range(3)] == [True, True, False]
