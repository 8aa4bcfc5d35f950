"""f50 and f10 of a wire, beside a plain calculation that shares no code with reconiq's.

Run `python -m benchmarks.wire FOLDER`, where FOLDER holds one series whose brightest point is the wire.
"""

import sys

import numpy as np

import reconiq
from reconiq.reading import read_volume

HALF_SIDE_MM, PADDED = 6, 2048


def by_fourier_transform(voxels: np.ndarray, pixel_mm: float) -> tuple[float, float]:
    """Sum a square round the wire along its rows and its columns, and transform those line spread functions."""
    half, spectra = round(HALF_SIDE_MM / pixel_mm), []
    for image in voxels.astype(float):
        row, column = np.unravel_index(image.argmax(), image.shape)
        square = image[row - half : row + half + 1, column - half : column + half + 1]
        square = square - np.mean([square[:8], square[-8:], square.T[:8], square.T[-8:]])
        spectra += [abs(np.fft.rfft(square.sum(axis), PADDED)) for axis in (0, 1)]
    mtf, frequency = np.mean(spectra, axis=0), np.fft.rfftfreq(PADDED, pixel_mm)
    f50, f10 = (float(frequency[np.argmax(mtf < level * mtf[0])] - frequency[1] / 2) for level in (0.5, 0.1))
    return f50, f10


def main() -> None:
    volume, measures = read_volume(sys.argv[1]), reconiq.score(sys.argv[1])[0].measures
    plain = by_fourier_transform(volume.voxels(), volume.spacing.row_mm)
    for name, expected in zip(("f50_per_mm", "f10_per_mm"), plain, strict=True):
        value = measures[name].value
        print(f"| `{name}` | {value:.3f} | {expected:.3f} | {value / expected - 1:+.1%} |")


if __name__ == "__main__":
    main()
