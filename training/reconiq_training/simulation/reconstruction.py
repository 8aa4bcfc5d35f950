"""Filtered back-projection, and penalised weighted least squares started from it."""

import math

import numpy as np
from scipy import fft

from reconiq.volume import FloatArray, Image
from reconiq_training.simulation.exposure import Readings
from reconiq_training.simulation.projector import Geometry, Projector
from reconiq_training.simulation.protocol import Algorithm, Kernel, Protocol

ITERATIONS = 16
_STEPS_A_PROJECTION = 4  # between projections, the misfit is followed by a quadratic bound
_HALF_RESPONSE_PER_MM = {Kernel.SOFT: 0.3, Kernel.STANDARD: 0.41, Kernel.SHARP: 0.6}
# Each penalty is a Huber function of the image's gradient: its curvature in mm³, and its greatest
# slope in mm² for each HU of noise. Without a limit it is quadratic, and with a sharp corner it is TV.
_PENALTIES = {
    Algorithm.QUADRATIC: (0.8, math.inf),
    Algorithm.HUBER: (2.0, 1.0),
    Algorithm.TV: (math.inf, 0.9),
}
_ORDINARY_NOISE_HU = 20.0
_DUAL_STEP_MM3 = 1.0
_DAMPING = 1.1  # the diagonal stand-in for the normal matrix must stay above the real one


def kernel_response(kernel: Kernel, frequency_per_mm: FloatArray, pixel_mm: float) -> FloatArray:
    """What multiplies the ramp. It ends smoothly at the Nyquist frequency, so edges do not ring on."""
    relative = frequency_per_mm / _HALF_RESPONSE_PER_MM[kernel]
    boost = 1 + 0.9 * relative**2 if kernel is Kernel.SHARP else 1
    ending = np.sin(np.pi / 2 * np.clip((1 - 2 * frequency_per_mm * pixel_mm) / 0.35, 0, 1)) ** 2
    return boost * 0.5 ** (relative**2.5) * ending


class Reconstructor:
    """Every algorithm sees views that the kernel has shaped, as on scanners that offer both choices."""

    def __init__(self, geometry: Geometry, protocol: Protocol) -> None:
        self._geometry, self._protocol = geometry, protocol
        self._projector = Projector(geometry, geometry.pixels, geometry.pixel_mm)
        # With this factor, projecting and back-projecting is a filter of 1 / frequency.
        self._scale = np.float32(np.pi / (geometry.views * geometry.pixel_mm))
        frequency = fft.rfftfreq(2 * geometry.bins, geometry.pixel_mm)
        self._window = kernel_response(protocol.kernel, frequency, geometry.pixel_mm).astype(np.float32)
        self._ramp = _ramp(2 * geometry.bins, geometry.pixel_mm) * self._window

    def __call__(self, readings: Readings) -> Image:
        """One slice in HU."""
        bins = self._geometry.bins
        spectrum = fft.rfft(readings.integrals, 2 * bins)
        image = self._scale * self._projector.backproject(fft.irfft(spectrum * self._ramp)[:, :bins])
        if self._protocol.algorithm is not Algorithm.FBP:
            shaped = fft.irfft(spectrum * self._window)[:, :bins]
            image = self._iterate(image, Readings(shaped, readings.variance))
        return image - 1000

    def _iterate(self, image: Image, readings: Readings) -> Image:
        """Primal-dual steps on ½‖Ax − y‖²_W + Σ φ(|∇x|), preconditioned in the cosine basis."""
        pixel_mm = self._geometry.pixel_mm
        typical = float(np.average(readings.variance, weights=np.maximum(readings.integrals, 1)))
        noise_hu = np.pi * math.sqrt(typical / self._geometry.views * np.mean(self._ramp**2))
        # Only the starved rays are weighted down: the rest would slow convergence and change little.
        weights = self._scale * np.minimum(1, typical / readings.variance)
        # As scanners do, the penalty smooths harder as the dose falls.
        strength = self._protocol.strength * math.sqrt(noise_hu / _ORDINARY_NOISE_HU)
        curvature, slope = _PENALTIES[self._protocol.algorithm]
        curvature, slope = strength * curvature, strength * slope * noise_hu
        step = min(_DUAL_STEP_MM3 * strength, curvature)
        normal, roughness = _cosine_spectra(len(image), pixel_mm)
        inverse = 1 / (normal + step * roughness)

        dual = np.zeros((2, *image.shape), np.float32)
        slope_of_misfit = np.zeros_like(image)  # in the cosine basis; back-projection leaves no misfit
        ahead = image
        for iteration in range(ITERATIONS):
            if iteration and iteration % _STEPS_A_PROJECTION == 0:
                misfit = weights * (self._projector.project(image) - readings.integrals)
                slope_of_misfit = fft.dctn(self._projector.backproject(misfit))
            dual[0, :-1] += step / pixel_mm * np.diff(ahead, axis=0)
            dual[1, :, :-1] += step / pixel_mm * np.diff(ahead, axis=1)
            dual /= np.maximum(1 + step / curvature, np.sqrt(dual[0] ** 2 + dual[1] ** 2) / slope)
            divergence = dual[0] + dual[1]
            divergence[1:] -= dual[0, :-1]
            divergence[:, 1:] -= dual[1, :, :-1]
            spectrum = inverse * (slope_of_misfit - fft.dctn(divergence) / pixel_mm)
            slope_of_misfit -= normal * spectrum
            change = fft.idctn(spectrum)
            image, ahead = image - change, image - 2 * change
        return image


def _ramp(bins: int, pixel_mm: float) -> Image:
    """Sampled in space rather than in frequency, which would shift every HU (Kak and Slaney, chapter 3)."""
    distance = np.abs(fft.fftfreq(bins, 1 / bins)).round()
    response = np.where(distance % 2 == 1, -1 / (np.pi * np.maximum(distance, 1)) ** 2, 0.0)
    response[0] = 0.25
    return (fft.rfft(response).real / pixel_mm).astype(np.float32)


def _cosine_spectra(pixels: int, pixel_mm: float) -> tuple[Image, Image]:
    """The eigenvalues of a bound on AᵀWA, and of ∇ᵀ∇."""
    across = np.arange(pixels) / (2 * pixels)
    down = across[:, None]
    normal = _DAMPING * pixel_mm / np.hypot(np.hypot(down, across), 0.3 / pixels)
    roughness = 4 * (np.sin(np.pi * down) ** 2 + np.sin(np.pi * across) ** 2) / pixel_mm**2
    return normal.astype(np.float32), roughness.astype(np.float32)
