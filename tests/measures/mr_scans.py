"""MR images with a known noise or filter, and the public scans. Images are (slice, row, column)."""

import cv2
import numpy as np
from scipy import ndimage

from reconiq.errors import Unmeasurable
from reconiq.measures.mr.band import bands
from reconiq.measures.mr.noise import measure_noise
from reconiq.measures.mr.scan import MrScan
from reconiq.reading import read_volume

SPINE_MM = (4, 0.6875, 0.6875)
PHANTOM_REPEATS = ["ge-head", "siemens-body", "siemens-breast", "siemens-head", "siemens-knee"]


def scan_of(images, spacing=(4, 1, 1)):
    return MrScan(read_volume(np.asarray(images, np.float32), modality="MR", spacing=spacing))


def taken(measure, images, spacing=(4, 1, 1)):
    """The measure's value and interval, or None if it is withheld."""
    try:
        return measure(scan_of(images, spacing)).measure
    except Unmeasurable:
        return None


def spine(folder):
    return np.array(
        [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(folder.glob("*.png"))], float
    )


def middle_slices(path, **options):
    """Up to five slices from the middle half of a series, and its spacing."""
    volume = read_volume(path, **options)
    indices = np.unique(np.linspace(0.25, 0.75, 5) * len(volume) // 1).astype(int)
    spacing = volume.spacing
    return np.array([volume.image(index) for index in indices]), (5, spacing.row_mm, spacing.column_mm)


def frequencies(images):
    """The size of each row and column frequency of `numpy.fft.fft2`, in cycles per pixel."""
    return abs(np.fft.fftfreq(images.shape[1]))[:, None], abs(np.fft.fftfreq(images.shape[2]))


def filtered(images, mtf):
    return np.fft.ifft2(np.fft.fft2(images) * mtf)


def box(images, edge):
    down, across = frequencies(images)
    return (down <= edge) & (across <= edge)


def gaussian(images, f50):
    return 2 ** -((np.hypot(*frequencies(images)) / f50) ** 2)


def zero_filled(images):
    """The images on pixels of half the size, interpolated as a scanner does it."""
    spectrum = np.fft.fftshift(np.fft.fft2(images), (1, 2))
    padded = np.pad(spectrum, [(0, 0), *[(side // 2,) * 2 for side in images.shape[1:]]])
    return 4 * abs(np.fft.ifft2(np.fft.ifftshift(padded, (1, 2))))


def noise(images, seed, mtf=1):
    """Complex noise that has passed a filter, with an SD of 1 in its real part."""
    field = filtered(np.random.default_rng(seed).normal(size=(*images.shape, 2)) @ [1, 1j], mtf)
    return field / field.real.std()


def signal_of(images):
    return np.median(images[images > 0.25 * np.percentile(images, 99)])


def with_noise_doubled(images, spacing, seed):
    """A real scan with three times its noise variance added, with the texture and map that were measured in it."""
    scan = scan_of(images, spacing)
    filters, posed = bands(scan), np.array([scan.survey.upright(np.float32(each)) for each in images])
    sd = cv2.resize(measure_noise(scan.slices, filters).sd, posed.shape[:0:-1])
    down, across = frequencies(posed)
    return abs(posed + np.sqrt(3) * sd * noise(posed, seed, filters[0].mtf(down) * filters[1].mtf(across)))


def two_image_snr(first, second):
    """The median, away from the edges, of the mean over the SD of the difference / √2, each in 9 × 9 pixels."""

    def local(values):
        return ndimage.uniform_filter(np.float64(values), (1, 9, 9))

    difference = (first - second) / np.sqrt(2)
    inside = ndimage.minimum_filter(first, (1, 9, 9)) > 0.25 * np.percentile(first, 99)
    variance = (local(difference**2) - local(difference) ** 2) * 81 / 80
    return np.median(local(first)[inside] / np.sqrt(variance[inside]))


def body(side=192, count=3):
    """An ellipse with a signal of 1,000, and discs of other signals in about a fifth of it. It has no noise."""
    random = np.random.default_rng(0)
    fine = np.zeros((count, 4 * side, 4 * side), np.float32)
    for image in fine:
        cv2.ellipse(
            image, (2 * side, 2 * side), (side * 17 // 10, side * 14 // 10), 0, 0, 360, 1000, cv2.FILLED
        )
        for _ in range(14):
            centre = random.integers(1.1 * side, 2.9 * side, 2).tolist()
            cv2.circle(
                image, centre, int(random.uniform(0.05, 0.25) * side), random.uniform(500, 1500), cv2.FILLED
            )
    # The object is drawn finer than the pixels, and only the middle of its k-space is kept, as in a scanner.
    kept = np.r_[: side // 2, -side // 2 : 0]
    return np.fft.ifft2(np.fft.fft2(fine)[:, kept][:, :, kept]) / 16
