"""Runs a model on the small requests of many callers at once."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Model = Callable[[Array], Array]

# Handing a batch to a thread and back costs as much as a dozen patches do, so small ones run in the loop.
INLINE_VALUES = 64 * 1024


class Batcher:
    """Joins the requests that arrive in one turn of the event loop. It never waits for more."""

    def __init__(self, pool: Executor, alone: Callable[[], bool]) -> None:
        self._pool, self._alone = pool, alone
        self._waiting: dict[Model, list[tuple[Array, asyncio.Future[Array]]]] = {}
        self._flushes: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly

    async def run(self, model: Model, rows: Array) -> Array:
        """`model(rows)`, for a model that treats each row on its own and takes rows of one shape."""
        if rows.size >= INLINE_VALUES or self._alone():
            return await self._compute(model, rows)
        if model not in self._waiting:
            self._waiting[model] = []
            self._flushes.add(flush := asyncio.create_task(self._flush(model)))
            flush.add_done_callback(self._flushes.discard)
        result: asyncio.Future[Array] = asyncio.Future()
        self._waiting[model].append((rows, result))
        return await result

    async def _compute(self, model: Model, rows: Array) -> Array:
        if rows.size <= INLINE_VALUES:
            return model(rows)
        return await asyncio.get_running_loop().run_in_executor(self._pool, model, rows)

    async def _flush(self, model: Model) -> None:
        parts, results = zip(*self._waiting.pop(model), strict=True)
        try:
            joined = await self._compute(model, np.concatenate(parts))
        except Exception as error:
            for result in results:
                if not result.cancelled():
                    result.set_exception(error)
            return
        start = 0
        for rows, result in zip(parts, results, strict=True):
            if not result.cancelled():
                result.set_result(joined[start : start + len(rows)])
            start += len(rows)
