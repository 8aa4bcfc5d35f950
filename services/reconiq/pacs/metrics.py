"""Prometheus metrics of the backlog and the spool, which are read afresh at each scrape."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from reconiq.database.engine import Database
from reconiq.errors import Unavailable
from reconiq.pacs.backlog import Backlog
from reconiq.pacs.health import DatabaseHealth
from reconiq.pacs.reports.undelivered import UndeliveredReports
from reconiq.pacs.spool import Spool


class BacklogCollector(Collector):
    """Every replica reports the whole fleet's figures: aggregate them with `max`, never `sum`."""

    def __init__(self, database: Database, health: DatabaseHealth | None = None) -> None:
        self._health = health or DatabaseHealth(database)
        self._backlog, self._undelivered = Backlog(database), UndeliveredReports(database)

    def collect(self) -> Iterator[Metric]:
        try:
            self._health.require()  # A query could hang, and the scrape with it.
            counts, dropped = self._backlog.counts(), self._backlog.dropped()
            undelivered = self._undelivered.count()
        except Unavailable:
            yield _database_up(False)
            return
        yield _database_up(True)
        yield GaugeMetricFamily(
            "reconiq_backlog_series", "Complete series not yet scored.", counts.waiting + counts.scoring
        )
        yield GaugeMetricFamily(
            "reconiq_backlog_oldest_seconds",
            "Age of the oldest complete series not yet scored.",
            counts.longest_wait_s,
        )
        states = GaugeMetricFamily("reconiq_series", "Received series that owe a score.", labels=["state"])
        for state in ("receiving", "waiting", "scoring", "quarantined"):
            states.add_metric([state], getattr(counts, state))
        yield states
        yield GaugeMetricFamily("reconiq_reports_undelivered", "Reports that were given up on.", undelivered)
        others = CounterMetricFamily(
            "reconiq_dropped_objects",
            "Objects that were dropped. CT and MR images and CT dose reports are read, and not dropped.",
            labels=["kind"],
        )
        for kind, count in dropped.items():
            others.add_metric([kind], count)
        yield others


class SpoolCollector(Collector):
    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def collect(self) -> Iterator[Metric]:
        with suppress(Unavailable):
            room = self._spool.room_bytes()
            yield GaugeMetricFamily("reconiq_spool_room_bytes", "Space left before images are refused.", room)


def _database_up(up: bool) -> Metric:
    return GaugeMetricFamily(
        "reconiq_database_up", "Whether this process can write to the database.", int(up)
    )
