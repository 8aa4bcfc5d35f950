"""Find the wanted attributes and the pixel data in a DICOM file (PS3.5 section 7, PS3.10 section 7).

pydicom builds an object for every element, which alone takes longer than scoring a slice may. This
steps over all but the elements in `tags.py`; the tests hold it to pydicom's answers.
"""

import struct
import sys
from dataclasses import dataclass, field

from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.reading.blob import Blob
from reconiq.reading.dicom.tags import ATTRIBUTES, FORMATS, MACROS, Tags
from reconiq.reading.limits import MIB, Limits
from reconiq.reading.packed import RAW_DEFLATE, inflated

UNDEFINED = 0xFFFFFFFF
_DEFLATED = "1.2.840.10008.1.2.1.99"
_SHORT_VRS = b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split()
_LONG_VRS = b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split()
_MACRO, _PER_FRAME, _PIXELS, _ITEM_END = range(4)
_ROLES: dict[int, str | int] = {
    **{tag: keyword for keyword, tag in ATTRIBUTES.items()},
    **dict.fromkeys(MACROS.values(), _MACRO),
    0x52009230: _PER_FRAME,
    0x7FE00010: _PIXELS,
    0xFFFEE00D: _ITEM_END,
}


@dataclass
class Header:
    """`pixels` is the offset and length of Pixel Data in `blob`, which for a deflated file is inflated."""

    blob: Blob
    tags: Tags = field(default_factory=Tags)
    frames: list[Tags] = field(default_factory=list)
    pixels: tuple[int, int] | None = None
    big_endian: bool = False


class _Encoding:
    def __init__(self, order: str, *, explicit: bool) -> None:
        def as_read(tag: int) -> int:
            return struct.unpack(f"{order}I", struct.pack(f"{order}HH", tag >> 16, tag & 0xFFFF))[0]

        def vrs(names: list[bytes]) -> frozenset[int]:
            return frozenset(struct.unpack(f"{order}H", name)[0] for name in names if explicit)

        self.element = struct.Struct(f"{order}IHH").unpack_from
        self.item = struct.Struct(f"{order}II").unpack_from
        self.roles = {as_read(tag): role for tag, role in _ROLES.items()}
        self.item_tag, self.end_tag = as_read(0xFFFEE000), as_read(0xFFFEE0DD)
        self.short_vrs, self.long_vrs, self.unknown_vrs = vrs(_SHORT_VRS), vrs(_LONG_VRS), vrs([b"UN"])
        self.explicit = explicit


_IMPLICIT = _Encoding("<", explicit=False)
_EXPLICIT = _Encoding("<", explicit=True)
_BIG_ENDIAN = _Encoding(">", explicit=True)


def is_dicom(head: bytes) -> bool:
    """Without the preamble, a data set opens with an early element of group 2 or 8."""
    if head[128:132] == b"DICM":
        return True
    return (head[:2] in (b"\2\0", b"\x08\0", b"\0\x08")) and b"1.2.840.10008." in head[:1024]


def read_header(blob: Blob, head: bytes, limits: Limits) -> Header:
    """`head` is the start of the file; more is read only if the header runs past it."""
    header = Header(blob)
    try:
        start = _Parser(header, head, limits).file_meta(132 if head[128:132] == b"DICM" else 0)
    except struct.error as error:
        raise InvalidInput("the DICOM header is damaged or cut short") from error
    if header.tags.code("TransferSyntaxUID") == _DEFLATED:
        header.blob = inflated(blob, start, limits.expanded_bytes(blob.size), RAW_DEFLATE)
        head, start = header.blob.read(0, len(head)), 0
    while True:
        try:
            _Parser(header, head, limits).data_set(start)
            if header.pixels:
                return header
            whole = True
        except struct.error:
            whole = False
        if len(head) >= limits.header_bytes:
            raise LimitExceeded(f"the DICOM header is over the limit of {limits.header_bytes // MIB} MiB")
        longer = header.blob.read(0, min(8 * len(head), header.blob.size, limits.header_bytes))
        if len(longer) <= len(head):
            if whole:
                return header
            raise InvalidInput("the DICOM header is damaged or cut short")
        head = longer


