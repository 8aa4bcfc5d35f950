"""A fleet's history with every kind of alert, on SQLite and PostgreSQL: `python -m tests.releases.history`.

Run it once for each release. It keeps both databases as that release wrote them, with what the release
said of them then, and what it said after some further exams. The results are made up, and have no images.
"""

import json
import shutil
import subprocess
import tempfile
from contextlib import closing
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

from reconiq.database.engine import Database
from reconiq.database.migrate import migrate
from reconiq.fleet.drift import alerts, history, overview
from reconiq.fleet.drift.resets import reset_baseline
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.drift.webhook import notify_next
from reconiq.fleet.query import Query
from reconiq.fleet.result import ScoredSeries, Stack
from reconiq.ranking.store import RankingStore
from reconiq.ranking.vote import Choice, Vote
from reconiq.report import Report, Status
from tests.fleet.drift.exams import LUNG, SOFT, Fleet, series
from tests.programs import program
from tests.ranking.pairs import add_pairs
from tests.servers import postgresql

LOW = 0.4


def scan(fleet, station, exams, recipe=SOFT, *, bundle="1.0.0", modality="CT", rescore=False, **options):
    for exam in exams:
        [stack] = (scored := series(exam, recipe, station=station, **options)).stacks
        report = replace(stack.report, models={"detectability": "1.0.0", "perceptual-ct": bundle})
        if modality == "MR":
            measures = {"perceptual": report.measures["perceptual"]}
            report = Report(modality="MR", slices=20, measures=measures, models={"perceptual-mr": bundle})
        fleet.store.save(replace(scored, stacks=[replace(stack, report=report)]), rescore=rescore)


def write(fleet):
    def latest_alert():
        return fleet.alerts(active=False)[0]

    scan(fleet, "Sound", [0], slices=5)  # the next line replaces this result
    scan(fleet, "Sound", range(24))
    for maker in ("GE MEDICAL SYSTEMS", "Generic"):
        scan(fleet, maker, [0], manufacturer=maker, exposure_mas=4684.0)
    scan(fleet, "MR", range(22), modality="MR")
    for station in ("Acknowledged", "Recovered", "Reset", "Promoted"):
        scan(fleet, station, range(22))
        scan(fleet, station, range(22, 27), dose=LOW)
        if station == "Reset":
            reset_baseline(fleet.database, latest_alert().chart_id, "intended")
        else:
            alerts.acknowledge(fleet.database, latest_alert().id, "Physics", f"Röhre geprüft: {station}")
    scan(fleet, "Recovered", range(27, 58))
    scan(fleet, "Promoted", range(27, 30), dose=LOW, bundle="site-2")
    # Only the sound reconstruction of this scanner has come since the promotion.
    for exam in range(27):
        scan(fleet, "Half promoted", [exam], LUNG, dose=1 if exam < 22 else LOW)
        scan(fleet, "Half promoted", [exam])
    scan(fleet, "Half promoted", [27], bundle="site-2")
    while notify_next(fleet.database, DriftSettings()):
        pass
    fleet.store.save(ScoredSeries("2.25.1", [Stack(Report(status=Status.SKIPPED, reason="a localizer"))], 1))
    ranking = RankingStore(fleet.database)
    for pair, choice in zip(add_pairs(ranking, 3), Choice, strict=True):
        ranking.cast([Vote(f"ballot-{choice}", pair.id, "rater 1", choice is Choice.RIGHT, choice, None)])


def go_on(fleet):
    """One more exam from each scanner, by the same methods and models."""
    scan(fleet, "Sound", [60])
    scan(fleet, "MR", [60], modality="MR")
    scan(fleet, "Recovered", [60])
    for station in ("Acknowledged", "Reset"):
        scan(fleet, station, [60], dose=LOW)
    scan(fleet, "Promoted", [60], dose=LOW, bundle="site-2")


def told(fleet):
    """Everything that the fleet's pages and downloads show, as plain data."""
    found = fleet.read(overview.charts, superseded=True)
    held = {
        "results": [result.to_json() for result in fleet.store.find(Query(replaced=True))],
        "charts": [
            asdict(fleet.read(history.history, chart.id)) for chart in sorted(found, key=lambda c: c.id)
        ],
        "votes": [asdict(vote) for vote in RankingStore(fleet.database).votes()],
    }
    return json.loads(json.dumps(held, default=str))


def make(folder):
    with postgresql() as server:
        for name, location in {"sqlite": folder / "live.db", "postgresql": server.url}.items():
            with closing(Database(location)) as database:
                migrate(database)
                write(fleet := Fleet(database))
                facts = {"then": told(fleet)}
                if database.is_sqlite:
                    with database.read() as connection:
                        connection.exec_driver_sql("VACUUM INTO ?", (str(folder / "reconiq.db"),))
                else:
                    dump = [program("pg_dump"), "--no-owner", "--file", folder / "postgresql.sql", server.url]
                    subprocess.run(dump, check=True)
                go_on(fleet)
                facts["next"] = told(fleet)["charts"]
            (folder / f"{name}.json").write_text(json.dumps(facts))
    (folder / "live.db").unlink()


if __name__ == "__main__":
    archive = Path(__file__).with_name("histories") / version("reconiq")
    assert not Path(f"{archive}.zip").exists(), "a release's files are never replaced"
    with tempfile.TemporaryDirectory() as name:
        make(Path(name))
        print(shutil.make_archive(str(archive), "zip", name))
