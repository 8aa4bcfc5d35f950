"""The stored values of an instance's frames, read when they are asked for."""

import bisect
import functools
import itertools
import struct
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import InvalidInput
from reconiq.reading.blob import Blob
from reconiq.reading.dicom import codecs
from reconiq.reading.dicom.header import Header
from reconiq.reading.dicom.parser import UNDEFINED
from reconiq.reading.dicom.tags import Tags

_ITEM = struct.Struct("<II")
_ITEM_TAG = 0xE000FFFE
_MOST_FILLER = 4096  # some writers round the pixel data up with zeros
_MOST_FRAGMENTS = 500_000  # in a file. Writers make one for each frame, or cut it in pieces of 1 KiB or more.
_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51")  # of a JPEG and of a JPEG 2000 stream


@dataclass(frozen=True)
class Layout:
    """The Image Pixel module."""

    rows: int
    columns: int
    item_bytes: int
    bits: int
    high_bit: int
    signed: bool
    syntax: str | None

    @classmethod
    def of(cls, tags: Tags) -> Self:
        rows, columns, allocated = (tags.number(keyword) for keyword in ("Rows", "Columns", "BitsAllocated"))
        if not (rows and columns and allocated):
            raise InvalidInput("the header lacks Rows, Columns or Bits Allocated")
        bits = tags.number("BitsStored") or allocated
        if allocated not in (8, 16, 32) or bits > allocated:
            raise InvalidInput(f"pixels of {bits} bits stored in {allocated} cannot be read")
        high_bit = tags.number("HighBit") or 0
        return cls(
            int(rows),
            int(columns),
            int(allocated) // 8,
            int(bits),
            int(high_bit if bits <= high_bit < allocated else bits - 1),
            bool(tags.number("PixelRepresentation")),
            tags.uid("TransferSyntaxUID"),
        )

    @property
    def frame_bytes(self) -> int:
        return self.rows * self.columns * self.item_bytes

    def values(self, words: NDArray[Any], bits: int, high_bit: int) -> NDArray[Any]:
        """Drop the bits that are not part of the value, which may hold anything, and extend the sign."""
        width = 8 * words.itemsize
        words = words.view(f"{'i' if self.signed else 'u'}{words.itemsize}")
        if bits >= width:
            return words
        if not self.signed and high_bit == bits - 1:
            return words & (2**bits - 1)
        return (words << (width - 1 - high_bit)) >> (width - bits)


class PixelData:
    __slots__ = ("_big_endian", "_codec", "_count", "_fragments", "_layout", "_offset", "blob")

    def __init__(self, header: Header, layout: Layout, count: int) -> None:
        if header.pixels is None:
            raise InvalidInput("the file has no pixel data; it may be cut short")
        self.blob, self._layout, self._count = header.blob, layout, count
        self._big_endian = header.big_endian
        self._offset, length = header.pixels
        self._codec = codecs.codec_of(layout.syntax) if length == UNDEFINED else None
        self._fragments: list[list[tuple[int, int]]] | None = None
        held = min(length, self.blob.size - self._offset)
        needed = count * (_ITEM.size if self._codec else layout.frame_bytes)
        if held < needed:
            raise InvalidInput(f"the file is cut short: it holds {held:,} of {needed:,} bytes of pixels")
        spare = 0 if self._codec else length - needed
        if spare > _MOST_FILLER or (spare > 1 and any(self.blob.read(self._offset + needed, spare))):
            raise InvalidInput(
                "there are more pixels than the rows, columns and frames allow, so one of them is wrong"
            )

    def __len__(self) -> int:
        return self._count

    @property
    def is_compressed(self) -> bool:
        return self._codec is not None

    def compression_ratio(self, stated: tuple[float, ...]) -> float | None:
        """From 16 bits a pixel, by the harshest of the `stated` steps, or else by the size of a lossy stream."""
        layout = self._layout
        if max(stated, default=0) >= 1:
            return max(stated) * 2 / layout.item_bytes
        if self._codec and layout.syntax in codecs.MAY_BE_LOSSY:
            return 2 * self._count * layout.rows * layout.columns / (self.blob.size - self._offset)
        return None

    def frame(self, index: int) -> NDArray[Any]:
        layout = self._layout
        shape = layout.rows, layout.columns
        if self._codec is None:
            data = self.blob.exactly(self._offset + index * layout.frame_bytes, layout.frame_bytes)
            words = np.frombuffer(data, f"u{layout.item_bytes}").reshape(shape)
            return layout.values(
                words.byteswap() if self._big_endian else words, layout.bits, layout.high_bit
            )
        words, precision = codecs.decode(self._codec, self._compressed(index), shape, layout.item_bytes)
        if words.dtype.kind == "i" and (layout.signed or words.min() >= 0):
            return words  # JPEG 2000 streams record their own sign
        bits = precision if layout.syntax in codecs.ALWAYS_LOSSY else min(precision, layout.bits)
        return layout.values(words, bits, bits - 1)

    def _compressed(self, index: int) -> bytes:
        most = 4 * self._layout.frame_bytes + 2**16
        if self._count == 1:  # read once, since each read may be a request to an object store
            blob = Blob.of(self.blob.read(self._offset, min(self.blob.size - self._offset, most)))
            fragments = _items(blob, 0)[1:]
        else:
            if self._fragments is None:
                self._fragments = self._sorted_into_frames()
            if index >= len(self._fragments):
                raise InvalidInput("the file holds fewer frames than its header states")
            blob, fragments = self.blob, self._fragments[index]
            if sum(length for _, length in fragments) > most:
                raise InvalidInput("its compressed pixels are far larger than the image that they stand for")
        return b"".join(itertools.starmap(blob.exactly, fragments))

    def _sorted_into_frames(self) -> list[list[tuple[int, int]]]:
        table, *fragments = _items(self.blob, self._offset) or [(0, 0)]
        if (len(fragments) <= self._count and self._codec in ("rle", "deflate", "none")) or len(
            fragments
        ) == self._count:
            return [[fragment] for fragment in fragments]
        if fragments and table[1] == 4 * self._count:
            offsets = [offset - fragments[0][0] for offset, _ in fragments]
            table_offsets = np.frombuffer(self.blob.exactly(*table), "<u4").tolist()
            starts = list(map(functools.partial(bisect.bisect_left, offsets), table_offsets))
        else:
            starts = [i for i, (at, _) in enumerate(fragments) if self.blob.read(at, 4).startswith(_STARTS)]
        return [fragments[start:end] for start, end in itertools.pairwise([*starts, len(fragments)])]


def _items(blob: Blob, at: int) -> list[tuple[int, int]]:
    """The offset and length of the offset table and of each fragment after it, up to `_MOST_FRAGMENTS`."""
    items: list[tuple[int, int]] = []
    while len(opening := blob.read(at, _ITEM.size) if at < blob.size else b"") == _ITEM.size:
        tag, length = _ITEM.unpack(opening)
        if tag != _ITEM_TAG or (items and not length) or len(items) > _MOST_FRAGMENTS:
            break
        items.append((at + _ITEM.size, length))
        at += _ITEM.size + length
    return items
