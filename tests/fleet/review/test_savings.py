"""The made-up d′ goes as the square root of the dose, so each saving has a closed form."""

from dataclasses import replace
from datetime import date

import pytest
from pytest import approx

from tests.fleet.drift.exams import SOFT, series
from tests.fleet.review.site import BODY, MARCH_2, TODAY, YESTERDAY, outlooks, reviewed, set_limits

SMOOTH = replace(SOFT, noise_hu=6.0, f50_per_mm=0.25)


def test_savings_are_ranked_by_the_dose_saved_and_not_by_the_size_of_the_cut(fleet):
    for protocol, dose, ctdivol_mgy in (("Rare", 4, 4.0), ("Chest", 1, 8.0), ("Heavy", 2, 30.0)):
        for station, factor in (("Usual", 1 / dose), ("High", 1)):
            fleet.scan(
                TODAY,
                protocol=protocol,
                station=f"{station} {protocol}",
                dose=dose * factor,
                ctdivol_mgy=ctdivol_mgy * factor,
                **BODY,
            )
    first, second = reviewed(fleet).actions
    assert (first.line.scanner, second.line.scanner) == ("High Heavy", "High Rare")
    assert (first.saving.cut.value, second.saving.cut.value) == approx((0.5, 0.75), abs=0.04)
    assert first.saving.mgy == approx(0.5 * 12 * 30 * 1.32, rel=0.08)  # 1.32 is the SSDE factor at 28 cm
    assert first.text.endswith("keeps the d′ of Usual Heavy.")


def test_a_saving_leaves_the_exams_of_every_size_band_above_their_floor(fleet):
    fleet.scan(range(16, 40, 2), dose=4, **BODY)
    fleet.scan(range(17, 40, 2), dose=4, **BODY | {"diameter_mm": 300})
    set_limits(fleet, to_mm=290, dprime=3.0)
    set_limits(fleet, from_mm=290, dprime=3.5)
    saving = outlooks(fleet)["CT 1"].saving

    # The larger patients have a d′ of 5.0, with a scatter of 3%, and so the least to spare.
    assert saving.cut.value == approx(1 - (3.5 / (5.01 * 0.95)) ** 2, abs=0.04)
    assert saving.cut.low < saving.cut.value < saving.cut.high


def test_a_smoother_scanner_casts_no_doubt_on_a_sharper_one(fleet):
    fleet.scan(TODAY, dose=4, ctdivol_mgy=32.0, **BODY)
    fleet.scan(TODAY, SMOOTH, station="Smoothed", **BODY)
    set_limits(fleet, dprime=3.0)
    assert outlooks(fleet)["CT 1"].saving.cut.value == approx(1 - (3 / (6 * 0.95)) ** 2, abs=0.04)


def test_a_cut_towards_a_distant_floor_stops_where_the_rules_do(fleet):
    fleet.scan(TODAY, dose=20, **BODY)
    set_limits(fleet, dprime=3.0)
    assert 0.86 < outlooks(fleet)["CT 1"].saving.cut.value < 1 - 1 / 8


def test_a_like_scanner_below_the_floor_is_no_target(fleet):
    fleet.scan(TODAY, **BODY)
    fleet.scan(TODAY, station="Starved", dose=0.5, ctdivol_mgy=4.0, **BODY)
    assert outlooks(fleet)["CT 1"].saving
    set_limits(fleet, dprime=2.8)
    [action] = reviewed(fleet).actions
    assert (action.line.scanner, action.saving) == ("Starved", None)
    assert "12 of 12 exams are below the quality floor" in action.text


@pytest.mark.parametrize(
    ("recipe", "options", "reason"),
    [
        (SMOOTH, {}, "smoothing saves no dose"),
        (replace(SOFT, noise_hu=6.0), {}, "only processing can explain"),
        (replace(SOFT, noise_hu=6.0, thickness_mm=10.0), {}, "slice thickness differs"),
        (replace(SMOOTH, kernel="SOFT"), {"maker": "Other"}, "smoothing saves no dose"),
    ],
)
def test_smoothing_is_no_saving_against_a_scanner_or_a_floor(fleet, recipe, options, reason):
    fleet.scan(TODAY, **BODY)
    for exam in TODAY:
        made = series(exam, recipe, station="Smoothed", **BODY)
        [stack] = made.stacks
        stack = replace(stack, acquisition=replace(stack.acquisition, model=options.get("maker")))
        fleet.store.save(replace(made, stacks=[stack]))
    assert reviewed(fleet).actions == []
    set_limits(fleet, dprime=2.8)
    assert reviewed(fleet).actions == []
    assert reason in outlooks(fleet)["Smoothed"].reason


