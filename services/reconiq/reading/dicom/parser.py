"""Step through the elements of a DICOM data set (PS3.5 section 7), keeping only those that are wanted."""

import struct
import sys
from contextlib import suppress
from dataclasses import dataclass, field

from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.reading.dicom.dictionary import ATTRIBUTES, CODE_SEQUENCES, FORMATS, FROM_PRIVATE_SEQUENCES
from reconiq.reading.dicom.encodings import (
    BIG_ENDIAN,
    EXPLICIT,
    IMPLICIT,
    Encoding,
    Role,
    search_roles,
    with_creator,
)
from reconiq.reading.dicom.tags import Tags
from reconiq.reading.limits import Limits

UNDEFINED = 0xFFFFFFFF
_LONGEST_CREATOR = 64  # the limit of its VR, LO
# Only the start of a long value is kept. `Tags` reads 256 bytes, and must still see that there were more.
_KEPT_BYTES, _KEPT_CSA_BYTES = 264, 2**20
_MOST_CREATORS = 500_000  # Each may change the table of roles, which costs as much as 100 other elements.
_MOST_FOUND, _LONGEST_FOUND = 1024, 4096  # distinct values that a search finds in a file, and bytes in one
_MOST_PICKED_BYTES = 2**16  # A patient's and study's attributes take about 300.
_ITEM_OPENINGS = (b"\xfe\xff\x00\xe0", b"\xff\xfe\xe0\x00")  # an item's tag in either byte order
_KEYWORDS = {tag: keyword for keyword, tag in (ATTRIBUTES | CODE_SEQUENCES).items()}
_MACRO, _PRIVATE_MACRO, _CODES, _FRAMES, _TILES, _CREATOR, _WANTED, _PIXELS, _ITEM_END = (
    Role  # an enum's attributes are slow to fetch
)
_ENTERED = (_MACRO, _PRIVATE_MACRO, _CODES, _FRAMES, _TILES, _PIXELS, _ITEM_END)  # roles of no plain value


@dataclass
class Parsed:
    """What a header holds.

    frames: the attributes of each frame of an enhanced file.
    tiles: the attributes of each slice in one of United Imaging's tiled images.
    pixels: the offset and length of Pixel Data.
    """

    tags: Tags = field(default_factory=Tags)
    frames: list[Tags] = field(default_factory=list)
    tiles: list[Tags] = field(default_factory=list)
    pixels: tuple[int, int] | None = None
    big_endian: bool = False


def _kept(keyword: str, length: int) -> int:
    """How many bytes to keep of a long value. Only Siemens' CSA header is read as a whole."""
    return min(length, _KEPT_CSA_BYTES) if keyword == "SiemensImageHeader" else _KEPT_BYTES


