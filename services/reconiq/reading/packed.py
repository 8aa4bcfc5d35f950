"""Ranges of compressed streams, which can only be read from their start."""

import functools
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Callable, Generator
from contextlib import closing

from reconiq.errors import InvalidInput
from reconiq.reading.blob import Blob, unreadable
from reconiq.reading.limits import MIB

Chunks = Generator[bytes, None, None]
ZLIB_OR_GZIP, RAW_DEFLATE = 32 + zlib.MAX_WBITS, -zlib.MAX_WBITS
_NEAR_START = MIB // 4
_IN_MEMORY = 32 * MIB


def unpacked(name: str, size: int, chunks: Callable[[int], Chunks]) -> Blob:
    """The first `size` bytes that `chunks(chunk_bytes)` yields.

    A header or a lone image is unpacked for each read. Anything deeper is unpacked once and kept for a
    while, or reading a volume slice by slice would take time in proportion to its square.
    """
    return Blob(name, size, _Packed(size, chunks).read)


def inflated(blob: Blob, offset: int, size: int, wbits: int = ZLIB_OR_GZIP) -> Blob:
    return unpacked(blob.name, size, functools.partial(inflate, blob, offset, wbits))


def inflate(blob: Blob, offset: int, wbits: int, chunk_bytes: int) -> Chunks:
    """Reads on through concatenated gzip members, as parallel compressors write them."""
    inflater = zlib.decompressobj(wbits)
    with blob.open(offset) as stream:
        while True:
            data = inflater.unused_data or inflater.unconsumed_tail or stream.read(chunk_bytes)
            if inflater.eof:
                if not data.startswith(b"\x1f"):
                    return
                inflater = zlib.decompressobj(wbits)
            chunk = inflater.decompress(data, chunk_bytes)
            if not (data or chunk):
                return
            yield chunk


class _Packed:
    def __init__(self, size: int, chunks: Callable[[int], Chunks]) -> None:
        self.size, self.chunks = size, chunks
        self._lock = threading.Lock()

    def read(self, offset: int, length: int) -> bytes:
        end = min(offset + length, self.size)
        if end <= offset:
            return b""
        try:
            if offset < min(length, _NEAR_START):
                return b"".join(self.until(end))[offset:end]
            with self._lock:
                copy = _whole(self)
                if copy.fault:
                    raise InvalidInput(copy.fault)
                copy.file.seek(offset)
                return copy.file.read(end - offset)
        except OSError as error:
            raise unreadable(error) from error

    def until(self, end: int) -> Chunks:
        # Asking for a little more than the whole makes the stream check its sum.
        wanted = end + 64 if end == self.size else end
        try:
            with closing(self.chunks(min(wanted, 4 * MIB))) as chunks:
                for chunk in chunks:
                    yield chunk
                    if (wanted := wanted - len(chunk)) <= 0:
                        return
        except (zlib.error, zipfile.BadZipFile, EOFError, NotImplementedError, UnicodeError) as error:
            raise InvalidInput("its compressed data is damaged") from error


class _Copy:
    """In memory, or if large in a file that has no name and vanishes with this object."""

    def __init__(self, packed: _Packed) -> None:
        self.file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.fault = ""
        try:
            for chunk in packed.until(packed.size):
                self.file.write(chunk)
        except InvalidInput as error:
            self.fault = str(error)


_whole = functools.lru_cache(maxsize=6)(_Copy)