@pytest.mark.parametrize(
    ("change", "cut", "text"),
    [
        ({"dose": 2, "ctdivol_mgy": 16.0}, 0.5, "keeps the d′ it had up to 1 March 2026"),
        ({"ctdivol_mgy": 24.0}, None, "CTDIvol is 3.0 times as high and d′ is"),
    ],
)
def test_a_scanner_alone_is_set_against_its_own_past(fleet, change, cut, text):
    fleet.scan(YESTERDAY, **BODY)
    fleet.scan(TODAY, **BODY, **change)
    fleet.scan(range(40, 43), dose=0.1, **BODY)  # What came after the period has no bearing on it.
    [action] = reviewed(fleet).actions
    assert text in action.text
    assert (action.saving and action.saving.cut.value) == approx(cut, abs=0.04)


def test_a_scanner_that_began_to_smooth_has_nothing_to_spare_over_the_floor(fleet):
    fleet.scan(YESTERDAY, **BODY)
    fleet.scan(TODAY, replace(SOFT, noise_hu=6.0), **BODY)
    set_limits(fleet, dprime=2.8, ctdivol_mgy=6.0)
    [action] = reviewed(fleet).actions
    assert action.saving is None
    assert "12 of 12 exams are above a reference level" in action.text and "only processing" in action.text


def test_a_cut_is_only_for_the_sizes_that_have_a_floor(fleet):
    fleet.scan(range(16, 40, 2), dose=4, **BODY)
    fleet.scan(range(17, 40, 2), dose=4, **BODY | {"diameter_mm": 300})
    set_limits(fleet, to_mm=290, dprime=3.0)
    [action] = reviewed(fleet).actions
    assert "for patients of under 290 mm only" in action.text and action.saving.exams == 12
    set_limits(fleet, from_mm=290, dprime=3.0)
    assert "only" not in reviewed(fleet).actions[0].text


def test_a_cut_does_not_take_a_few_large_patients_below_their_floor(fleet):
    for exam in range(16, 88):
        fleet.scan(
            [exam], dose=4, **BODY | {"diameter_mm": 320 if exam in (18, 30, 60) else 260 + exam % 5 * 8}
        )
    set_limits(fleet, to_mm=300, dprime=2.0)
    set_limits(fleet, from_mm=300, dprime=3.0)
    [action] = reviewed(fleet, replace(MARCH_2, until=date(2026, 3, 4))).actions
    assert action.saving.cut.value == approx(1 - (3 / 4.19) ** 2, abs=0.05)  # Their d′ is 4.19.


def test_one_mishap_does_not_swell_the_dose_saved(fleet):
    fleet.scan(range(-8, 27), dose=4, **BODY)
    fleet.scan([27], dose=4, ctdivol_mgy=80.0, **BODY)
    set_limits(fleet, dprime=3.0)
    saving = outlooks(fleet)["CT 1"].saving
    assert saving.mgy == approx(saving.cut.value * 12 * 8 * 1.32, rel=0.02)


def test_a_rise_too_recent_for_the_rules_is_listed_by_its_alert(fleet):
    fleet.scan(range(22), **BODY)
    fleet.scan(range(22, 28), ctdivol_mgy=12.8, **BODY)
    fleet.scan(range(22), protocol="Busier", station="CT 2", **BODY)
    fleet.scan(range(22, 29), protocol="Busier", station="CT 2", dose=0.6, **BODY)
    first, second = reviewed(fleet).actions
    assert "dose rose 60% and d′ did not" in first.text and "d′ fell" in second.text
    assert reviewed(fleet, MARCH_2.before).actions == []


def test_a_reference_level_for_ctdivol_is_drawn_beside_ssde(fleet):
    fleet.scan(TODAY, **BODY)
    set_limits(fleet, ctdivol_mgy=10.0)
    [section] = reviewed(fleet).sections
    drawn = {plot.title.split()[0]: "reference level" in plot.note for plot in section.plots}
    assert drawn == {"SSDE": False, "d′": False, "CTDIvol": True}
