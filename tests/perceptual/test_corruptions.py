import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import ndimage

from reconiq.errors import InvalidInput
from reconiq.perception.corruptions import CORRUPTIONS, corrupt, mr, random_recipe
from reconiq.perception.display import window_of
from reconiq.volume import Modality, Units
from tests.perceptual.images import head

CLEAN = {Modality.MR: head(), Modality.CT: np.where(head() > 50, head() - 100, -1000).astype("f4")}


def damaged(modality, recipe, image=None):
    return corrupt(CLEAN[modality] if image is None else image, modality, recipe, np.random.default_rng(1))


@pytest.mark.parametrize(("modality", "kind"), [(one, kind) for one in Modality for kind in CORRUPTIONS[one]])
def test_error_grows_with_severity_from_none(modality, kind):
    errors = [
        np.mean((damaged(modality, {kind: level}) - CLEAN[modality]) ** 2) for level in (0, 0.3, 0.6, 1)
    ]
    assert errors[0] == 0
    assert np.all(np.diff(errors) > 0)


def test_apodization_is_a_gaussian_blur():
    image = head()
    expected = ndimage.gaussian_filter(image, 1.5, mode="wrap", truncate=6)
    assert np.abs(mr.apodization(image, 0.75, None)) == approx(expected, abs=0.01)


def test_undersampling_drops_the_share_that_its_acceleration_implies():
    spectrum = np.fft.fft2(mr.undersampling(np.fft.ifft2(np.ones((256, 256))), 0.5, np.random.default_rng(2)))
    assert np.mean(np.abs(spectrum) > 0.5) == approx(1 / 1.25, abs=0.02)


def test_wavelet_compression_zeroes_half_the_coefficients_at_a_fifth():
    image = mr.wavelet_compression(head(side=128).astype(complex), 0.2, None)
    values, _ = pywt.coeffs_to_array(pywt.wavedec2(image, "db4", "periodization", 4))
    assert np.mean(np.abs(values) < 1e-8) == approx(0.5, abs=0.01)


def test_a_complex_image_comes_back_as_the_magnitude_nearest_its_own():
    image = head() * np.exp(1j * np.linspace(0, 3, 96))
    result = damaged(Modality.MR, {"bias_field": 0.5, "ringing": 0.5}, image)
    errors = [np.mean((gain * result - head()) ** 2) for gain in (0.99, 1, 1.01)]
    assert result.dtype == np.float32
    assert np.argmin(errors) == 1


@given(st.sampled_from(Modality), st.integers(32, 70), st.integers(32, 70), st.integers(0, 999))
def test_any_recipe_keeps_the_shape_and_stays_finite(modality, rows, columns, seed):
    result = damaged(
        modality, random_recipe(modality, np.random.default_rng(seed)), CLEAN[modality][:rows, :columns]
    )
    assert result.shape == (rows, columns)
    assert np.isfinite(result).all()


@pytest.mark.parametrize(("recipe", "words"), [({"ghosting": 0.5}, "no corruption"), ({"blur": 2}, "0 to 1")])
def test_a_bad_recipe_is_refused(recipe, words):
    with pytest.raises(InvalidInput, match=words):
        damaged(Modality.CT, recipe)


def test_the_mr_window_ignores_what_lies_outside_the_central_quarter():
    bright_rim = head()
    bright_rim[:20] = 5000
    assert window_of(bright_rim, Units.ARBITRARY) == window_of(head(), Units.ARBITRARY)