class Parser:
    """Fills `header` from `data`, and raises `struct.error` on running out of bytes."""

    _wanted: frozenset[int] | None = None  # set by `Search`
    _reading = True  # whether attributes are kept. A search may pass through parts where they are not.
    has_enough = False  # set by `Picker`, which stops before the pixels

    def __init__(self, header: Parsed, data: bytes, limits: Limits) -> None:
        self._header, self._limits, self._creators = header, limits, 0
        self._whole = data
        self._data: bytes | memoryview = data  # A search narrows this to the part that it is in.

    def file_meta(self, at: int) -> int:
        while self._data[at : at + 2] == b"\2\0":  # the group's stated length is often wrong
            at = self._elements(at, at + 1, EXPLICIT, self._header.tags, 0)
        return at

    def data_set(self, at: int) -> None:
        # Archives change a file's transfer syntax without re-encoding it, so the first element decides.
        first = bytes(self._data[at : at + 6])
        explicit = first[4:].isalpha() and first[4:].isupper()
        header = self._header
        header.big_endian = explicit and first[0] == 0 and first[1] != 0
        encoding = BIG_ENDIAN if header.big_endian else EXPLICIT if explicit else IMPLICIT
        if self._top_level(at, encoding) > len(self._data):
            raise struct.error
        if header.big_endian and header.pixels:
            for tags in (header.tags, *header.frames):
                for keyword in tags.keys() & FORMATS.keys():
                    raw, size = tags[keyword], struct.calcsize(FORMATS[keyword])
                    tags[keyword] = b"".join(raw[i : i + size][::-1] for i in range(0, len(raw), size))

    def _top_level(self, at: int, encoding: Encoding) -> int:
        return self._elements(at, len(self._data), encoding, self._header.tags, 0)

    def _elements(self, at: int, end: int, encoding: Encoding, tags: Tags | None, depth: int) -> int:
        """Read up to `end` or the end of the item, into `tags` if given, and return where that was."""
        data, element, plain_vrs = self._data, encoding.element, encoding.plain_vrs
        whole = self._whole  # This is the same as `data` wherever attributes are kept.
        searching = (wanted := self._wanted) is not None
        roles = encoding.roles if wanted is None else search_roles(wanted, encoding, self._reading)
        table = roles.table
        while at < end:
            tag, vr, length = element(data, at)
            if vr in plain_vrs:
                at += 8
                if tag not in table:  # most elements end here
                    at += length
                    continue
            elif not encoding.explicit and (tag or vr or length):
                length = length << 16 | vr  # without a VR, the length takes all four bytes
                at += 8
            elif vr in encoding.name_vrs:
                at += 8
                if searching:
                    self._keep(encoding.swapped(tag), at, length, depth)
            elif vr in encoding.long_vrs:
                length = encoding.item(data, at + 4)[1]
                at += 12
            elif encoding.explicit and bytes(data[at + 4 : at + 6]).isalpha():  # a VR of no standard
                at += 8
            elif tag or vr or length:
                length = encoding.item(data, at)[1]
                at += 8
            else:
                raise InvalidInput("the DICOM header is damaged: it runs into empty bytes")
            role = table.get(tag)
            if searching and length and length != UNDEFINED and role not in _ENTERED:
                if tag in roles.wanted:
                    self._keep(encoding.swapped(tag), at, length, depth)
                elif data[at : at + 4] in _ITEM_OPENINGS:
                    inner = IMPLICIT if vr in encoding.unknown_vrs else encoding
                    self._pass_over(at, length, inner, depth + 1)
            if (role is None or role is _WANTED) and length != UNDEFINED:
                at += length
            elif type(role) is str and length != UNDEFINED:
                if length and tags is not None:
                    tags[role] = whole[at : at + (length if length <= _KEPT_BYTES else _kept(role, length))]
                at += length
            elif role is _CREATOR and length != UNDEFINED:
                self._count_creator()
                roles = with_creator(roles, encoding, tag, whole[at : at + min(length, _LONGEST_CREATOR)])
                table = roles.table
                at += length
            elif role is _ITEM_END:
                if depth:
                    break
            elif role is _PIXELS and not depth:
                self._header.pixels = at, length
                break
            else:
                inner = IMPLICIT if vr in encoding.unknown_vrs else encoding
                if role is _CODES and tags is not None:
                    at = self._codes(at, length, inner, _KEYWORDS[encoding.swapped(tag)], tags, depth + 1)
                elif role is _PRIVATE_MACRO and tags is not None:
                    at = self._private_macro(at, length, inner, tags, depth + 1)
                else:
                    at = self._sequence(at, length, inner, role, tags, depth + 1)
        return at

    def _sequence(
        self, at: int, length: int, encoding: Encoding, role: str | Role | None, tags: Tags | None, depth: int
    ) -> int:
        """Read a macro's first item into `tags`, or each frame or tile into its own, and return the end."""
        if depth > self._limits.sequence_depth:
            raise LimitExceeded(f"sequences nest deeper than the limit of {self._limits.sequence_depth}")
        items = None
        if depth == 1 and (role is _FRAMES or role is _TILES):
            items = self._header.frames if role is _FRAMES else self._header.tiles
            items.clear()  # a header that ran past its first bytes is parsed again
        elif role is not _MACRO:
            tags = None
        if tags is None and length != UNDEFINED:
            if role is not _PIXELS and length and self._data[at : at + 4] in _ITEM_OPENINGS:
                self._pass_over(at, length, encoding, depth)
            return at + length
        end = sys.maxsize if length == UNDEFINED else at + length
        while at < end:
            tag, size = encoding.item(self._data, at)
            at += 8
            if tag == encoding.end_tag:
                break
            if tag != encoding.item_tag:
                raise InvalidInput("the DICOM header is damaged: a sequence holds something other than items")
            if items is not None:
                items.append(tags := Tags())
                self._limits.check_shape(len(items), 1, 1)
            if size == UNDEFINED:
                at = self._elements(at, sys.maxsize, encoding, tags, depth)
            else:
                if tags is not None and self._reading:
                    self._elements(at, at + size, encoding, tags, depth)
                elif role is not _PIXELS:
                    self._pass_over(at, size, encoding, depth, is_item=True)
                at += size
            tags = None
        return at if length == UNDEFINED else end

    def _codes(self, at: int, length: int, encoding: Encoding, keyword: str, tags: Tags, depth: int) -> int:
        """Read a code sequence as a macro, but keep its code and meaning under its own keyword."""
        entry = Tags()
        end = self._sequence(at, length, encoding, _MACRO, entry, depth)
        if entry:
            tags[keyword] = entry.pop("CodeValue", b"") + b"\\" + entry.pop("CodeMeaning", b"")
            tags.update(entry)
        return end

    def _private_macro(self, at: int, length: int, encoding: Encoding, tags: Tags, depth: int) -> int:
        """Take a few attributes from a vendor's sequence, where the standard's places have not given them."""
        if length != UNDEFINED and self._data[at : at + 4] not in _ITEM_OPENINGS:
            return at + length  # Anonymisers overwrite private values, and that must not spoil the image.
        entry = Tags()
        end = self._sequence(at, length, encoding, _MACRO, entry, depth)
        for keyword in entry.keys() & FROM_PRIVATE_SEQUENCES:
            tags.setdefault(keyword, entry[keyword])
        return end

    def _count_creator(self) -> None:
        self._creators += 1
        if self._creators > _MOST_CREATORS:
            raise LimitExceeded(f"the DICOM header is over the limit of {_MOST_CREATORS:,} private blocks")

    def _keep(self, tag: int, at: int, length: int, depth: int) -> None:
        """Called in a search with each element that is wanted."""

    def _pass_over(
        self, at: int, length: int, encoding: Encoding, depth: int, *, is_item: bool = False
    ) -> None:
        """Called in a search with each sequence or item of known length, which a plain parse steps over."""


