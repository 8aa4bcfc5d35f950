import numpy as np
import pytest
from pytest import approx
from scipy import ndimage, special

from reconiq.measures.ct.nodules import nodule_patches
from reconiq.measures.ct.resolution import FREQUENCY_PER_MM
from reconiq.report import Anatomy, Task
from tests.measures.scans import (
    closed_form_dprime,
    gaussian_spectrum,
    report_of,
    values,
    water_disc,
    with_voxels,
)

FINE, COARSE = gaussian_spectrum(15, 0.5), gaussian_spectrum(15, 1.05)


@pytest.mark.parametrize("spectrum", [FINE, COARSE], ids=["fine", "coarse"])
@pytest.mark.parametrize("blur_mm", [0.45, 0.9])
def test_a_water_disc(spectrum, blur_mm):
    found = values(water_disc(spectrum, blur_mm=blur_mm))
    assert found["noise_hu"] == approx(15, rel=0.03)
    assert found["f50_per_mm"] == approx(0.1874 / blur_mm, rel=0.05)
    assert found["diameter_mm"] == approx(200, rel=0.01)
    assert found["dprime"] == approx(closed_form_dprime(spectrum, blur_mm), rel=0.1)


def test_three_times_the_noise_is_a_third_of_the_dprime():
    quiet, noisy = (values(water_disc(gaussian_spectrum(sd, 0.5), seed=sd))["dprime"] for sd in (15, 45))
    assert noisy / quiet == approx(1 / 3, rel=0.07)


def test_oblong_pixels_on_an_oblong_matrix():
    found = values(water_disc(FINE, pixel_mm=(0.5, 0.8), shape=(6, 500, 330)))
    assert found["noise_hu"] == approx(15, rel=0.03)
    assert found["f50_per_mm"] == approx(0.1874 / 0.6, rel=0.05)
    assert found["diameter_mm"] == approx(200, rel=0.01)
    assert found["dprime"] == approx(closed_form_dprime(FINE), rel=0.1)


def test_another_task_is_measured_and_stated():
    task = Task(diameter_mm=3, contrast_hu=-50)
    report = report_of(water_disc(FINE), task=task)
    assert report.task == task
    assert report.measures["dprime"].value == approx(closed_form_dprime(FINE, 0.6, 3, 50), rel=0.1)


def test_a_phantom_has_no_lung():
    report = report_of(water_disc(FINE))
    assert report.anatomy is Anatomy.PHANTOM
    assert "no lung" in report.unmeasured["auc_ske"]


def test_a_disc_with_a_skull_is_a_head_unless_it_is_perfectly_round():
    disc = water_disc(FINE)
    radius_mm = np.hypot(*np.ogrid[-192:192, -192:192]) * 0.7
    voxels = disc.slices + 1000 * ((radius_mm > 88) & (radius_mm < 95))
    assert report_of(with_voxels(disc, voxels)).anatomy is Anatomy.PHANTOM
    bent = np.stack(
        [np.roll(voxels[:, row], round(4 * np.sin(row / 25)), axis=1) for row in range(384)], axis=1
    )
    assert report_of(with_voxels(disc, bent)).anatomy is Anatomy.HEAD


def test_a_sharp_kernels_undershoot_survives_clipping():
    disc = water_disc(gaussian_spectrum(5, 0.5), blur_mm=0.5)
    sharp = 2.5 * disc.slices - 1.5 * ndimage.gaussian_filter(disc.slices, (0, 1.2, 1.2))
    assert sharp.min() < -1150
    f = np.linspace(1, 0.3, 500)
    mtf = np.exp(-2 * (np.pi * 0.5 * f) ** 2) * (2.5 - 1.5 * np.exp(-2 * (np.pi * 0.84 * f) ** 2))
    clipped = values(with_voxels(disc, sharp.clip(min=-1024)))
    assert clipped["f50_per_mm"] == approx(np.interp(0.5, mtf, f), rel=0.05)
    assert clipped["dprime"] == approx(values(with_voxels(disc, sharp))["dprime"], rel=0.05)


@pytest.mark.parametrize("outside_hu", [-3024, -2000, -1024, -1000])
def test_a_field_edge_gives_no_resolution(outside_hu):
    disc = water_disc(FINE)
    radius = np.hypot(*np.ogrid[-190:194, -190:194])
    report = report_of(with_voxels(disc, np.where(radius < 120, disc.slices, outside_hu)))
    assert set(report.measures) == {"noise_hu", "water_hu", "nps_mean_per_mm"}
    assert "skin" in report.unmeasured["dprime"]
    assert "cuts off" in report.unmeasured["diameter_mm"]


def test_field_and_metal_edges_stay_out_of_the_mtf():
    disc = water_disc(FINE, blur_mm=0.9)
    voxels = disc.slices.copy()
    voxels[:, :, :90] = -2000
    voxels[:, 120:260, 322:338] = 3000  # a plate on the skin, with an edge far sharper than the scan's
    report = report_of(with_voxels(disc, voxels))
    assert report.measures["f50_per_mm"].value == approx(0.1874 / 0.9, rel=0.05)
    assert report.evidence.sites["edges"]
    for _, row, column in report.evidence.sites["edges"]:
        assert column > 95
        assert not (120 < row < 260 and column > 315)


@pytest.mark.parametrize("wall_mm", [1.5, 3])
def test_a_phantoms_wall_is_not_taken_for_a_kernels_overshoot(wall_mm):
    disc = water_disc(FINE)
    radius_mm = np.hypot(*(np.ogrid[:384, :384][axis] - 191.7 for axis in (0, 1))) * 0.7
    wall = 120 * (special.ndtr((100 - radius_mm) / 0.6) - special.ndtr((100 - wall_mm - radius_mm) / 0.6))
    found = values(with_voxels(disc, (disc.slices + wall).clip(min=-1024)))
    assert found["f50_per_mm"] == approx(0.1874 / 0.6, rel=0.05)
    assert found["dprime"] == approx(closed_form_dprime(FINE), rel=0.05)


@pytest.mark.parametrize(("noise_hu", "floor_hu"), [(100, -1024), (40, -1000)])
def test_clipped_noise_does_not_sharpen_the_edge(noise_hu, floor_hu):
    disc = water_disc(gaussian_spectrum(noise_hu, 0.5))
    report = report_of(with_voxels(disc, disc.slices.clip(min=floor_hu)))
    assert report.measures["f50_per_mm"].value == approx(0.1874 / 0.6, rel=0.05)
    assert report.anatomy is Anatomy.PHANTOM


def test_an_image_without_noise_has_no_dprime():
    report = report_of(water_disc(gaussian_spectrum(0, 1)))
    assert "no noise" in report.unmeasured["dprime"]
    assert report.measures["f50_per_mm"].value == approx(0.1874 / 0.6, rel=0.02)


@pytest.mark.parametrize("blur_mm", [0, 1])
def test_nodules_keep_their_mass_through_slice_and_blur(blur_mm):
    mtf = np.exp(-2 * (np.pi * blur_mm * FREQUENCY_PER_MM) ** 2)
    masses = nodule_patches(mtf, thickness_mm=10).sum(axis=(1, 2)) * 0.7**2 * 10 / 130
    assert masses[0] == approx(4 * np.pi * 4**3 * 128 / 3465, rel=0.01)  # ∫ (1 − r²)⁴ r² dr = 128 / 3465
    assert masses[1:] == approx([(2 * np.pi) ** 1.5 * 3.5 * 1.05**2] * 4, rel=0.01)
