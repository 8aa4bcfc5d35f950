import pytest
from pytest import approx

from reconiq.errors import InvalidInput, NotFound
from reconiq.fleet.drift import overview
from reconiq.fleet.drift.alerts import acknowledge
from reconiq.fleet.drift.overview import State
from reconiq.fleet.drift.resets import reset_baseline
from reconiq.fleet.result import Origin
from tests.fleet.drift.exams import SHARPER, series, when


def test_a_fall_in_dose_is_dated_sized_and_not_blamed_on_the_headers(fleet):
    fleet.scan(range(20))
    assert fleet.charts()[0].state is State.LEARNING
    fleet.scan(range(20, 50))
    assert (fleet.charts()[0].state, fleet.alerts()) == (State.STABLE, [])

    fleet.scan(range(50, 70), dose=0.7)

    [alert], [chart] = fleet.alerts(active=False), fleet.charts()
    assert (alert.live, alert.since, chart.state) == (True, when(50), State.ALERT)
    dprime, noise = alert.moved
    assert int(dprime.removeprefix("d′ fell ")[:-1]) == approx(100 * (1 - 0.7**0.5), abs=2.5)
    assert int(noise.removeprefix("noise rose ")[:-1]) == approx(100 * (0.7**-0.5 - 1), abs=2.5)
    assert alert.message.endswith("since 3 March 2026. The headers show no change.")


def test_a_gross_shift_is_flagged_at_its_fourth_exam_and_shown_at_its_full_size(fleet):
    fleet.scan(range(30))
    fleet.scan(range(30, 33), dose=0.25)
    assert fleet.alerts() == []
    fleet.scan([33], dose=0.25)
    assert [(alert.since, alert.live) for alert in fleet.alerts()] == [(when(30), True)]
    fleet.scan(range(34, 50), dose=0.25)
    assert fleet.charts()[0].levels["noise_hu"].change == approx(1.0, abs=0.06)


def test_an_alert_names_the_header_that_changed(fleet):
    fleet.scan(range(20), software="VA10")
    fleet.scan(range(20, 45), software="VA20")
    fleet.scan(range(45, 58), SHARPER, software="VA20", ctdivol_mgy=6.0)

    [alert] = fleet.alerts()
    assert alert.since == when(45)
    assert alert.changes == [
        "kernel B30f became B45f on 3 March 2026",
        "CTDIvol fell 25% at equal patient size",
    ]
    assert any(phrase.startswith("resolution rose") for phrase in alert.moved)
    assert [(change.position, change.text) for change in fleet.history(fleet.charts()[0]).changes] == [
        (20, "software VA10 became VA20 on 2 March 2026"),
        (45, "kernel B30f became B45f on 3 March 2026"),
        (45, "CTDIvol fell 25% at equal patient size on 3 March 2026"),
    ]


def test_a_few_wild_exams_raise_nothing_and_do_not_blind_the_chart(fleet):
    for exam in range(50):
        fleet.scan([exam], dose=0.05 if exam in (7, 33, 34, 41) else 1)
    assert fleet.alerts(active=False) == []
    fleet.scan(range(50, 65), dose=0.7)
    assert len(fleet.alerts()) == 1


def test_an_alert_ends_on_recovery_and_its_exams_never_enter_the_baseline(fleet):
    fleet.scan(range(30))
    fleet.scan(range(30, 75), dose=0.6)
    assert fleet.charts()[0].state is State.ALERT
    fleet.scan(range(75, 105))

    [alert], [chart] = fleet.alerts(active=False), fleet.charts()
    assert alert.status == "resolved" and alert.until > when(75)
    diameter_mm = fleet.history(chart).diameter_mm
    assert chart.levels["noise_hu"].baseline == approx(10 * 2.718 ** (0.009 * (diameter_mm - 280)), rel=0.03)


def test_acknowledging_quiets_an_alert_and_a_reset_accepts_the_new_state(fleet):
    fleet.scan(range(30))
    fleet.scan(range(30, 45), dose=0.6)
    [alert] = fleet.alerts()

    acknowledge(fleet.database, alert.id, "physics", "tube replaced")
    fleet.scan(range(45, 48), dose=0.6)
    [scanner], [alert] = fleet.read(overview.scanners), fleet.alerts()
    assert (scanner.state, scanner.open_alerts, alert.note) == (State.ACKNOWLEDGED, 1, "tube replaced")

    reset_baseline(fleet.database, alert.chart_id, "intended")
    [chart] = fleet.charts()
    assert (chart.state, chart.baseline_exams, fleet.alerts()) == (State.LEARNING, 18, [])
    fleet.scan(range(48, 60), dose=0.6)
    assert fleet.charts()[0].state is State.STABLE
    trace = fleet.history(chart).traces["dprime"]
    assert [centre is None for centre in trace.centre] == [True] * 30 + [False] * 30


