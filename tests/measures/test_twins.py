"""Two reconstructions of one exposure. A linear filter's effect on a lesion is known in closed form."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, ndimage, special

from reconiq.report import Task
from tests.measures.scans import closed_form_dprime, report_of, water_disc, with_voxels

BLUR_MM, PIXEL_MM = 0.6, 0.7


def ramp(f):
    return 9000 * f * np.exp(-((2 * np.pi * BLUR_MM * f) ** 2))


def disc(seed=0, **options):
    return water_disc(ramp, seed=seed, shape=(4, 352, 352), **options)


def blurred(volume, sigma_mm):
    sigma = sigma_mm / PIXEL_MM
    spectrum = ndimage.fourier_gaussian(np.fft.fft2(volume.voxels()), (0, sigma, sigma))
    return with_voxels(volume, np.fft.ifft2(spectrum).real)


def flattened(volume):
    return with_voxels(volume, np.array([cv2.bilateralFilter(each, 11, 90, 3) for each in volume.voxels()]))


def closed_form_kept(sigma_mm, diameter_mm=5.0):
    def power(f):
        k = np.pi * diameter_mm * f
        return f * (special.spherical_jn(1, k) / k * np.exp(-2 * (np.pi * BLUR_MM * f) ** 2)) ** 2

    kept = integrate.quad(lambda f: power(f) * np.exp(-2 * (np.pi * sigma_mm * f) ** 2), 1e-6, 1.5)[0]
    return kept / integrate.quad(power, 1e-6, 1.5)[0]


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.floats(0.4, 1.6), st.sampled_from([3.0, 5.0]))
def test_a_blur_keeps_the_contrast_and_gives_the_dprime_of_the_closed_form(sigma_mm, diameter_mm):
    twin = disc()
    found = report_of(blurred(twin, sigma_mm), reference=twin, task=Task(diameter_mm, 20)).measures
    truth = closed_form_dprime(
        lambda f: ramp(f) * np.exp(-((2 * np.pi * sigma_mm * f) ** 2)),
        np.hypot(BLUR_MM, sigma_mm),
        diameter_mm,
    )
    assert found["contrast_kept"].value == pytest.approx(closed_form_kept(sigma_mm, diameter_mm), abs=0.05)
    assert found["dprime"].value == pytest.approx(truth, rel=0.12)


def test_a_scan_keeps_all_of_its_own_contrast_and_its_dprime():
    found = report_of(disc(), reference=disc()).measures
    assert found["contrast_kept"].value == pytest.approx(1)
    assert found["dprime"].value == pytest.approx(report_of(disc()).measures["dprime"].value, rel=1e-4)


def test_noise_added_to_the_reference_costs_dprime_and_no_contrast():
    twin = disc()
    added = disc(1).voxels() - water_disc(lambda f: 0 * f, shape=twin.shape).voxels()
    found = report_of(with_voxels(twin, twin.voxels() + added), reference=twin).measures
    assert found["contrast_kept"].value == pytest.approx(1, abs=0.05)
    assert found["dprime"].value == pytest.approx(closed_form_dprime(lambda f: 2 * ramp(f)), rel=0.1)


def test_averaging_thin_slices_keeps_what_the_lesion_has_in_its_neighbours():
    twin = water_disc(ramp, shape=(8, 352, 352), thickness_mm=0.5)
    averaged = with_voxels(twin, ndimage.uniform_filter1d(twin.voxels(), 3, axis=0, mode="wrap"))
    # A third of the noise in each slice is its own, but the sphere is nearly as wide half a millimetre away.
    assert report_of(averaged, reference=twin).measures["contrast_kept"].value == pytest.approx(0.95, abs=0.1)


def test_the_pose_of_the_pair_makes_no_difference():
    def measures(pose):
        scan, twin = (with_voxels(each, pose(each.voxels())) for each in (flattened(disc()), disc()))
        found = report_of(scan, reference=twin).measures
        return [found[name].value for name in ("dprime", "contrast_kept")]

    assert measures(lambda hu: hu[::-1, ::-1].swapaxes(1, 2)) == pytest.approx(
        measures(lambda hu: hu), rel=0.01
    )


def half_shared():
    return with_voxels(disc(), (disc().voxels() + disc(1).voxels()) / 2)


@pytest.mark.parametrize(
    ("scan", "reference", "reason"),
    [
        (disc, lambda: disc(1), "shares no noise"),
        (lambda: flattened(disc()), lambda: disc(1), "shares no noise"),
        (half_shared, disc, "more noise added"),
        (disc, lambda: flattened(disc()), "reference looks denoised"),
        (disc, lambda: replace(disc(), thickness_mm=1.0), "another slice thickness"),
        (disc, lambda: with_voxels(disc(), disc().voxels()[:2]), "another geometry|shape"),
        (disc, lambda: water_disc(lambda f: 0 * f, shape=disc().shape), "in the reference, .* no noise"),
    ],
)
def test_a_reference_that_is_no_twin_changes_nothing(scan, reference, reason):
    alone, paired = report_of(scan()), report_of(scan(), reference=reference())
    assert re.search(reason, paired.unmeasured["contrast_kept"])
    assert paired.measures == alone.measures


def test_a_lesion_far_stronger_than_anything_in_the_scan_gets_no_figure_from_a_nonlinear_pair():
    report = report_of(flattened(disc()), reference=disc(), task=Task(10, 500))
    assert "no structure as strong" in report.unmeasured["contrast_kept"] and "dprime" in report.unmeasured
