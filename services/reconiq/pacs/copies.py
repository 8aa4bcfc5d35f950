"""Telling apart the copies of an image or a series that come under the same UIDs."""

import hashlib
from collections.abc import Iterable

import imagecodecs

from reconiq.errors import InvalidInput
from reconiq.reading import Blob
from reconiq.reading.dicom.frames import frames_of
from reconiq.reading.dicom.header import read_header
from reconiq.reading.found import BAD_INPUT
from reconiq.reading.limits import DEFAULT_LIMITS, MIB
from reconiq.reading.walk import HEAD_BYTES

_META_OPENING = (
    b"DICM\2\0\0\0UL\4\0"  # at byte 128, before the length of the rest of the file meta information
)


def is_sound(file: Blob) -> bool:
    """Whether a DICOM file has all the pixels that its header promises. Only such a copy replaces another."""
    try:
        frames_of(read_header(file, file.read(0, HEAD_BYTES), DEFAULT_LIMITS), DEFAULT_LIMITS)
    except BAD_INPUT:
        return False
    return True


def digest_of(files: Iterable[Blob]) -> str:
    """A digest that changes with any tag or pixel of a series, but not with its files' names or order."""
    return hashlib.sha256(repr(sorted(map(_checksum, files))).encode()).hexdigest()[:32]


def are_unchanged(files: Iterable[Blob]) -> bool:
    """Whether no file has been replaced or deleted since it was listed."""
    try:
        for file in files:
            file.read(0, 0)
    except InvalidInput:
        return False
    return True


def _checksum(file: Blob) -> int:
    """The CRC of the data set. The file meta information is left out, since each receiver writes its own."""
    checksum = 0
    try:
        head = file.read(0, 144)
        start = 144 + int.from_bytes(head[140:], "little") if head[128:140] == _META_OPENING else 0
        for offset in range(start, file.size, 4 * MIB):
            checksum = imagecodecs.deflate_crc32(file.read(offset, 4 * MIB), checksum)
    except BAD_INPUT:  # Scoring gives the reason.
        return -1
    return checksum
