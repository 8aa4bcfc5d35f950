"""Chunks on their way in. They go straight to disk, so memory does not grow with the size of an upload."""

from typing import Any

import numpy as np

from reconiq.borrowed import Borrowed
from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.reading import Blob, Limits
from reconiq.report import Task
from reconiq.rpc.loans import borrowed_from_proto
from reconiq.rpc.pixels import dtype_of
from reconiq.rpc.reports import task_from_proto
from reconiq.rpc.scratch import Scratch, Span, StoredSlices
from reconiq.rpc.volumes import volume_from_header
from reconiq.v1 import volume_pb2 as pb
from reconiq.volume import Volume

MAX_FILES = 100_000
_MOST_HEADER_MIB = 2  # The positions and labels of 20,000 slices take under 1 MiB.
_LONGEST_REASON = 500


class _Arriving:
    """Fills in a volume's slices as they arrive."""

    def __init__(self, header: pb.VolumeHeader, scratch: Scratch) -> None:
        self.slices = StoredSlices(scratch.file, (header.slices, header.rows, header.columns))
        self._count, self._rows, self._columns = self.slices.shape
        self._scratch, self._begun = scratch, self.slices.begun
        self._owed = 0  # bytes of the current slice that have yet to arrive

    def add(self, pixels: pb.Pixels) -> None:
        dtype, data = dtype_of(pixels), pixels.data
        if self._owed and self._begun[-1][1] != dtype:
            raise InvalidInput("the type of the pixels changed in the middle of a slice")
        while self._owed < len(data):
            self._begin((self._scratch.size + self._owed, dtype))
            self._owed += self._rows * self._columns * dtype.itemsize
        self._scratch.append(data)
        self._owed -= len(data)

    def add_damaged(self, reason: str) -> None:
        if self._owed:
            raise InvalidInput("a damaged slice was announced in the middle of another")
        self._begin(reason[:500])

    def require_complete(self) -> None:
        if self._owed or len(self._begun) < self._count:
            whole = len(self._begun) - bool(self._owed)
            raise InvalidInput(f"the header promised {self._count} slices, but only {whole} arrived whole")

    def _begin(self, entry: tuple[int, np.dtype[Any]] | str) -> None:
        if len(self._begun) == self._count:
            raise InvalidInput(f"more pixels arrived than the header's {self._count} slices hold")
        self._begun.append(entry)


class VolumeUpload:
    def __init__(self, scratch: Scratch) -> None:
        self.task: Task | None = None
        self.borrowed = Borrowed()
        self._scratch = scratch
        self._volumes: dict[int, Volume] = {}
        self._arriving: _Arriving | None = None

    def add(self, chunk: pb.VolumeChunk) -> None:
        part = chunk.WhichOneof("part")
        if part is None:
            raise InvalidInput("a chunk of the upload is empty")
        if part == "task":
            self.task = task_from_proto(chunk.task)
        elif part == "header":
            self._begin(chunk.header)
        elif self._arriving is None:
            raise InvalidInput("pixels arrived before their header")
        elif part == "pixels":
            self._arriving.add(chunk.pixels)
        else:
            self._arriving.add_damaged(chunk.damaged_slice[:_LONGEST_REASON])

    def finish(self, count: int) -> tuple[list[Volume], Volume | None]:
        """The one volume to score or the two to compare, and the reference."""
        if self._arriving is None:
            raise InvalidInput("the upload holds no volume")
        self._arriving.require_complete()
        roles = [pb.ROLE_UNSPECIFIED, pb.ROLE_SECOND][:count]
        if set(self._volumes) - {pb.ROLE_REFERENCE} != set(roles):
            wanted = "one volume without a role" + ", one with ROLE_SECOND" * (count - 1)
            raise InvalidInput(f"this call takes {wanted} and, if there is one, a reference")
        return [self._volumes[role] for role in roles], self._volumes.get(pb.ROLE_REFERENCE)

    def _begin(self, header: pb.VolumeHeader) -> None:
        if self._arriving is not None:
            self._arriving.require_complete()
        if header.role in self._volumes or header.role not in pb.Role.values():
            raise InvalidInput("each header of an upload needs a known role of its own")
        if header.ByteSize() > _MOST_HEADER_MIB << 20:
            raise LimitExceeded(f"the volume's header is over the limit of {_MOST_HEADER_MIB} MiB")
        Limits().check_shape(header.slices, header.rows, header.columns)
        self._scratch.require_room(header.slices * header.rows * header.columns)
        if header.role == pb.ROLE_UNSPECIFIED:
            self.borrowed = borrowed_from_proto(header.borrowed)
        self._arriving = _Arriving(header, self._scratch)
        self._volumes[header.role] = volume_from_header(header, self._arriving.slices)


class FileUpload:
    def __init__(self, scratch: Scratch) -> None:
        self.options: pb.FileOptions | None = None
        self._scratch = scratch
        self._starts: list[int] = []

    def add(self, chunk: pb.FileChunk) -> None:
        if self.options is None and chunk.HasField("options"):
            self.options = chunk.options
        if chunk.file == len(self._starts):
            self._starts.append(self._scratch.size)
        elif chunk.file != len(self._starts) - 1:
            raise InvalidInput(f"a chunk of file {chunk.file} is out of order: send files whole, from 0 up")
        if len(self._starts) > MAX_FILES:
            raise LimitExceeded(f"the upload has more than {MAX_FILES} files")
        self._scratch.append(chunk.data)

    def finish(self) -> list[Blob]:
        """The files, each named by its number."""
        if not self._starts:
            raise InvalidInput("the upload holds no file")
        spans = enumerate(zip(self._starts, [*self._starts[1:], self._scratch.size], strict=True))
        return [
            Blob(str(number), end - start, Span(self._scratch.file, start, end))
            for number, (start, end) in spans
        ]
