"""Worker processes that share a long batch with the caller, whose threads queue for Python's interpreter lock.

The workers are loky's, because the standard library's would either fork the caller's threads or run the
caller's script again. They are kept from one batch to the next, and end when idle for a minute.
"""

import gc
import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary, finalize

import cloudpickle
from loky import ProcessPoolExecutor

from reconiq import logs
from reconiq.borrowed import Borrowed
from reconiq.cores import ONE_THREAD_EACH, series_at_work
from reconiq.errors import ReconiqError
from reconiq.report import Report, Task
from reconiq.runtime.bundle import Bundle
from reconiq.scoring.assessor import BundledScorer
from reconiq.scoring.faults import fault_reason
from reconiq.volume import Volume

log = logs.get_logger(__name__)
_IDLE_S = 60
_MOST_BYTES = 16 << 20  # a series on disk is sent as names and offsets; a big array is not worth copying
_PORTABLE = {"reconiq", "numpy", "cloudpickle", *sys.stdlib_module_names}
_ENVIRONMENT = ONE_THREAD_EACH | {
    "PYTHONSAFEPATH": "1",  # see `_safe_path`
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",  # at its default of 300 MB, loky takes one large series for a leak
}
_starting = threading.Lock()  # workers start one at a time, because `_safe_path` changes the whole process
_kept: WeakKeyDictionary[BundledScorer, deque["_Worker"]] = WeakKeyDictionary()
os.register_at_fork(after_in_child=_kept.clear)  # a forked child cannot talk to its parent's workers


class PooledScorer:
    """Sends a series to an idle worker if there is one, and else scores it here. Many threads may call it.

    The first batch that a scorer is used for sets the number of its workers.
    """

    def __init__(self, scorer: BundledScorer, workers: int) -> None:
        if multiprocessing.parent_process():  # the caller already shares the cores among its own processes
            workers = 0
        self._scorer = scorer
        self._idle = _kept.setdefault(scorer, deque(_Worker(scorer.chosen, workers) for _ in range(workers)))

    def score(
        self,
        volume: Volume,
        *,
        task: Task | None = None,
        reference: Volume | None = None,
        borrowed: Borrowed | None = None,
    ) -> Report:
        if self._idle and (job := _packed(volume, task, reference, borrowed)) and (worker := self._take()):
            try:
                with series_at_work():
                    return worker.score(job)
            except _CannotStart as reason:
                log.warning(f"a worker process cannot start ({reason}); the batch goes on without it")
                worker = None
            finally:
                if worker:
                    self._idle.append(worker)
        return self._scorer.score(volume, task=task, reference=reference, borrowed=borrowed)

    def _take(self) -> "_Worker | None":
        try:
            return self._idle.pop()
        except IndexError:  # another thread was quicker
            return None


class _CannotStart(Exception):
    """The system refuses another process, or the process ends before it has loaded the models."""


class _Worker:
    """One process. Each has an executor to itself, so that its death touches only the series that it held."""

    def __init__(self, bundles: Mapping[str, Bundle], others: int) -> None:
        self._setup = bundles, others, os.getpid()
        self._executor: ProcessPoolExecutor | None = None

    def score(self, job: bytes) -> Report:
        """A series gets a second process if its first dies. It is not then tried in the caller, who might die too."""
        for _ in range(2):
            self._executor = self._executor or self._started()
            try:
                return self._executor.submit(_score, job).result()
            except BrokenExecutor:
                log.warning("a worker process was killed or crashed, and is replaced")
                self._executor = None
        raise ReconiqError("two worker processes died while scoring it; it may need more memory than is free")

    def _started(self) -> ProcessPoolExecutor:
        try:
            with _starting, _safe_path():
                executor = ProcessPoolExecutor(
                    1, timeout=_IDLE_S, initializer=_set_up, initargs=self._setup, env=_ENVIRONMENT
                )
                finalize(self, executor.shutdown, wait=False)  # when the scorer is dropped, or at exit
                ready = executor.submit(os.getpid)
            ready.result()
        except (OSError, NotImplementedError, BrokenExecutor) as error:
            raise _CannotStart(getattr(error, "strerror", None) or type(error).__name__) from error
        return executor


@contextmanager
def _safe_path() -> Iterator[None]:
    """Keep the working folder off new processes' import path, or a random.py among the scans would be run.

    loky also starts two processes that track its semaphores, and those inherit our own environment.
    """
    ours = "PYTHONSAFEPATH" not in os.environ
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    try:
        yield
    finally:
        if ours:
            os.environ.pop("PYTHONSAFEPATH", None)


def _packed(*job: object) -> bytes | None:
    """None if the job must stay in this process: it is large, or holds a caller's code or an open file."""
    try:
        _Packer(packed := _Bounded()).dump(job)
    except (pickle.PicklingError, TypeError, OSError):
        return None
    return packed.getvalue()


class _Bounded(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MOST_BYTES:
            raise pickle.PicklingError
        return super().write(data)


class _Packer(cloudpickle.Pickler):
    """Refuses a caller's own classes and functions, which might give other pixels in another process."""

    def reducer_override(self, part: Any) -> Any:
        code = part if isinstance(part, type | FunctionType) else type(part)
        if str(code.__module__).partition(".")[0] not in _PORTABLE:
            raise pickle.PicklingError
        return super().reducer_override(part)


# The rest runs in a worker.
_scorer: BundledScorer
_for_life = ExitStack()


def _set_up(bundles: Mapping[str, Bundle], others: int, caller: int) -> None:
    global _scorer
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and the caller answers it
    threading.Thread(target=_end_with, args=[caller], daemon=True).start()
    _scorer = BundledScorer(bundles)
    for _ in range(others):  # the other processes fill the cores, so slices are not spread over threads
        _for_life.enter_context(series_at_work())
    gc.freeze()  # loky collects garbage every second, and need not search the libraries each time


def _end_with(caller: int) -> None:
    """loky stops its workers when the caller exits, but not when the caller is killed."""
    while os.getppid() == caller:
        time.sleep(0.2)
    os._exit(1)


def _score(job: bytes) -> Report:
    try:
        volume, task, reference, borrowed = pickle.loads(job)
        return _scorer.score(volume, task=task, reference=reference, borrowed=borrowed)
    except ReconiqError:
        raise
    except Exception as error:  # described here, because a traceback does not cross to the caller
        raise ReconiqError(fault_reason(error)) from None
