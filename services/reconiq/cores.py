"""How many cores this process may use, and one thread pool of that size."""

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_SERIES: list[None] = []  # one entry for each series being scored; append and pop need no lock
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


@contextmanager
def series_at_work() -> Iterator[None]:
    _SERIES.append(None)
    try:
        yield
    finally:
        _SERIES.pop()


def map_slices(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """On the pool, unless whole series already fill the cores: more threads would only queue for the GIL.

    `work` must not call this in turn.
    """
    alone = len(items) < 2 or len(_SERIES) >= usable_cores()
    return list(map(work, items) if alone else _slice_pool().map(work, items))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_slice_pool.cache_clear)  # threads do not survive a fork
