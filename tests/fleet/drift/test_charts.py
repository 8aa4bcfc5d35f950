import random
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

from reconiq.fleet.drift import overview
from reconiq.fleet.drift.alerts import acknowledge
from reconiq.fleet.drift.overview import State
from reconiq.fleet.result import ScoredSeries, Stack
from reconiq.report import Anatomy, Measure, Report
from reconiq.volume import Acquisition, Plane
from tests.fleet.drift.exams import LUNG, SHARPER, SOFT, THIN_SOFT, series, when


def layout(fleet):
    return sorted((chart.role, chart.technique, chart.exams) for chart in fleet.charts())


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10**6))
def test_a_replacement_continues_its_chart_in_any_order_of_arrival(new_fleet, seed):
    fleet = new_fleet()
    recipes = [(SOFT if exam < 5 else SHARPER, THIN_SOFT, LUNG) for exam in range(9)]
    everything = [series(exam, recipe) for exam in range(9) for recipe in recipes[exam]]
    for each in random.Random(seed).sample(everything, len(everything)):
        fleet.store.save(each)
    assert layout(fleet) == [
        ("thick soft tissue", "B45f, 5 mm", 9),
        ("thin lung", "B70f, 1 mm", 9),
        ("thin soft tissue", "B30f, 1 mm", 9),
    ]


def test_the_order_of_arrival_does_not_change_a_chart(new_fleet):
    in_order, shuffled = new_fleet(), new_fleet()
    in_order.scan(range(45))
    shuffled.scan(random.Random(1).sample(range(45), 45))
    ours, theirs = (fleet.history(fleet.charts()[0]) for fleet in (in_order, shuffled))
    assert [exam.acquired_at for exam in theirs.exams] == [when(exam) for exam in range(45)]
    assert ours.traces == theirs.traces


def test_an_added_reconstruction_gets_a_chart_of_its_own_even_if_it_arrives_first(fleet):
    fleet.scan(range(4))
    fleet.scan(range(4, 7), SHARPER, SOFT)
    assert layout(fleet) == [("thick soft tissue", "B30f, 5 mm", 7), ("thick soft tissue", "B45f, 5 mm", 3)]


def test_a_replacement_tried_beside_the_old_one_still_continues_its_chart(fleet):
    fleet.scan(range(4))
    fleet.scan([4], SOFT, SHARPER)
    fleet.scan(range(5, 9), SHARPER)
    assert layout(fleet) == [("thick soft tissue", "B45f, 5 mm", 9)]


def test_reconstructions_used_by_turns_do_not_share_a_chart(fleet):
    for exam in range(8):
        fleet.scan([exam], SHARPER if exam % 2 else SOFT)
    assert [chart.exams for chart in fleet.charts()] == [4, 4]


def test_descriptions_typed_afresh_for_each_exam_share_a_chart(fleet):
    for exam in range(8):
        fleet.scan([exam], replace(SOFT, description=f"Chest {exam % 3}"))
    assert [chart.exams for chart in fleet.charts()] == [8]


def test_spectral_images_with_one_description_have_charts_of_their_own(fleet):
    for exam in range(3):
        for energy in ("40 keV", "70 keV"):
            fleet.store.save(replace(series(exam, spectral=energy), series_uid=f"1.{exam}.{energy[0]}"))
    assert [technique for _, technique, _ in layout(fleet)] == ["B30f, 40 keV, 5 mm", "B30f, 70 keV, 5 mm"]


@pytest.mark.parametrize("tracker_first", [True, False])
def test_a_lone_slice_is_charted_only_if_its_exam_has_no_longer_series(fleet, tracker_first):
    tracker = replace(SOFT, thickness_mm=10.0, description="Monitoring")
    for exam in range(3):
        both = [series(exam, tracker, slices=1), series(exam)]
        for each in both if tracker_first else both[::-1]:
            fleet.store.save(each)
    fleet.scan(range(2), LUNG, station="Sampled", slices=1)
    assert [(technique, exams) for _, technique, exams in layout(fleet)] == [
        ("B30f, 5 mm", 3),
        ("B70f, 1 mm", 2),
    ]


def test_an_exam_is_one_point_however_often_it_is_scanned_or_replaced(fleet):
    fleet.store.save(series(0, slices=10, dose=0.1))
    [full] = fleet.store.save(series(0, slices=60))
    fleet.store.save(replace(series(0, slices=20, dose=0.1), series_uid="1.2.3"))
    [chart] = fleet.charts()
    assert (chart.exams, [exam.result_id for exam in fleet.history(chart).exams]) == (1, [full])


