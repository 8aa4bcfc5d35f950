import numpy as np
import pytest
from pytest import approx
from sklearn.linear_model import RidgeClassifierCV

from reconiq.observers import channels
from reconiq.observers.linear import NPWE, RIDGES, ChannelizedHotelling, Hotelling
from tests.observers import scenes

BANKS = {
    "laguerre": channels.laguerre_gauss(*scenes.OFFSETS, width_px=7),
    "gaussians": channels.difference_of_gaussians(*scenes.OFFSETS)[4:],
    "gabor": channels.gabor(*scenes.OFFSETS)[8:],
}


def true_dprime(observer, signal, spectrum, images):
    observer.fit(*scenes.stacks(signal, spectrum, images, np.random.default_rng(0)))
    return scenes.template_dprime(observer.template, signal, spectrum)


@pytest.mark.parametrize(
    "spectrum", [scenes.WHITE, scenes.RAMP, scenes.LUMPY], ids=["white", "ramp", "lumpy"]
)
def test_hotelling_reaches_the_ideal_observer(spectrum):
    assert true_dprime(Hotelling(), scenes.blob(3, spectrum), spectrum, 4000) == approx(3, rel=0.07)


@pytest.mark.parametrize("images", [20, 400], ids=["fewer images than pixels", "more"])
def test_hotelling_regularises_as_scikit_learn_does(images):
    present, absent = scenes.stacks(
        scenes.blob(2, scenes.LUMPY), scenes.LUMPY, images, np.random.default_rng(1)
    )
    samples = np.concatenate([present, absent]).reshape(2 * images, -1)
    ridges = RIDGES * len(samples) * samples.var(axis=0).mean()
    expected = RidgeClassifierCV(ridges).fit(samples, np.repeat([1, 0], images)).coef_.ravel()
    template = Hotelling().fit(present, absent).template.ravel()
    np.testing.assert_allclose(template, expected / np.linalg.norm(expected), atol=1e-8)


@pytest.mark.parametrize("bank", BANKS)
@pytest.mark.parametrize("spectrum", [scenes.RAMP, scenes.LUMPY], ids=["ramp", "lumpy"])
def test_channelized_observers_reach_their_closed_form(bank, spectrum):
    signal = scenes.blob(2, spectrum)
    expected = scenes.channel_dprime(BANKS[bank], signal, spectrum)
    assert true_dprime(ChannelizedHotelling(BANKS[bank]), signal, spectrum, 1000) == approx(
        expected, rel=0.02
    )


def test_npwe_follows_its_frequency_domain_formula():
    signal, frequency = scenes.blob(2, scenes.RAMP), np.fft.fftfreq(scenes.SIDE)
    per_mm = np.hypot(frequency[:, None] / 0.5, frequency / 0.8)
    eye = per_mm**1.3 * np.exp(-0.65 * (per_mm / 0.46) ** 2)
    task = np.abs(np.fft.fft2(signal)) ** 2
    expected = (task * eye**2).mean() / np.sqrt((task * eye**4 * scenes.RAMP).mean())
    assert true_dprime(NPWE(signal.shape, (0.5, 0.8), signal), signal, scenes.RAMP, 5) == approx(expected)
    learned = true_dprime(NPWE(signal.shape, (0.5, 0.8)), 100 * signal, scenes.RAMP, 100)
    assert learned == approx(100 * expected, rel=0.01)


def test_laguerre_gauss_channels_are_orthonormal():
    bank = channels.laguerre_gauss(*np.mgrid[-40:41, -40:41], width_px=14).reshape(5, -1)
    np.testing.assert_allclose(bank @ bank.T, np.eye(5), atol=1e-6)


def test_difference_of_gaussians_has_its_stated_spectrum():
    channel = channels.difference_of_gaussians(*np.mgrid[-64:64, -64:64])[5]
    frequency, sigma = np.fft.fftfreq(128), 0.005 * 1.4**6
    expected = np.exp(-0.5 * (frequency / (1.67 * sigma)) ** 2) - np.exp(-0.5 * (frequency / sigma) ** 2)
    np.testing.assert_allclose(np.abs(np.fft.fft2(channel))[0], expected, atol=1e-6)


def test_a_gabor_channel_spans_one_octave_at_half_height():
    gain = np.abs(np.fft.fft2(channels.gabor(*np.mgrid[-64:64, -64:64])[8]))[0]
    assert gain[[8, 16]] / gain[12] == approx([0.5, 0.5], abs=0.01)  # 1/16 and 1/8 cycles a pixel
