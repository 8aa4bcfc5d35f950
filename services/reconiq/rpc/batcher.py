"""Runs a model on the small requests of many callers at once."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Model = Callable[[Array], Array]

# Handing work to a thread and back costs about as much as a few patches do, so this much runs in the loop.
INLINE_VALUES = 32 * 1024


class Batcher:
    """Joins the requests that arrive in one turn of the event loop. It never waits for more."""

    def __init__(self, pool: Executor, alone: Callable[[], bool]) -> None:
        self._pool, self._alone = pool, alone
        self._waiting: dict[Model, list[tuple[Array, asyncio.Future[Array]]]] = {}

    async def run(self, model: Model, rows: Array) -> Array:
        """`model(rows)`, for a model that treats each row on its own and takes rows of one shape."""
        if rows.size > INLINE_VALUES:
            return await asyncio.get_running_loop().run_in_executor(self._pool, model, rows)
        if self._alone():
            return model(rows)
        loop = asyncio.get_running_loop()
        if model not in self._waiting:
            self._waiting[model] = []
            loop.call_soon(self._flush, model)
        result: asyncio.Future[Array] = loop.create_future()
        self._waiting[model].append((rows, result))
        return await result

    def _flush(self, model: Model) -> None:
        waiting = [(rows, result) for rows, result in self._waiting.pop(model) if not result.cancelled()]
        if not waiting:
            return
        try:
            joined = model(np.concatenate([rows for rows, _ in waiting]))
        except Exception as error:
            for _, result in waiting:
                result.set_exception(error)
            return
        start = 0
        for rows, result in waiting:
            result.set_result(joined[start : start + len(rows)])
            start += len(rows)
