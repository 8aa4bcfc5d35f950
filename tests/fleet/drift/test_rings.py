"""Alerts on rings and on CT numbers, from made-up reports."""

from dataclasses import replace

import numpy as np

from reconiq.report import Artefact, Measure
from tests.fleet.drift.exams import series, when


def save(fleet, exam, *radii_mm, kvp=120.0, **values):
    [stack] = (scored := series(exam, kvp=kvp)).stacks
    measures = {name: Measure(value, value - 2, value + 2) for name, value in values.items()}
    report = replace(
        stack.report,
        artefacts=[Artefact("ring", [0], [*radii_mm])] * bool(radii_mm),
        measures=stack.report.measures | measures,
    )
    fleet.store.save(replace(scored, stacks=[replace(stack, report=report)]))


def test_a_ring_at_one_radius_alerts_with_no_baseline_and_recovers(fleet):
    for exam, radii_mm in enumerate([(), (45.0,), (), (80.0, 44.5)]):
        save(fleet, exam, *radii_mm)
    assert not fleet.alerts()
    save(fleet, 4, 45.5)
    [alert] = fleet.alerts()
    assert alert.moved == ["ring at one radius, 45 mm, in 3 of the last 4 exams"]
    assert alert.since == when(1)
    for exam in range(5, 15):
        save(fleet, exam)
    assert not [each for each in fleet.alerts() if not each.closed_at]


def test_rings_at_different_radii_raise_no_alert_until_one_recurs(fleet):
    for exam in range(25):
        save(fleet, exam, *[10.0 * exam - 180] * (exam > 20))
    assert not fleet.alerts()
    for exam in 25, 26:
        save(fleet, exam, 60.0)
    assert fleet.alerts()[0].moved == ["ring at one radius, 60 mm, in 3 of the last 3 exams"]


def test_a_shift_in_ct_numbers_alerts_and_a_change_of_voltage_does_not(fleet):
    rng = np.random.default_rng(0)
    for exam in range(28):
        kvp, fat_hu = (120.0, -104) if exam < 21 else (80.0, -130)
        save(fleet, exam, kvp=kvp, fat_hu=rng.normal(fat_hu, 4), air_hu=rng.normal(-999, 2))
    assert not fleet.alerts()
    for exam in range(28, 36):
        save(fleet, exam, fat_hu=rng.normal(-89, 4), air_hu=rng.normal(-984, 2))
    [air, fat] = fleet.alerts()[0].moved
    assert air.startswith("the CT number of air rose 1") and fat.startswith("the CT number of fat rose 1")