def test_a_result_replaced_by_one_that_cannot_be_charted_takes_its_chart_with_it(fleet):
    fleet.store.save(series(0, slices=10))
    fleet.store.save(series(0, slices=60, lossy=True))
    assert fleet.charts() == []


@pytest.mark.parametrize(
    ("options", "charts"),
    [
        ({"lossy": True}, 1),
        ({"reformatted": True}, 1),
        ({"manufacturer": "reconiq"}, 1),
        ({"quality_control": True}, 2),
        ({"anatomy": Anatomy.PHANTOM}, 2),
        ({"anatomy": Anatomy.ABDOMEN}, 2),
        ({"contrast_agent": "iodine"}, 2),
        ({"protocol": "Low dose"}, 2),
    ],
    ids=str,
)
def test_what_never_mixes_into_a_baseline(fleet, options, charts):
    fleet.scan(range(2))
    fleet.scan(range(2, 5), **options)
    found = sorted(fleet.read(overview.charts, superseded=True), key=lambda chart: chart.id)
    assert (found[0].exams, len(found)) == (2, charts)


def test_one_mr_weighting_never_replaces_another(fleet):
    for exam, (name, echo_ms, repetition_ms) in enumerate(
        [("tfl3d", 3, 9), ("tse", 90, 4000), ("fl3d", 4, 11)]
    ):
        made = Acquisition(
            sequence=name, echo_time_ms=echo_ms, repetition_time_ms=repetition_ms, acquired_at=str(when(exam))
        )
        report = Report(modality="MR", slices=9, measures={"perceptual": Measure(0, -1, 1)})
        fleet.store.save(ScoredSeries(f"1.{exam}", [Stack(report, made, Plane.AXIAL, 4.0)], 9))
    assert layout(fleet) == [("T1 axial", "fl3d, 4 mm", 2), ("T2 axial", "tse, 4 mm", 1)]


def test_merging_scanners_joins_their_charts_and_finds_the_step_between_them(fleet):
    fleet.scan(range(30), SOFT, LUNG)
    fleet.scan(range(30, 40), LUNG, SHARPER, station="CT 1 NEW")
    old, new = (scanner.id for scanner in fleet.store.scanners.all())

    fleet.store.scanners.merge(old, into=new)
    fleet.store.scanners.rename(new, "Emergency CT")
    fleet.scan([40], LUNG, SHARPER)

    assert layout(fleet) == [("thick soft tissue", "B45f, 5 mm", 41), ("thin lung", "B70f, 1 mm", 41)]
    [alert] = fleet.alerts()
    assert (alert.scanner, alert.role, alert.since) == ("Emergency CT", "thick soft tissue", when(30))


def test_merging_protocols_keeps_one_alert_and_its_acknowledgement(fleet):
    for first, protocol in enumerate(["Chest", "Thorax"]):
        fleet.scan(range(first, 56, 2), protocol=protocol)
        fleet.scan(range(56 + first, 84, 2), protocol=protocol, dose=0.4)
    for alert in fleet.alerts():
        acknowledge(fleet.database, alert.id, note="known")
    chest, thorax = (protocol.id for protocol in fleet.store.protocols.all())

    fleet.store.protocols.merge(chest, into=thorax)

    [chart], [alert] = fleet.charts(), fleet.alerts()
    assert (chart.exams, chart.protocol, chart.state, alert.note) == (
        84,
        "Thorax",
        State.ACKNOWLEDGED,
        "known",
    )


def test_the_fleet_is_listed_worst_first(fleet):
    fleet.scan(range(3), SOFT, LUNG, station="A")
    fleet.scan(range(24), station="B")
    fleet.scan(range(24), station="C")
    fleet.scan(range(24, 38), station="C", dose=0.4)
    fleet.scan([0], LUNG, station="C")
    assert [(s.name, s.state, s.charts, s.exams, s.open_alerts) for s in fleet.read(overview.scanners)] == [
        ("C", State.ALERT, 2, 38, 1),
        ("B", State.STABLE, 1, 24, 0),
        ("A", State.LEARNING, 2, 3, 0),
    ]


@pytest.mark.long
def test_any_stretch_of_a_long_chart_is_drawn_as_in_the_whole(fleet):
    fleet.scan(range(380))
    [chart] = fleet.charts()
    whole = fleet.history(chart, limit=1000).traces["noise_hu"]
    for end in (380, 340, 90):
        part = fleet.history(chart, limit=25, until=when(end - 1)).traces["noise_hu"]
        for line in ("measured", "smoothed", "upper"):
            assert getattr(part, line)[-1] == approx(
                getattr(whole, line)[end - 1], rel=0.02 * (end == 90) + 1e-9
            )
    assert (chart.baseline_exams, chart.levels["noise_hu"].value) == (200, approx(whole.smoothed[-1]))
