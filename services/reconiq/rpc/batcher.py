"""Runs a model on requests of any size: small ones together, and a large one on every idle core."""

import asyncio
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconiq.rpc.threads import Threads, settle

Array = NDArray[Any]
Model = Callable[[Array], Array]

# Handing work to a thread and back costs about as much as a dozen patches, so less than this runs in the loop.
SMALL_VALUES = 16 * 1024
_PIECE_VALUES = 4 * SMALL_VALUES  # the least that is worth a thread while a lone caller waits


class Batcher:
    """Joins the small requests that arrive in one turn of the event loop. It never waits for more."""

    def __init__(self, threads: Threads, alone: Callable[[], bool]) -> None:
        self._threads, self._alone = threads, alone
        self._waiting: dict[Model, list[tuple[Array, asyncio.Future[Array]]]] = {}
        self._flushes: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly

    async def run(self, model: Model, rows: Array) -> Array:
        """`model(rows)`, for a model that treats each row on its own and takes rows of one shape."""
        if self._alone():
            return model(rows) if rows.size <= _PIECE_VALUES else await self._spread(model, rows)
        if rows.size > SMALL_VALUES:
            return await self._threads.run(model, rows)
        if model not in self._waiting:
            self._waiting[model] = []
            self._flushes.add(flush := asyncio.create_task(self._flush(model)))
            flush.add_done_callback(self._flushes.discard)
        result: asyncio.Future[Array] = asyncio.Future()
        self._waiting[model].append((rows, result))
        return await result

    async def _spread(self, model: Model, rows: Array) -> Array:
        pieces = np.array_split(rows, min(len(self._threads), len(rows), rows.size // _PIECE_VALUES))
        return np.concatenate(await asyncio.gather(*(self._threads.run(model, piece) for piece in pieces)))

    async def _flush(self, model: Model) -> None:
        parts, results = zip(*self._waiting.pop(model), strict=True)
        rows = np.concatenate(parts)
        try:
            joined = model(rows) if rows.size <= SMALL_VALUES else await self._threads.run(model, rows)
        except Exception as error:
            for result in results:
                settle(result, error)
            return
        start = 0
        for part, result in zip(parts, results, strict=True):
            settle(result, joined[start : start + len(part)])
            start += len(part)
