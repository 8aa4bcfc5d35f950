"""Where received images wait until nothing more is owed for them.

The layout is `v1/<hash of series UID>/<hash of instance UID>.dcm`. So a resend lands on its first
copy, and nothing that a sender writes becomes part of a path.
"""

import hashlib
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

LAYOUT, SCRATCH = "v1", "scratch"
_ABANDONED_S = 2 * 3600
_BUFFER_BYTES = 64 * 1024  # gathers small fragments, and lets large ones pass uncopied


def name_of(uid: str) -> str:
    return hashlib.sha256(uid.encode()).hexdigest()[:32]


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"the spool cannot be used: {error.strerror}") from error


class Spool(ABC):
    """Every method raises `Unavailable` when the store is full or out of reach."""

    def __init__(self, folder: Path, reserve_mib: int | None = None) -> None:
        self._scratch = folder / SCRATCH
        with disk_errors():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._scratch.mkdir(mode=0o700, exist_ok=True)
            usual = min(1 << 30, shutil.disk_usage(folder).total // 10)
        # Kept free so that a database on the same disk can still store the results that empty the spool.
        self._reserve_bytes = usual if reserve_mib is None else reserve_mib << 20

    def room_bytes(self) -> int:
        with disk_errors():
            return max(0, shutil.disk_usage(self._scratch).free - self._reserve_bytes)

    @contextmanager
    def incoming(self, content: Iterable[bytes]) -> Iterator[BinaryIO]:
        """The content in a scratch file, which is gone afterwards unless it was `put`."""
        room, path = self.room_bytes(), self._scratch / secrets.token_hex(16)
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
    def put(self, series_uid: str, instance_uid: str, file: BinaryIO, *, replace: bool = False) -> bool:
        """Keep an `incoming` file for good. Returns False if an earlier copy was kept instead."""

    @abstractmethod
    def names(self, series_uid: str) -> list[str]:
        """Of the series' images."""

    @abstractmethod
    def checkout(self, series_uid: str) -> AbstractContextManager[list[Path]]:
        """The series' images as local files, for the length of the block."""

    @abstractmethod
    def delete(self, series_uid: str, names: list[str]) -> None:
        """Only these images: one that has arrived since they were listed stays."""

    @abstractmethod
    def strays(self, known_uids: Iterable[str]) -> Iterator[Path]:
        """One image of each series that is held and is not among these."""


class FolderSpool(Spool):
    """On a local disk, or on a volume that gateways and workers share."""

    def __init__(self, folder: Path, reserve_mib: int | None = None) -> None:
        super().__init__(folder, reserve_mib)
        self._root = folder / LAYOUT
        self._folders = threading.Lock()
        with disk_errors():
            self._make(self._root)

    def put(self, series_uid: str, instance_uid: str, file: BinaryIO, *, replace: bool = False) -> bool:
        folder = self._root / name_of(series_uid)
        path = folder / f"{name_of(instance_uid)}.dcm"
        with disk_errors():
            if fresh := replace or not path.exists():
                os.fsync(file.fileno())
                self._make(folder)
                Path(file.name).replace(path)
            _sync(folder)  # for an earlier copy too, whose writer may not have got this far
        return fresh

    def names(self, series_uid: str) -> list[str]:
        with disk_errors():
            self._root.stat()  # a volume that is not mounted is an outage, not an empty series
            with suppress(FileNotFoundError):
                paths = (self._root / name_of(series_uid)).iterdir()
                return sorted(path.name for path in paths if path.suffix == ".dcm")
        return []

    @contextmanager
    def checkout(self, series_uid: str) -> Iterator[list[Path]]:
        folder = self._root / name_of(series_uid)
        yield [folder / name for name in self.names(series_uid)]

    def delete(self, series_uid: str, names: list[str]) -> None:
        folder = self._root / name_of(series_uid)
        with disk_errors():
            for name in names:
                (folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # unless a late image is in it
            folder.rmdir()

    def strays(self, known_uids: Iterable[str]) -> Iterator[Path]:
        known = set(map(name_of, known_uids))
        with disk_errors():
            for folder in self._root.iterdir():
                if folder.name not in known and (image := next(folder.glob("*.dcm"), None)):
                    yield image

    def _make(self, folder: Path) -> None:
        with self._folders:  # so that no thread relies on a folder that another has yet to sync
            if not folder.exists():
                folder.mkdir(mode=0o700, exist_ok=True)
                _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
