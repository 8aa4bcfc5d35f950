"""Threads that work for the event loop.

`run_in_executor` does the same through two chained futures, whose locks and callbacks cost a server about a
tenth of its rate on requests of a millisecond.
"""

import asyncio
import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from reconiq.abandon import until

T = TypeVar("T")


class Threads:
    def __init__(self, count: int, name: str) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._threads = [threading.Thread(target=self._work, name=name, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def run(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """If the future is cancelled, work that waits is dropped, and work that runs stops at its next check."""
        outcome = asyncio.get_running_loop().create_future()
        self._jobs.put(partial(until(_Cancelled(outcome)).run, _do, outcome, work, arguments))
        return outcome

    def close(self) -> None:
        """Wait for the work in hand."""
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # An idle thread must not keep the pixels of its last request.


class _Cancelled(NamedTuple):
    outcome: asyncio.Future[Any]

    def is_set(self) -> bool:
        return self.outcome.cancelled()


def _do(outcome: asyncio.Future[T], work: Callable[..., T], arguments: tuple[Any, ...]) -> None:
    if outcome.cancelled():
        return
    loop = outcome.get_loop()
    try:
        loop.call_soon_threadsafe(settle, outcome, work(*arguments))
    except Exception as error:
        loop.call_soon_threadsafe(settle, outcome, error)


def settle(outcome: asyncio.Future[Any], result: object) -> None:
    """Give a request its result or its error, unless its caller has given up meanwhile."""
    if outcome.cancelled():
        return
    if isinstance(result, Exception):
        outcome.set_exception(result)
    else:
        outcome.set_result(result)
