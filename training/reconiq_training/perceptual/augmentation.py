"""Changes to a slice that leave its quality alone."""

from dataclasses import replace

import cv2
import numpy as np

from reconiq.perception.display import tissue_level
from reconiq.volume import Image, Modality, Units
from reconiq_training.perceptual.rankings import Picture


def posed(picture: Picture, seed: int) -> Picture:
    """The slice flipped, transposed and shifted by up to 8 pixels, all at random.

    The shift moves the anatomy against the scorer's grid of cells. One seed gives every image the same pose.
    """
    rng = np.random.default_rng(seed)
    flips, transpose, shift = np.flatnonzero(rng.integers(2, size=2)), rng.integers(2), rng.integers(-8, 9, 2)

    def moved(image: Image) -> Image:
        padded = np.pad(np.flip(image, tuple(flips)), 8, mode="symmetric")
        image = padded[8 + shift[0] :, 8 + shift[1] :][: image.shape[0], : image.shape[1]]
        return np.ascontiguousarray(image.T if transpose else image)

    image, shown, reference = picture
    if transpose and shown.pixel_mm:
        shown = replace(shown, pixel_mm=shown.pixel_mm[::-1])
    return Picture(moved(image), shown, None if reference is None else moved(reference))


def background_masked(picture: Picture) -> Picture:
    """The slice with a constant value outside the patient's outline, as some vendors and defacing tools leave it."""
    image, shown, _ = picture
    threshold, air = (-500, -1024) if shown.units is Units.HU else (0.15 * tissue_level(image), 0)
    tissue = cv2.morphologyEx(
        (image > threshold).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8)
    )
    outlines, _ = cv2.findContours(tissue, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = sorted(outlines, key=cv2.contourArea)[-1:]
    inside = cv2.drawContours(np.zeros_like(tissue), largest, -1, 1, cv2.FILLED)
    return Picture(np.where(inside, image, np.float32(air)), shown)


def partly_dark(picture: Picture, rng: np.random.Generator) -> Picture:
    """An MR slice with a saturation band across it, or with the empty, curved border of a distortion correction."""
    image, shown, _ = picture
    rows, columns = np.ix_(*(np.linspace(-1, 1, size) for size in image.shape))
    if rng.random() < 0.3:
        kept = np.maximum(np.abs(rows) + 0.1 * columns**2, np.abs(columns) + 0.1 * rows**2) < 0.97
        return Picture(image * kept, shown)
    angle, middle, half_width = rng.normal(0, 0.2), rng.uniform(0.4, 0.8), rng.uniform(0.1, 0.25)
    beyond = np.abs(rows * np.cos(angle) + columns * np.sin(angle) - middle) - half_width
    return Picture(image * np.clip(0.5 + beyond / 0.05, 0.05, 1).astype(np.float32), shown)


def on_finer_matrix(picture: Picture, factor: float) -> Picture:
    """The same field of view, interpolated onto `factor` times as many rows and columns."""
    image, shown, _ = picture
    finer = np.asarray(
        cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_LANCZOS4), np.float32
    )
    if shown.pixel_mm:
        row_mm, column_mm = np.multiply(shown.pixel_mm, image.shape) / finer.shape
        shown = replace(shown, pixel_mm=(row_mm, column_mm))
    return Picture(np.abs(finer) if shown.modality is Modality.MR else finer, shown)
