"""The space of a folder whose limit its file system does not report.

A Kubernetes `emptyDir`, or a volume that is a folder of a larger disk, reports the free space of that whole
disk. Its own limit is enforced by evicting the pod, or not at all. So we add up what the folder holds.
"""

import os
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

_BLOCK_BYTES = 512  # the unit of `st_blocks`
# A count is reused for 50 times as long as it took, which keeps counting to 2% of a core, but never for so
# long that senders could fill the spool's reserve unseen.
_REUSE_FACTOR, _LONGEST_REUSE_S = 50, 5
_SETTLED_S = 60  # File times are coarse, so a folder that changed more recently is always counted again.


class Quota:
    """The space of `folder`: that of its disk, or `limit_mib` if that is less. Methods may raise `OSError`.

    `scratch` is the one subfolder whose files grow in place. Elsewhere files are only moved in and deleted,
    which changes their folder's modification time, so an unchanged folder need not be read again.
    """

    def __init__(self, folder: Path, scratch: Path, limit_mib: int | None) -> None:
        self._folder, self._scratch = folder, str(scratch)
        disk_bytes = shutil.disk_usage(folder).total
        self.total_bytes = disk_bytes if limit_mib is None else min(disk_bytes, limit_mib << 20)
        self._is_limited = self.total_bytes < disk_bytes
        self._counting = threading.Lock()
        self._used_bytes: int | None = None
        self._count_again_at = 0.0
        self._settled: dict[tuple[str, int], int] = {}  # a folder's bytes, by its path and modification time

    def free_bytes(self) -> int:
        free = shutil.disk_usage(self._scratch).free
        return min(free, self.total_bytes - self._used()) if self._is_limited else free

    def _used(self) -> int:
        """The bytes in the folder. While one thread counts them, the others take the previous count."""
        if self._counting.acquire(blocking=self._used_bytes is None):
            try:
                if (start := time.monotonic()) >= self._count_again_at:
                    settled: dict[tuple[str, int], int] = {}
                    self._used_bytes = self._count(str(self._folder), settled)
                    self._settled, end = settled, time.monotonic()
                    self._count_again_at = end + min(_REUSE_FACTOR * (end - start), _LONGEST_REUSE_S)
            finally:
                self._counting.release()
        return self._used_bytes or 0

    def _count(self, folder: str, settled: dict[tuple[str, int], int]) -> int:
        """The bytes in `folder` and below it. Folders that need no second reading are added to `settled`."""
        status = os.stat(folder)  # noqa: PTH116 (a `Path` for each of many thousand folders would be slow)
        key = folder, status.st_mtime_ns
        if key in self._settled:
            return settled.setdefault(key, self._settled[key])
        size, may_change = 0, folder.startswith(self._scratch) or time.time() - status.st_mtime < _SETTLED_S
        with os.scandir(folder) as entries:
            for entry in entries:
                # An image may be deleted meanwhile, and only root may read a volume's lost+found.
                with suppress(FileNotFoundError, PermissionError):
                    if entry.is_dir(follow_symlinks=False):
                        may_change = True
                        size += self._count(entry.path, settled)
                    else:
                        size += entry.stat(follow_symlinks=False).st_blocks * _BLOCK_BYTES
        if not may_change:
            settled[key] = size
        return size
