"""How an MR series sampled k-space: its acceleration, and the size of the pixel that it really acquired."""

import math
import re
from typing import NamedTuple

from reconiq.acquisition.attributes import Attributes, image_type

_STANDARD_FACTORS = tuple(
    f"ParallelReductionFactor{direction}" for direction in ("InPlane", "SecondInPlane", "OutOfPlane")
)
_FASTEST = 100  # Philips writes an enormous number for "not applicable".
_MOST_INTERPOLATION = 8
_COMPRESSED = "compressed sensing"
# The terms of Parallel Acquisition Technique (0018,9078): the standard's, and those that vendors add.
_TECHNIQUES = {
    **{name: name for name in ("SENSE", "GRAPPA", "SMASH", "PILS", "SPEEDER", "ASSET", "ARC", "CAIPIRINHA")},
    "MSENSE": "SENSE",
    "SMS": "simultaneous slices",
    "CSENSE": _COMPRESSED,
    "CS": _COMPRESSED,
}


class Acceleration(NamedTuple):
    """`factor` is how many times fewer lines of k-space were read. Simultaneous slices skip none, and add nothing."""

    factor: float | None
    method: str | None


def acceleration_of(tags: Attributes) -> Acceleration:
    method = _TECHNIQUES.get((tags.code("ParallelAcquisitionTechnique") or "").upper())
    factor = _product([tags.number(keyword) for keyword in _STANDARD_FACTORS])
    if factor is None:  # GE gives the share of the lines that were read, in each of two directions.
        factor = _product([1 / share for share in tags.numbers("GEAssetFactors") if share > 0])
    if (compression := _product(list(tags.numbers("GECompressedSensing")[:1])) or 1) > 1:
        factor, method = (factor or 1) * compression, _COMPRESSED
    # Siemens writes "p2", or "p2 s4" with simultaneous slices, and United Imaging "F:2S".
    texts = (
        tags.code(keyword) for keyword in ("SiemensPatMode", "SiemensXaPatMode", "UnitedImagingParallel")
    )
    if found := re.search(r"(?:^p|^[A-Za-z]+:)(\d+(?:\.\d+)?)", next(filter(None, texts), "")):
        factor = factor or _product([float(found[1])])
    return Acceleration(factor and round(factor, 2), method)


def _product(factors: list[float | None]) -> float | None:
    usable = [factor for factor in factors if factor and 1 <= factor <= _FASTEST]
    return math.prod(usable) if usable else None


def acquired_pixel_mm(tags: Attributes) -> float | None:
    """The field of view over the number of samples in a readout. Interpolating the image does not change it.

    The readout is taken to run along the image's longer side, as it nearly always does.
    """
    samples = tags.positive("MRAcquisitionFrequencyEncodingSteps") or max(
        tags.numbers("AcquisitionMatrix")[:2], default=0
    )
    spacing, sides = tags.numbers("PixelSpacing"), (tags.positive("Rows"), tags.positive("Columns"))
    is_tiled = not {"MOSAIC", "VFRAME"}.isdisjoint(image_type(tags))
    if is_tiled or not samples or len(spacing) != 2 or min(spacing) <= 0:
        return None
    pixel_mm = max(step * (side or 0) for step, side in zip(spacing, sides, strict=True)) / samples
    return round(pixel_mm, 4) if 0.5 <= pixel_mm / min(spacing) <= _MOST_INTERPOLATION else None