class Search(Parser):
    """Adds every person's name, and every element in `wanted`, to `found`, however deep it lies.

    If it is `reading`, it also fills `header` just as `Parser` does.
    """

    def __init__(
        self,
        header: Parsed,
        data: bytes,
        limits: Limits,
        wanted: frozenset[int],
        found: set[tuple[int, bytes]],
        reading: bool,
    ) -> None:
        super().__init__(header, data, limits)
        self._wanted, self._found, self._reading = wanted, found, reading

    def _keep(self, tag: int, at: int, length: int, depth: int) -> None:
        # A value that is cut off is met again once more of the file has been read.
        if length and at + length <= len(self._data):
            if length > _LONGEST_FOUND or len(self._found) > _MOST_FOUND:
                raise LimitExceeded("the DICOM header names too many people, or at too great a length")
            self._found.add((tag, value := bytes(self._data[at : at + length])))
            if not (depth or self._reading) and tag in _KEYWORDS:
                self._header.tags[_KEYWORDS[tag]] = value

    def _pass_over(
        self, at: int, length: int, encoding: Encoding, depth: int, *, is_item: bool = False
    ) -> None:
        # Damage in a part that the reader steps over must not hide the names after it. The part is
        # cut out, so that a wrong length inside it cannot lead beyond it. It is a view, since a copy
        # at each depth would multiply the header's size.
        outside = self._data, self._reading
        self._data, self._reading = memoryview(self._data)[at : at + length], False
        try:
            with suppress(InvalidInput, struct.error):
                if is_item:
                    self._elements(0, length, encoding, None, depth)
                else:
                    self._sequence(0, length, encoding, _MACRO, Tags(), depth)
        finally:
            self._data, self._reading = outside


@dataclass
class Excerpt:
    """Some top-level elements of a data set, byte for byte, in the encoding that it has."""

    content: bytes = b""
    encoding: Encoding = EXPLICIT


class Picker(Parser):
    """Copies the top-level elements in `wanted` to `excerpt`, and stops at the first that lies past them all."""

    def __init__(
        self, header: Parsed, data: bytes, limits: Limits, wanted: frozenset[int], excerpt: Excerpt
    ) -> None:
        super().__init__(header, data, limits)
        self._picked, self._excerpt = wanted, excerpt

    def _top_level(self, at: int, encoding: Encoding) -> int:
        excerpt, last = self._excerpt, max(self._picked)
        excerpt.content, excerpt.encoding = b"", encoding
        while at < len(self._data):
            if (tag := encoding.swapped(encoding.element(self._data, at)[0])) > last:
                self.has_enough = True
                break
            start, at = at, self._elements(at, at + 1, encoding, None, 0)
            if tag in self._picked:
                if len(excerpt.content) + at - start > _MOST_PICKED_BYTES:
                    raise LimitExceeded("the attributes of the patient and study are too long")
                excerpt.content += self._whole[start:at]
        return at
