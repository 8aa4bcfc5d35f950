"""Dose on the charts, and the flags on single exams."""

from dataclasses import replace
from functools import partial

import pytest

from reconiq.dose.events import DoseReport, Event, EventKind
from reconiq.fleet import outbox
from reconiq.fleet.drift.usual import usual_for
from reconiq.fleet.limits import flags
from reconiq.fleet.limits.entering import enter
from reconiq.fleet.limits.levels import ALL_SIZES, Band, Limit
from reconiq.fleet.result import Origin
from tests.fleet.drift.exams import LUNG, SOFT, series


def reasons(fleet, **options):
    return [flag.reasons for flag in fleet.read(flags.latest, **options)]


def report(fleet, exam, ctdivol_mgy, dlp_mgy_cm=300.0):
    one = series(exam)
    event = Event(
        f"2.25.{exam}", EventKind.SPIRAL, ctdivol_mgy=ctdivol_mgy, phantom_cm=32, dlp_mgy_cm=dlp_mgy_cm
    )
    made = one.stacks[0].acquisition
    sent = DoseReport(one.study_uid, f"2.25.1{exam}", f"2.25.2{exam}", events=[event], acquisition=made)
    fleet.store.save_dose(sent, Origin.RECEIVED)


def limit(fleet, *bands):
    enter(fleet.database, {"chest": [Limit(None, "chest", band, values) for band, values in bands]})


def test_more_dose_at_unchanged_quality_flags_the_first_exams_and_then_raises_one_alert(fleet):
    fleet.scan(range(22))
    fleet.scan(range(22, 30), ctdivol_mgy=24.0)
    [alert] = fleet.alerts()
    assert alert.moved == ["dose rose 200% and d′ did not"]
    assert "more dose for no better images" in alert.message
    assert len(reasons(fleet)) == 3
    fleet.scan([30], ctdivol_mgy=72.0)
    assert "9.0 times the usual" in reasons(fleet)[0][0]


def test_quality_that_follows_the_dose_is_not_said_to_have_stayed(fleet):
    fleet.scan(range(22))
    fleet.scan(range(22, 28), ctdivol_mgy=12.8, dose=1.6)
    [alert] = fleet.alerts()
    assert "dose rose 60%" in alert.moved and alert.moved[0].startswith("d′ rose")
    assert "did not" not in alert.message
    assert reasons(fleet) == []


def test_a_recalibration_and_another_phantom_raise_nothing(fleet):
    fleet.scan(range(22))
    fleet.scan(range(22, 32), ctdivol_mgy=8.7)
    fleet.scan(range(32, 38), ctdivol_mgy=17.0, ctdi_phantom_cm=16)
    assert (fleet.alerts(active=False), reasons(fleet)) == ([], [])


def test_one_exam_is_flagged_once_for_all_its_series_even_before_the_baseline_is_learned(fleet):
    fleet.scan(range(9), SOFT, LUNG)
    fleet.scan([9], SOFT, LUNG, ctdivol_mgy=64.0, diameter_mm=280)
    assert reasons(fleet) == [
        ["dose is 8.0 times the usual for this scanner and patient size (CTDIvol 64 against 8 mGy)"]
    ]
    assert fleet.read(outbox.outstanding)[outbox.Kind.FLAG] == 1


def test_the_usual_allows_for_size_and_a_backfilled_exam_has_reasons_but_no_flag(fleet):
    for exam in range(24):
        size_mm = 220 + 5 * (exam * 7 % 24)
        fleet.scan([exam], diameter_mm=size_mm, ctdivol_mgy=8 * 2 ** ((size_mm - 280) / 40))
    [large] = fleet.store.save(series(24, diameter_mm=320, ctdivol_mgy=16.0))
    small = series(25, diameter_mm=240, ctdivol_mgy=16.0, origin=Origin.BACKFILL)
    [overdosed] = fleet.store.save(small)
    fair, far = (fleet.read(usual_for, each)["dose"] for each in (large, overdosed))
    assert (fair.expected, fair.unusual) == (pytest.approx(16, rel=0.03), False)
    assert (far.expected, far.far) == (pytest.approx(4, rel=0.03), True)
    # The made-up noise is 10 HU at 280 mm, and grows by 0.9% a millimetre.
    assert fleet.read(usual_for, large)["noise_hu"].expected == pytest.approx(14.3, rel=0.05)
    assert len(fleet.read(flags.reasons_of, small.study_uid)) == 1
    assert reasons(fleet) == []


def test_a_dose_that_only_the_reports_state_is_charted_whichever_comes_first(fleet):
    for exam in range(28):
        steps = [
            partial(fleet.scan, [exam], ctdivol_mgy=None),
            partial(report, fleet, exam, 8.0 if exam < 23 else 12.8),
        ]
        for step in steps[:: 1 if exam % 2 else -1]:
            step()
    [alert] = fleet.alerts()
    assert alert.moved == ["dose rose 60% and d′ did not"]
    fleet.scan([28], ctdivol_mgy=None)
    assert fleet.alerts() == [alert]
    assert fleet.history(fleet.charts()[0]).traces["dose"].measured[-3:] == [12.8, 12.8, None]


def test_a_limit_flags_the_first_exam_by_its_own_band_and_a_new_limit_withdraws_that(fleet):
    limit(fleet, (Band(None, 300), {"ctdivol_mgy": 5}), (Band(300, None), {"ctdivol_mgy": 12}))
    fleet.scan([0], diameter_mm=300, ctdivol_mgy=11.0)
    fleet.scan([1], diameter_mm=299, ctdivol_mgy=9.0)
    fleet.store.protocols.rename(fleet.store.protocols.all()[0].id, "Thorax")
    fleet.scan([2], diameter_mm=299, ctdivol_mgy=11.0)
    assert reasons(fleet) == [["CTDIvol of 11 mGy is 2.2 times the reference level of 5 mGy (under 300 mm)"]]
    enter(fleet.database, {"Thorax": []})
    [withdrawn] = fleet.read(flags.latest, firing=False)
    assert (reasons(fleet), withdrawn.status) == ([], "resolved")


def test_a_floor_waits_for_the_exams_best_series(fleet):
    limit(fleet, (ALL_SIZES, {"dprime": 2.5}))
    fleet.scan([0], SOFT, LUNG, diameter_mm=280)
    fleet.scan([1], LUNG, SOFT, diameter_mm=280)
    fleet.scan([2], LUNG, diameter_mm=280, dose=0.2)
    assert fleet.read(outbox.outstanding)[outbox.Kind.FLAG] == 0
    fleet.scan([2], SOFT, diameter_mm=280, dose=0.2)
    assert "of the floor of 2.5" in reasons(fleet)[0][0]


def test_a_report_alone_is_flagged_and_a_seen_flag_fires_again_only_for_a_new_reason(fleet):
    limit(fleet, (ALL_SIZES, {"dlp_mgy_cm": 400, "dprime": 1.5}))
    report(fleet, 0, 8.0, dlp_mgy_cm=2400.0)
    [flag] = fleet.read(flags.latest)
    assert "2,400 mGy·cm is 6.0 times" in flag.message
    flags.acknowledge(fleet.database, [flag.id], "Physics")
    fleet.scan([0])
    assert reasons(fleet) == []
    fleet.store.save(replace(series(0, dose=0.02), digest="other"), rescore=True)
    assert [len(each) for each in reasons(fleet)] == [2]
