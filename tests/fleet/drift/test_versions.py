"""Methods and models change under a sound scanner. No alert may follow, and no other trace may be lost."""

from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

from reconiq.fleet.drift import comparison
from reconiq.fleet.drift.alerts import acknowledge
from reconiq.fleet.drift.headers import header_changes
from reconiq.fleet.drift.overview import State
from reconiq.fleet.drift.resets import reset_baseline
from reconiq.fleet.result import Origin
from reconiq.report import Anatomy, Measure
from tests.fleet.drift.exams import SOFT, Fleet, series, when


def rescore(fleet, exams, **options):
    for exam in exams:
        fleet.store.save(series(exam, origin=Origin.BACKFILL, **options), rescore=True)


def with_report(scored, **changes):
    [stack] = scored.stacks
    return replace(scored, stacks=[replace(stack, report=replace(stack.report, **changes))])


def test_a_new_perceptual_bundle_leaves_the_other_traces_as_they_were(database, new_fleet):
    promoted, untouched = Fleet(database), new_fleet()
    untouched.scan(range(30))
    promoted.scan(range(26))
    promoted.scan(range(26, 30), model="2")

    [chart], [expected] = promoted.charts(), untouched.charts()
    assert (chart.state, chart.exams, chart.learning) == (State.PARTIAL, 30, ["perceptual"])
    assert chart.levels == {name: level for name, level in expected.levels.items() if name != "perceptual"}
    traces = promoted.history(chart).traces
    assert traces["noise_hu"] == untouched.history(expected).traces["noise_hu"]
    assert [value is not None for value in traces["perceptual"].measured] == [False] * 26 + [True] * 4


def test_a_fault_that_begins_with_a_promotion_is_caught(fleet):
    fleet.scan(range(26))
    fleet.scan(range(26, 31), model="2", dose=0.4)
    [alert] = fleet.alerts()
    assert alert.live and not alert.inherited and when(25) <= alert.since <= when(27)


@pytest.mark.parametrize("declared", [True, False])
def test_a_changed_estimator_is_drift_only_if_its_version_stays_the_same(fleet, declared):
    fleet.scan(range(26))
    for exam in range(26, 50):
        scored = series(exam, method=2)
        fleet.store.save(scored if declared else with_report(scored, methods={}))
    [chart] = fleet.charts()
    assert chart.state is (State.STABLE if declared else State.ALERT)
    assert chart.levels["noise_hu"].change == approx(0 if declared else 0.3, abs=0.05)


@pytest.mark.parametrize("declared", [True, False])
def test_a_changed_estimator_of_patient_size_is_no_drift_in_what_is_adjusted_for_it(fleet, declared):
    fleet.scan(range(40))
    for exam in range(40, 64):
        report = (scored := series(exam)).stacks[0].report
        smaller = Measure(*(0.88 * each for each in vars(report.measures["diameter_mm"]).values()))
        methods = {"diameter_mm": 2} if declared else {}
        fleet.store.save(
            with_report(scored, measures=report.measures | {"diameter_mm": smaller}, methods=methods)
        )
    assert bool(fleet.alerts()) is not declared


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.integers(1, 25), st.integers(1, 3), st.sampled_from(["1.0.0", "2"])), max_size=4)
)
@pytest.mark.long
def test_no_run_of_upgrades_and_rollbacks_raises_an_alert(new_fleet, runs):
    fleet, scanned = new_fleet(), 22
    fleet.scan(range(scanned))
    for length, method, model in runs:
        fleet.scan(range(scanned, scanned := scanned + length), method=method, model=model)
    [chart] = fleet.charts()
    assert (chart.exams, fleet.alerts(active=False)) == (scanned, [])
    assert "f50_per_mm" in chart.levels


def test_a_new_trace_learns_and_then_catches_a_fault(fleet):
    fleet.scan(range(5))
    fleet.scan(range(5, 30), method=2)
    fleet.scan(range(30, 36), method=2, dose=0.4)
    assert [alert.since for alert in fleet.alerts()] == [when(30)]


def test_rescoring_gives_a_new_trace_its_baseline_and_a_rollback_resumes_the_old_one(fleet, new_fleet):
    untouched = new_fleet()
    untouched.scan(range(27))
    fleet.scan(range(26))

    rescore(fleet, range(26), method=2, model="2")
    [chart] = fleet.charts()
    assert (chart.state, chart.exams, chart.learning) == (State.STABLE, 26, [])
    assert chart.versions["noise_hu"] == "method 2"
    assert chart.levels["noise_hu"].baseline == approx(1.3 * SOFT.noise_hu, rel=0.15)

    fleet.scan([26])
    assert fleet.charts() == untouched.charts()


def test_rescoring_does_not_find_an_accepted_change_again(fleet):
    fleet.scan(range(26))
    fleet.scan(range(26, 32), dose=0.4)
    reset_baseline(fleet.database, fleet.charts()[0].id, "intended", when(26))
    rescore(fleet, range(26), method=2)
    rescore(fleet, range(26, 32), method=2, dose=0.4)
    assert (fleet.charts()[0].baseline_from, fleet.alerts()) == (when(26), [])


def test_a_reset_and_the_alerts_follow_exams_that_rescoring_moves_to_another_chart(fleet):
    fleet.scan(range(26))
    fleet.scan(range(26, 32), dose=0.4)
    acknowledge(fleet.database, fleet.alerts()[0].id, "QA", "intended")
    reset_baseline(fleet.database, fleet.charts()[0].id, "intended", when(26))
    rescore(fleet, range(26), anatomy=Anatomy.ABDOMEN)
    rescore(fleet, range(26, 32), anatomy=Anatomy.ABDOMEN, dose=0.4)
    [chart], [alert] = (
        fleet.charts(),
        [each for each in fleet.alerts(active=False) if each.outcome == "intended"],
    )
    assert fleet.alerts() == []
    assert (chart.anatomy, chart.baseline_from) == ("abdomen", when(26))
    assert (alert.chart_id, alert.status, alert.note) == (chart.id, "resolved", "intended")


def test_merged_scanners_bring_each_versions_values_to_one_chart(fleet):
    fleet.scan(range(22))
    fleet.scan([22], station="CT 1 NEW", method=2)
    old, new = (scanner.id for scanner in fleet.store.scanners.all())
    fleet.store.scanners.merge(old, into=new)
    [chart] = fleet.charts()
    assert (chart.exams, chart.learning, [*chart.levels]) == (
        23,
        ["dprime", "noise_hu"],
        ["f50_per_mm", "perceptual", "dose"],
    )


def test_a_header_that_an_upgrade_begins_to_read_is_no_change():
    times = [when(exam) for exam in range(20)]
    read = [{"strength": "ASiR-V 50%"}] * 10
    assert header_changes(times, [{}] * 10 + read) == []
    [change] = header_changes(times, [{"strength": None}] * 10 + read)
    assert change.text.startswith("algorithm strength (not stated) became ASiR-V 50%")


def test_scanners_are_compared_only_in_the_measures_that_one_version_took(fleet):
    fleet.scan(range(12), station="Old", diameter_mm=280)
    fleet.scan(range(1, 13), station="New", diameter_mm=280, method=2)
    [found] = fleet.read(comparison.compare, 1)
    rows = {row.scanner: row for row in found.rows}
    assert ([*rows["Old"].measures], rows["Old"].other_versions) == (
        ["f50_per_mm", "perceptual"],
        ["dprime", "noise_hu"],
    )
    assert (len(rows["New"].measures), rows["Old"].advice) == (4, None)
