"""Gaussian scenes, for which every linear observer's performance is known in closed form."""

import numpy as np

SIDE = 24
CENTRE = (SIDE - 1) / 2
OFFSETS = np.mgrid[:SIDE, :SIDE] - CENTRE
_FREQUENCY = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIDE)] * 2))

WHITE = np.ones((SIDE, SIDE))
RAMP = 0.05 + 20 * _FREQUENCY * np.exp(-((_FREQUENCY / 0.25) ** 2))  # like filtered back-projection
LUMPY = 0.3 + 1 / (0.05 + (_FREQUENCY / 0.1) ** 2)


def noise(spectrum, count, rng):
    white = rng.standard_normal((count, SIDE, SIDE))
    return np.fft.ifft2(np.fft.fft2(white) * np.sqrt(spectrum)).real


def ideal_dprime(signal, spectrum):
    return np.sqrt((np.abs(np.fft.fft2(signal)) ** 2 / spectrum).mean())


def template_dprime(template, signal, spectrum):
    return np.vdot(template, signal) / np.sqrt((np.abs(np.fft.fft2(template)) ** 2 * spectrum).mean())


def channel_dprime(channels, signal, spectrum):
    spectra = np.fft.fft2(channels).reshape(len(channels), -1)
    covariance = (spectra * spectrum.ravel() @ spectra.conj().T).real / SIDE**2
    response = channels.reshape(len(channels), -1) @ signal.ravel()
    return np.sqrt(response @ np.linalg.solve(covariance, response))


def blob(dprime, spectrum, sigma_px=2.0):
    """A Gaussian lesion that the ideal observer detects with this d′."""
    signal = np.exp(-(OFFSETS**2).sum(axis=0) / (2 * sigma_px**2))
    return signal * dprime / ideal_dprime(signal, spectrum)


def stacks(signal, spectrum, count, rng):
    return noise(spectrum, count, rng) + signal, noise(spectrum, count, rng)
