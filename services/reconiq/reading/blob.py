"""A file's bytes, wherever they are kept, read by range and from any thread."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from reconiq.errors import InvalidInput


@dataclass(frozen=True, eq=False, slots=True)
class Blob:
    """`read(offset, length)` returns fewer bytes than asked only at the end. No handle is kept open."""

    name: str = field(repr=False)
    size: int
    read: Callable[[int, int], bytes] = field(repr=False)

    @classmethod
    def of(cls, data: bytes, name: str = "") -> Self:
        return cls(name, len(data), lambda offset, length: bytes(data[offset : offset + length]))

    @classmethod
    def at(cls, path: str | os.PathLike[str], name: str | None = None) -> Self:
        """The file as it is now: once it has changed, reading it raises `InvalidInput`."""
        place = anchored(os.fspath(path))
        status = os.stat(place)  # noqa: PTH116 - pathlib would double the cost of listing a folder
        return cls.listed(place, name or os.fspath(path), status)

    @classmethod
    def listed(cls, place: str, name: str, status: os.stat_result) -> Self:
        """Like `at`, for an absolute path whose status is already known."""
        return cls(name, status.st_size, _File(place, status.st_size, status.st_mtime_ns))

    @property
    def path(self) -> str | None:
        """The file's path, so that its neighbours may be opened; None if it is not a local file."""
        return self.read.path if isinstance(self.read, _File) else None

    @property
    def modified_ns(self) -> int:
        """When the file was last written, or 0 if it is not a local file."""
        return self.read.modified_ns if isinstance(self.read, _File) else 0

    def exactly(self, offset: int, length: int) -> bytes:
        data = self.read(offset, length) if offset + length <= self.size else b""
        if len(data) < length:
            raise InvalidInput("the file is cut short")
        return data

    def open(self, offset: int = 0) -> io.BufferedReader:
        """A seekable stream, for libraries that want one."""
        return io.BufferedReader(_Stream(self, offset))


@dataclass(frozen=True, slots=True, repr=False)
class _File:
    """Reads a range of a file, and refuses if the file has changed since it was listed.

    Pixels are read long after their header, and another file's pixels would give a plausible wrong number.
    """

    path: str
    size: int
    modified_ns: int

    def __call__(self, offset: int, length: int) -> bytes:
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                data = os.pread(descriptor, max(0, min(length, self.size - offset)), min(offset, self.size))
                status = os.fstat(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise unreadable(error) from error
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified_ns):
            raise InvalidInput("the file changed while it was being read")
        return data

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the real path, because one such as /dev/fd/5 would lead elsewhere in another process."""
        return _File, (os.path.realpath(self.path, strict=True), self.size, self.modified_ns)


def anchored(name: str) -> str:
    """A path that leads to the same place after a change of working folder."""
    with suppress(OSError):  # if the working folder is gone, reading the path will report it
        return name if not name or os.path.isabs(name) else os.path.join(os.getcwd(), name)  # noqa: PTH109, PTH117, PTH118
    return name


def unreadable(error: OSError) -> InvalidInput:
    """The system's error without its path."""
    return InvalidInput(f"it cannot be read: {(error.strerror or 'input error').lower()}")


class _Stream(io.RawIOBase):
    name = ""  # pydicom asks a buffered stream for its name, and a path could name a patient

    def __init__(self, blob: Blob, offset: int) -> None:
        self._blob, self._offset = blob, offset

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = max(0, offset + (0, self._offset, self._blob.size)[whence])
        return self._offset

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._blob.size - self._offset)
        data = self._blob.read(self._offset, length) if length > 0 else b""
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)
