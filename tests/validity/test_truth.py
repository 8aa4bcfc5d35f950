import numpy as np
import pytest
from scipy.special import j0

from reconiq.report import Measure, Report
from reconiq_training.simulation import exposure
from reconiq_training.simulation.anatomy import Subject
from reconiq_training.simulation.protocol import Algorithm, Kernel, Protocol
from reconiq_training.simulation.reconstruction import kernel_response
from reconiq_training.validity.coverage import coverage
from reconiq_training.validity.design import Design
from reconiq_training.validity.scans import Archive
from reconiq_training.validity.truth import true_dprime

PIXELS, PIXEL_MM, RADIUS_MM = 128, 0.7, 35.0


def water(z_mm, thickness_mm):
    axis = (np.arange(2 * PIXELS) - PIXELS + 0.5) * PIXEL_MM / 2
    return np.where(np.hypot(axis[:, None], axis) < RADIUS_MM, 0, -1000).astype(np.float32)


@pytest.fixture
def archive(tmp_path):
    return Archive("water", Subject(water, 2 * PIXELS, PIXELS * PIXEL_MM, 100.0), tmp_path, 6)


def test_the_true_dprime_of_back_projection_follows_from_its_photons(archive):
    protocol = Protocol(2.0, pixels=PIXELS)
    repeats = archive.repeats(protocol, 8)
    centre = np.zeros_like(repeats.tissue)
    centre[:, 44:84, 44:84] = True

    f, r = np.linspace(0, 0.5 / PIXEL_MM, 300), np.linspace(0, 2.5, 300)
    sphere = 20 * np.minimum(2 * np.sqrt(2.5**2 - r**2) / protocol.thickness_mm, 1)
    lesion = np.trapezoid(2 * np.pi * r * sphere * j0(2 * np.pi * f[:, None] * r), r)
    kernel = kernel_response(Kernel.STANDARD, f, PIXEL_MM)
    signal = lesion * kernel * np.exp(-2 * (np.pi * exposure.BLUR_MM * f) ** 2)
    eye = f**1.3 * np.exp(-0.65 * (f / 0.46) ** 2)
    photons = exposure.PHOTONS_PER_MAS * 2.0 * 2.5 * np.exp(-2 * RADIUS_MM * exposure.WATER_PER_MM)
    nps = np.pi * f * kernel**2 / photons * (1000 / exposure.WATER_PER_MM) ** 2
    response, variance = (
        np.trapezoid(2 * np.pi * f * signal**2 * each, f) for each in (eye**2, eye**4 * nps)
    )
    found = true_dprime(repeats._replace(tissue=centre), PIXEL_MM)
    assert found == pytest.approx(response / np.sqrt(variance), rel=0.05)


def test_scans_are_simulated_once(archive, monkeypatch):
    protocol = Protocol(pixels=PIXELS)
    first, second = (archive.rescan(protocol, seed).voxels() for seed in (0, 1))
    monkeypatch.setattr("reconiq_training.validity.scans.scan", None)
    np.testing.assert_array_equal(archive.rescan(protocol, 0).voxels(), first)
    assert np.abs(first - second).max() > 500  # the subject has moved


@pytest.mark.parametrize(("half_width", "covered"), [(1.96, 0.95), (1.0, 0.683)])
def test_coverage_of_normal_errors(half_width, covered):
    values = np.random.default_rng(0).normal(size=3000)
    reports = [Report(measures={"x": Measure(v, v - half_width, v + half_width)}) for v in values]
    assert coverage(reports)["x"].covered == pytest.approx(covered, abs=0.02)


def test_every_algorithm_kernel_and_thickness_meets_every_dose():
    conditions = Design().conditions
    assert len(set(conditions)) == 36
    for factor, levels in {"algorithm": len(Algorithm), "kernel": len(Kernel), "thickness_mm": 3}.items():
        assert len({(getattr(each, factor), each.dose_mas) for each in conditions}) == 4 * levels
