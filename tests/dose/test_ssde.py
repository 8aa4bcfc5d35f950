import pytest
from pytest import approx

from reconiq.dose.ssde import ssde_mgy
from reconiq.errors import Unmeasurable

# Conversion factors by diameter in cm, from Tables 1D and 2D of AAPM Report 204.
TABLES = {
    32: {8: 2.76, 12: 2.38, 16: 2.06, 20: 1.78, 24: 1.53, 28: 1.32, 32: 1.14, 36: 0.99, 40: 0.85, 45: 0.71},
    16: {6: 1.49, 10: 1.27, 14: 1.09, 18: 0.93, 22: 0.80, 26: 0.69, 30: 0.59, 36: 0.47, 45: 0.33, 55: 0.22},
}


@pytest.mark.parametrize("phantom_cm", TABLES)
def test_the_body_factors_round_to_the_published_tables(phantom_cm):
    ours = {size: round(ssde_mgy(1, phantom_cm, 10 * size, "abdomen"), 2) for size in TABLES[phantom_cm]}
    assert ours == TABLES[phantom_cm]


def test_a_head_has_the_lower_factor_of_report_293():
    assert ssde_mgy(50, 16, 180, "head") == approx(41.39, abs=0.01)  # 50 × 1.9852 × exp(−0.0486 × 18)
    assert ssde_mgy(50, 16, 180, "head") < 0.9 * ssde_mgy(50, 16, 180, "abdomen")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((None, 32, 300, "chest"), "no CTDIvol"),
        ((8, None, 300, "chest"), "phantom .* is not stated"),
        ((8, 32, None, "chest"), "size could not be measured"),
        ((8, 32, 180, "head"), "no factor"),
        ((8, 10, 100, "abdomen"), "no factor"),
        ((8, 32, 451, "abdomen"), "outside the range"),
        ((8, 32, 79, "abdomen"), "outside the range"),
    ],
)
def test_an_estimate_that_the_aapm_does_not_cover_is_withheld(arguments, reason):
    with pytest.raises(Unmeasurable, match=reason):
        ssde_mgy(*arguments)
