"""Where an upload waits: a file without a name, which this process and its workers read by range."""

import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import DamagedSlice, LimitExceeded, Unavailable
from reconiq.scoring.open_file import OpenFile


class Scratch:
    """The file has no name, so that no scan outlives its call even if the process is killed."""

    def __init__(self, folder: Path | None, limit_mib: int) -> None:
        self.size = 0
        self.file = OpenFile(tempfile.TemporaryFile(dir=folder, buffering=0))  # noqa: SIM115
        self._limit_mib = limit_mib

    def require_room(self, size: int) -> None:
        if self.size + size > self._limit_mib << 20:
            raise LimitExceeded(f"the upload is larger than the server's limit of {self._limit_mib} MiB")

    def append(self, data: bytes | memoryview) -> None:
        self.require_room(len(data))
        try:
            with self.file as descriptor:
                written = os.write(descriptor, data)
        except OSError as error:
            raise Unavailable(f"the server cannot store the upload: {error.strerror}") from error
        if written < len(data):
            raise Unavailable("the server cannot store the upload: its scratch folder is full")
        self.size += written


@dataclass(frozen=True)
class Span:
    """Reads one uploaded file, for a `Blob`."""

    file: OpenFile
    start: int
    end: int

    def __call__(self, offset: int, length: int) -> bytes:
        return self.file.read(self.start + offset, max(0, min(length, self.end - self.start - offset)))


@dataclass(frozen=True)
class StoredSlices:
    """As many slices as a header promised. `begun` has each slice's offset and type, or else its damage."""

    file: OpenFile
    shape: tuple[int, int, int]
    begun: list[tuple[int, np.dtype[Any]] | str] = field(default_factory=list)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> NDArray[Any]:
        if isinstance(entry := self.begun[index], str):
            raise DamagedSlice(entry)
        (offset, dtype), (_, rows, columns) = entry, self.shape
        data = self.file.read(offset, rows * columns * dtype.itemsize)
        image = np.frombuffer(data, dtype).reshape(rows, columns)
        if dtype.kind == "f" and not np.isfinite(image).all():
            raise DamagedSlice("its pixels include NaN or infinity")
        return image
