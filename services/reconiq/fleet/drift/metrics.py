"""Drift as Prometheus metrics, read from the database at each scrape so that every replica agrees."""

from collections.abc import Iterator
from datetime import timedelta

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from reconiq.database.engine import Database
from reconiq.database.schema import now
from reconiq.errors import Unavailable
from reconiq.fleet import outbox
from reconiq.fleet.drift import overview
from reconiq.fleet.drift.overview import State
from reconiq.fleet.drift.silence import stalled_scanners
from reconiq.fleet.limits.flags import firing_count
from reconiq.fleet.qa import alerts as qa
from reconiq.fleet.qa.overview import schedules

RETIRED_AFTER = timedelta(days=90)
"""A chart that has had no exam for this long leaves the metrics, until its next one. This is our own choice."""

_LABELS = ["chart", "scanner", "protocol", "role"]


class DriftCollector(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def describe(self) -> list[Metric]:
        return []  # without this method, registering the collector would query the database

    def collect(self) -> Iterator[Metric]:
        fed_since = now().replace(tzinfo=None) - RETIRED_AFTER
        try:
            with self._database.read() as connection:
                charts = overview.charts(connection, superseded=True, fed_since=fed_since)
                unsent = outbox.outstanding(connection)
                flagged = firing_count(connection)
                stalls = stalled_scanners(connection)
                failing, due = qa.latest(connection), schedules(connection)
        except Unavailable:
            return  # the scrape must still give the other metrics while the database is down

        owed = GaugeMetricFamily(
            "reconiq_outbox_messages", "Alerts, flags and reports not yet sent.", labels=["kind"]
        )
        for kind, count in unsent.items():
            owed.add_metric([kind], count)
        counts = GaugeMetricFamily("reconiq_drift_charts", "Control charts in each state.", labels=["state"])
        for state in State:
            counts.add_metric([state], sum(chart.state is state for chart in charts))
        alert = GaugeMetricFamily(
            "reconiq_drift_alert",
            "1 while a chart has a live alert that nobody has acknowledged.",
            labels=_LABELS,
        )
        severity = GaugeMetricFamily(
            "reconiq_drift_severity",
            "A measure's smoothed distance from its baseline; 1 at the control limit.",
            labels=[*_LABELS, "measure"],
        )
        for chart in (chart for chart in charts if chart.state is not State.SUPERSEDED):
            labels = [str(chart.id), chart.scanner, chart.protocol, chart.role]
            if chart.state is not State.LEARNING:
                alert.add_metric(labels, int(chart.state is State.ALERT))
            for measure, level in chart.levels.items():
                severity.add_metric([*labels, measure], level.severity)
        stalled = GaugeMetricFamily(
            "reconiq_scanner_stalled",
            "1 for each scanner that has been silent for much longer than is usual for it.",
            labels=["scanner_id", "scanner"],
        )
        for stall in stalls:
            stalled.add_metric([str(stall.scanner_id), stall.scanner], 1)
        flags = GaugeMetricFamily(
            "reconiq_flagged_exams",
            "Exams far from their limits or charts that nobody has marked as seen.",
            flagged,
        )
        phantoms = GaugeMetricFamily(
            "reconiq_phantom_alert",
            "1 while a phantom is out of tolerance in a live scan, and nobody has acknowledged that.",
            labels=["scanner_id", "scanner", "protocol"],
        )
        for each in failing:
            firing = each.live and each.status == "firing"
            phantoms.add_metric([str(each.scanner_id), each.scanner, each.protocol], int(firing))
        overdue = GaugeMetricFamily(
            "reconiq_phantom_overdue",
            "1 for each scanner whose phantom scan is overdue.",
            labels=["scanner_id", "scanner"],
        )
        for schedule in due:
            overdue.add_metric([str(schedule.scanner_id), schedule.scanner], int(schedule.overdue))
        yield from (owed, counts, alert, severity, stalled, flags, phantoms, overdue)
