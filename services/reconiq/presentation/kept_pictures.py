"""The pictures that are kept with a result: its key slice, and then its worst slices.

They are JPEG files, one after the other, so that they are stored, expired and purged as one. Any viewer opens that
as its first picture. The first one's comment gives the slice index and the length in bytes of each of the others.
"""

import io
import re

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from reconiq.presentation.overlay import key_slice, overlay
from reconiq.report import Report
from reconiq.volume import Volume

WORST_KEPT = 3
# JPEG is used because a lossless picture of noise is many times the size of the result.
_QUALITY = 75  # on JPEG's scale of 1 to 100
_FULL_COLOUR = "4:4:4"  # The marks are a pixel wide, and would fade if colour were subsampled.
_WORST_PIXELS = 320  # the longer side of a worst slice, which is enough to see a streak or a blur


def draw(volume: Volume, report: Report) -> bytes | None:
    """The pictures, or None if the key slice cannot be shown. A worst slice that cannot be decoded is left out."""
    if (key := overlay(volume, key_slice(report), report.evidence.sites)) is None:
        return None
    worst = {
        index: _jpeg(picture[..., 0])
        for index in report.worst_slices[:WORST_KEPT]
        if (picture := overlay(volume, index, side_pixels=_WORST_PIXELS)) is not None
    }
    contents = " ".join(f"{index}:{len(jpeg)}" for index, jpeg in worst.items())
    return b"".join([_jpeg(key, contents), *worst.values()])


def worst_pictures(kept: bytes | None) -> dict[int, bytes]:
    """The JPEG of each worst slice by its index, the worst first. A result from an earlier release has none."""
    if not kept:
        return {}
    contents = Image.open(io.BytesIO(kept)).info.get("comment", b"")
    lengths = {int(index): int(length) for index, length in re.findall(rb"(\d+):(\d+)", contents)}
    rest = io.BytesIO(kept[len(kept) - sum(lengths.values()) :])
    return {index: rest.read(length) for index, length in lengths.items()}


def _jpeg(picture: NDArray[np.uint8], comment: str = "") -> bytes:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG", comment=comment, quality=_QUALITY, subsampling=_FULL_COLOUR)
    return file.getvalue()
