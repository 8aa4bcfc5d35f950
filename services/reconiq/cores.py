"""The cores and memory that this process may use, and one thread pool with a thread for each core."""

import functools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from pathlib import Path
from typing import TypeVar

from threadpoolctl import OpenBLASController, ThreadpoolController

from reconiq.abandon import stop_if_abandoned

# Our own threads already fill the cores. The thread pools of BLAS and OpenCV would compete with them, and
# would ignore a container's CPU quota. These variables take effect if set before the libraries are loaded.
ONE_THREAD_EACH = {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
_CGROUP = Path("/sys/fs/cgroup")  # Inside a container, this is the container's own control group.
_SERIES: list[None] = []  # one entry for each series being scored
_counting, _blas_limit = threading.Lock(), ExitStack()
Item = TypeVar("Item")
Result = TypeVar("Result")


@functools.cache
def usable_cores() -> int:
    """The cores that the scheduler allows, capped by the container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if quota := _limit("cpu.max") or _limit("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        return min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def usable_memory() -> int:
    """The machine's memory in bytes, capped by the container's limit."""
    limit = _limit("memory.max") or _limit("memory/memory.limit_in_bytes")
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limit])


def _limit(*names: str) -> list[int]:
    """The numbers in these files of the control group, or none if they set no limit.

    Version 2 of control groups writes "max" for no limit. Version 1 has other files, and writes -1.
    """
    words = [
        word for name in names if (_CGROUP / name).exists() for word in (_CGROUP / name).read_text().split()
    ]
    return [*map(int, words)] if all(map(str.isdigit, words)) else []


@functools.cache
def _slice_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="slices")


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def series_at_work() -> Iterator[None]:
    """Count a series as being scored. BLAS is held to one thread until the last such series has ended.

    BLAS's other threads keep spinning after each matrix product, which takes cores from our own threads.
    """
    with _counting:
        if not _SERIES:
            _blas_limit.callback(_blas().limit(limits=1).restore_original_limits)
            # threadpoolctl ignores every thread but the one that set the limit, until that one lets go.
            # The last series to end, which restores the limit, is often on another thread.
            OpenBLASController.clear_controlling_thread()
        _SERIES.append(None)
    try:
        yield
    finally:
        with _counting:
            _SERIES.pop()
            if not _SERIES:
                _blas_limit.close()
                OpenBLASController.clear_controlling_thread()


def series_count() -> int:
    """How many series are being scored, here or by this process's workers."""
    return len(_SERIES)


def map_slices(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` applied to each item, in order, on the shared threads if any core is free.

    While there is a series at work for every core, the items are done on the calling thread, because more
    threads would only queue for the interpreter lock. `work` must not call `map_slices`, or it may deadlock.
    Work that has been abandoned stops before its next item.
    """
    context = copy_context()

    def checked(item: Item) -> Result:
        stop_if_abandoned()
        return work(item)

    results: list[Result] = []
    for done, item in enumerate(items):  # checked before each item, because other series may have ended
        if len(items) - done > 1 and max(1, len(_SERIES)) < usable_cores():
            return [
                *results,
                *_slice_pool().map(lambda each: context.copy().run(checked, each), items[done:]),
            ]
        results.append(checked(item))
    return results


def from_both_ends(jobs: Sequence[Callable[[], Result]], *, alone: bool = False) -> list[Result]:
    """The result of each job, in order. Unless `alone`, a free core works back from the last job.

    Neighbouring jobs tend to share their steps, so the two threads seldom wait for each other. Unlike the work of
    `map_slices`, a job may call that function.
    """
    results: dict[int, Result] = {}
    waiting = deque(enumerate(jobs))

    def work(take: Callable[[], tuple[int, Callable[[], Result]]]) -> None:
        try:
            while True:
                try:
                    place, job = take()
                except IndexError:
                    return
                stop_if_abandoned()
                results[place] = job()
        finally:
            waiting.clear()  # If this thread fails, the other stops after its present job.

    if not alone and max(1, len(_SERIES)) < usable_cores():
        with ThreadPoolExecutor(1, "measures") as second:
            backwards = second.submit(copy_context().run, work, waiting.pop)
            work(waiting.popleft)
            backwards.result()
    else:
        work(waiting.popleft)
    return [results[place] for place in range(len(jobs))]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_slice_pool.cache_clear)  # threads do not survive a fork
