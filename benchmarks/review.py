"""Time the review of one period with a thousand results stored, and again with a million.

    python -m benchmarks.review [RESULTS]

The first thousand are made up and stored as a worker would store them, over two days. The review is of the second
day, so the first is its period before. The rest are copies, each two days older than the last. A last review takes
in the latest twentieth of the store, and that before it, to show the time for each exam that is read.
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.pages import START, _multiply, _series
from reconiq.database.engine import Database
from reconiq.database.migrate import migrate
from reconiq.fleet.drift.monitor import Monitor
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.limits.tables import limits
from reconiq.fleet.review.document import document_html
from reconiq.fleet.review.period import Period
from reconiq.fleet.review.review import review
from reconiq.fleet.review.spreadsheet import workbook
from reconiq.fleet.store import ResultStore


def measure(few: int = 1000, many: int = 1_000_000, repeats: int = 5) -> dict[str, Any]:
    """The median time to make the review, its document and its spreadsheet at both sizes, and their ratio."""
    day = START.date() + timedelta(days=1)
    with tempfile.TemporaryDirectory() as folder:
        database = Database(Path(folder) / "reconiq.db")
        migrate(database)
        _fill(database, few)
        before = _timed(database, Period(day, day), repeats)
        stored = _multiply(database, few, many // few, days_apart=-2)
        after = _timed(database, Period(day, day), repeats)
        long = _timed(database, Period(day - timedelta(days=many // few // 10), day), 1)
        database.close()
    ratio = {clock: round(after[clock] / before[clock], 2) for clock in ("wall_ms", "cpu_ms")}
    return {
        "few": {"results": few} | before,
        "many": {"results": stored} | after,
        "ratio": ratio,
        "long": long,
    }


def _fill(database: Database, count: int) -> None:
    store = ResultStore(database, followers=[Monitor(DriftSettings(live_days=36_500)).follow])
    for number in range(count):
        series = _series(number, count)
        [stack] = series.stacks
        ctdivol_mgy = 8 * (stack.report.measures["diameter_mm"].value / 280) ** 2
        made = replace(stack.acquisition, ctdivol_mgy=ctdivol_mgy, ctdi_phantom_cm=32)
        store.save(replace(series, stacks=[replace(stack, acquisition=made)]))
    with database.write() as connection:
        connection.execute(limits.insert().values(protocol_id=1, protocol="Chest", ssde_mgy=12, dprime=1.2))


def _timed(database: Database, period: Period, repeats: int) -> dict[str, Any]:
    readings = []
    for _ in range(repeats + 1):  # the first compiles templates and queries, and is not counted
        with database.read() as connection:
            made = review(connection, period)
        size = len(document_html(made)) + len(workbook(made))
        readings.append((time.perf_counter(), time.process_time()))
    wall_ms, cpu_ms = (1000 * np.median(np.diff(readings, axis=0), axis=0)).round().tolist()
    exams = sum(section.total.now.exams + section.total.before.exams for section in made.sections)
    return {
        "exams_read": exams,
        "actions": len(made.actions),
        "bytes": size,
        "wall_ms": wall_ms,
        "cpu_ms": cpu_ms,
    }


if __name__ == "__main__":
    print(json.dumps(measure(many=int(sys.argv[1])) if sys.argv[1:] else measure(), indent=1))
