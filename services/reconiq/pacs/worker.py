"""Taking a complete series from the backlog to a stored result, or to quarantine."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta

from prometheus_client import Counter, Histogram

from reconiq import logs
from reconiq.errors import Misconfigured, ReconiqError, Unavailable
from reconiq.fleet.exams import ExamSeries
from reconiq.fleet.result import shortfall
from reconiq.fleet.store import ResultStore
from reconiq.pacs.abandoned import abandoned
from reconiq.pacs.backlog import LEASE, Backlog, Claim
from reconiq.pacs.copies import are_unchanged, digest_of
from reconiq.pacs.pause import OutagePause
from reconiq.pacs.refiling import refile
from reconiq.pacs.reports.undelivered import UndeliveredReports
from reconiq.pacs.revisits import Holdings
from reconiq.pacs.series import adds_nothing, score_series
from reconiq.pacs.settings import WorkerSettings
from reconiq.pacs.spool import Spool, disk_errors
from reconiq.pacs.tasks import Tasks
from reconiq.reading import Blob
from reconiq.report import Status
from reconiq.scoring.scorer import Scorer

log = logs.get_logger(__name__)
OUTCOMES = ("stored", "unchanged", "superseded", "postponed", "failed", "quarantined")
JOBS = Counter("reconiq_series_jobs", "Attempts at a received series, by how they ended.", ["outcome"])
SCORED = Counter("reconiq_series_scored", "Received series that got a score, and were not only skipped.")
SECONDS = Histogram(
    "reconiq_series_seconds",
    "From claim to stored result.",
    buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600),
)
_JOBS = {outcome: JOBS.labels(outcome) for outcome in OUTCOMES}
_OUTAGE_WAIT = timedelta(seconds=3)
_CANDIDATES = 16  # due series tried in one call, because other workers may claim the first few before we do
_RENEWALS_PER_LEASE = 4  # so that a claim survives a few renewals that fail
_RETRY_GROWTH = 3  # each wait after a failure is this many times the last, as `retry_seconds` documents
_LONGEST_RETRY_WAIT_S = 3600


class Worker:
    """Scores series. Any number of threads may call it, and `settings.concurrency` of them score at once."""

    def __init__(self, store: ResultStore, spool: Spool, scorer: Scorer, settings: WorkerSettings) -> None:
        self._store, self._spool, self._scorer, self._settings = store, spool, scorer, settings
        self._backlog = Backlog(store.database)
        self._holdings = Holdings(store, spool)
        self._tasks = Tasks(settings.tasks)
        self._slots = threading.Semaphore(settings.concurrency)
        self._retrying = threading.Lock()
        self._stopping = False
        self._pause = OutagePause()
        self._started = time.monotonic()

    def stop(self) -> None:
        """Take no more series."""
        self._stopping = True

    def work_next(self, overdue: timedelta = timedelta(0)) -> bool:
        """Work on the series that has waited longest, and return whether there was one."""
        due = self._backlog.due(_CANDIDATES, overdue=overdue, held_back=self._held_back())
        return any(self.work(row.key) for row in due)

    def work(self, key: str) -> bool:
        """Work on this series, unless it is no longer due."""
        with self._slots, self._claimed(key) as claim:
            if claim is None:
                return False
            with logs.request(), self._leased(claim):
                started = time.monotonic()
                outcome = self._attempt(claim)
                _JOBS[outcome].inc()
                seconds = round(time.monotonic() - started, 3)
                if outcome == "stored":
                    SECONDS.observe(seconds)
                say = log.debug if outcome == "postponed" else log.info  # The pause logs the outage itself.
                series_uid = ExamSeries.named(key).series_uid
                say(f"series {outcome}", series_uid=series_uid, attempt=claim.attempt, seconds=seconds)
            return True

    @contextmanager
    def _claimed(self, key: str) -> Iterator[Claim | None]:
        """Claim a series, or give None if it is not ours to work on now.

        Only one series at a time is given a second or later attempt. Otherwise a series that kills the
        process would use up the attempts of a sound one that is retried beside it.
        """
        idle = self._stopping or self._pause.is_on
        claim = None if idle else self._backlog.claim(key, retries=False)
        if claim is not None or idle or not self._retrying.acquire(blocking=False):
            yield claim
            return
        try:
            yield self._backlog.claim(key, held_back=self._held_back())
        finally:
            self._retrying.release()

    def _held_back(self) -> list[int]:
        """The numbers of attempts at which a series whose worker died must wait for this one to prove steady.

        A process that keeps being killed for some other reason would use up a sound series' attempts. So
        after its second attempt, such a series goes only to a worker that has itself lived through the
        wait that follows a failure. If that worker dies too, the series is the likely cause.
        """
        alive_s = time.monotonic() - self._started
        return [made for made in range(2, self._settings.attempts) if alive_s < self._retry_wait_s(made)]

    def _retry_wait_s(self, attempts_made: int) -> float:
        growth: int = _RETRY_GROWTH ** (attempts_made - 1)
        return min(self._settings.retry_seconds * growth, _LONGEST_RETRY_WAIT_S)

    @contextmanager
    def _leased(self, claim: Claim) -> Iterator[None]:
        """Keep renewing the claim during the block, and quarantine the series if it takes too long."""
        finished = threading.Event()
        timeout_s = self._settings.timeout_seconds
        deadline = time.monotonic() + timeout_s

        def renew() -> None:
            while not finished.wait(min(LEASE.total_seconds() / _RENEWALS_PER_LEASE, timeout_s)):
                with suppress(Unavailable):
                    if time.monotonic() > deadline:
                        self._quarantine(claim, f"scoring it took more than {timeout_s:g} s")
                    if not self._backlog.renew(claim):
                        return

        threading.Thread(target=renew, name="lease", daemon=True).start()
        try:
            yield
        finally:
            finished.set()

    def _attempt(self, claim: Claim) -> str:
        try:
            if claim.attempt > self._settings.attempts:
                return self._quarantine(claim, str(claim.earlier_failure))
            return self._score(claim)
        except (Unavailable, Misconfigured) as error:
            # An outage is no fault of the series, so it costs no attempt.
            self._pause.extend(str(error))
            self._backlog.postpone(claim, str(error), _OUTAGE_WAIT, counted=False)
            return "postponed"
        except ReconiqError as error:
            reason = str(error)
        except Exception as error:
            log.exception("scoring failed")
            reason = f"internal error ({type(error).__name__}); see request id {logs.request_id()} in the log"
        if claim.attempt >= self._settings.attempts:
            return self._quarantine(claim, reason)
        self._backlog.postpone(claim, reason, timedelta(seconds=self._retry_wait_s(claim.attempt)))
        return "failed"

    def _score(self, claim: Claim) -> str:
        its = ExamSeries.named(claim.key)
        if refile(its.series_uid, self._spool, self._store.database) and not self._backlog.renew(claim):
            return "superseded"
        images, current = len(self._spool.names(claim.key)), self._store.current(its)
        UndeliveredReports(self._store.database).retry(its, images)
        if current and images < current[0].images:
            kept = f"a later set of {images} images did not replace the result from {current[0].images}"
            return self._leave(claim, its, images, kept)
        with self._spool.checkout(claim.key) as paths:
            if not paths:
                raise ReconiqError("its images are not in this worker's spool; do all roles share one?")
            with disk_errors():
                files = [Blob.at(path) for path in paths]
            digest = digest_of(files)
            known = bool(current) and adds_nothing(current, digest) and self._store.was_received(current[0])
            if known and not self._holdings.is_owed(current, images):
                unused = shortfall([each.report for each in current], images - current[0].passed_over)
                return self._leave(claim, its, images, unused)
            series = score_series(
                its.series_uid, files, self._scorer, self._holdings, digest=digest, tasks=self._tasks
            )
            intact = are_unchanged(files) and {path.name for path in paths} <= set(
                self._spool.names(claim.key)
            )
        # If images arrived, changed or were deleted during scoring, the series comes due again and is scored afresh.
        if not (intact and self._backlog.renew(claim)):
            return "superseded"
        series = replace(series, study_uid=its.study_uid)
        stored = self._holdings.save_revisit(series) if known else self._holdings.save(series)
        self._holdings.requeue_owed(series.study_uid)
        reports = [stack.report for stack in series.stacks]
        problem = series.shortfall
        if any(report.status is Status.SCORED for report in reports):
            # Only a score shows that an outage is over, since a localizer is skipped without the scorer.
            SCORED.inc()
            self._pause.end()
        elif problem:
            raise ReconiqError(problem)
        self._backlog.finish(claim, series.images, problem)
        return "stored" if stored else "unchanged"

    def _leave(self, claim: Claim, its: ExamSeries, images: int, note: str | None) -> str:
        """Finish with a series whose results stand."""
        # A worker may have died between storing this series and waking the rest of its exam.
        self._holdings.requeue_owed(its.study_uid)
        self._backlog.finish(claim, images, note)
        return "unchanged"

    def _quarantine(self, claim: Claim, reason: str) -> str:
        """Give up on a series, and store the reason as a failed result, which outlasts the images."""
        its = ExamSeries.named(claim.key)
        # A worker that died while giving up may have been killed by the headers, so they are read only once.
        spool = self._spool if claim.attempt <= self._settings.attempts + 1 else None
        self._store.save(abandoned(its, reason, spool), rescore=True)
        self._backlog.quarantine(claim, len(self._spool.names(claim.key)), reason)
        log.error("giving up", series_uid=its.series_uid, reason=reason)
        return "quarantined"
