"""Several workers at once, each with connections of its own, on SQLite and on PostgreSQL."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from reconiq.database.engine import Database
from reconiq.fleet import outbox
from reconiq.fleet.drift import comparison, overview
from reconiq.fleet.drift.alerts import acknowledge
from reconiq.fleet.drift.overview import State
from reconiq.fleet.drift.resets import reset_baseline
from tests.fleet.drift.exams import LUNG, SHARPER, SOFT, Fleet, series, when


def in_four_workers(database, work, items):
    url = database.engine.url
    location = Path(url.database) if database.is_sqlite else url.render_as_string(hide_password=False)

    def worker(share):
        with closing(Database(location)) as own:
            for item in share:
                work(own, item)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(worker, [items[start::4] for start in range(4)]))


def test_racing_workers_make_one_chart_one_alert_and_one_notice(database):
    fleet = Fleet(database)
    for exams, recipe, station in ((range(26), SOFT, "CT 1"), (range(26, 38), SHARPER, "CT 1 NEW")):
        arriving = [series(exam, each, station=station) for exam in exams for each in (recipe, LUNG)]
        arriving += [series(exam, recipe, station=station, slices=5) for exam in exams[::4]]
        random.Random(0).shuffle(arriving)
        in_four_workers(database, lambda own, each: Fleet(own).store.save(each), arriving)
    old, new = (scanner.id for scanner in fleet.store.scanners.all())
    fleet.store.scanners.merge(new, into=old)

    [alert], [scanner] = fleet.alerts(active=False), fleet.read(overview.scanners)
    assert (alert.since, alert.changes) == (when(26), ["kernel B30f became B45f on 2 March 2026"])
    assert (scanner.state, scanner.charts, [chart.exams for chart in fleet.charts()]) == (
        State.ALERT,
        2,
        [38, 38],
    )
    assert len(fleet.history(scanner.worst).exams) == 38
    [protocol] = fleet.read(comparison.protocols)
    assert [found.rows[0].exams for found in fleet.read(comparison.compare, protocol.id)] == [12, 38]

    sent = []
    in_four_workers(database, lambda own, _: outbox.deliver(own, outbox.Kind.ALERT, sent.append), range(8))
    assert sent == [alert.id]

    acknowledge(database, alert.id)
    reset_baseline(database, alert.chart_id, "intended")
    assert {chart.state for chart in fleet.charts()} == {State.STABLE, State.LEARNING}
