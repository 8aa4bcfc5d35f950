"""Scoring series that lie on disk straight into the store. They never enter the spool."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from reconiq import logs
from reconiq.errors import Misconfigured, ReconiqError, Unavailable
from reconiq.fleet.exams import ExamSeries
from reconiq.fleet.lending.standing import Member
from reconiq.fleet.result import Origin, Result, shortfall
from reconiq.fleet.store import ResultStore
from reconiq.pacs.copies import digest_of
from reconiq.pacs.handlers.base import Ingestion
from reconiq.pacs.handlers.registry import OTHERS, handler_for
from reconiq.pacs.revisits import Holdings
from reconiq.pacs.series import adds_nothing, score_series
from reconiq.pacs.spool import Spool
from reconiq.pacs.tasks import DEFAULT_TASKS, Tasks
from reconiq.reading import Blob, Found, Limits, routing
from reconiq.reading.dicom.header import is_dicom
from reconiq.reading.found import BAD_INPUT
from reconiq.reading.walk import walk
from reconiq.report import Report, Status
from reconiq.scoring.scorer import Scorer

log = logs.get_logger(__name__)
_ROUNDS = 3  # A loan may complete a pair, whose transfer is then lent. No chain is longer than this.


@dataclass(frozen=True)
class Ingested:
    """What became of one series, or of a file that belongs to none."""

    reports: list[Report]
    stored: bool
    study_uid: str | None = None


@dataclass
class Backfill:
    """With `rescore`, series that already have a result are scored again, as a new model requires.

    With the node's `spool`, an exam's series can borrow from each other even if some were received.
    """

    store: ResultStore
    scorer: Scorer
    concurrency: int = 2
    rescore: bool = False
    spool: Spool | None = None
    tasks: Tasks = DEFAULT_TASKS
    notes: Counter[str] = field(default_factory=Counter)  # what became of the files that are not scored
    kept_files: int = 0  # those of a kind that the node uses

    def ingest(self, paths: list[Path]) -> Iterator[Ingested]:
        """A bad file or series gives a failed report. An outage raises, and a second run resumes the work."""
        ingestion = Ingestion(self.store, self.notes)
        for entry in walk(paths, Limits()):
            refusal = entry.report if isinstance(entry, Found) else self._hand_over(*entry, ingestion)
            if refusal:
                yield Ingested([refusal], stored=False)
        files = {series: [*each.values()] for series, each in ingestion.to_score.items()}
        holdings, studies = Holdings(self.store, self.spool, files), set()
        with ThreadPoolExecutor(self.concurrency, thread_name_prefix="backfill") as pool:
            for outcome in pool.map(partial(self._series, holdings), files, files.values()):
                studies.add(outcome.study_uid)
                yield outcome
            # Each series was scored with what was stored before it. Now that all are, some can borrow more.
            for _ in range(_ROUNDS):
                owed = [
                    each for study in studies for each in holdings.owed(study).values() if holdings.has(each)
                ]
                if not owed:
                    break
                yield from filter(None, pool.map(partial(self._revisit, holdings), owed))
        if images := sum(map(holdings.out_of_reach, studies)):
            self.notes["could borrow more if their whole exam were ingested in one run"] += images

    def _hand_over(self, file: Blob, head: bytes, ingestion: Ingestion) -> Report | None:
        """Pass a file to the handler of its kind. Returns a report only if the file is refused."""
        if not is_dicom(head):
            self.notes["ignored (not DICOM)"] += 1
            return None
        try:
            route = routing(file)
            handler = handler_for(route.sop_class_uid)
            handler.ingest(route, file, ingestion)
        except BAD_INPUT as error:
            return Found.refused(file.name, error).report
        self.kept_files += handler is not OTHERS
        return None

    def _series(self, holdings: Holdings, series: ExamSeries, files: list[Blob]) -> Ingested:
        current, digest, series_uid = self.store.current(series), digest_of(files), series.series_uid
        if current and not self.rescore and _is_known(current, len(files), digest):
            return Ingested([], stored=False, study_uid=series.study_uid)
        try:
            scored = score_series(
                series_uid, files, self.scorer, holdings, Origin.BACKFILL, digest, self.tasks
            )
            stored = holdings.save(scored, rescore=self.rescore)
        except (Unavailable, Misconfigured):
            raise
        except Exception as error:  # A fault in one series must not end a run that takes all night.
            return _failed(error, series_uid, files[0].name)
        reports = [replace(stack.report, source=files[0].name) for stack in scored.stacks]
        return Ingested(reports, stored, scored.study_uid)

    def _revisit(self, holdings: Holdings, member: Member) -> Ingested | None:
        """Score a series again with its new loans. Only a failure is returned, as the series is already counted."""
        series_uid = member.whose.series_uid
        # A series that is still in the spool was received, so the PACS may hold a report that must be replaced.
        origin = self.store.get(member.result_id).origin if holdings.has_spooled(member) else Origin.BACKFILL
        try:
            with holdings.images(member) as files:
                if files:
                    scored = score_series(series_uid, files, self.scorer, holdings, origin, tasks=self.tasks)
                    holdings.save_revisit(scored)
        except (Unavailable, Misconfigured):
            raise
        except Exception as error:
            return _failed(error, series_uid, series_uid)
        return None


def _is_known(current: list[Result], images: int, digest: str) -> bool:
    """Whether these images cannot improve on a series' results. Those of release 0.1.0 have no digest to go by."""
    if images == current[0].images and current[0].digest is None:
        return shortfall([each.report for each in current], images) is None
    return images < current[0].images or adds_nothing(current, digest)


def _failed(error: Exception, series_uid: str, source: str) -> Ingested:
    log.exception("scoring failed", series_uid=series_uid)
    reason = str(error) if isinstance(error, ReconiqError) else f"internal error ({type(error).__name__})"
    return Ingested([Report(source, series_uid, status=Status.FAILED, reason=reason)], stored=False)
