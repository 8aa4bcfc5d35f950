"""Runs a model on requests of any size: small ones together, and a large one on every idle core."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconiq.rpc.threads import settle

Array = NDArray[Any]
Model = Callable[[Array], Array]
OnThread = Callable[[Model, Array], Awaitable[Array]]

# Work of up to this many values (64 patches) runs in the event loop itself, because handing it to a thread and
# back would cost about as much as the work. It is also the smallest piece of a request that is split.
_INLINE_VALUES = 64 * 1024
_JOINED_VALUES = 16 * 1024  # A larger request gains too little from being joined with others.


class Batcher:
    """Joins the small requests that arrive in one turn of the event loop. It never waits for more."""

    def __init__(self, on_thread: OnThread, threads: int, alone: Callable[[], bool]) -> None:
        self._on_thread, self._threads, self._alone = on_thread, threads, alone
        self._waiting: dict[Model, list[tuple[Array, asyncio.Future[Array]]]] = {}
        self._flushes: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly

    async def run(self, model: Model, rows: Array) -> Array:
        """`model(rows)`, for a model that treats each row on its own and takes rows of one shape."""
        if rows.size > _INLINE_VALUES:
            return await (self._spread(model, rows) if self._alone() else self._on_thread(model, rows))
        if rows.size > _JOINED_VALUES or self._alone():
            return model(rows)
        if model not in self._waiting:
            self._waiting[model] = []
            self._flushes.add(flush := asyncio.create_task(self._flush(model)))
            flush.add_done_callback(self._flushes.discard)
        result: asyncio.Future[Array] = asyncio.Future()
        self._waiting[model].append((rows, result))
        return await result

    async def _spread(self, model: Model, rows: Array) -> Array:
        pieces = np.array_split(rows, min(self._threads, len(rows), rows.size // _INLINE_VALUES))
        return np.concatenate(await asyncio.gather(*(self._on_thread(model, piece) for piece in pieces)))

    async def _flush(self, model: Model) -> None:
        parts, results = zip(*self._waiting.pop(model), strict=True)
        rows = np.concatenate(parts)
        try:
            joined = model(rows) if rows.size <= _INLINE_VALUES else await self._on_thread(model, rows)
        except Exception as error:
            for result in results:
                settle(result, error)
            return
        start = 0
        for part, result in zip(parts, results, strict=True):
            settle(result, joined[start : start + len(part)])
            start += len(part)
