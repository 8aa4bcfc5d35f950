"""Background work that outlives any error."""

import threading
import time
from collections.abc import Callable
from typing import Self

from reconiq import logs
from reconiq.errors import ReconiqError

log = logs.get_logger(__name__)
_AFTER_ERROR_S = 1.0  # the shortest pause after a step has raised
# An error that persists is logged once in this time, which is also the longest pause after one.
_REMINDER_S = 60.0


class Loop:
    """Calls `step` over and over inside a `with` block: at once if it returns True, else after `pause_s`."""

    def __init__(
        self,
        name: str,
        step: Callable[[], bool | None],
        pause_s: float,
        *,
        threads: int = 1,
        grace_s: float = 2,
    ) -> None:
        self._name, self._step, self._pause_s, self._grace_s = name, step, pause_s, grace_s
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._run, name=name, daemon=True) for _ in range(threads)]
        self._last_complaint: tuple[type | None, float] = None, 0.0

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """A step that outlasts `grace_s` is abandoned. Its work is in the database, and is done again later."""
        self._stopping.set()
        deadline = time.monotonic() + self._grace_s
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _run(self) -> None:
        pause_s = 0.0
        while not self._stopping.wait(pause_s):
            try:
                pause_s = 0 if self._step() else self._pause_s
            except Exception as error:
                pause_s = max(_AFTER_ERROR_S, min(self._pause_s, _REMINDER_S))
                self._complain(error)

    def _complain(self, error: Exception) -> None:
        kind, when = self._last_complaint
        if kind is type(error) and time.monotonic() - when < _REMINDER_S:
            return
        self._last_complaint = type(error), time.monotonic()
        if isinstance(error, ReconiqError):
            log.warning(f"{self._name} is held up", reason=str(error))
        else:
            log.error(f"{self._name} failed", exc_info=error)
