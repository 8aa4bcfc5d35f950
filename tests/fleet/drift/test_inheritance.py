"""A model is promoted while the dose is down by 60%, and past exams are not rescored."""

import pytest
from pytest import approx

from reconiq.fleet.drift.alerts import acknowledge
from reconiq.fleet.drift.monitor import reset_baseline
from reconiq.fleet.drift.overview import State
from reconiq.fleet.result import Origin
from tests.fleet.drift.exams import LUNG, SHARPER, SOFT, Fleet, series
from tests.fleet.drift.test_model_versions import firing

ONSET, PROMOTION, LOW = 26, 32, 0.4


def with_fault(fleet):
    fleet.scan(range(ONSET))
    fleet.scan(range(ONSET, PROMOTION), dose=LOW)
    return fleet


@pytest.fixture
def faulty(fleet):
    return with_fault(fleet)


def test_the_new_chart_keeps_the_alert_and_learns_nothing(database):
    fleet = with_fault(Fleet(database))
    [found] = fleet.alerts()
    acknowledge(database, found.id)
    fleet.scan(range(PROMOTION, PROMOTION + 25), model="2", dose=LOW)

    [chart], [alert] = fleet.charts(), fleet.alerts()
    assert (chart.models, chart.state, chart.baseline_exams, chart.levels) == (
        "detectability 2",
        State.ALERT,
        0,
        {},
    )
    assert (alert.since, firing(fleet)) == (found.since, [chart.id])
    assert "d′ fell" in alert.message and "rescore past exams, or reset" in alert.message
    assert set(fleet.history(chart).traces["dprime"].centre) == {None}


def test_only_the_faulty_reconstructions_chart_inherits(fleet):
    for exam in range(PROMOTION + 2):
        model = "1" if exam < PROMOTION else "2"
        fleet.scan([exam], LUNG, model=model)
        fleet.scan([exam], SOFT, model=model, dose=1 if exam < ONSET else LOW)
    states = {chart.role: chart.state for chart in fleet.charts()}
    assert states == {"thin lung": State.LEARNING, "thick soft tissue": State.ALERT}


def test_a_kernel_that_changes_with_the_model_still_inherits(faulty):
    faulty.scan([PROMOTION], SHARPER, model="2", dose=LOW)
    assert [chart.state for chart in faulty.charts()] == [State.ALERT]


def test_the_alert_passes_through_two_promotions(faulty):
    faulty.scan([32], model="2", dose=LOW)
    faulty.scan([33], model="3", dose=LOW)
    assert [(chart.models, chart.state) for chart in faulty.charts()] == [("detectability 3", State.ALERT)]


def test_after_a_repair_and_a_reset_the_chart_learns_the_sound_scanner(faulty):
    faulty.scan(range(32, 47), model="2", dose=LOW)
    reset_baseline(faulty.database, faulty.charts()[0].id)
    faulty.scan(range(47, 69), model="2", diameter_mm=280)

    [chart] = faulty.charts()
    assert (chart.state, faulty.alerts()) == (State.STABLE, [])
    assert chart.levels["noise_hu"].baseline == approx(SOFT.noise_hu, rel=0.03)
    faulty.scan([69], model="3")  # the first version's alert was never ended, but is out of date
    assert faulty.alerts() == []


def test_rescoring_late_and_backwards_makes_the_alert_the_charts_own(faulty):
    faulty.scan(range(32, 54), model="2", dose=LOW)
    [inherited] = faulty.alerts()
    for exam in reversed(range(-1, ONSET)):  # the last was never scored before
        faulty.store.save(series(exam, model="2", origin=Origin.BACKFILL), rescore=True)

    [chart], [alert] = faulty.charts(), faulty.alerts()
    assert (alert.id, alert.inherited, alert.status) == (inherited.id, False, "firing")
    assert chart.levels["noise_hu"].change == approx(LOW**-0.5 - 1, abs=0.1)
    faulty.scan(range(54, 84), model="2")
    assert faulty.alerts() == []


def test_older_exams_from_a_backfill_give_the_waiting_chart_its_baseline(faulty):
    faulty.scan(range(32, 54), model="2", dose=LOW)
    faulty.scan(range(-20, 0), model="2", origin=Origin.BACKFILL)
    assert faulty.charts()[0].levels["noise_hu"].change == approx(LOW**-0.5 - 1, abs=0.1)
