"""A verdict depends on the exams and on people's decisions, and not on how the exams reached the store."""

import json
import random
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path

import pytest

from reconiq.database.engine import Database
from reconiq.fleet.drift import judging
from reconiq.fleet.drift.alerts import acknowledge
from reconiq.fleet.drift.monitor import catch_up
from reconiq.fleet.drift.resets import reset_baseline
from tests.fleet.drift.exams import LUNG, SHARPER, SOFT, Fleet, series, when

STATIONS = ("CT 1", "CT 1 NEW")


def story(rng):
    """One machine's exams under two station names, with a fault, a change of kernel and a withheld d′."""
    renamed, onset = rng.randrange(10, 30), rng.randrange(21, 27)
    repaired, replaced, lost = (onset + rng.randrange(6, 30) for _ in range(3))
    for exam in range(44):
        options = {
            "station": STATIONS[exam >= renamed],
            "dose": 0.5 if onset <= exam < repaired else 1,
            "without": ["dprime"] * (exam >= lost),
        }
        yield series(exam, SHARPER if exam >= replaced else SOFT, **options)
        if exam % 9 == 0:
            yield series(exam, LUNG, **options)


def fragment(scored):
    """The same series as its first few slices would give it."""
    [stack] = scored.stacks
    return replace(scored, images=5, stacks=[replace(stack, report=replace(stack.report, slices=5))])


def verdicts(fleet):
    """All that the charts say, without the numbers that the store gave to things or the times when it did."""
    found = []
    for chart in sorted(fleet.charts(), key=lambda chart: (chart.scanner, chart.role, chart.technique)):
        drawn = fleet.history(chart)
        alerts = sorted(
            (each.since, each.present_from, each.status, each.until, each.outcome, each.live, each.message)
            for each in drawn.alerts
            if each.outcome not in ("withdrawn", "joined")
        )
        summary = replace(chart, id=0, scanner_id=0)
        traces = {name: asdict(trace) for name, trace in drawn.traces.items()}
        found.append((asdict(summary), alerts, [exam.acquired_at for exam in drawn.exams], traces))
    # The last digit of an average depends on how many exams were averaged in one array.
    return json.loads(json.dumps(found, default=str), parse_float=lambda text: round(float(text), 9))


def toggle_merge(fleet):
    scanners = fleet.store.scanners
    ids = {each.name: each.id for each in scanners.all()}
    if len(ids) == 2:
        scanners.merge(ids["CT 1 NEW"], into=ids["CT 1"])
    elif merged := scanners.merged_into(*ids.values()):
        scanners.unmerge(merged[0].id)


def restarted(fleet):
    url = fleet.database.engine.url
    fleet.database.close()
    return Fleet(Database(Path(url.database) if fleet.database.is_sqlite else url.render_as_string(False)))


def deliver(fleet, everything, rng):
    """Store these series in a random order, with fragments, resends, rescoring, merges and restarts between."""
    steps = [*everything, *rng.sample(everything, 4), *map(fragment, rng.sample(everything, 4))]
    steps += ["merge"] * 3 + ["restart"] * 2 + ["rescore"] * 3
    steps = rng.sample(steps, len(steps))
    stored = [everything[0]]
    for step in [*stored, *steps]:
        if step == "merge":
            toggle_merge(fleet)
        elif step == "restart":
            fleet = restarted(fleet)
        elif step == "rescore":
            fleet.store.save(rng.choice(stored), rescore=True)
        else:
            fleet.store.save(step)
            stored.append(step)
    while catch_up(fleet.database):
        pass
    return fleet


def assert_any_order_gives_the_plain_verdicts(plain, shuffled, seed):
    rng = random.Random(seed)
    everything = list(story(rng))
    for each in everything:
        plain.store.save(each)
    apart = verdicts(plain)
    shuffled = deliver(shuffled, everything, rng)
    if len(shuffled.store.scanners.all()) == 1:
        toggle_merge(shuffled)
    assert verdicts(shuffled) == apart

    toggle_merge(shuffled)
    toggle_merge(plain)
    together = verdicts(plain)
    assert verdicts(shuffled) == together and any(alerts for _, alerts, *_ in together)
    toggle_merge(plain)
    assert verdicts(plain) == apart
    shuffled.database.close()
    return everything, together


@pytest.mark.parametrize(
    "seed", [6, 15]
)  # In the first order, some dates rise by chance, as if from a wrong clock.
@pytest.mark.long
def test_any_order_of_arrival_resend_merge_and_restart_gives_the_plain_verdicts(new_fleet, seed):
    everything, together = assert_any_order_gives_the_plain_verdicts(new_fleet(), new_fleet(), seed)
    never_renamed = new_fleet()
    for each in everything:
        [stack] = each.stacks
        stack = replace(stack, acquisition=replace(stack.acquisition, station="CT 1"))
        never_renamed.store.save(replace(each, stacks=[stack]))
    assert verdicts(never_renamed) == together


def test_that_holds_on_each_database_when_long_jobs_wait_for_the_background(database, new_fleet, monkeypatch):
    monkeypatch.setattr(judging, "MOST_AT_ONCE", 5)
    monkeypatch.setattr(judging, "STALE_FOR", timedelta(0))
    assert_any_order_gives_the_plain_verdicts(new_fleet(), Fleet(database), 100)


@pytest.mark.parametrize("cause", ["mended", "intended"])
def test_decisions_hold_whether_the_exams_before_them_came_early_or_late(new_fleet, cause):
    def exam(number):
        return series(number, dose=0.4 if 24 <= number < 33 or number >= 36 else 1)

    found = []
    for held_back in ([], [3, 25, 26, 30]):
        fleet = new_fleet()
        for number in (number for number in range(42) if number not in held_back):
            fleet.store.save(exam(number))
            if number == 31:
                acknowledge(fleet.database, fleet.alerts()[0].id, "QA", "seen")
            if number == 32:
                reset_baseline(fleet.database, 1, cause, when(24) if cause == "intended" else None)
        for number in held_back:
            fleet.store.save(exam(number))
        found.append(verdicts(fleet))
        assert [each.note for each in fleet.alerts(active=False) if each.outcome == cause] == ["seen"]
    assert found[0] == found[1]
