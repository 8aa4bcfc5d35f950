"""Noise and d′ in a child, and in a chest that the field of view cuts off."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import ndimage, special

from reconiq.measures.ct.scan import CtScan
from reconiq.report import Anatomy
from reconiq.volume import Spacing
from tests.measures.scans import (
    closed_form_dprime,
    coloured_noise,
    gaussian_spectrum,
    real,
    report_of,
    values,
    water_disc,
    with_voxels,
)

NOISE_HU = 14


def ramp(frequency_per_mm):
    """The NPS of back-projection through a Gaussian kernel whose f50 is 0.33 /mm. It integrates to NOISE_HU²."""
    decay = np.log(4) / 0.33**2
    return 2 * NOISE_HU**2 * (decay / np.pi) ** 1.5 * frequency_per_mm * np.exp(-decay * frequency_per_mm**2)


def child(data, name, scale):
    """An adult shrunk by `scale`, blurred by 0.6 mm, which leaves little of its own noise, and given `ramp`."""
    adult = real(data / "ct" / name, 12)
    pixel_mm = scale * adult.spacing.row_mm
    voxels = ndimage.gaussian_filter(adult.slices, (0, 0.6 / pixel_mm, 0.6 / pixel_mm))
    voxels = voxels + coloured_noise(voxels.shape, (pixel_mm, pixel_mm), ramp, seed=0)
    return replace(with_voxels(adult, voxels), spacing=Spacing(None, pixel_mm, pixel_mm), thickness_mm=5.0)


@pytest.mark.parametrize("name", ["chest/lidc-0001", "chest/lidc-0003", "chest/philips-soft", "odd/abdomen"])
def test_an_infant_gets_its_noise_and_dprime(data, name):
    found = values(child(data, name, 0.42))
    # Up to 6 HU of the adult's own noise is left, which adds up to a tenth in quadrature.
    assert 0.95 * NOISE_HU < found["noise_hu"] < 1.25 * NOISE_HU
    # That noise is coarse, and it lowers d′ along with what anatomy is left in the ROIs.
    assert 0.65 < found["dprime"] / closed_form_dprime(ramp, blur_mm=0.65) < 1.1


@pytest.mark.parametrize("name", ["chest/lidc-0001", "chest/lidc-0002"])
def test_a_chest_too_small_for_any_roi_is_still_a_chest_and_gets_no_false_noise(data, name):
    report = report_of(child(data, name, 0.3))
    assert report.anatomy is Anatomy.CHEST
    assert "even soft tissue" in report.unmeasured["noise_hu"]


@pytest.mark.parametrize("diameter_mm", [45, 100])
@pytest.mark.parametrize("spectrum", [ramp, gaussian_spectrum(NOISE_HU, 0.5), gaussian_spectrum(NOISE_HU, 1)])
def test_a_small_uniform_phantom_is_not_flattered_by_small_rois(diameter_mm, spectrum):
    x = (np.arange(300) - 149.7) * 0.4
    disc = 1000 * special.ndtr((diameter_mm / 2 - np.hypot(x, x[:, None])) / 0.6) - 1000
    voxels = disc + coloured_noise((8, 300, 300), (0.4, 0.4), spectrum, seed=1)
    found = values(with_voxels(water_disc(spectrum, shape=(1, 64, 64), pixel_mm=(0.4, 0.4)), voxels))
    assert found["noise_hu"] == approx(NOISE_HU, rel=0.07)
    assert found["dprime"] == approx(closed_form_dprime(spectrum), rel=0.1)


def cropped(volume, field_mm):
    """The central square of a 512 × 512 scan."""
    half = int(field_mm / volume.spacing.row_mm / 2)
    return with_voxels(volume, volume.slices[:, 256 - half : 256 + half, 256 - half : 256 + half])


@pytest.mark.parametrize("name", ["lidc-0001", "lidc-0002", "lidc-0003", "philips-soft"])
def test_a_chest_keeps_its_dprime_in_a_field_of_300_mm(data, name):
    volume = real(data / "ct/chest" / name, 16)
    assert values(cropped(volume, 300))["dprime"] == approx(values(volume)["dprime"], rel=0.1)


def test_a_cropped_field_does_not_hide_the_coarse_noise_that_denoising_leaves(data):
    volume = real(data / "ct/chest/lidc-0002", 6)
    volume = with_voxels(volume, ndimage.median_filter(volume.slices, (1, 5, 5)))
    whole, cut = (CtScan(each).noise.nps_hu2_mm2(np.array([0.15])) for each in (volume, cropped(volume, 290)))
    assert cut > 0.8 * whole
