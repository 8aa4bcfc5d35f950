"""Methods and models change while the dose is down by 60%. The alert must stay, and the fault is not learned."""

import pytest
from pytest import approx

from reconiq.fleet.drift.alerts import acknowledge
from reconiq.fleet.drift.overview import State
from reconiq.fleet.drift.resets import reset_baseline
from reconiq.fleet.result import Origin
from tests.fleet.drift.exams import LUNG, SHARPER, SOFT, Fleet, series
from tests.fleet.drift.test_notifying import scraped
from tests.fleet.drift.test_versions import rescore, with_report

ONSET, UPGRADE, LOW = 26, 32, 0.4


def with_fault(fleet, **options):
    fleet.scan(range(ONSET), **options)
    fleet.scan(range(ONSET, UPGRADE), dose=LOW, **options)
    return fleet


@pytest.fixture
def faulty(fleet):
    return with_fault(fleet)


def firing(fleet):
    return [int(sample.labels["chart"]) for sample in scraped(fleet)["reconiq_drift_alert"] if sample.value]


def test_the_alert_stays_and_the_new_traces_learn_nothing(database):
    fleet = with_fault(Fleet(database))
    [found] = fleet.alerts()
    fleet.scan(range(UPGRADE, UPGRADE + 25), method=2, dose=LOW)

    [chart], [alert] = fleet.charts(), fleet.alerts(active=False)
    assert (chart.state, chart.learning, firing(fleet)) == (State.ALERT, ["dprime", "noise_hu"], [chart.id])
    assert (alert.id, alert.since, alert.moved, alert.inherited) == (found.id, found.since, found.moved, True)
    assert "rescore past exams, or reset" in alert.message
    assert set(fleet.history(chart).traces["dprime"].centre) == {None}


@pytest.mark.long
def test_an_acknowledgement_and_its_note_outlast_an_upgrade_its_rescoring_and_a_rollback(faulty):
    faulty.scan(range(UPGRADE, 60), dose=LOW)
    acknowledge(faulty.database, faulty.alerts()[0].id, "QA", "engineer booked")
    before = faulty.alerts()
    faulty.scan([60], method=2, dose=LOW)
    rescore(faulty, range(ONSET), method=2)
    rescore(
        faulty, range(ONSET, 60), method=2, dose=LOW / 2
    )  # the new method puts the fault at twice the size
    assert faulty.alerts(active=False)[-1].note == "engineer booked"
    faulty.scan([61], dose=LOW)
    [now], [then] = faulty.alerts(active=False), before
    assert (now.id, now.status, now.note, now.raised_at) == (then.id, then.status, then.note, then.raised_at)


def test_a_new_model_of_a_measure_that_did_not_move_waits_for_the_alert_to_end_by_itself(faulty):
    faulty.scan(range(UPGRADE, 55), model="2", dose=LOW)
    [chart], [alert] = faulty.charts(), faulty.alerts()
    assert (alert.inherited, chart.learning) == (False, ["perceptual"])
    faulty.scan(range(55, 110), model="2")
    assert (faulty.alerts(), faulty.charts()[0].learning) == ([], [])


def test_a_trace_that_was_learning_when_the_fault_began_does_not_learn_it(fleet):
    fleet.scan(range(20))
    fleet.scan(range(20, ONSET), model="2")
    fleet.scan(range(ONSET, 55), model="2", dose=LOW)
    [chart] = fleet.charts()
    assert (chart.state, chart.learning) == (State.ALERT, ["perceptual"])


def test_only_the_faulty_reconstructions_chart_waits(fleet):
    for exam in range(UPGRADE + 22):
        method = 1 if exam < UPGRADE else 2
        fleet.scan([exam], LUNG, method=method)
        fleet.scan([exam], SOFT, method=method, dose=1 if exam < ONSET else LOW)
    states = {chart.role: (chart.state, len(chart.learning)) for chart in fleet.charts()}
    assert states == {"thin lung": (State.STABLE, 0), "thick soft tissue": (State.ALERT, 2)}


