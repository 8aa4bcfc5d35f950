import subprocess
import sys
import threading
from contextlib import ExitStack

import psutil
import pytest

from reconiq import cores
from reconiq.cores import map_slices, series_at_work


@pytest.mark.parametrize(
    ("files", "count", "memory"),
    [
        ({"cpu.max": "250000 100000", "memory.max": "4096"}, 3, 4096),
        ({"cpu.max": "max 100000", "memory.max": "max"}, 16, None),
        ({"cpu.max": "9900000 100000"}, 16, None),
        ({"cpu/cpu.cfs_quota_us": "50000", "memory/memory.limit_in_bytes": "8192"}, 1, 8192),
        ({"cpu/cpu.cfs_quota_us": "-1", "memory/memory.limit_in_bytes": "9223372036854771712"}, 16, None),
    ],
)
def test_a_container_s_limits_are_read_from_either_version_of_control_groups(
    monkeypatch, tmp_path, files, count, memory
):
    if "cpu.max" not in files:
        files = files | {"cpu/cpu.cfs_period_us": "100000"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16))
    assert cores.usable_cores.__wrapped__() == count
    assert cores.usable_memory() == (memory or psutil.virtual_memory().total)


def test_a_long_series_spreads_out_once_the_others_have_ended(monkeypatch):
    monkeypatch.setattr("reconiq.cores.usable_cores", lambda: 2)

    def work(number):
        if number == 2:
            other.close()
        return number, threading.current_thread() is threading.main_thread()

    with series_at_work(), ExitStack() as other:
        other.enter_context(series_at_work())
        assert map_slices(work, range(6)) == [(number, number < 3) for number in range(6)]


OVERLAPPING_SERIES = """
from concurrent.futures import ThreadPoolExecutor
import numpy, threadpoolctl
from reconiq.cores import series_at_work

def show():
    print(*{pool["num_threads"] for pool in threadpoolctl.threadpool_info()})

with ThreadPoolExecutor(1) as passing:  # a thread that lived on would keep control of the limit
    passing.submit(threadpoolctl.threadpool_limits, 2).result()
with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
    first, second = series_at_work(), series_at_work()
    one.submit(first.__enter__).result()
    other.submit(second.__enter__).result()
    one.submit(first.__exit__, None, None, None).result()
    show()
    other.submit(second.__exit__, None, None, None).result()
    show()
    threadpoolctl.threadpool_limits(3)
    show()
"""


def test_the_caller_gets_its_blas_threads_back_after_the_last_series():
    """In a process of its own, because the limit is shared by everything that earlier tests left running."""
    shown = subprocess.check_output([sys.executable, "-c", OVERLAPPING_SERIES], text=True)
    assert shown.split() == ["1", "2", "3"]
