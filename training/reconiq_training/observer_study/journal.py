"""Run jobs side by side, and record each result so that an interruption loses only what was running."""

import json
import multiprocessing
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import torch
from threadpoolctl import threadpool_limits

from reconiq.errors import InvalidInput
from reconiq_training.devices import best_device
from reconiq_training.observer_study.plan import Plan

FORMAT = 1
Row = dict[str, Any]
Job = tuple[Callable[..., Row], Row]
"""A function of the study's folder and plan, and its other arguments."""


def _start_worker() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    # Torch loads much on first use, which would otherwise count as the first observer's fitting time.
    layer = torch.nn.Conv2d(1, 1, 1, device=(device := best_device()))
    layer(torch.ones(1, 1, 1, 1, device=device)).backward()
    torch.optim.Adam(layer.parameters(), fused=True).step()


class Journal:
    """`scans` is a digest of the input. A folder begun with other scans or another plan is refused."""

    def __init__(
        self, folder: Path, plan: Plan, scans: str, workers: int, on_job: Callable[[], None]
    ) -> None:
        self.folder, self.plan, self._workers, self._on_job = folder, plan, workers, on_job
        self._path = folder / "journal.jsonl"
        header = json.dumps({"format": FORMAT, "scans": scans, "plan": asdict(plan)}) + "\n"
        folder.mkdir(parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.write_text(header)
        # A last line without its newline was cut short.
        lines = [line for line in self._path.read_text().splitlines(keepends=True) if line.endswith("\n")]
        if lines[:1] != [header]:
            raise InvalidInput("the output folder holds a study of other scans or settings; choose another")
        with self._path.open("r+b") as stream:
            stream.truncate(sum(map(len, lines)))
        self._done: dict[str, Row] = {_key(*entry[:2]): entry[2] for entry in map(json.loads, lines[1:])}
        self._lock = threading.Lock()
        self._pool: Executor = (
            ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
            if workers > 1
            else ThreadPoolExecutor(1)
        )
        for _ in range(workers):  # start them now, while the patches are being cut
            self._pool.submit(int)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def run(self, job: Job) -> Row:
        """The job's arguments and its result, together."""
        function, arguments = job
        key = _key(function.__name__, arguments)
        if key not in self._done:
            result = self._pool.submit(function, self.folder, self.plan, **arguments).result()
            with self._lock, self._path.open("a") as stream:
                stream.write(json.dumps([function.__name__, arguments, result]) + "\n")
                self._done[key] = result
        self._on_job()
        return arguments | self._done[key]

    def map(self, jobs: Iterable[Job]) -> list[Row]:
        """Only as many jobs are queued as there are workers, so that two callers share them evenly."""
        with ThreadPoolExecutor(self._workers) as feeders:
            return list(feeders.map(self.run, jobs))


def _key(function: str, arguments: Row) -> str:
    return json.dumps([function, arguments], sort_keys=True)