def test_the_alert_outlasts_two_upgrades_and_a_change_of_kernel(faulty):
    faulty.scan([32], method=2, dose=LOW)
    faulty.scan([33], SHARPER, method=3, dose=LOW)
    assert [(chart.versions["dprime"], chart.state) for chart in faulty.charts()] == [
        ("method 3", State.ALERT)
    ]


def test_another_measures_shift_does_not_reword_the_inherited_one_away(faulty):
    faulty.scan(range(UPGRADE, 40), SHARPER, method=2, dose=LOW)
    assert faulty.charts()[0].levels["f50_per_mm"].severity > 1
    faulty.scan(range(40, 75), method=2, dose=LOW)
    [alert] = faulty.alerts()
    assert alert.moved[0].startswith("d′ fell")


def test_after_a_repair_and_a_reset_the_chart_learns_the_sound_scanner(faulty):
    faulty.scan(range(32, 47), method=2, dose=LOW)
    reset_baseline(faulty.database, faulty.charts()[0].id, "intended")
    faulty.scan(range(47, 69), method=2, diameter_mm=280)
    [chart] = faulty.charts()
    assert (chart.state, faulty.alerts()) == (State.STABLE, [])
    assert chart.levels["noise_hu"].baseline == approx(1.3 * SOFT.noise_hu, rel=0.03)


def test_a_reset_keeps_the_baseline_of_a_measure_that_has_seen_the_repair(faulty):
    for exam in range(UPGRADE, 70):
        faulty.store.save(with_report(series(exam), methods={"dprime": 2}))
    [alert] = faulty.alerts()  # the noise is back, but nothing can say so of d′
    reset_baseline(faulty.database, alert.chart_id, "mended")
    faulty.store.save(with_report(series(70), methods={"dprime": 2}))
    [chart] = faulty.charts()
    assert (chart.state, chart.learning, chart.baseline_from) == (State.PARTIAL, ["dprime"], None)


@pytest.mark.parametrize("backwards", [False, True])
def test_rescoring_hands_the_alert_to_the_new_traces_which_then_see_the_repair(faulty, backwards):
    [found] = faulty.alerts()
    for exam in range(UPGRADE)[:: -1 if backwards else 1]:
        rescore(faulty, [exam], method=2, dose=1 if exam < ONSET else LOW)
        assert [(alert.id, alert.status) for alert in faulty.alerts(active=False)] == [(found.id, "firing")]
    assert not faulty.alerts()[0].inherited
    assert faulty.charts()[0].levels["noise_hu"].severity > 1
    faulty.scan(range(UPGRADE, 66), method=2)
    assert faulty.alerts() == []


def test_rescoring_only_the_sound_exams_does_not_pass_for_a_repair(faulty):
    rescore(faulty, range(ONSET), method=2)
    faulty.scan([UPGRADE], method=2, dose=1)
    assert [alert.inherited for alert in faulty.alerts()] == [True]


def test_older_exams_from_a_backfill_give_the_waiting_traces_their_baselines(faulty):
    faulty.scan(range(32, 54), method=2, dose=LOW)
    faulty.scan(range(-20, 0), method=2, origin=Origin.BACKFILL)
    assert faulty.charts()[0].levels["noise_hu"].change == approx(LOW**-0.5 - 1, abs=0.1)
    assert [alert.inherited for alert in faulty.alerts()] == [False]


def test_a_shift_in_past_exams_goes_live_once_live_exams_can_no_longer_be_judged(fleet):
    with_fault(fleet, origin=Origin.BACKFILL)
    assert (firing(fleet), len(fleet.alerts())) == ([], 1)
    fleet.scan([UPGRADE], method=2, dose=LOW)
    assert firing(fleet) == [fleet.charts()[0].id]
