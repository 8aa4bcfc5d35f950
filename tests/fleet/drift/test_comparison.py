import math

import numpy as np
import pytest
from pytest import approx

from reconiq.fleet.drift import comparison
from tests.fleet.drift.exams import SHARPER, THIN_SOFT, when


def compared(fleet, reference):
    [protocol] = fleet.read(comparison.protocols)
    ids = {scanner.name: scanner.id for scanner in fleet.store.scanners.all()}
    [found] = fleet.read(comparison.compare, protocol.id, ids[reference])
    return found, {row.scanner: row for row in found.rows}


def test_scanners_are_compared_at_equal_size_and_dose_is_advised_only_at_equal_technique(fleet):
    for exam, spread_mm in enumerate(np.linspace(-45, 45, 16)):
        fleet.scan([exam], station="Reference", diameter_mm=270 + spread_mm)
        fleet.scan([exam], station="Large patients", diameter_mm=305 + spread_mm)
        fleet.scan([exam], station="Half dose", diameter_mm=280 + spread_mm, dose=0.5, ctdivol_mgy=4.0)
        fleet.scan([exam], SHARPER, station="Other kernel", diameter_mm=280 + spread_mm)
    fleet.scan(range(9), station="Children", diameter_mm=150)
    fleet.scan(range(3), station="New")

    found, rows = compared(fleet, "Reference")

    true_noise_hu = 10 * math.exp(0.009 * (found.diameter_mm - 280))
    for name in ("Reference", "Large patients"):
        assert rows[name].measures["noise_hu"].value == approx(true_noise_hu, rel=0.04)
    assert rows["Reference"].advice is None
    assert rows["Large patients"].advice.change.low < 0 < rows["Large patients"].advice.change.high
    assert rows["Half dose"].advice.change.value == approx(1.0, abs=0.2)
    assert "kernel differs" in rows["Other kernel"].advice.withheld
    assert (rows["Children"].measures, rows["Children"].reason) == ({}, "has too few patients of this size")
    assert rows["New"].reason.startswith("needs 8 exams")
    assert "reference scanner has no d′" in compared(fleet, "New")[1]["Reference"].advice.withheld


def test_doses_on_two_phantoms_are_neither_averaged_nor_compared(fleet):
    fleet.scan(range(16), station="Reference", diameter_mm=280, ctdivol_mgy=8.0, ctdi_phantom_cm=32, dose=0.5)
    fleet.scan(range(8), station="Small phantom", ctdivol_mgy=16.0, ctdi_phantom_cm=32, diameter_mm=280)
    fleet.scan(range(8, 16), station="Small phantom", ctdivol_mgy=32.0, ctdi_phantom_cm=16, diameter_mm=280)
    row = compared(fleet, "Reference")[1]["Small phantom"]
    assert (row.ctdivol_mgy, row.advice.change.value) == (approx(32), approx(-0.5, abs=0.05))


@pytest.mark.parametrize("later_dose", [0.2, 1])
def test_a_scanner_that_worsened_or_was_mended_under_its_alert_is_shown_as_it_is_now(fleet, later_dose):
    fleet.scan(range(30), station="Reference", diameter_mm=280)
    for exams, dose in ((range(25), 1), (range(25, 37), 0.45), (range(37, 47), later_dose)):
        fleet.scan(exams, diameter_mm=280, dose=dose, ctdivol_mgy=None)
    row = compared(fleet, "Reference")[1]["CT 1"]
    assert fleet.alerts() and row.exams == 10
    assert row.advice.change.value + 1 == approx(1 / later_dose, rel=0.1)


def test_a_scanner_that_drifted_is_shown_as_it_is_now(fleet):
    fleet.scan(range(30))
    fleet.scan(range(30, 45), dose=0.25)
    found, rows = compared(fleet, "CT 1")
    assert rows["CT 1"].exams == 15
    assert rows["CT 1"].measures["noise_hu"].value == approx(
        20 * math.exp(0.009 * (found.diameter_mm - 280)), rel=0.05
    )


def test_two_protocols_are_compared_on_each_scanner_with_dose_beside_quality(fleet):
    body = {"diameter_mm": 280, "ctdi_phantom_cm": 32}
    fleet.scan(range(10), **body)
    fleet.scan(range(10, 20), protocol="Chest HD", dose=2, ctdivol_mgy=16.0, **body)
    fleet.scan(range(10), protocol="Chest HD", station="CT 2", dose=4, ctdivol_mgy=32.0, **body)
    fleet.scan(range(20, 30), THIN_SOFT, protocol="Chest thin", **body)
    ids = {each.name: each.id for each in fleet.read(comparison.protocols)}

    [found] = fleet.read(comparison.compare_protocols, ids["Chest"], ids["Chest HD"])
    assert [(row.scanner, row.side.label, row.matches) for row in found.rows] == [
        ("CT 1", "A", None),
        ("CT 1", "B", None),
        ("CT 2", "B", "CT 1"),
    ]
    assert [row.ctdivol_mgy for row in found.rows] == approx([8, 16, 32])
    assert found.rows[0].ssde_mgy == approx(8 * 1.32, rel=0.01)  # AAPM Report 204, table 1D, at 28 cm
    assert [row.advice and row.advice.change.value for row in found.rows] == approx(
        [None, -0.5, -0.75], abs=0.05
    )

    [unlike] = fleet.read(comparison.compare_protocols, ids["Chest thin"], ids["Chest"])
    assert "slice thickness differs" in unlike.rows[1].advice.withheld


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"dose": 2, "ctdivol_mgy": 16.0}, -0.5),
        ({"dose": 2}, "only processing can explain"),
        ({"dose": 2, "ctdivol_mgy": 16.0, "kvp": 140.0}, "tube voltage differs"),
    ],
)
def test_a_protocol_is_compared_with_itself_before_a_day(fleet, change, expected):
    fleet.scan(range(-12, 16), diameter_mm=280)
    fleet.scan(range(16, 28), diameter_mm=280, **change)  # Exam 16 is at midnight.
    [protocol] = fleet.read(comparison.protocols)

    [found] = fleet.read(comparison.compare_dates, protocol.id, when(16).date())

    before, after = found.rows
    assert [(row.side.label, row.exams) for row in found.rows] == [("Before", 28), ("After", 12)]
    assert (before.advice, before.side.alert) == (None, None)
    assert after.measures["dprime"].value / before.measures["dprime"].value == approx(2**0.5, rel=0.04)
    if isinstance(expected, str):
        assert expected in after.advice.withheld
    else:
        assert after.advice.change.value == approx(expected, abs=0.05)


def test_one_wild_exam_does_not_cut_off_the_exams_before_it(fleet):
    for exam in range(32):
        fleet.scan([exam], diameter_mm=280, dose=8 if exam == 28 else 1)
    row = compared(fleet, "CT 1")[1]["CT 1"]
    assert (row.exams, row.measures["dprime"].value) == (32, approx(3, rel=0.03))


def test_protocol_a_under_an_alert_is_not_said_to_lack_a_dprime(fleet):
    fleet.scan(range(22))
    fleet.scan(range(22, 32), dose=0.6)
    fleet.scan(range(10), protocol="Other", station="CT 2")
    [compared] = fleet.read(comparison.compare_protocols, 1, 2)
    assert "has an open alert" in compared.rows[-1].advice.withheld
