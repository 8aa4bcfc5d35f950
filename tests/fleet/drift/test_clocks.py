"""Exams that arrive at the pace of a real day, from scanners whose clocks and rhythms are upset."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from reconiq.fleet import exams, store
from reconiq.fleet.drift import silence
from reconiq.fleet.drift.overview import State
from tests.fleet.drift.test_notifying import scraped

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
MONDAY = datetime(2026, 3, 2, 8, tzinfo=UTC)
NOISIER = 1.7**-2  # the dose that gives 70% more noise


@pytest.fixture
def send(new_fleet, monkeypatch):
    """Sends one exam to a node whose clock reads `at`, from a scanner whose clock is `wrong_by` ahead."""

    def one(at, wrong_by=timedelta(0), **options):
        for module in (exams, store, silence):
            monkeypatch.setattr(module, "now", lambda: at)
        one.count += 1
        stated = (at + wrong_by).astimezone().replace(tzinfo=None)
        one.fleet.scan([one.count], acquired_at=stated.isoformat(), **options)

    one.fleet, one.count = new_fleet(live_days=7), 0
    return one


@pytest.mark.parametrize(
    ("before", "after"),
    [(0 * HOUR, -12 * HOUR), (0 * HOUR, -26 * 365 * DAY), (20 * HOUR, 0 * HOUR), (-400 * DAY, -400 * DAY)],
    ids=["back 12 hours", "reset to 2000", "corrected from 20 hours fast", "always slow"],
)
def test_a_fault_behind_a_wrong_clock_raises_a_live_alert_even_among_priors(send, before, after):
    rng = random.Random(0)
    for exam in range(30):
        at = MONDAY + exam * HOUR / 3
        send(at, after if exam >= 22 else before, dose=NOISIER if exam >= 22 else 1)
        if exam % 2:
            send(at, -rng.uniform(500, 2000) * DAY, protocol="Prior")
    [alert], chart = send.fleet.alerts(), send.fleet.charts()[0]
    assert (alert.live, chart.state) == (True, State.ALERT)
    assert chart.levels["noise_hu"].change == pytest.approx(0.7, abs=0.15)
    assert "charted in its order of arrival" in chart.clock


@pytest.mark.parametrize("seed", range(6))
def test_a_clock_that_goes_back_is_found_in_whatever_order_the_workers_finish(send, seed):
    rng = random.Random(seed)
    for exam in sorted(range(30), key=lambda exam: exam + rng.uniform(0, 2 + seed)):
        at, faulty = MONDAY + exam * timedelta(seconds=1), exam >= 22
        send(at, (exam - 30 - 12 * faulty) * HOUR, dose=NOISIER if faulty else 1)
    [alert], [chart] = send.fleet.alerts(), send.fleet.charts()
    assert (alert.live, chart.state) == (True, State.ALERT)
    assert chart.levels["noise_hu"].change == pytest.approx(0.7, abs=0.15)
    assert "charted in its order of arrival" in chart.clock


def test_a_wrong_clock_keeps_a_sound_chart_from_green_until_it_is_right_again(send):
    states = []
    for exam in range(30):
        send(MONDAY + exam * HOUR, -9000 * DAY * (23 <= exam < 28))
        states.append(send.fleet.charts()[0].state)
    assert (states[22], states[27], states[29]) == (State.STABLE, State.WATCH, State.STABLE)
    assert send.fleet.history(send.fleet.charts()[0]).exams[0].acquired_at.year == 2026


@pytest.mark.parametrize("zone_hours", [-8, 13])
def test_a_time_zone_and_a_late_batch_leave_no_doubt_and_move_no_exam(send, zone_hours):
    zone = zone_hours * HOUR
    for exam in (*range(4), *range(9, 16)):
        send(MONDAY + exam * HOUR, zone)
    for exam in range(4, 9):
        send(MONDAY + 15.5 * HOUR, zone + (exam - 15.5) * HOUR)
    send(MONDAY + 16 * HOUR, zone)
    [chart] = send.fleet.charts()
    times = [exam.acquired_at for exam in send.fleet.history(chart).exams]
    assert (chart.clock, times) == (None, [times[0] + exam * HOUR for exam in range(17)])


@pytest.mark.parametrize(
    ("days_a_week", "normal", "too_long"), [(7, 20 * HOUR, 28 * HOUR), (5, 3 * DAY, 5 * DAY)]
)
def test_a_silence_is_a_stall_only_beyond_the_scanners_own_rhythm(
    send, monkeypatch, days_a_week, normal, too_long
):
    times = [
        MONDAY + day * DAY + hour * HOUR for day in range(17) if day % 7 < days_a_week for hour in (0, 8)
    ]
    for at in times:
        send(at)

    def stalled(after):
        monkeypatch.setattr(silence, "now", lambda: times[-1] + after)
        return [sample.labels["scanner"] for sample in scraped(send.fleet)["reconiq_scanner_stalled"]]

    assert (stalled(normal), stalled(too_long)) == ([], ["CT 1"])
    send(times[-1] + too_long, -300 * DAY)  # A prior is no sign of life.
    assert (stalled(too_long), send.fleet.charts()[0].state) == (["CT 1"], State.SILENT)
    send(times[-1] + too_long)
    assert stalled(too_long) == []
