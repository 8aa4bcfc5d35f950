"""Every file under some paths, and in the zips among them. A gzipped DICOM file is unpacked too."""

import os
import stat
import struct
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import imagecodecs

from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.reading.blob import Blob, anchored, unreadable
from reconiq.reading.dicom.header import is_dicom
from reconiq.reading.found import BAD_INPUT, Found, NotAnImage
from reconiq.reading.limits import MIB, Limits
from reconiq.reading.packed import GZIP, Chunks, gzipped_size, inflated, unpacked

HEAD_BYTES = 16384  # holds most DICOM headers whole
_LISTING_BYTES = 256  # for each file in a zip's directory, which allows for long paths


@dataclass
class _Allowance:
    """How much a file has expanded to. Archives inside it share this, so nesting cannot multiply the limits."""

    packed_bytes: int
    expanded_bytes: int = 0
    members: int = 0


def walk(
    sources: Iterable[str | os.PathLike[str] | Blob], limits: Limits
) -> Iterator[tuple[Blob, bytes] | Found]:
    """Each file with its first bytes, or the reason that it cannot be read.

    A relative path starts from the working folder at the time of this call.
    """
    visited: set[tuple[int, int]] = set()
    listings = [
        [each] if isinstance(each, Blob) else _files(os.fspath(each), anchored(os.fspath(each)), visited)
        for each in sources
    ]
    return chain.from_iterable(
        [file] if isinstance(file, Found) else _contents(file, limits, 0, _Allowance(file.size))
        for file in chain.from_iterable(listings)
    )


def _files(root_name: str, root: str, visited: set[tuple[int, int]]) -> Iterator[Blob | Found]:
    pending = [root]
    while pending:
        path = pending.pop()
        name = root_name + path.removeprefix(root)
        try:
            status = os.stat(path)  # noqa: PTH116 - a Path would respell the caller's name for it
            if stat.S_ISREG(status.st_mode):
                yield Blob.listed(path, name, status)
            elif not stat.S_ISDIR(status.st_mode):
                yield Found.refused(name, NotAnImage("not a regular file"))
            elif (status.st_dev, status.st_ino) not in visited:  # links may lead in a circle
                visited.add((status.st_dev, status.st_ino))
                with os.scandir(path) as entries:
                    inside = sorted((entry.path for entry in entries), reverse=True)
                pending += inside
                if not inside and path == root:
                    yield Found.refused(name, InvalidInput("the folder is empty"))
        except OSError as error:
            yield Found.refused(name, unreadable(error))


def _contents(
    blob: Blob, limits: Limits, depth: int, allowance: _Allowance
) -> Iterator[tuple[Blob, bytes] | Found]:
    try:
        head = blob.read(0, min(blob.size, HEAD_BYTES)) if blob.size else b""
        if head.startswith(GZIP) and not is_dicom(head):
            blob, head = _gunzipped(blob, head, limits, allowance)
        if head[:4] not in (b"PK\3\4", b"PK\5\6") or head[128:132] == b"DICM":
            yield blob, head
            return
        if depth >= limits.zip_depth:
            raise LimitExceeded(f"zips are nested more than the limit of {limits.zip_depth} deep")
        members = _members(blob, limits, allowance)
    except BAD_INPUT as error:
        yield Found.refused(blob.name, error)
        return
    for member in members:
        yield from _contents(member, limits, depth + 1, allowance)


def _gunzipped(blob: Blob, head: bytes, limits: Limits, allowance: _Allowance) -> tuple[Blob, bytes]:
    """The DICOM file inside a gzip. Anything else is left packed, for the reader of its own format."""
    inner = inflated(blob, 0, 2 * HEAD_BYTES).read(0, HEAD_BYTES)
    if not is_dicom(inner):
        return blob, head
    room = limits.expanded_bytes(allowance.packed_bytes) - allowance.expanded_bytes
    size = gzipped_size(blob, max(room, 0))
    allowance.expanded_bytes += size
    limits.check_expansion(allowance.packed_bytes, allowance.expanded_bytes)
    return inflated(blob, 0, size), inner


def _members(blob: Blob, limits: Limits, allowance: _Allowance) -> list[Blob]:
    too_many = f"the zip holds more than the limit of {limits.zip_members} files"

    def read(offset: int, length: int) -> bytes:
        # Python reads the whole list of files at once, and makes an object of each before they can be counted.
        if length > 8 * MIB + _LISTING_BYTES * limits.zip_members:
            raise LimitExceeded(too_many)
        return blob.read(offset, length)

    try:
        archive = zipfile.ZipFile(Blob(blob.name, blob.size, read).open())
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, struct.error) as error:
        raise InvalidInput("the zip is damaged or cut short") from error
    entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
    allowance.members += len(entries)
    allowance.expanded_bytes += sum(entry.file_size for entry in entries)
    if allowance.members > limits.zip_members:
        raise LimitExceeded(too_many)
    limits.check_expansion(allowance.packed_bytes, allowance.expanded_bytes)
    if not entries:
        raise InvalidInput("the zip is empty")
    if any(entry.flag_bits & 1 for entry in entries):
        raise InvalidInput("the zip is encrypted; unpack it first")
    # Python puts no bound on what one read of the other methods expands to.
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        raise InvalidInput("the zip uses a compression method other than Deflate; unpack it first")
    return [
        unpacked(
            "/".join(filter(None, [blob.name, entry.filename.replace("\\", "/")])),
            entry.file_size,
            partial(_member_chunks, blob, archive, entry),
        )
        for entry in sorted(entries, key=lambda entry: entry.filename)
    ]


def _member_chunks(blob: Blob, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, chunk_bytes: int) -> Chunks:
    if entry.compress_type == zipfile.ZIP_DEFLATED and chunk_bytes >= entry.file_size > entry.compress_size:
        yield _inflated_at_once(blob, entry)
        return
    with archive.open(entry) as stream:
        while chunk := stream.read(chunk_bytes):
            yield chunk


def _inflated_at_once(blob: Blob, entry: zipfile.ZipInfo) -> bytes:
    """Unpack a whole member with libdeflate, which is over twice as fast as zlib but cannot stream."""
    if entry.header_offset < 0:
        raise zipfile.BadZipFile
    name_and_extra = sum(struct.unpack("<26xHH", blob.exactly(entry.header_offset, 30)))
    packed = blob.exactly(entry.header_offset + 30 + name_and_extra, entry.compress_size)
    try:
        data = bytes(imagecodecs.deflate_decode(packed, raw=True, out=entry.file_size))
    except imagecodecs.DeflateError as error:
        raise zipfile.BadZipFile from error
    if imagecodecs.deflate_crc32(data) != entry.CRC:
        raise zipfile.BadZipFile
    return data
