"""Read ranges of a compressed stream, although it can only be unpacked from its start."""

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
from reconiq.reading.kept import Kept
from reconiq.reading.limits import MIB

Chunks = Generator[bytes, None, None]
ZLIB_OR_GZIP, RAW_DEFLATE = 32 + zlib.MAX_WBITS, -zlib.MAX_WBITS
GZIP = b"\x1f\x8b\x08"  # how a gzip file begins
_NEAR_START = MIB // 4
_IN_MEMORY = 16 * MIB


def unpacked(name: str, size: int, chunks: Callable[[int], Chunks]) -> Blob:
    """The first `size` bytes that `chunks(chunk_bytes)` yields.

    A header or a lone image is unpacked for each read. Anything deeper is unpacked once and kept for a
    while, or reading a volume slice by slice would take time in proportion to its square.
    """
    return Blob(name, size, functools.partial(_read, size, chunks, Kept(lambda: Copy(size, chunks))))


def inflated(blob: Blob, offset: int, size: int, wbits: int = ZLIB_OR_GZIP) -> Blob:
    return unpacked(blob.name, size, functools.partial(inflate, blob, offset, wbits))


def gzipped_size(blob: Blob, most: int) -> int:
    """What a gzip file expands to, counted no further than just past `most`.

    The size in its trailer will not do: it can be false, and covers only the last of several members.
    """
    return sum(map(len, _until(most + 1, most + 1, functools.partial(inflate, blob, 0, ZLIB_OR_GZIP))))


def inflate(blob: Blob, offset: int, wbits: int, chunk_bytes: int) -> Chunks:
    """Yield the unpacked bytes, through all the gzip members that a parallel compressor may write."""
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


def _read(size: int, chunks: Callable[[int], Chunks], whole: Kept["Copy"], offset: int, length: int) -> bytes:
    end = min(offset + length, size)
    try:
        if end <= offset:
            return b""
        if offset < min(length, _NEAR_START):
            return b"".join(_until(end, size, chunks))[offset:end]
        return whole.get().read(offset, end - offset)
    except OSError as error:
        raise unreadable(error) from error


def _until(end: int, size: int, chunks: Callable[[int], Chunks]) -> Chunks:
    wanted = end + 64 if end == size else end  # reading past the end makes zlib verify the checksum
    try:
        with closing(chunks(min(wanted, 4 * MIB))) as stream:
            for chunk in stream:
                yield chunk
                if (wanted := wanted - len(chunk)) <= 0:
                    return
    except (zlib.error, zipfile.BadZipFile, EOFError, NotImplementedError, UnicodeError) as error:
        raise InvalidInput("its compressed data is damaged") from error


class Copy:
    """An unpacked stream, held in memory or, if it is large, in a temporary file that goes with this object."""

    def __init__(self, size: int, chunks: Callable[[int], Chunks]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock, self._fault = threading.Lock(), ""
        try:
            for chunk in _until(size, size, chunks):
                self._file.write(chunk)
        except InvalidInput as error:
            self._fault = str(error)  # remembered, so that each slice does not unpack it all again

    def read(self, offset: int, length: int) -> bytes:
        if self._fault:
            raise InvalidInput(self._fault)
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)
