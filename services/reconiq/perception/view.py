"""A slice as the scorers see it: windowed, at a standard pixel size, and cropped to the patient.

Serving and training both use this view. It removes three things that would shift a score although the
quality is the same: the intensity scale, the matrix size and the amount of background.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from reconiq.choices import settle_choices
from reconiq.errors import Unmeasurable
from reconiq.perception.display import CT_WINDOWS, WHITE, least_squares_gain, tissue_level
from reconiq.perception.speckle import speckle_outside
from reconiq.report import Anatomy
from reconiq.volume import Image, Modality, Units

VIEW_VERSION = 1  # each bundle states the version of the view that it was trained on
CELL_PIXELS = {Modality.CT: 16, Modality.MR: 8}  # the scorers judge square cells of this side

CT_PIXEL_MM = dict.fromkeys(Anatomy, 0.75) | {Anatomy.HEAD: 0.45}  # as in the rated training images
_MR_PIXEL_MM = 1.0
SIDE_WITHOUT_SPACING = {Modality.CT: 512, Modality.MR: 240}
_SIDE_RANGE = (96, 768)
_SMALLEST_MATRIX = 32
_FEWEST_CELLS = 8
_AIR_HU = -1000.0
_MASK_STEP = 4  # the body is outlined on an image that is this many times smaller


@dataclass(frozen=True)
class Presentation:
    """What the pixels of a slice mean. `pixel_mm` is (row, column)."""

    modality: Modality
    units: Units
    anatomy: Anatomy = Anatomy.UNKNOWN
    pixel_mm: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        settle_choices(self, modality=Modality, units=Units, anatomy=Anatomy)


class View(NamedTuple):
    """`image` and `reference` run from 0 (black) to 1 (white); `body` is each cell's share of the patient."""

    image: Image
    body: Image
    reference: Image | None = None

    def inputs(self) -> dict[str, Image]:
        """The inputs of a bundle's graph by name, as a batch of one."""
        return {name: part[None, None] for name, part in self._asdict().items() if part is not None}


def view_of(image: Image, shown: Presentation, reference: Image | None = None) -> View:
    """The standard view of a (row, column) slice.

    It is cropped to the patient, unless there is a reference: an error outside the patient is still an error.
    A speckled MR background is no error, and is made black.
    """
    if min(image.shape) < _SMALLEST_MATRIX:
        raise Unmeasurable(f"perceptual quality needs at least {_SMALLEST_MATRIX} rows and columns")
    cell = CELL_PIXELS[shown.modality]
    size = _standard_size(image.shape, shown, cell)
    if shown.modality is Modality.MR:
        step = max(round(min(image.shape[0] / size[1], image.shape[1] / size[0])), 1)
        if (speckle := speckle_outside(image if reference is None else reference, step)) is not None:
            image, reference = image * ~speckle, None if reference is None else reference * ~speckle
    if reference is None:
        grey = _grey(image, shown, size, scale_from=image)
        body = body_cells(grey, cell)
        rows, columns = np.flatnonzero(body.any(axis=1)), np.flatnonzero(body.any(axis=0))
        # One more cell all round keeps the crop's edge away from the filters.
        top, left, bottom, right = max(rows[0] - 1, 0), max(columns[0] - 1, 0), rows[-1] + 2, columns[-1] + 2
        cropped = grey[top * cell : bottom * cell, left * cell : right * cell]
        return View(np.ascontiguousarray(cropped), np.ascontiguousarray(body[top:bottom, left:right]))
    if shown.units is Units.ARBITRARY:
        image = image * np.float32(least_squares_gain(image, reference))
    truth = _grey(reference, shown, size, scale_from=reference)
    return View(_grey(image, shown, size, scale_from=reference), body_cells(truth, cell), truth)


def _standard_size(shape: tuple[int, ...], shown: Presentation, cell: int) -> tuple[int, int]:
    """The view's (width, height) in pixels, each a whole number of cells."""
    if shown.pixel_mm is None or (shown.modality is Modality.CT and shown.units is not Units.HU):
        size = np.multiply(shape, SIDE_WITHOUT_SPACING[shown.modality] / max(shape))
    else:
        standard_mm = CT_PIXEL_MM[shown.anatomy] if shown.modality is Modality.CT else _MR_PIXEL_MM
        size = np.multiply(shape, shown.pixel_mm) / standard_mm
        size *= np.clip(size.max(), *_SIDE_RANGE) / size.max()
    # Adding 0.5 would put common fields of view on a tie, which the last digit of a header would decide.
    height, width = np.maximum(np.floor(size / cell + 0.47), 2).astype(int) * cell
    return int(width), int(height)


def _grey(image: Image, shown: Presentation, size: tuple[int, int], scale_from: Image) -> Image:
    if shown.units is Units.HU:
        window = CT_WINDOWS[shown.anatomy]
        black, width, ceiling = window.black, window.width, 1.0
        image = np.maximum(image, np.float32(_AIR_HU))  # padding and a masked background look like air
    elif shown.modality is Modality.CT:
        black, width, ceiling = 0.0, WHITE, 1.0
    else:
        black, width, ceiling = 0.0, 2 * tissue_level(scale_from) or 1.0, 2.0
    if image.shape[::-1] != size:
        # Lanczos passes nearly the whole band, so noise and sharpness survive the change of matrix.
        image = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_LANCZOS4), np.float32)
    grey = (image - np.float32(black)) * np.float32(1 / width)
    if not np.isfinite(grey.sum()):
        raise Unmeasurable("the image holds values that are not finite")
    return np.clip(grey, 0, ceiling, out=grey)


def body_cells(grey: Image, cell: int) -> Image:
    """Each cell's share of the inside of the patient, without the couch or the skin's edge."""
    coarse = cv2.resize(grey, None, fx=1 / _MASK_STEP, fy=1 / _MASK_STEP, interpolation=cv2.INTER_AREA)
    air = float(np.percentile(coarse, 1))
    if air > 0.3:  # the patient fills the field
        air = 0.0
    bright = (coarse > air + 0.25 * tissue_level(coarse - air)).astype(np.uint8)
    square = np.ones((3, 3), np.uint8)
    outlines, _ = cv2.findContours(
        cv2.morphologyEx(bright, cv2.MORPH_CLOSE, square), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    filled = cv2.drawContours(np.zeros_like(bright), outlines, -1, 1, cv2.FILLED)
    inside = cv2.erode(filled, square, iterations=2).astype(np.float32)
    body = cv2.resize(inside, None, fx=_MASK_STEP / cell, fy=_MASK_STEP / cell, interpolation=cv2.INTER_AREA)
    if body.sum() < _FEWEST_CELLS or np.ptp(coarse) == 0:
        raise Unmeasurable("the image shows too little of a patient to judge")
    return np.asarray(body, np.float32)
