"""Handing due series to workers through Dramatiq on Redis.

A message holds only a series' key, and is only a hint. The backlog decides whether the series is still
due, and workers also take up whatever has waited there too long. So Redis may lose or repeat anything.
"""

from datetime import timedelta
from typing import Self

import dramatiq
import redis
from dramatiq.brokers.redis import RedisBroker

from reconiq import logs
from reconiq.errors import Misconfigured, Unavailable
from reconiq.pacs.backlog import Backlog
from reconiq.pacs.settings import WorkerSettings
from reconiq.pacs.worker import Worker

log = logs.get_logger(__name__)
OVERDUE = timedelta(seconds=5)
"""If a series has been due for this long, its message is presumed lost and any worker may take it."""

_WINDOW = 64  # Only this many series are in Redis at once, so a long backlog does not fill its memory.
_SWEEPS_PER_MILLION = 50_000  # Dramatiq's chance, at each command, of requeueing dead workers' messages


def connect(url: str) -> redis.Redis:
    try:
        return redis.Redis.from_url(url, socket_timeout=3, socket_connect_timeout=2)
    except ValueError:
        raise Misconfigured("redis.url should read redis://:password@host:6379/0") from None


class Dispatcher:
    """`dispatch` posts the due series. Inside a `with` block, messages are also taken and given to `worker`."""

    def __init__(
        self, client: redis.Redis, backlog: Backlog, worker: Worker, settings: WorkerSettings
    ) -> None:
        self._backlog, self._worker, self._settings = backlog, worker, settings
        # No middleware is needed, because the backlog deals with retries and time limits.
        broker = RedisBroker(
            client=client, middleware=[], namespace="reconiq", maintenance_chance=_SWEEPS_PER_MILLION
        )
        self._actor = dramatiq.actor(actor_name="score_series", queue_name="series", broker=broker)(
            self._work
        )
        self._consumer = dramatiq.Worker(broker, worker_threads=settings.concurrency, worker_timeout=250)
        self._consumer.queue_prefetch = settings.concurrency  # Other messages are left for idle workers.

    def dispatch(self) -> None:
        fresh = [row.key for row in self._backlog.due(_WINDOW) if not row.dispatched]
        try:
            for key in fresh:
                self._backlog.mark_dispatched(key)
                self._actor.send(key)
        except redis.RedisError as error:
            raise Unavailable(
                f"Redis cannot be used ({type(error).__name__}); polling the database"
            ) from error

    def __enter__(self) -> Self:
        self._consumer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.stop(timeout=int(self._settings.grace_seconds * 1000))

    def _work(self, key: str) -> None:
        """This must not raise, because Dramatiq would keep the failed message for a week."""
        try:
            self._worker.work(key)
        except Exception:
            log.exception("job failed")
