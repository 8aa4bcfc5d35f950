"""The models that a long-running process serves at one moment, and the processes that score with them."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from reconiq.borrowed import Borrowed
from reconiq.catalogue import methods_for
from reconiq.cores import usable_cores, usable_memory
from reconiq.measures.common.scan import Scan
from reconiq.report import Report, Task
from reconiq.room import needs_room
from reconiq.runtime.bundle import Bundle
from reconiq.runtime.graphs import Graph
from reconiq.scoring.assessor import FamilyAssessor
from reconiq.scoring.scorer import LocalScorer
from reconiq.volume import Volume

if TYPE_CHECKING:
    from reconiq.scoring.pool import Pool

_BYTES_A_WORKER = 1 << 30  # A worker takes up to half of this. The rest is for uploads and large matrices.
_FEW_OVERLAPS = 4  # So few overlapping series would not earn back the start of a process.
_IDLE_S = 600


def most_workers(device: str) -> int:
    """One for each core that the memory allows. One core needs none, and a GPU is used by one process."""
    if device != "cpu" or usable_cores() == 1:
        return 0
    return min(usable_cores(), usable_memory() // _BYTES_A_WORKER)


class Models:
    """A call keeps one `Models`, so that it never mixes versions.

    A series that is alone is scored in this process, with its slices spread over the cores. One that overlaps
    another goes to one of up to `workers` processes, which leaves this one free to receive. Series of a large
    matrix stay here, where they take turns for the memory, and idle workers give theirs up.
    """

    def __init__(
        self,
        bundles: Mapping[str, Bundle],
        assessors: Mapping[str, FamilyAssessor],
        graphs: Mapping[str, Graph] | None = None,
        workers: int = 0,
    ) -> None:
        self.bundles, self.assessors, self.graphs, self.workers = bundles, assessors, graphs or {}, workers
        self.versions = {name: bundle.manifest.version for name, bundle in bundles.items()}
        self._lock = threading.Lock()
        self._at_work = self._overlaps = 0
        self._pool: Pool | None = None

    def score(self, volume: Volume, families: Sequence[str], **options: Any) -> Report:
        """Take the measures of `families`. The options are those of `Scorer.score`."""
        large = any(
            each and needs_room(each.rows, each.columns) for each in (volume, options.get("reference"))
        )
        if large and self._pool:
            self._pool.rest()
        with self._lock:
            pool = self._pool_for_overlap() if self._at_work and self.workers and not large else None
            self._at_work += 1
        try:
            score = partial(pool.score, self._here) if pool else self._here
            return score(volume=volume, families=families, **options)
        finally:
            with self._lock:
                self._at_work -= 1

    def retire(self) -> None:
        """End the workers as they come free. Calls that still hold these models score in this process."""
        with self._lock:
            self.workers = 0
        if self._pool:
            self._pool.close()

    def _pool_for_overlap(self) -> "Pool | None":
        self._overlaps += 1
        if self._pool is None and self._overlaps > _FEW_OVERLAPS:
            from reconiq.scoring.pool import Pool

            self._pool = Pool(partial(_loaded, self.bundles, [*self.assessors]), self.workers, _IDLE_S)
        return self._pool

    def _here(self, volume: Volume, families: Sequence[str], **options: Any) -> Report:
        assessors = [self.assessors.get(family) or _NotRunHere(family) for family in families]
        return LocalScorer(assessors).score(volume, **options)


@dataclass(frozen=True)
class FamilyScorer:
    """A `Scorer` for some families of one `Models`."""

    models: Models
    families: Sequence[str]

    def score(
        self,
        volume: Volume,
        *,
        task: Task | None = None,
        reference: Volume | None = None,
        borrowed: Borrowed | None = None,
    ) -> Report:
        return self.models.score(volume, self.families, task=task, reference=reference, borrowed=borrowed)


@dataclass(frozen=True)
class _NotRunHere:
    """Stands in for a family that the server does not run, and gives that as each measure's reason."""

    family: str

    def assess(self, scan: Scan) -> Report:
        applying = methods_for(scan.volume.modality, scan.anatomy)
        names = [entry.name for entry, method in applying if method.family == self.family]
        return Report(unmeasured=dict.fromkeys(names, f"this server does not run the {self.family} service"))


def assessors_of(
    families: Iterable[str], bundles: Mapping[str, Bundle], device: str
) -> dict[str, FamilyAssessor]:
    return {each: FamilyAssessor(each, bundles=bundles, device=device) for each in families}


def _loaded(bundles: Mapping[str, Bundle], families: Sequence[str]) -> Callable[..., Report]:
    """What a worker process scores with."""
    return Models(bundles, assessors_of(families, bundles, "cpu")).score