def test_an_acknowledgement_does_not_cover_a_second_fault(fleet):
    fleet.scan(range(30))
    fleet.scan(range(30, 45), dose=0.7)
    acknowledge(fleet.database, fleet.alerts()[0].id)
    fleet.scan(range(45, 90), dose=0.7)
    assert [alert.status for alert in fleet.alerts(active=False)] == ["acknowledged"]

    fleet.scan(range(90, 105), SHARPER, dose=0.7)

    second, first = fleet.alerts(active=False)
    assert (second.status, second.live, first.status) == ("firing", True, "resolved")
    assert "kernel B30f became B45f" in second.message and "resolution rose" in second.message


def test_a_reset_without_an_alert_starts_from_the_next_exam(fleet):
    fleet.scan(range(22))
    reset_baseline(fleet.database, fleet.charts()[0].id, "intended")
    [chart] = fleet.charts()
    assert (chart.state, chart.exams, chart.baseline_exams) == (State.LEARNING, 22, 0)
    assert len(fleet.history(chart).exams) == 22


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {"origin": Origin.BACKFILL}),
        ({"live_days": 7}, {}),
        ({"institutions": ["Here"]}, {"institution": "Elsewhere"}),
    ],
    ids=["backfill", "old prior", "outside prior"],
)
def test_backfills_and_priors_show_a_shift_but_raise_no_live_alert(new_fleet, settings, options):
    fleet = new_fleet(**settings)
    fleet.scan(range(25), **options)
    fleet.scan(range(25, 40), dose=0.5, **options)
    [alert], [scanner] = fleet.alerts(), fleet.read(overview.scanners)
    assert (alert.live, scanner.state, scanner.open_alerts) == (False, State.WATCH, 1)


def test_a_backfilled_baseline_serves_live_exams(fleet):
    fleet.scan(range(30), origin=Origin.BACKFILL)
    fleet.scan(range(30, 42), dose=0.5)
    assert [alert.live for alert in fleet.alerts()] == [True]


def test_a_backfill_of_a_better_era_shows_that_the_live_exams_are_worse(fleet):
    fleet.scan(range(8))
    fleet.scan(range(-22, 0), dose=3, origin=Origin.BACKFILL)
    assert [(alert.since, alert.live) for alert in fleet.alerts(active=False)] == [(when(0), True)]


def test_a_wrong_clock_does_not_pin_an_exam_to_the_end_of_the_chart(fleet):
    fleet.store.save(series(0, acquired_at="2999-01-01T00:00:00"))
    assert fleet.charts()[0].last_at.year < 2999


def test_unknown_ids_and_overlong_notes_are_refused(fleet):
    for unknown in (1, 2**70):
        with pytest.raises(NotFound):
            acknowledge(fleet.database, unknown)
        with pytest.raises(NotFound):
            reset_baseline(fleet.database, unknown, "intended")
    fleet.scan(range(22))
    fleet.scan(range(22, 26), dose=0.3)
    with pytest.raises(InvalidInput, match="2000"):
        acknowledge(fleet.database, 1, note="x" * 2001)


def test_a_measure_that_is_often_withheld_alerts_only_when_that_becomes_the_rule(fleet):
    for exam in range(50):
        fleet.scan([exam], without=["dprime"] * (exam % 7 == 3))
    assert (fleet.charts()[0].state, fleet.alerts(active=False)) == (State.STABLE, [])
    fleet.scan(range(50, 62), without=["dprime"])
    assert [(alert.since, alert.moved) for alert in fleet.alerts()] == [(when(50), ["d′ has been withheld"])]
    fleet.scan(range(62, 90))
    assert [alert.outcome for alert in fleet.alerts(active=False)] == ["recovered"]


def test_an_acknowledged_alert_does_not_cover_a_measure_that_is_then_withheld(fleet):
    fleet.scan(range(22))
    fleet.scan(range(22, 54), dose=0.5)
    acknowledge(fleet.database, fleet.alerts()[0].id)
    fleet.scan(range(54, 64), dose=0.5, without=["f50_per_mm"])
    second, first = fleet.alerts(active=False)
    assert (first.outcome, second.status) == ("worsened", "firing")
    assert "resolution has been withheld" in second.moved
