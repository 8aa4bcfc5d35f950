"""The spool, which keeps received images until they have been scored, and the covers of owed reports.

The layout is `v1/<hash of the series' key>/<hash of instance UID>.dcm`. So a resent image has the path of its
first copy, and nothing that a sender writes becomes part of a path. Covers are in `v1/covers`.
"""

import filecmp
import hashlib
import itertools
import os
import secrets
import shutil
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from reconiq.errors import Unavailable
from reconiq.pacs.quota import Quota

LAYOUT, SCRATCH, COVERS = "v1", "scratch", "covers"
_ABANDONED_S = 2 * 3600  # A scratch file that is unchanged for this long was left by a killed process.
_USUAL_RESERVE_BYTES = 1 << 30  # A disk of under 10 GiB keeps a tenth free instead.
_BUFFER_BYTES = 64 * 1024  # Small fragments are gathered into one write; larger ones are not copied.


def name_of(uid: str) -> str:
    """A file name for a UID: the first 128 bits of its SHA-256, in hexadecimal."""
    return hashlib.sha256(uid.encode()).hexdigest()[:32]


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"the spool cannot be used: {error.strerror}") from error


class Spool(ABC):
    """Every method raises `Unavailable` when the store is full or out of reach."""

    def __init__(self, folder: Path, reserve_mib: int | None = None, limit_mib: int | None = None) -> None:
        self._scratch = folder / SCRATCH
        self._own_name, self._numbers = secrets.token_hex(16), itertools.count()  # for scratch files
        with disk_errors():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._scratch.mkdir(mode=0o700, exist_ok=True)
            self._quota = Quota(folder, self._scratch, limit_mib)
        usual = min(_USUAL_RESERVE_BYTES, self._quota.total_bytes // 10)
        # Space is kept free for a database on the same disk, since images are deleted only once it has
        # stored their results.
        self._reserve_bytes = usual if reserve_mib is None else reserve_mib << 20

    def room_bytes(self) -> int:
        with disk_errors():
            return max(0, self._quota.free_bytes() - self._reserve_bytes)

    @contextmanager
    def incoming(self, content: Iterable[bytes]) -> Iterator[BinaryIO]:
        """Write the content to a scratch file, which is deleted after the block unless it was `put`."""
        room, path = self.room_bytes(), self._scratch / f"{self._own_name}{next(self._numbers)}"
        with disk_errors():
            try:
                with path.open("xb+", _BUFFER_BYTES) as file:
                    for piece in content:
                        if (room := room - len(piece)) < 0:
                            raise Unavailable("the spool is full")
                        file.write(piece)
                    file.flush()
                    yield file
            finally:
                path.unlink(missing_ok=True)

    def sweep(self) -> None:
        """Delete the scratch files of processes that were killed."""
        with disk_errors():
            for path in self._scratch.iterdir():
                with suppress(FileNotFoundError):
                    if path.stat().st_mtime < time.time() - _ABANDONED_S:
                        shutil.rmtree(path) if path.is_dir() else path.unlink()

    @abstractmethod
    def put(self, series_key: str, instance_uid: str, file: BinaryIO, *, replace: bool = False) -> bool:
        """Keep an `incoming` file for good. Returns False if an earlier copy was kept instead."""

    @abstractmethod
    def names(self, series_key: str) -> list[str]:
        """The file names of the series' images, sorted."""

    @abstractmethod
    def checkout(self, series_key: str) -> AbstractContextManager[list[Path]]:
        """The series' images as local files, for the length of the block."""

    @abstractmethod
    def delete(self, series_key: str, names: list[str]) -> None:
        """Delete only the named images, so that one that has arrived since they were listed stays."""

    @abstractmethod
    def strays(self, known_keys: Iterable[str]) -> Iterator[Path]:
        """One image of each series that the spool holds, other than the series in `known_keys`."""

    @abstractmethod
    def put_cover(self, name: str, content: bytes) -> None:
        """Keep a report's cover. It may use the reserve, since images are deleted only once it is kept."""

    @abstractmethod
    def cover(self, name: str) -> bytes | None: ...

    @abstractmethod
    def cover_names(self) -> list[str]: ...

    @abstractmethod
    def delete_cover(self, name: str) -> None: ...


class FolderSpool(Spool):
    """A spool on a local disk, or on a volume that gateways and workers share."""

    def __init__(self, folder: Path, reserve_mib: int | None = None, limit_mib: int | None = None) -> None:
        super().__init__(folder, reserve_mib, limit_mib)
        self._root = folder / LAYOUT
        self._folders = threading.Lock()
        with disk_errors():
            self._make(self._root)

    def put(self, series_key: str, instance_uid: str, file: BinaryIO, *, replace: bool = False) -> bool:
        folder = f"{self._root}/{name_of(series_key)}"
        path = f"{folder}/{name_of(instance_uid)}.dcm"
        with disk_errors():
            # An equal copy is left alone, so that a worker which is reading it sees no change.
            is_held = os.access(path, os.F_OK)
            if fresh := not is_held or (replace and not filecmp.cmp(file.name, path, shallow=False)):
                os.fsync(file.fileno())
                self._make(folder)
                os.replace(file.name, path)  # noqa: PTH105 (making a `Path` takes as long as the move)
            # The folder is synced for a second copy too, as the first one's writer may not have done so yet.
            sync(folder)
        return fresh

    def names(self, series_key: str) -> list[str]:
        with disk_errors():
            self._root.stat()  # a volume that is not mounted is an outage, not an empty series
            with suppress(FileNotFoundError):
                paths = (self._root / name_of(series_key)).iterdir()
                return sorted(path.name for path in paths if path.suffix == ".dcm")
        return []

    @contextmanager
    def checkout(self, series_key: str) -> Iterator[list[Path]]:
        folder = self._root / name_of(series_key)
        yield [folder / name for name in self.names(series_key)]

    def delete(self, series_key: str, names: list[str]) -> None:
        folder = self._root / name_of(series_key)
        with disk_errors():
            for name in names:
                (folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # The folder stays if a late image is in it.
            folder.rmdir()

    def strays(self, known_keys: Iterable[str]) -> Iterator[Path]:
        known = set(map(name_of, known_keys))
        with disk_errors():
            for folder in self._root.iterdir():
                if folder.name not in known and (image := next(folder.glob("*.dcm"), None)):
                    yield image

    def put_cover(self, name: str, content: bytes) -> None:
        draft, folder = self._scratch / secrets.token_hex(16), self._root / COVERS
        with disk_errors():
            draft.write_bytes(content)
            sync(draft)
            self._make(folder)
            draft.replace(folder / name)
            sync(folder)

    def cover(self, name: str) -> bytes | None:
        with disk_errors():
            self._root.stat()
            with suppress(FileNotFoundError):
                return (self._root / COVERS / name).read_bytes()
        return None

    def cover_names(self) -> list[str]:
        with disk_errors():
            return [path.name for path in (self._root / COVERS).glob("*")]

    def delete_cover(self, name: str) -> None:
        with disk_errors():
            (self._root / COVERS / name).unlink(missing_ok=True)

    def _make(self, folder: str | Path) -> None:
        # No thread may use a folder that another has made but not yet synced. The lock is taken only after the
        # look, since senders would otherwise queue behind whichever holds it while it waits for the interpreter.
        exists = os.access(folder, os.F_OK)
        with self._folders:
            if not exists:
                Path(folder).mkdir(mode=0o700, exist_ok=True)
                sync(Path(folder).parent)


def sync(path: str | Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