class _Parser:
    """Raises `struct.error` on running out of bytes."""

    def __init__(self, header: Header, data: bytes, limits: Limits) -> None:
        self._header, self._data, self._limits = header, data, limits

    def file_meta(self, at: int) -> int:
        while self._data[at : at + 2] == b"\2\0":  # its group length is often wrong
            at = self._elements(at, at + 1, _EXPLICIT, self._header.tags, 0)
        return at

    def data_set(self, at: int) -> None:
        # Archives relabel files without re-encoding them, so the first element is the better witness.
        first = self._data[at : at + 6]
        explicit = first[4:].isalpha() and first[4:].isupper()
        header = self._header
        header.big_endian = explicit and first[0] == 0 and first[1] != 0
        encoding = _BIG_ENDIAN if header.big_endian else _EXPLICIT if explicit else _IMPLICIT
        if self._elements(at, len(self._data), encoding, header.tags, 0) > len(self._data):
            raise struct.error
        if header.big_endian and header.pixels:
            for tags in (header.tags, *header.frames):
                for keyword in tags.keys() & FORMATS.keys():
                    raw, size = tags[keyword], struct.calcsize(FORMATS[keyword])
                    tags[keyword] = b"".join(raw[i : i + size][::-1] for i in range(0, len(raw), size))

    def _elements(self, at: int, end: int, encoding: _Encoding, tags: Tags | None, depth: int) -> int:
        """Read up to `end` or the end of the item, into `tags` if given, and return where that was."""
        data, element, role_of, short_vrs = (
            self._data,
            encoding.element,
            encoding.roles.get,
            encoding.short_vrs,
        )
        while at < end:
            tag, vr, length = element(data, at)
            if vr in short_vrs:
                at += 8
            elif vr in encoding.long_vrs:
                length = encoding.item(data, at + 4)[1]
                at += 12
            elif encoding.explicit and data[at + 4 : at + 6].isalpha():  # a VR of the writer's invention
                at += 8
            elif tag or vr or length:
                length = encoding.item(data, at)[1]
                at += 8
            else:
                raise InvalidInput("the DICOM header is damaged: it runs into empty bytes")
            role = role_of(tag)
            if role is None and length != UNDEFINED:
                at += length
            elif type(role) is str and length != UNDEFINED:
                if length and tags is not None:
                    tags[role] = data[at : at + length]
                at += length
            elif role == _ITEM_END:
                if depth:
                    break
            elif role == _PIXELS and not depth:
                self._header.pixels = at, length
                break
            else:
                inner = _IMPLICIT if vr in encoding.unknown_vrs else encoding
                at = self._sequence(at, length, inner, role, tags, depth + 1)
        return at

    def _sequence(
        self, at: int, length: int, encoding: _Encoding, role: str | int | None, tags: Tags | None, depth: int
    ) -> int:
        if depth > self._limits.sequence_depth:
            raise LimitExceeded(f"sequences nest deeper than the limit of {self._limits.sequence_depth}")
        per_frame = role == _PER_FRAME and depth == 1
        if per_frame:
            self._header.frames = []
        elif role != _MACRO:
            tags = None
        if tags is None and length != UNDEFINED:
            return at + length
        end = sys.maxsize if length == UNDEFINED else at + length
        while at < end:
            tag, size = encoding.item(self._data, at)
            at += 8
            if tag == encoding.end_tag:
                break
            if tag != encoding.item_tag:
                raise InvalidInput("the DICOM header is damaged: a sequence holds something other than items")
            if per_frame:
                self._header.frames.append(tags := Tags())
                self._limits.check_shape(len(self._header.frames), 1, 1)
            if size == UNDEFINED:
                at = self._elements(at, sys.maxsize, encoding, tags, depth)
            else:
                if tags is not None:
                    self._elements(at, at + size, encoding, tags, depth)
                at += size
            tags = None
        return at if length == UNDEFINED else end
