"""A file's bytes, wherever they are kept, read by range and from any thread."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from reconiq.errors import InvalidInput


@dataclass(frozen=True, eq=False, slots=True)
class Blob:
    """`read(offset, length)` returns fewer bytes than asked only at the end. No handle is kept open."""

    name: str = field(repr=False)
    size: int
    read: Callable[[int, int], bytes] = field(repr=False)
    local: bool = False  # whether `name` is a path on this machine, with neighbours that may be opened

    @classmethod
    def of(cls, data: bytes, name: str = "") -> Self:
        return cls(name, len(data), lambda offset, length: bytes(data[offset : offset + length]))

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Self:
        name = os.fspath(path)
        size = os.stat(name).st_size  # noqa: PTH116 - pathlib would double the cost of listing a folder
        return cls(name, size, partial(_read_file, name, size), local=True)

    def exactly(self, offset: int, length: int) -> bytes:
        data = self.read(offset, length) if offset + length <= self.size else b""
        if len(data) < length:
            raise InvalidInput("the file is cut short")
        return data

    def open(self, offset: int = 0) -> io.BufferedReader:
        """A seekable stream, for libraries that want one."""
        return io.BufferedReader(_Stream(self, offset))


def _read_file(path: str, size: int, offset: int, length: int) -> bytes:
    try:
        with io.FileIO(path) as file:
            file.seek(offset)
            return file.read(max(0, min(length, size - offset)))
    except OSError as error:
        raise unreadable(error) from error


def unreadable(error: OSError) -> InvalidInput:
    """The system's error without its path."""
    return InvalidInput(f"it cannot be read: {(error.strerror or 'input error').lower()}")


class _Stream(io.RawIOBase):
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
