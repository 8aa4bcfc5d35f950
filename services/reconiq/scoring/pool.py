"""Worker processes that share the scoring with their caller, whose threads queue for Python's interpreter lock."""

import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from reconiq import logs
from reconiq.borrowed import Borrowed
from reconiq.cores import series_at_work
from reconiq.report import Report, Task
from reconiq.runtime.bundle import Bundle
from reconiq.scoring.assessor import BundledScorer
from reconiq.scoring.worker import CannotStart, Score, Worker, packed
from reconiq.volume import Volume

log = logs.get_logger(__name__)
_BATCH_IDLE_S = 60
_kept: WeakKeyDictionary[BundledScorer, "Pool"] = WeakKeyDictionary()
os.register_at_fork(after_in_child=_kept.clear)  # a forked child cannot talk to its parent's workers


class Pool:
    """Up to `size` processes, which start as they are needed, and end when the pool is closed or dropped."""

    def __init__(self, load: Callable[[], Score], size: int, idle_s: float) -> None:
        self._idle = deque(Worker(load, idle_s) for _ in range(size))
        self._closed = False

    def score(self, here: Score, **arguments: Any) -> Report:
        """Send a series to an idle worker if there is one, and else score it `here`. Many threads may call it."""
        if self._idle and (job := packed(arguments)) and (worker := self._take()):
            try:
                with series_at_work():
                    return worker.score(job)
            except CannotStart as reason:
                log.warning(f"a worker process cannot start ({reason}); scoring goes on without it")
                worker = None
            finally:
                if worker:
                    self._idle.append(worker)
                if self._closed:
                    self.close()
        return here(**arguments)

    def rest(self) -> None:
        """End the idle workers, to free their memory. They start again when they are needed."""
        for worker in [*iter(self._take, None)]:
            worker.stop()
            self._idle.appendleft(worker)

    def close(self) -> None:
        """End the idle workers at once, and each of the others after its series."""
        self._closed = True
        while worker := self._take():
            worker.stop()

    def _take(self) -> Worker | None:
        try:
            return self._idle.pop()
        except IndexError:  # another thread was quicker
            return None


class PooledScorer:
    """Shares a long batch with workers, which are kept for the next batch.

    The first batch that a scorer is used for sets the number of its workers.
    """

    def __init__(self, scorer: BundledScorer, workers: int) -> None:
        if multiprocessing.parent_process():  # the caller already shares the cores among its own processes
            workers = 0
        self._scorer = scorer
        self._pool = _kept.setdefault(scorer, Pool(partial(_loaded, scorer.chosen), workers, _BATCH_IDLE_S))

    def score(
        self,
        volume: Volume,
        *,
        task: Task | None = None,
        reference: Volume | None = None,
        borrowed: Borrowed | None = None,
    ) -> Report:
        return self._pool.score(
            self._scorer.score, volume=volume, task=task, reference=reference, borrowed=borrowed
        )


def _loaded(bundles: Mapping[str, Bundle]) -> Score:
    return BundledScorer(bundles).score
