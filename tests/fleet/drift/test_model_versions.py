from dataclasses import replace

import pytest

from reconiq.fleet.drift import overview
from reconiq.fleet.drift.alerts import acknowledge
from reconiq.fleet.drift.monitor import reset_baseline
from reconiq.fleet.drift.overview import State
from reconiq.fleet.result import Origin
from tests.fleet.drift.exams import Fleet, series, when
from tests.fleet.drift.test_notifying import scraped

SOUND, ALL = range(26), range(32)


def exam(number, **options):
    return series(number, dose=1.0 if number in SOUND else 0.4, **options)


def rescore(fleet, model):
    for number in ALL:
        fleet.store.save(exam(number, model=model, origin=Origin.BACKFILL), rescore=True)


def firing(fleet):
    return [int(sample.labels["chart"]) for sample in scraped(fleet)["reconiq_drift_alert"] if sample.value]


@pytest.fixture
def alerting(fleet):
    for number in ALL:
        fleet.store.save(exam(number))
    return fleet


def test_rescoring_hands_the_alert_over_and_leaves_the_old_chart_as_it_was(alerting):
    [old], [alert] = alerting.charts(), alerting.alerts()
    before = alerting.history(old)

    rescore(alerting, "2")

    [new], [scanner] = alerting.charts(), alerting.read(overview.scanners)
    assert (new.models, new.exams, firing(alerting)) == ("detectability 2", 32, [new.id])
    assert [each.chart_id for each in alerting.alerts()] == [new.id]
    assert (scanner.charts, scanner.open_alerts, scanner.worst.id) == (1, 1, new.id)
    assert alerting.history(old) == replace(
        before, chart=replace(old, state=State.SUPERSEDED), alerts=[replace(alert, superseded=True)]
    )


@pytest.mark.parametrize("rescored_again", [False, True])
def test_after_a_rollback_the_chart_is_as_if_nothing_had_been_promoted(alerting, new_fleet, rescored_again):
    untouched = new_fleet()
    for number in range(33):
        untouched.store.save(exam(number))

    rescore(alerting, "2")
    if rescored_again:
        rescore(alerting, "1.0.0")
    alerting.store.save(exam(32))

    assert alerting.charts() == untouched.charts()
    assert [alert.message for alert in alerting.alerts()] == [untouched.alerts()[0].message]
    assert firing(alerting) == [untouched.charts()[0].id]


def test_an_acknowledgement_outlasts_a_promotion_and_its_rollback(alerting):
    acknowledge(alerting.database, alerting.alerts()[0].id)
    alerting.store.save(exam(32, model="2"))
    alerting.store.save(exam(33))
    assert [chart.state for chart in alerting.charts()] == [State.ACKNOWLEDGED]


def test_a_chart_stays_current_until_its_own_exams_are_scored_by_another_version(alerting):
    alerting.scan([40], model="2", protocol="Head")
    alerting.scan([40], model="2", station="CT 2")
    assert firing(alerting) == [alerting.charts()[0].id]


def test_rescoring_does_not_find_an_accepted_change_again(alerting):
    reset_baseline(alerting.database, alerting.charts()[0].id, when(26))
    rescore(alerting, "2")
    assert (alerting.charts()[0].baseline_from, alerting.alerts()) == (when(26), [])


def test_rescoring_exams_that_are_no_longer_recent_notifies_nobody(alerting):
    rescore(Fleet(alerting.database, live_days=1), "2")
    assert ([alert.live for alert in alerting.alerts()], firing(alerting)) == ([False], [])


def test_merged_scanners_keep_one_current_version(alerting):
    alerting.scan([40], model="2", station="CT 1 NEW")
    old, new = (scanner.id for scanner in alerting.store.scanners.all())
    alerting.store.scanners.merge(old, into=new)
    assert [chart.models for chart in alerting.charts()] == ["detectability 2"]


def test_a_resumed_chart_keeps_its_own_baseline_when_it_is_given_the_exams_that_it_missed(alerting):
    alerting.scan([32], model="2", dose=0.4)
    reset_baseline(alerting.database, alerting.charts()[0].id, when(32))
    alerting.store.save(exam(32, origin=Origin.BACKFILL), rescore=True)
    [chart] = alerting.charts()
    assert (chart.exams, chart.baseline_from, chart.state) == (33, None, State.ALERT)
