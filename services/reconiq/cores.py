"""How many cores this process may use, and one thread pool of that size."""

import functools
import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_QUOTA = Path("/sys/fs/cgroup/cpu.max")


@functools.cache
def usable_cores() -> int:
    """The cores that the scheduler allows, capped by the container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota, period = _QUOTA.read_text().split() if _QUOTA.exists() else ("max", "1")
    return cores if quota == "max" else max(1, min(cores, math.ceil(int(quota) / int(period))))


@functools.cache
def slice_pool() -> ThreadPoolExecutor:
    """For work on one slice at a time. Its tasks must not wait on other tasks in it."""
    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="slices")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=slice_pool.cache_clear)  # threads do not survive a fork
