"""An open file that a worker process can read too, though it may have no name."""

import os
import threading
from typing import BinaryIO

from reconiq.errors import Unavailable


class OpenFile:
    """Many threads may read it at once. After `close`, the last of them to finish closes the file itself."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._users, self._ended = file, 0, False
        self._lock = threading.Lock()

    def __enter__(self) -> int:
        """The file's descriptor, which stays valid until the block ends."""
        with self._lock:
            if self._ended:  # raising here stops the scoring once its call has ended
                raise Unavailable("the call has ended")
            self._users += 1
            return self._file.fileno()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._ended and not self._users:
                self._file.close()

    def read(self, offset: int, length: int) -> bytes:
        with self as descriptor:
            return os.pread(descriptor, length, offset)

    def close(self) -> None:
        with self:
            self._ended = True
