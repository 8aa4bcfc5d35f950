"""Small images and volumes for the perceptual tests."""

from dataclasses import replace

import cv2
import numpy as np


def head(seed=0, side=96):
    """An MR-like ellipse with folds of two tissues, on a dark background."""
    rng = np.random.default_rng(seed)
    rows, columns = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    folds = cv2.GaussianBlur(rng.standard_normal((side, side)), (0, 0), side / 40) > 0
    image = ((rows / 0.8) ** 2 + (columns / 0.65) ** 2 < 1) * (110 + 60 * folds)
    return np.abs(cv2.GaussianBlur(image.astype(float), (0, 0), 0.5) + rng.normal(0, 1, image.shape)).astype(
        "f4"
    )


def with_voxels(volume, voxels, **changes):
    """The volume's header around other voxels."""
    voxels = np.ascontiguousarray(voxels, np.float32)
    shape = {"rows": voxels.shape[1], "columns": voxels.shape[2]}
    return replace(volume, slices=voxels, **{"positions_mm": None} | shape | changes)


def blurred(voxels, sigma=1.5):
    return np.stack([cv2.GaussianBlur(image, (0, 0), sigma) for image in voxels])


def noisy(voxels, sd, seed=0):
    return voxels + sd * np.random.default_rng(seed).standard_normal(voxels.shape, dtype=np.float32)
