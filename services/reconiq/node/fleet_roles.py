"""The roles that share the database: gateway, worker and web. Scoring roles never import this."""

import threading
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial

from prometheus_client import REGISTRY
from prometheus_client.registry import Collector

from reconiq import logs
from reconiq.errors import Unavailable
from reconiq.fleet.drift.metrics import DriftCollector
from reconiq.fleet.drift.monitor import catch_up
from reconiq.fleet.drift.webhook import notify_next
from reconiq.fleet.pictures import PictureExpiry
from reconiq.fleet.store import ResultStore
from reconiq.node.loop import Loop
from reconiq.node.settings import Role, Settings
from reconiq.node.stores import cluster_extra, open_database, open_spool, open_store
from reconiq.pacs.backlog import Backlog
from reconiq.pacs.health import DatabaseHealth
from reconiq.pacs.intake import Intake
from reconiq.pacs.listener import Listener
from reconiq.pacs.metrics import BacklogCollector, SpoolCollector
from reconiq.pacs.remote import RemoteScorer
from reconiq.pacs.reports.keeping import Covers
from reconiq.pacs.reports.sending import Reporter
from reconiq.pacs.retention import Retention
from reconiq.pacs.spool import Spool
from reconiq.pacs.worker import Worker
from reconiq.scoring.live import LiveScorer
from reconiq.scoring.scorer import Scorer
from reconiq.trust import authorities
from reconiq.web.server import WebServer

log = logs.get_logger(__name__)

# The seconds that each background loop pauses when it has found nothing to do.
_POLL_S = 0.2  # looking for a series that is due
_OVERDUE_POLL_S = 1  # looking for a series whose message Redis has lost
_REPORT_POLL_S = 0.5
_ALERT_POLL_S = 1
_PURGE_POLL_S = 2
_TRIAL_POLL_S = 2  # a trial write to the database
_INSPECT_POLL_S = 2  # looking for damage in an SQLite file, which `DatabaseHealth` spaces out further
_COVERS_POLL_S = 5  # listing the covers of reports
_EXPIRE_POLL_S = 10  # looking for pictures that are old enough to delete
_SWEEP_POLL_S = 600  # listing the spool's scratch folder
_ADOPT_POLL_S = 3600  # listing the whole spool


def await_store(settings: Settings, stack: ExitStack, stop: threading.Event) -> ResultStore | None:
    """Wait out a database server that is down or not yet migrated, answering probes meanwhile."""
    database = open_database(settings)
    stack.callback(database.close)
    problems: list[str] = []
    with ExitStack() as probes:
        while True:
            try:
                return open_store(settings, database)
            except Unavailable as error:
                if database.is_sqlite:
                    raise
                if not problems:
                    probes.enter_context(WebServer(settings.http, ready=lambda: ["waiting for the database"]))
                if problems != [str(error)]:
                    log.warning("waiting for the database", reason=str(error))
                problems = [str(error)]
            if stop.wait(1):
                return None


def watch(store: ResultStore, stack: ExitStack) -> DatabaseHealth:
    """Keep checking the database. The first trial write is made at once, so that no probe comes before it."""
    health = DatabaseHealth(store.database)
    with suppress(Unavailable):
        health.try_write()
    stack.enter_context(Loop("writing", health.try_write, _TRIAL_POLL_S))
    stack.enter_context(Loop("inspecting", health.inspect, _INSPECT_POLL_S))
    return health


def start(
    settings: Settings,
    store: ResultStore,
    health: DatabaseHealth,
    scorer: LiveScorer | RemoteScorer | None,
    stack: ExitStack,
) -> int | None:
    """Start what the roles need beside HTTP and gRPC. Returns the DICOM port, if there is one."""
    if settings.ca_file:  # A file that holds no certificate should stop the start, and not the first alert.
        authorities(settings.ca_file)
    _collect(stack, BacklogCollector(store.database, health))
    if Role.WEB in settings.role:
        _collect(stack, DriftCollector(store.database))
    if not {Role.GATEWAY, Role.WORKER} & set(settings.role):
        return None
    spool, quiet = open_spool(settings), timedelta(seconds=settings.quiet_seconds)
    _collect(stack, SpoolCollector(spool))
    stack.enter_context(Loop("sweeping", spool.sweep, _SWEEP_POLL_S))
    if Role.WORKER in settings.role and scorer:
        _start_duties(settings, store, spool, Retention(store.database, spool, settings.spool, quiet), stack)
        _start_worker(settings, store, spool, scorer, stack)
    if Role.GATEWAY in settings.role:
        intake = Intake(store, spool, quiet, health.require)
        return stack.enter_context(Listener(settings.dicom, intake.receive)).port
    return None


def _start_worker(
    settings: Settings, store: ResultStore, spool: Spool, scorer: LiveScorer | RemoteScorer, stack: ExitStack
) -> None:
    loop = partial(
        Loop, "scoring", threads=settings.worker.concurrency, grace_s=settings.worker.grace_seconds
    )
    if settings.redis.url is None:
        stack.enter_context(loop(Worker(store, spool, scorer, settings.worker).work_next, _POLL_S))
        return
    with cluster_extra():
        from reconiq.pacs.cache import CachedScorer
        from reconiq.pacs.dispatch import OVERDUE, Dispatcher, connect
    client = connect(settings.redis.url.get_secret_value())
    lifetime = timedelta(hours=settings.redis.cache_hours)
    cached: Scorer = CachedScorer(scorer, client, lifetime) if lifetime else scorer
    worker = Worker(store, spool, cached, settings.worker)
    dispatcher = stack.enter_context(Dispatcher(client, Backlog(store.database), worker, settings.worker))
    stack.enter_context(Loop("dispatching", dispatcher.dispatch, _POLL_S))
    stack.enter_context(loop(partial(worker.work_next, OVERDUE), _OVERDUE_POLL_S))
    stack.callback(worker.stop)


def _start_duties(
    settings: Settings, store: ResultStore, spool: Spool, retention: Retention, stack: ExitStack
) -> None:
    stack.enter_context(Loop("retention", retention.purge_next, _PURGE_POLL_S))
    stack.enter_context(Loop("adopting", retention.adopt_strays, _ADOPT_POLL_S))
    notify = partial(notify_next, store.database, settings.drift, settings.ca_file)
    stack.enter_context(Loop("alerting", notify, _ALERT_POLL_S))
    if (days := settings.database.picture_days) is not None:
        expiry = PictureExpiry(store.database, timedelta(days=days))
        stack.enter_context(Loop("expiring", expiry.expire_next, _EXPIRE_POLL_S))
    stack.enter_context(Loop("judging", partial(catch_up, store.database), _ALERT_POLL_S))
    reporter = Reporter(store, spool, settings.reports, settings.dicom.ae_title)
    stack.enter_context(Loop("reporting", reporter.send_next, _REPORT_POLL_S))
    stack.enter_context(Loop("deleting covers", Covers(store.database, spool).sweep, _COVERS_POLL_S))


def _collect(stack: ExitStack, collector: Collector) -> None:
    REGISTRY.register(collector)
    stack.callback(REGISTRY.unregister, collector)
