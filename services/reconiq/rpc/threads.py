"""Threads for an event loop's short pieces of work."""

import asyncio
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Threads:
    """`run_in_executor` chains two futures with a lock, which slows requests of 32 patches by a fifth."""

    def __init__(self, count: int) -> None:
        self._jobs: SimpleQueue[tuple[asyncio.Future[Any], Callable[..., Any], Any] | None] = SimpleQueue()
        self._threads = [
            threading.Thread(target=self._work, name="batches", daemon=True) for _ in range(count)
        ]
        for thread in self._threads:
            thread.start()

    def __len__(self) -> int:
        return len(self._threads)

    def run(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """Work that is cancelled before its turn is dropped."""
        result = asyncio.get_running_loop().create_future()
        self._jobs.put((result, work, arguments))
        return result

    def close(self) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while job := self._jobs.get():
            _do(*job)
            del job  # or an idle thread would hold its last request's pixels


def settle(result: asyncio.Future[T], outcome: T | Exception) -> None:
    """From the future's own loop. Its caller may have given up meanwhile."""
    if result.cancelled():
        return
    if isinstance(outcome, Exception):
        result.set_exception(outcome)
    else:
        result.set_result(outcome)


def _do(result: asyncio.Future[T], work: Callable[..., T], arguments: Any) -> None:
    if not result.cancelled():
        try:
            result.get_loop().call_soon_threadsafe(settle, result, work(*arguments))
        except Exception as error:
            result.get_loop().call_soon_threadsafe(settle, result, error)
