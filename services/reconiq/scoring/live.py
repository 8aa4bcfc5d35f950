"""A scorer for long-running processes, which takes up promoted bundles between one series and the next."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from prometheus_client import Counter, Gauge

from reconiq import logs
from reconiq.borrowed import Borrowed
from reconiq.errors import Misconfigured, ReconiqError
from reconiq.families import FAMILIES
from reconiq.report import Report, Task
from reconiq.runtime.bundle import Bundle
from reconiq.runtime.graphs import graphs_of
from reconiq.runtime.store import ModelStore
from reconiq.scoring.assessor import try_out
from reconiq.scoring.models import Models, assessors_of, most_workers
from reconiq.volume import Volume

log = logs.get_logger(__name__)
SERVING = Gauge("reconiq_model_info", "1 for each bundle that is serving.", ["name", "version"])
REFUSED = Counter("reconiq_model_refusals", "Promoted bundles that failed to load.", ["name"])


class LiveScorer:
    """As a context manager, it watches `models_dir`. If a bundle fails to load, the old one serves on."""

    def __init__(
        self,
        models_dir: Path | None = None,
        families: Sequence[str] = tuple(FAMILIES),
        device: str = "cpu",
        poll_s: float = 1.0,
    ) -> None:
        if not families or not set(families) <= set(FAMILIES):
            raise Misconfigured(f"choose one or more of {', '.join(FAMILIES)}, not {list(families)}")
        self.device = device
        self._store = ModelStore(models_dir) if models_dir else None
        self._poll_s = poll_s
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="models", daemon=True)
        self._family_of = {
            name: each for each in FAMILIES if each in families for name in FAMILIES[each].bundles
        }
        self._refusals: dict[str, str] = {}
        self._promoted = {name: self._store.active(name) if self._store else None for name in self._family_of}
        bundles = {
            name: self._store.open(name, version) if self._store else Bundle.default(name)
            for name, version in self._promoted.items()
        }
        assessors = assessors_of([each for each in FAMILIES if each in families], bundles, device)
        self.models = Models(bundles, assessors, graphs_of(bundles.values(), device), most_workers(device))
        for name, version in self.versions.items():
            SERVING.labels(name, version).set(1)

    @property
    def versions(self) -> dict[str, str]:
        return self.models.versions

    def score(
        self,
        volume: Volume,
        *,
        task: Task | None = None,
        reference: Volume | None = None,
        borrowed: Borrowed | None = None,
    ) -> Report:
        models = self.models
        return models.score(volume, [*models.assessors], task=task, reference=reference, borrowed=borrowed)

    def refresh(self) -> None:
        """Take up what has been promoted or rolled back. A refused bundle is tried again next time."""
        if self._store is None:
            return
        for name in self._family_of:
            try:
                self._refresh(self._store, name)
                self._refusals.pop(name, None)
            except ReconiqError as error:
                if self._refusals.get(name) != str(error):
                    self._refusals[name] = str(error)
                    REFUSED.labels(name).inc()
                    log.error("bundle refused", name=name, reason=str(error), serving=self.versions[name])

    def _refresh(self, store: ModelStore, name: str) -> None:
        old, wanted = self.models, store.active(name)
        if wanted == self._promoted[name]:
            return
        family, bundles = self._family_of[name], {**old.bundles, name: store.open(name, wanted)}
        assessors = {**old.assessors, family: try_out(name, bundles, self.device)}
        self.models = Models(bundles, assessors, graphs_of(bundles.values(), self.device), old.workers)
        old.retire()
        self._promoted[name] = wanted
        SERVING.labels(name, old.versions[name]).set(0)
        SERVING.labels(name, self.versions[name]).set(1)
        log.info("bundle serving", name=name, version=self.versions[name])

    def _watch(self) -> None:
        while not self._stopping.wait(self._poll_s):
            try:
                self.refresh()
            except Exception:  # the watcher must survive, or later promotions would be missed
                log.exception("the models could not be checked")

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._watcher.join()
        self.models.retire()
