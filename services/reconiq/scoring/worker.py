"""One worker process, and the jobs that it is sent.

The process is loky's, because the standard library's would either fork the caller's threads or run the
caller's script again. Open files cannot be pickled, so they reach it over a socket of its own.
"""

import gc
import io
import os
import pickle
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, wait
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any, NamedTuple
from weakref import finalize

import cloudpickle
from loky import ProcessPoolExecutor

from reconiq import logs
from reconiq.abandon import stop_if_abandoned, until
from reconiq.cores import ONE_THREAD_EACH, series_at_work, series_count
from reconiq.errors import ReconiqError
from reconiq.report import Report
from reconiq.scoring.faults import fault_reason
from reconiq.scoring.open_file import OpenFile

log = logs.get_logger(__name__)
Score = Callable[..., Report]
_CHECK_S = 0.05  # A series in a worker looks this often whether its caller has gone.
_MOST_BYTES = 16 << 20  # a series on disk is sent as names and offsets; a big array is not worth copying
_MOST_FILES = 8
_PORTABLE = {"reconiq", "numpy", "cloudpickle", *sys.stdlib_module_names}
_ENVIRONMENT = ONE_THREAD_EACH | {
    "PYTHONSAFEPATH": "1",  # see `_safe_path`
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",  # at its default of 300 MB, loky takes one large series for a leak
}
_starting = threading.Lock()  # workers start one at a time, because `_safe_path` changes the whole process


class CannotStart(Exception):
    """The system refuses another process, or the process ends before it has loaded the models."""


class Job(NamedTuple):
    """The pickled keyword arguments of one call, and the open files that they read."""

    arguments: bytes
    files: list[OpenFile]


def packed(arguments: dict[str, Any]) -> Job | None:
    """None if the job must stay in this process: it is large, or holds a caller's code or a caller's open file."""
    packer = _Packer(written := _Bounded())
    try:
        packer.dump(arguments)
    except (pickle.PicklingError, TypeError, OSError):
        return None
    return Job(written.getvalue(), packer.files)


class Worker:
    """Has an executor to itself, so that its death touches only the series that it held.

    The process calls `load` once, and the function that it returns for each job. It starts at the first job,
    and ends after `idle_s` without one.
    """

    def __init__(self, load: Callable[[], Score], idle_s: float) -> None:
        self._load, self._idle_s = load, idle_s
        self._executor: ProcessPoolExecutor | None = None

    def score(self, job: Job) -> Report:
        """A series gets a second process if its first dies. It is not then tried in the caller, who might die too."""
        for _ in range(2):
            self._executor = self._executor or self._started()
            try:
                return self._run(self._executor, job)
            except BrokenExecutor:
                log.warning("a worker process was killed or crashed, and is replaced")
                self.stop()
        raise ReconiqError("two worker processes died while scoring it; it may need more memory than is free")

    def stop(self) -> None:
        if self._executor:
            self._stop()
            self._executor = None

    def _run(self, executor: ProcessPoolExecutor, job: Job) -> Report:
        """The worker goes on with the job for as long as our end of `wanted` is open."""
        wanted, theirs = socket.socketpair()
        with wanted, theirs:
            with ExitStack() as stack:
                descriptors = [theirs.fileno(), *map(stack.enter_context, job.files)]
                # The job is submitted first, so that a refused one leaves no file behind for the next job.
                outcome = executor.submit(_score, job.arguments, series_count() - 1)
                try:
                    socket.send_fds(self._socket, [b"."], descriptors)
                except OSError:
                    self.stop()  # or this job would take the files of the next
                    raise
            try:
                while not wait([outcome], _CHECK_S).done:
                    stop_if_abandoned()
            finally:
                wanted.close()
                wait([outcome])
        return outcome.result()

    def _started(self) -> ProcessPoolExecutor:
        try:
            with _starting, _safe_path(), ExitStack() as stack:
                self._socket, theirs = map(stack.enter_context, socket.socketpair())
                setup = self._load, theirs, os.getpid()
                executor = ProcessPoolExecutor(
                    1, timeout=self._idle_s, initializer=_set_up, initargs=setup, env=_ENVIRONMENT
                )
                stack.callback(executor.shutdown, wait=False)
                ready = executor.submit(os.getpid)
                self._stop = finalize(self, stack.pop_all().close)  # when the worker is dropped, or at exit
            ready.result()
        except (OSError, NotImplementedError, BrokenExecutor) as error:
            raise CannotStart(getattr(error, "strerror", None) or type(error).__name__) from error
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


class _Bounded(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MOST_BYTES:
            raise pickle.PicklingError
        return super().write(data)


class _Packer(cloudpickle.Pickler):
    """Refuses a caller's own classes and functions, which might give other pixels in another process."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.files: list[OpenFile] = []

    def reducer_override(self, part: Any) -> Any:
        if type(part) is OpenFile and len(self.files) < _MOST_FILES:
            self.files.append(part)
            return _file_of_job, (len(self.files) - 1,)
        code = part if isinstance(part, type | FunctionType) else type(part)
        if str(code.__module__).partition(".")[0] not in _PORTABLE:
            raise pickle.PicklingError
        return super().reducer_override(part)


# The rest runs in a worker.
_scorer: Score
_socket: socket.socket
_files: list[OpenFile] = []


def _set_up(load: Callable[[], Score], files_from: socket.socket, caller: int) -> None:
    global _scorer, _socket
    # Ctrl-C and a service manager's stop reach every process. The caller answers them, and may let work finish.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[caller], daemon=True).start()
    _scorer, _socket = load(), files_from
    gc.freeze()  # loky collects garbage every second, and need not search the libraries each time


def _end_with(caller: int) -> None:
    """loky stops its workers when the caller exits, but not when the caller is killed."""
    while os.getppid() == caller:
        time.sleep(0.2)
    os._exit(1)


def _file_of_job(number: int) -> OpenFile:
    return _files[number]


class _HungUp(NamedTuple):
    """Is set once the caller has closed its end of a socket."""

    descriptor: int

    def is_set(self) -> bool:
        return bool(select.select([self.descriptor], [], [], 0)[0])


def _score(arguments: bytes, others: int) -> Report:
    """`others` counts the series that other processes are scoring. Slices are spread only if a core is free."""
    with ExitStack() as stack:
        descriptors = socket.recv_fds(_socket, 1, 1 + _MOST_FILES)[1]
        wanted, *files = (stack.enter_context(io.FileIO(each)) for each in descriptors)
        _files[:] = map(OpenFile, files)
        for _ in range(others):
            stack.enter_context(series_at_work())
        try:
            return until(_HungUp(wanted.fileno())).run(_scorer, **pickle.loads(arguments))
        except ReconiqError:
            raise
        except Exception as error:  # described here, because a traceback does not cross to the caller
            raise ReconiqError(fault_reason(error)) from None
