"""Time every web page with a thousand results stored, and again with a million.

    python benchmarks/pages.py [RESULTS]

The first thousand are made up and stored as a worker would store them. The rest are copies of those, each
later than the last, so the fleet keeps its five scanners and every chart's history grows a thousandfold.
"""

import json
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import sqlalchemy as sa

from reconiq.database.engine import Database
from reconiq.database.migrate import migrate
from reconiq.fleet.drift.monitor import Monitor
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.drift.tables import chart_points, chart_values
from reconiq.fleet.exam_tables import dose_reports, exam_doses, exam_series, exams, series_doses
from reconiq.fleet.result import ScoredSeries, Stack
from reconiq.fleet.store import ResultStore
from reconiq.fleet.tables import result_details, result_values, results
from reconiq.report import Anatomy, Measure, Report
from reconiq.volume import Acquisition, Plane
from reconiq.web.server import WebServer
from reconiq.web.settings import WebSettings

START = datetime(2020, 1, 1)
SCANNERS = 5
RECONSTRUCTIONS = [("B30f", 5.0, 10.0), ("B70f", 1.0, 70.0)]
_COPIES_AT_ONCE = 50  # in one transaction; SQLite slows as its write-ahead log grows
_COPIED = (
    *(results, result_details, result_values, chart_points, chart_values),
    *(exams, exam_series, dose_reports, series_doses, exam_doses),
)
PAGES = {
    "fleet": "/",
    "scanner": "/scanners/1",
    "alerts": "/alerts",
    "compare": "/compare",
    "series": "/results/7",
    "exam": "/exams/2.25.3",
    "exams": "/exams",
    "queue": "/queue",
    "names": "/names",
    "results": "/results",
    "results, oldest page": "/results?after=15",
    "results of a scanner": "/results?scanner_id=2",
    "results of a scanner and protocol": "/results?scanner_id=2&protocol_id=1",
    "results of the first day": f"/results?until={START.date()}",
    "results since the first day": f"/results?since={START.date()}",
    "results of a scanner's first day": f"/results?scanner_id=2&until={START.date()}",
    "results, none of that status": "/results?status=failed",
    "results, none of that modality": "/results?modality=MR",
    "results, none of that kind": "/results?cohort=phantom",
    "results of a scanner, none of that status": "/results?scanner_id=2&status=failed",
    "results of a protocol, none of that kind": "/results?protocol_id=1&cohort=phantom&status=scored",
    "accession lookup": "/results/lookup",
    "rank": "/rank",
    "raters": "/rank/agreement",
}


def measure(few: int = 1000, many: int = 1_000_000, repeats: int = 9) -> dict[str, Any]:
    """The median milliseconds of each page at both sizes, and their ratio."""
    with tempfile.TemporaryDirectory() as folder:
        database = Database(Path(folder) / "reconiq.db")
        migrate(database)
        monitor = Monitor(DriftSettings(live_days=36_500))
        store = ResultStore(database, accession_key=b"benchmark", followers=[monitor.follow])
        for number in range(few):
            store.save(_series(number, few))
        with (
            WebServer(WebSettings(port=0), store) as web,
            httpx.Client(base_url=web.url, timeout=600) as client,
        ):
            before = {name: _median_ms(client, path, repeats) for name, path in PAGES.items()}
            stored = _multiply(database, few, many // few)
            after = {name: _median_ms(client, path, repeats) for name, path in PAGES.items()}
        database.close()
    pages = {
        name: {
            clock: {"few_ms": ms, "many_ms": after[name][clock], "ratio": round(after[name][clock] / ms, 2)}
            for clock, ms in before[name].items()
        }
        for name in PAGES
    }
    return {"few": few, "many": stored, "pages": pages}


def _series(number: int, total: int) -> ScoredSeries:
    exam, reconstruction = divmod(number, len(RECONSTRUCTIONS))
    kernel, thickness_mm, noise_hu = RECONSTRUCTIONS[reconstruction]
    rng = np.random.default_rng(exam)
    diameter_mm = rng.normal(280, 30)
    drifted = exam % SCANNERS == 0 and number > 0.8 * total
    noise_hu *= np.exp(0.009 * (diameter_mm - 280) + rng.normal(0.15 * drifted, 0.03))
    values = {"noise_hu": noise_hu, "dprime": 30 / noise_hu, "diameter_mm": diameter_mm}
    values |= {"f50_per_mm": rng.normal(0.35, 0.01), "perceptual": rng.normal(1, 0.1)}
    measures = {name: Measure(value, 0.97 * value, 1.03 * value) for name, value in values.items()}
    report = Report(modality="CT", slices=60, anatomy=Anatomy.CHEST, measures=measures)
    acquired_at = (START + timedelta(days=2) * number / total).isoformat(timespec="seconds")
    made = Acquisition(
        station=f"CT {exam % SCANNERS}", protocol="Chest", kernel=kernel, kvp=120, acquired_at=acquired_at
    )
    stack = Stack(report, made, Plane.AXIAL, thickness_mm)
    return ScoredSeries(
        f"2.25.{number}.1", [stack], 60, study_uid=f"2.25.{exam}", accession_number=f"A{exam}"
    )


def _multiply(database: Database, few: int, times: int, days_apart: int = 2) -> int:
    """Copy the store's rows `times` − 1 times, and return how many results it then has."""
    copy = sa.bindparam("copy", type_=sa.Integer)
    for table in _COPIED:
        values: dict[str, Any] = dict(table.c.items())
        for name in {"id", "result_id", "filed_with_id"} & values.keys():
            values[name] = table.c[name] + copy * few
        for name in {"series_uid", "study_uid", "accession_hash", "exam"} & values.keys():
            # The number comes first, so that a copy's rows lie together in each index and are quick to write.
            values[name] = sa.func.printf("3.%d.%s", copy, table.c[name])
        for name in {"acquired_at", "dated_at"} & values.keys():
            shift = sa.func.printf("%+d days", days_apart * copy)
            values[name] = sa.func.strftime("%Y-%m-%d %H:%M:%S.000000", table.c[name], shift)
        with database.read() as connection:
            last = connection.scalar(sa.select(sa.func.max(sa.column("rowid"))).select_from(table))
        originals = sa.select(*values.values()).where(sa.column("rowid") <= (last or 0))
        insert = table.insert().from_select(list(values), originals)
        for first in range(1, times, _COPIES_AT_ONCE):
            with database.write() as connection:
                for number in range(first, min(first + _COPIES_AT_ONCE, times)):
                    connection.execute(insert, {"copy": number})
    with database.read() as connection:
        return connection.execute(sa.select(sa.func.count()).select_from(results)).scalar_one()


def _median_ms(client: httpx.Client, path: str, repeats: int) -> dict[str, float]:
    """The CPU time is the client's and the server's together; it is steadier on a busy machine."""
    form = {"accession_number": "A3"} if path.endswith("lookup") else None
    readings = []
    for _ in range(repeats + 1):  # the first compiles templates and queries, and is not counted
        client.request("POST" if form else "GET", path, data=form, follow_redirects=True).raise_for_status()
        readings.append((time.perf_counter(), time.process_time()))
    wall_ms, cpu_ms = (1000 * np.median(np.diff(readings, axis=0), axis=0)).round(1).tolist()
    return {"wall": wall_ms, "cpu": cpu_ms}


if __name__ == "__main__":
    print(json.dumps(measure(many=int(sys.argv[1])) if sys.argv[1:] else measure(), indent=1))
