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
from reconiq.fleet.exams import Exams
from reconiq.fleet.query import Query
from reconiq.fleet.result import ScoredSeries, Stack, shortfall
from reconiq.fleet.store import ResultStore
from reconiq.pacs.backlog import LEASE, Backlog, Claim
from reconiq.pacs.pause import OutagePause
from reconiq.pacs.reports.undelivered import UndeliveredReports
from reconiq.pacs.revisits import Holdings
from reconiq.pacs.series import adds_nothing, score_series
from reconiq.pacs.settings import WorkerSettings
from reconiq.pacs.spool import Spool
from reconiq.report import Report, Status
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
        return any(self.work(row.series_uid) for row in due)

    def work(self, series_uid: str) -> bool:
        """Work on this series, unless it is no longer due."""
        with self._slots, self._claimed(series_uid) as claim:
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
                say(f"series {outcome}", series_uid=series_uid, attempt=claim.attempt, seconds=seconds)
            return True

    @contextmanager
    def _claimed(self, series_uid: str) -> Iterator[Claim | None]:
        """Claim a series, or give None if it is not ours to work on now.

        Only one series at a time is given a second or later attempt. Otherwise a series that kills the
        process would use up the attempts of a sound one that is retried beside it.
        """
        idle = self._stopping or self._pause.is_on
        claim = None if idle else self._backlog.claim(series_uid, retries=False)
        if claim is not None or idle or not self._retrying.acquire(blocking=False):
            yield claim
            return
        try:
            yield self._backlog.claim(series_uid, held_back=self._held_back())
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
        series_uid = claim.series_uid
        images = len(self._spool.names(series_uid))
        UndeliveredReports(self._store.database).retry(series_uid, images)
        current = list(self._store.find(Query(series_uid=series_uid)))
        owed = bool(current) and self._holdings.is_owed(current, images)
        if current and adds_nothing(current, images) and not owed:
            # A worker may have died between storing this series and waking the rest of its exam.
            self._holdings.requeue_owed(current[0].study_uid)
            kept = f"a later set of {images} images did not replace the result from {current[0].images}"
            self._backlog.finish(claim, images, None if images == claim.images == current[0].images else kept)
            return "unchanged"
        with self._spool.checkout(series_uid) as paths:
            if not paths:
                raise ReconiqError("its images are not in this worker's spool; do all roles share one?")
            series = score_series(series_uid, paths, self._scorer, self._holdings)
        intact = {path.name for path in paths} <= set(self._spool.names(series_uid))
        # If images arrived or were deleted during scoring, the series comes due again and is scored afresh.
        if not (intact and self._backlog.renew(claim)):
            return "superseded"
        series = self._in_its_exam(series)
        stored = self._holdings.save_revisit(series) if owed else bool(self._store.save(series))
        self._holdings.requeue_owed(series.study_uid)
        reports = [stack.report for stack in series.stacks]
        problem = shortfall(reports, series.images)
        if any(report.status is Status.SCORED for report in reports):
            # Only a score shows that an outage is over, since a localizer is skipped without the scorer.
            SCORED.inc()
            self._pause.end()
        elif problem:
            raise ReconiqError(problem)
        self._backlog.finish(claim, series.images, problem)
        return "stored" if stored else "unchanged"

    def _quarantine(self, claim: Claim, reason: str) -> str:
        """Give up on a series, and store the reason as a failed result, which outlasts the images.

        That result counts no images, so the store never lets it replace one that was made from some.
        """
        failure = Stack(Report(status=Status.FAILED, reason=reason))
        self._store.save(self._in_its_exam(ScoredSeries(claim.series_uid, [failure], images=0)), rescore=True)
        self._backlog.quarantine(claim, len(self._spool.names(claim.series_uid)), reason)
        log.error("giving up", series_uid=claim.series_uid, reason=reason)
        return "quarantined"

    def _in_its_exam(self, series: ScoredSeries) -> ScoredSeries:
        """Where scoring could not read the study's UID, take it from the exam that the series arrived in."""
        return replace(series, study_uid=series.study_uid or Exams(self._store).study_of(series.series_uid))
