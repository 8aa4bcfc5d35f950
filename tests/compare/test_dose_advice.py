from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconiq.report import Measure
from reconiq.scoring.dose_advice import Arm, Technique, advise
from reconiq.volume import Acquisition

FBP = Technique("B30f", 2.0, 120, "unenhanced", "FILTER_BACK_PROJ")
UNKNOWN = replace(FBP, algorithm=None)


def about(value, share=0.03):
    return Measure(value, value * (1 - share), value * (1 + share))


def arm(dprime, technique=FBP, diameter_mm=280, **more):
    return Arm(about(dprime), technique, diameter_mm, **more)


def test_twice_the_dprime_is_worth_three_quarters_of_the_dose():
    advice = advise(arm(2), arm(4))
    assert advice.change.value == pytest.approx(-0.75)
    assert "B would match A's d′ with 75% less dose" in advice.sentence()
    assert advise(arm(4), arm(2)).change.value == pytest.approx(3)


def test_equal_scans_show_no_change():
    advice = advise(arm(3), arm(3))
    assert advice.change.low < 0 == advice.change.value < advice.change.high
    assert advice.sentence().startswith("No change")


@given(st.floats(1, 2), st.floats(1, 2), st.sampled_from([FBP, UNKNOWN]))
def test_swapping_the_sides_inverts_the_factor(a, b, technique):
    there, back = (advise(arm(x, technique), arm(y, technique)).change for x, y in [(a, b), (b, a)])
    assert (1 + there.value) * (1 + back.value) == pytest.approx(1)
    assert (1 + there.low) * (1 + back.high) == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"kernel": "B20f"}, "kernel differs"),
        ({"kernel": None}, "kernel is not stated"),
        ({"thickness_mm": 3.0}, "thickness differs"),
        ({"kvp": 100}, "voltage differs"),
        ({"contrast_phase": "venous"}, "phase differs"),
        ({"contrast_phase": None}, "phase is not stated"),
        ({"algorithm": "ITERATIVE"}, "algorithm differs"),
    ],
)
def test_another_technique_gets_no_figure(change, reason):
    advice = advise(arm(2), arm(3, replace(FBP, **change)))
    assert advice.change is None
    assert reason in advice.withheld


def test_spelling_and_rounding_are_not_differences():
    assert advise(arm(2), arm(3, replace(FBP, kernel=" b30F", thickness_mm=2.0001))).change


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        ({"diameter_mm": 300}, {"diameter_mm": 270}, "differ in size"),
        ({}, {"diameter_mm": None}, "size is not known"),
        ({"f50_per_mm": about(0.36)}, {"f50_per_mm": about(0.3)}, "sharpness"),
        ({"noise_frequency_per_mm": 0.3}, {"noise_frequency_per_mm": 0.25}, "texture"),
        ({"dose": 8}, {"dose": 8}, "only processing"),
        ({"dose": 8}, {"dose": 9}, "only processing"),
    ],
)
def test_a_gain_with_another_cause_gets_no_figure(a, b, reason):
    assert reason in advise(arm(2, **a), arm(2.6, **b)).withheld


def test_a_better_model_of_scanner_may_save_dose():
    advice = advise(arm(2, dose=8, scanner="old"), arm(2.4, dose=8, scanner="new"))
    assert advice.change.high < 0


def test_a_small_gap_in_size_never_passes_for_a_saving():
    """Eight millimetres of water pass 17% more photons, which is 8% in d′."""
    exact = [Arm(Measure(d, d, d), FBP, size) for d, size in [(2, 288), (2.16, 280)]]
    assert advise(*exact).change.high > 0


def test_an_unknown_algorithm_widens_the_interval():
    known, unknown = (advise(arm(2, each), arm(2.8, each)).change for each in (FBP, UNKNOWN))
    assert unknown.low < known.low < known.high < unknown.high


def test_stated_doses_fit_the_exponent_of_an_unknown_algorithm():
    advice = advise(arm(2, UNKNOWN, dose=4), arm(2 * 3**0.38, UNKNOWN, dose=12))
    assert advice.exponent.value == pytest.approx(0.38)
    assert advice.change.value == pytest.approx(1 / 3 - 1)


def test_no_figure_is_extrapolated_far():
    assert "more than 8 times" in advise(arm(1), arm(4)).withheld


def test_doses_on_different_phantoms_neither_shape_nor_withhold_a_figure():
    body = arm(2, UNKNOWN, dose=5, ctdi_phantom_cm=32)
    for dose, phantom_cm in [(20, 16), (5, 16), (20, None)]:
        advice = advise(body, arm(2 * 2**0.5, UNKNOWN, dose=dose, ctdi_phantom_cm=phantom_cm))
        assert advice.change.value == pytest.approx(-0.5)


def test_a_rough_dose_may_withhold_a_figure_but_never_shapes_one():
    low = arm(2, UNKNOWN, dose=100, rough_dose=True)
    assert advise(low, arm(2 * 2**0.5, UNKNOWN, dose=300, rough_dose=True)).change.value == pytest.approx(
        -0.5
    )
    assert "only processing" in advise(low, arm(2.8, UNKNOWN, dose=100, rough_dose=True)).withheld


@pytest.mark.parametrize("other", ["ASiR-V 30%", None])
def test_another_strength_is_another_algorithm(other):
    strong = replace(UNKNOWN, strength="ASiR-V 50%")
    assert "algorithm differs" in advise(arm(2, strong), arm(3, replace(strong, strength=other))).withheld
    assert advise(arm(2, strong), arm(3, strong)).change


def test_a_strength_outweighs_a_claim_of_filtered_back_projection():
    blended = replace(FBP, strength="ASiR 40%")
    assert (
        advise(arm(2, blended), arm(3, blended)).exponent == advise(arm(2, UNKNOWN), arm(3, UNKNOWN)).exponent
    )


def test_a_siemens_result_stored_without_a_strength_equals_a_new_one():
    stored = Acquisition(kernel="Br40f\\3")
    assert Technique.of(stored, 2) == Technique.of(replace(stored, strength="iterative level 3"), 2)


def test_a_dprime_through_a_denoiser_that_keeps_the_texture_is_worth_no_dose():
    plain, denoised = arm(2), arm(2.6, contrast_kept=about(0.8))
    assert "contrast kept differs (not measured and 0.80)" in advise(plain, denoised).withheld
    assert "contrast kept differs" in advise(denoised, plain).withheld
    # A low-dose image that was simulated from its reference keeps the whole of the lesion.
    assert advise(plain, arm(1, contrast_kept=about(0.98))).change.value == pytest.approx(3)
