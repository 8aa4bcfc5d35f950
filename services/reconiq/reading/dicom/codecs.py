"""Decode one frame of each transfer syntax. Every decoder releases the GIL."""

import re
import struct
import zlib
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from reconiq.errors import InvalidInput

# Transfer syntax UIDs (DICOM PS3.6, annex A) are given by what follows this root.
_ROOT = "1.2.840.10008.1.2."
_CODECS = {
    _ROOT + end: codec
    for codec, ends in {
        "jpeg": "4.50 4.51 4.53 4.55 4.57 4.70",
        "jpegls": "4.80 4.81",
        "jpeg2k": "4.90 4.91 4.92 4.93 4.201 4.202 4.203",
        "jpegxl": "4.110 4.111 4.112",
        "rle": "5",
        "deflate": "8.1",
        "none": "1.98",
    }.items()
    for end in ends.split()
}
ALWAYS_LOSSY = {_ROOT + end for end in ("4.50", "4.51", "4.53", "4.55", "4.81", "4.111")}
MAY_BE_LOSSY = ALWAYS_LOSSY | {_ROOT + end for end in ("4.91", "4.93", "4.112", "4.203")}
_START_OF_FRAME = {
    0xC0,
    0xC1,
    0xC2,
    0xC3,
    0xC9,
    0xCA,
    0xCB,
    0xF7,
}  # JPEG's SOF markers; 0xF7 is that of JPEG-LS
_WRONG_SIZE = "its compressed pixels are not of the size that its header states"
_END_OF_IMAGE = re.compile(rb"\xff\xd9.{0,8}\Z", re.DOTALL)


def codec_of(transfer_syntax: str | None) -> str:
    if transfer_syntax not in _CODECS:
        raise InvalidInput(f"compressed pixels in transfer syntax {transfer_syntax} cannot be decoded")
    return _CODECS[transfer_syntax]


def decode(codec: str, data: bytes, shape: tuple[int, int], item_bytes: int) -> tuple[NDArray[Any], int]:
    """Decode a frame to an array of `shape` (rows, columns). Also return the bits of precision that it declares."""
    size = shape[0] * shape[1] * item_bytes
    try:
        if codec in ("jpeg", "jpegls", "jpeg2k"):
            return _decode_jpeg_family(codec, data, shape)
        if codec == "jpegxl":
            image = imagecodecs.jpegxl_decode(data, index=0, out=np.empty(shape, f"u{item_bytes}"))
            return image, 8 * item_bytes
        if codec == "rle":
            spare = bytearray(size + 2 * item_bytes)  # encoders pad each segment to an even length
            data = bytes(imagecodecs.dicomrle_decode(data, f"<u{item_bytes}", out=spare))
        elif codec == "deflate":
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, size + 2)
        if codec != "rle" and len(data) > size + 1:
            raise InvalidInput(_WRONG_SIZE)
        return np.frombuffer(data, f"<u{item_bytes}", size // item_bytes).reshape(shape), 8 * item_bytes
    except (RuntimeError, ValueError, IndexError, struct.error, zlib.error) as error:
        raise InvalidInput("its compressed pixels are damaged") from error


def _decode_jpeg_family(codec: str, data: bytes, shape: tuple[int, int]) -> tuple[NDArray[Any], int]:
    # The size and the end marker are checked first, because decoders allocate whatever the stream asks for, and
    # fill the rest of the image with grey if the stream stops early.
    bits, *declared = _jpeg2k_size(data) if codec == "jpeg2k" else _jpeg_size(data)
    if declared != [*shape, 1]:
        raise InvalidInput(_WRONG_SIZE)
    if not _END_OF_IMAGE.search(data.rstrip(b"\0")[-10:]):
        raise InvalidInput("its compressed pixels are cut short")
    if codec == "jpeg2k":
        return imagecodecs.jpeg2k_decode(data), bits
    return (imagecodecs.jpegls_decode if codec == "jpegls" else imagecodecs.jpeg8_decode)(data), bits


def _jpeg_size(data: bytes) -> tuple[int, ...]:
    """The bits, rows, columns and components in the frame header of a JPEG or JPEG-LS stream."""
    at = 2
    while data[at + 1] not in _START_OF_FRAME:
        at += 1 if data[at + 1] == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
    return struct.unpack_from(">BHHB", data, at + 4)


def _jpeg2k_size(data: bytes) -> tuple[int, ...]:
    """The bits, rows, columns and components in the SIZ marker segment of a JPEG 2000 stream."""
    at = data.index(b"\xff\x4f\xff\x51")
    right, bottom, left, top, components, depth = struct.unpack_from(">IIII16xHB", data, at + 8)
    return (depth & 0x7F) + 1, bottom - top, right - left, components
