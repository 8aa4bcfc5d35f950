import os
import threading
from contextlib import ExitStack

import numpy  # noqa: F401 - loads BLAS
import threadpoolctl

from reconiq.cores import map_slices, series_at_work


def test_a_long_series_spreads_out_once_the_others_have_ended(monkeypatch):
    monkeypatch.setattr("reconiq.cores.usable_cores", lambda: 2)

    def work(number):
        if number == 2:
            other.close()
        return number, threading.current_thread() is threading.main_thread()

    with series_at_work(), ExitStack() as other:
        other.enter_context(series_at_work())
        assert map_slices(work, range(6)) == [(number, number < 3) for number in range(6)]


def test_the_caller_gets_its_blas_threads_back_after_the_last_series():
    def threads():
        pools = threadpoolctl.threadpool_info()
        return {pool["num_threads"] for pool in pools if f"{os.sep}numpy" in pool["filepath"]}

    first, second = series_at_work(), series_at_work()
    with threadpoolctl.threadpool_limits(2):
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}
