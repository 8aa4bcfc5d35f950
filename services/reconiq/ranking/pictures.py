"""Images as raters see them, and pairs of them. Both are named by their content alone."""

import hashlib
import io
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from reconiq.errors import InvalidInput
from reconiq.volume import Modality


@dataclass(frozen=True)
class Picture:
    """8-bit grey. It is encoded from bare pixels, so nothing else in a source file comes with it."""

    id: str
    shape: tuple[int, ...]
    png: bytes = field(repr=False)

    @classmethod
    def of(cls, grey_levels: NDArray[Any]) -> Self:
        pixels = np.clip(np.rint(grey_levels), 0, 255).astype(np.uint8)
        stream = io.BytesIO()
        Image.fromarray(pixels).save(stream, "PNG", compress_level=3)
        return cls(digest("i", str(pixels.shape), pixels.tobytes()), pixels.shape, stream.getvalue())


def decode(png: bytes) -> NDArray[np.uint8]:
    return np.asarray(Image.open(io.BytesIO(png)))


@dataclass(frozen=True)
class Pair:
    """Two renderings of one slice. `subject` is an opaque label that keeps an exam in one training fold."""

    one: Picture
    other: Picture
    reference: Picture | None
    modality: Modality
    subject: str

    def __post_init__(self) -> None:
        if self.one.id == self.other.id:
            raise InvalidInput("the two images of a pair are identical")
        if len(shapes := {picture.shape for picture in self.pictures}) > 1:
            raise InvalidInput(f"the images of a pair differ in shape: {sorted(shapes)}")

    @property
    def pictures(self) -> list[Picture]:
        return [self.one, self.other, *([self.reference] if self.reference else [])]

    @property
    def in_order(self) -> list[str]:
        """The two images' ids in an order that says nothing of where either came from."""
        return sorted([self.one.id, self.other.id])

    @property
    def id(self) -> str:
        return digest("p", *self.in_order, self.reference.id if self.reference else "")


def digest(letter: str, *parts: str | bytes) -> str:
    """A name for some content. It starts with a letter, so that no spreadsheet takes it for a number."""
    content = b"\0".join(part.encode() if isinstance(part, str) else part for part in parts)
    return letter + hashlib.sha256(content).hexdigest()[:24]
