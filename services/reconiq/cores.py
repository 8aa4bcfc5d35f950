"""How many cores this process may use, and one thread pool of that size."""

import functools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from threadpoolctl import ThreadpoolController

# Slices and series already fill the cores. These libraries' pools would fight them, and ignore a container's quota.
ONE_THREAD_EACH = {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_SERIES: list[None] = []  # one entry for each series being scored
_counting, _blas_limit = threading.Lock(), ExitStack()
Item = TypeVar("Item")
Result = TypeVar("Result")


@functools.cache
def usable_cores() -> int:
    """The cores that the scheduler allows, capped by the container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota, period = _QUOTA.read_text().split() if _QUOTA.exists() else ("max", "1")
    return cores if quota == "max" else max(1, min(cores, math.ceil(int(quota) / int(period))))


@functools.cache
def _slice_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="slices")


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def series_at_work() -> Iterator[None]:
    """While any series is, BLAS has one thread. Its others spin after each product, and take a third of the cores."""
    with _counting:
        if not _SERIES:
            _blas_limit.enter_context(_blas().limit(limits=1))
        _SERIES.append(None)
    try:
        yield
    finally:
        with _counting:
            _SERIES.pop()
            if not _SERIES:
                _blas_limit.close()


def map_slices(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """On the pool, unless whole series already fill the cores: more threads would only queue for the GIL.

    `work` must not call this in turn.
    """
    results: list[Result] = []
    for done, item in enumerate(items):  # asked anew for each, since the other series may end first
        if len(items) - done > 1 and max(1, len(_SERIES)) < usable_cores():
            return [*results, *_slice_pool().map(work, items[done:])]
        results.append(work(item))
    return results


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_slice_pool.cache_clear)  # threads do not survive a fork
