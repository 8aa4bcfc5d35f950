"""Scoring series that lie on disk straight into the store. They never enter the spool."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from reconiq import logs
from reconiq.errors import Misconfigured, ReconiqError, Unavailable
from reconiq.fleet.query import Query
from reconiq.fleet.result import Origin
from reconiq.fleet.store import ResultStore
from reconiq.pacs.intake import KEPT_CLASSES, series_of
from reconiq.pacs.series import adds_nothing, score_series
from reconiq.reading import Blob, Found, Limits, routing
from reconiq.reading.dicom.header import is_dicom
from reconiq.reading.found import BAD_INPUT
from reconiq.reading.walk import walk
from reconiq.report import Report, Status
from reconiq.scoring.scorer import Scorer

log = logs.get_logger(__name__)


@dataclass(frozen=True)
class Ingested:
    """What became of one series, or of a file that belongs to none."""

    reports: list[Report]
    stored: bool


@dataclass
class Backfill:
    """`rescore` also scores series that already have a result, as after promoting a model."""

    store: ResultStore
    scorer: Scorer
    concurrency: int = 2
    rescore: bool = False
    ignored: Counter[str] = field(default_factory=Counter)  # files that are not CT or MR DICOM, by reason

    def ingest(self, paths: list[Path]) -> Iterator[Ingested]:
        """A bad file or series becomes a report. An outage raises, and a second run takes up from there."""
        series: dict[str, dict[str, Blob]] = defaultdict(dict)
        for entry in walk(paths, Limits()):
            refusal = entry.report if isinstance(entry, Found) else self._sort(*entry, series)
            if refusal:
                yield Ingested([refusal], stored=False)
        with ThreadPoolExecutor(self.concurrency, thread_name_prefix="backfill") as pool:
            yield from pool.map(self._series, series, ([*files.values()] for files in series.values()))

    def _sort(self, blob: Blob, head: bytes, series: dict[str, dict[str, Blob]]) -> Report | None:
        if not is_dicom(head):
            self.ignored["not DICOM"] += 1
            return None
        try:
            route = routing(blob)
            if route.sop_class_uid in KEPT_CLASSES:
                series[series_of(route)].setdefault(route.sop_instance_uid or blob.name, blob)
            else:
                self.ignored["not a CT or MR image"] += 1
        except BAD_INPUT as error:
            return Found.refused(blob.name, error).report
        return None

    def _series(self, series_uid: str, files: list[Blob]) -> Ingested:
        current = list(self.store.find(Query(series_uid=series_uid)))
        if current and adds_nothing(current, len(files)) and not self.rescore:
            return Ingested([], stored=False)
        try:
            scored = score_series(series_uid, files, self.scorer, Origin.BACKFILL)
            stored = bool(self.store.save(scored, rescore=self.rescore))
        except (Unavailable, Misconfigured):
            raise
        except Exception as error:  # one series must not end a night's run
            log.exception("scoring failed", series_uid=series_uid)
            reason = (
                str(error) if isinstance(error, ReconiqError) else f"internal error ({type(error).__name__})"
            )
            return Ingested(
                [Report(files[0].name, series_uid, status=Status.FAILED, reason=reason)], stored=False
            )
        return Ingested([replace(stack.report, source=files[0].name) for stack in scored.stacks], stored)
