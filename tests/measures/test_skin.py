"""The resolution is the scanner's, whatever the patient's skin does, or else it is withheld."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import ndimage, special

from reconiq.reading import read_volume
from reconiq.volume import Spacing
from tests.measures.scans import (
    coloured_noise,
    gaussian_spectrum,
    real,
    report_of,
    values,
    water_disc,
    with_voxels,
)

FINE = gaussian_spectrum(10, 0.5)


def cone(widening_mm, step=1):
    """A disc blurred by 0.6 mm whose radius grows across each 5 mm slice, by more on one side than the other.

    Only every `step`th slice is kept, though the spacing still says that the slices touch.
    """
    y, x = (np.ogrid[:384, :384][axis] * 0.7 - 134.2 for axis in (0, 1))
    growth_mm = widening_mm * (1 + 0.25 * np.cos(np.arctan2(y, x)))
    # The sensitivity profile is a trapezoid that is one slice wide at half its height.
    offsets = np.add.outer(np.linspace(-0.4, 0.4, 5), np.linspace(-0.25, 0.25, 3)).ravel()
    hu = [
        np.mean([special.ndtr((90 + growth_mm * (z + dz) - np.hypot(x, y)) / 0.6) for dz in offsets], axis=0)
        for z in step * np.arange(4)
    ]
    voxels = 1000 * np.array(hu) - 1000 + coloured_noise((4, 384, 384), (0.7, 0.7), FINE, seed=0)
    return with_voxels(water_disc(FINE, shape=(1, 384, 384)), voxels)


def test_the_slope_of_the_skin_is_not_put_down_to_the_scanner():
    volume = cone(1.7)
    assert values(volume)["f50_per_mm"] == approx(0.1874 / 0.6, rel=0.07)
    unknown_slope = replace(volume, spacing=Spacing(None, 0.7, 0.7))
    assert values(unknown_slope)["f50_per_mm"] < 0.87 * 0.1874 / 0.6


@pytest.mark.parametrize(("widening_mm", "step"), [(0.6, 2), (0.5, 4), (1.7, 2)])
def test_a_thinned_stack_is_not_made_sharper_than_the_scanner(widening_mm, step):
    assert values(cone(widening_mm, step))["f50_per_mm"] < 1.05 * 0.1874 / 0.6


def test_slices_that_are_not_neighbours_do_not_sharpen_the_edge(data):
    scattered = read_volume(data / "ct/abdomen")
    said_to_touch = replace(scattered, positions_mm=None, spacing=replace(scattered.spacing, slice_mm=3.0))
    assert values(said_to_touch)["f50_per_mm"] == approx(values(scattered)["f50_per_mm"], rel=0.04)


def test_patients_of_one_scanner_agree_on_f50_and_keep_dprime_without_it(data):
    reports = [report_of(read_volume(path)) for path in sorted((data / "ct/one-scanner").iterdir())]
    found = [report.measures["f50_per_mm"] for report in reports if "f50_per_mm" in report.measures]
    f50 = np.array([measure.value for measure in found])
    assert len(found) >= len(reports) / 3
    assert f50.std(ddof=1) < 0.1 * f50.mean()
    assert all(measure.low < np.median(f50) < measure.high for measure in found)
    doubted = [report for report in reports if "more blurred" in report.unmeasured.get("f50_per_mm", "")]
    assert doubted
    assert all("dprime" in report.measures for report in doubted)


@pytest.mark.parametrize(
    ("threshold_hu", "margin", "fill_hu"),
    [(-500, 0, -1024), (-700, 0, -1000), (-850, 0, -1000), (-500, 5, -2000)],
)
@pytest.mark.parametrize("name", ["chest/lidc-0002", "chest/philips-sharp", "odd/abdomen"])
def test_a_mask_at_the_skin_gives_no_false_resolution(data, name, threshold_hu, margin, fill_hu):
    volume = real(data / "ct" / name, 4)
    body = np.array([ndimage.binary_fill_holes(image > threshold_hu) for image in volume.slices])
    if margin:
        body = ndimage.binary_dilation(body, ndimage.generate_binary_structure(2, 1)[None], margin)
    report = report_of(with_voxels(volume, np.where(body, volume.slices, fill_hu)))
    if margin and "f50_per_mm" in report.measures:  # The margin took in a gown, and the real air under it.
        assert report.measures["f50_per_mm"].value == approx(values(volume)["f50_per_mm"], rel=0.1)
    else:
        assert "skin" in report.unmeasured["f50_per_mm"]
    assert report.measures["noise_hu"].value == approx(values(volume)["noise_hu"], rel=0.1)


def test_skin_that_is_masked_on_one_side_is_measured_on_the_other():
    disc = water_disc(FINE, blur_mm=0.9)
    masked = (disc.slices < -700) & (np.arange(384) < 130)
    found = values(with_voxels(disc, np.where(masked, -1000, disc.slices)))
    assert found["f50_per_mm"] == approx(0.1874 / 0.9, rel=0.05)
