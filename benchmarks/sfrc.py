"""The FDA's scanning Fourier ring correlation, the published peer of the probe's search for invented structure.

It follows Kc, Zeng, Soni and Badano, arXiv:2603.04673, with the settings of their examples: the image is cut into
tiles, and a tile is a hallucination if its ring correlation with the reference falls to a level too early.
"""

import numpy as np

TILE_PIXELS = {"CT": 64, "MR": 48}
LEVEL = {"CT": 0.5, "MR": 0.75}
PUBLISHED_LIMIT = {"CT": 0.33, "MR": 0.16}  # in cycles/mm for CT, and in cycles/pixel for MR


def crossings(reference: np.ndarray, output: np.ndarray, modality: str, pixel_mm: float) -> np.ndarray:
    """For each tile, the frequency at which the correlation first falls to the level. It is infinite in air."""
    side = TILE_PIXELS[modality]
    air, skin = (-1024, 500) if modality == "CT" else (0, 0.1 * np.percentile(reference, 99))

    def tiles(image: np.ndarray) -> np.ndarray:
        padded = np.pad(np.maximum(image - air, 0), [(0, -size % side) for size in image.shape])
        return padded.reshape(len(padded) // side, side, -1, side).swapaxes(1, 2)

    window = np.outer(np.hanning(side), np.hanning(side))
    first, second = (np.fft.fft2(tiles(image) * window) for image in (reference, output))
    radius = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side, 1 / side)] * 2))
    rings = np.arange(side // 2)[:, None, None]
    members = 0.5 * (np.floor(radius) == rings) + 0.5 * (np.ceil(radius) == rings)
    shared, *powers = (
        np.tensordot((a * b.conj()).real, members, ([2, 3], [1, 2]))
        for a, b in ((first, second), (first, first), (second, second))
    )
    excess = abs(shared) / np.sqrt(powers[0] * powers[1] + 1e-30) - LEVEL[modality]
    ring = (excess <= 0).argmax(axis=-1, keepdims=True).clip(1)
    above, below = (np.take_along_axis(excess, ring + step, -1) for step in (-1, 0))
    crossing = (ring - 1 + above / np.maximum(above - below, 1e-12))[..., 0].clip(0)
    counts = (excess <= 0).any(axis=-1) & ((tiles(reference) > skin).mean(axis=(2, 3)) > 0.25)
    return np.where(counts, crossing / side / (pixel_mm if modality == "CT" else 1), np.inf)
