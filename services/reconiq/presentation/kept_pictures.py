"""The pictures that are kept with a result: its key slice, and then its worst slices.

They are one multi-picture JPEG (CIPA DC-007), which any viewer opens as its first picture. So they are stored,
expired and purged as one. The file's comment lists the slice indices of the pictures after the first.
"""

import io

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
    """The file, or None if the key slice cannot be shown. A worst slice that cannot be decoded is left out."""
    if (key := overlay(volume, key_slice(report), report.evidence.sites)) is None:
        return None
    worst = {
        index: Image.fromarray(picture)
        for index in report.worst_slices[:WORST_KEPT]
        if (picture := overlay(volume, index, side_pixels=_WORST_PIXELS)) is not None
    }
    Image.fromarray(key).save(
        file := io.BytesIO(),
        "MPO",
        save_all=True,
        append_images=[*worst.values()],
        comment=" ".join(map(str, worst)),
        quality=_QUALITY,
        subsampling=_FULL_COLOUR,
    )
    return file.getvalue()


def worst_pictured(kept: bytes | None) -> list[int]:
    """The indices of the worst slices that the file shows. A result from an earlier release has none."""
    comment = Image.open(io.BytesIO(kept)).info.get("comment", b"") if kept else b""
    return [int(index) for index in comment.split()]


def worst_picture(kept: bytes | None, index: int) -> bytes | None:
    """One of the `worst_pictured` slices as a JPEG of its own, or None for any other slice."""
    if not kept or index not in (pictured := worst_pictured(kept)):
        return None
    picture = Image.open(io.BytesIO(kept))
    picture.seek(1 + pictured.index(index))
    picture.convert("L").save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()
