"""The standard process metrics, with the CPU time and memory of the worker processes added in."""

import multiprocessing
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from prometheus_client import PROCESS_COLLECTOR, REGISTRY, Metric, ProcessCollector

_CPU, _MEMORY = "process_cpu_seconds_total", "process_resident_memory_bytes"


class WithWorkers:
    def collect(self) -> Iterator[Metric]:
        children, times = multiprocessing.active_children(), os.times()
        added: dict[str, float] = defaultdict(float)
        added[_CPU] = times.children_user + times.children_system  # of workers that have ended
        for child in children:
            for metric in ProcessCollector(pid=partial(str, child.pid), registry=None).collect():
                for sample in metric.samples:
                    added[sample.name] += sample.value if sample.name in (_CPU, _MEMORY) else 0
        for metric in PROCESS_COLLECTOR.collect():
            metric.samples = [each._replace(value=each.value + added[each.name]) for each in metric.samples]
            yield metric


def count_workers_in() -> None:
    """This acts on the whole process, so only `reconiq serve` calls it."""
    REGISTRY.unregister(PROCESS_COLLECTOR)
    REGISTRY.register(WithWorkers())
