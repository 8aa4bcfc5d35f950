"""The rules of lending, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconiq.fleet.lending import resolution, twins
from reconiq.fleet.lending.diameter import lent_diameter
from reconiq.fleet.lending.standing import Member, OwnCurve, Place, Standing, Whose
from reconiq.report import Curve, Measure
from tests.pacs.sending import SCANNER

FREQUENCY = np.linspace(0, 2, 401)


def stack(pixel_mm=0.7, positions_mm=range(0, 100, 5), noise_hu=20.0, **headers):
    place = Place(512, 512, (pixel_mm, pixel_mm), 5.0, [*positions_mm], "frame")
    return Standing(place, replace(SCANNER, **headers), measured=True, noise_hu=noise_hu)


def member(standing, uid="1"):
    return Member(0, Whose(uid, "", 1), 0, 1, standing)


def scanned(kernel_f50, pixel_mm, averages=False):
    """A Gaussian kernel's MTF on a scanner that samples each pixel's centre, or that `averages` over the pixel."""
    mtf = 0.5 ** ((FREQUENCY / kernel_f50) ** 2) * np.sinc(FREQUENCY * pixel_mm * averages)
    f50 = FREQUENCY[np.argmax(mtf < 0.5)]
    own = OwnCurve(Measure(f50, f50 * 0.99, f50 * 1.01), Curve(FREQUENCY.tolist(), mtf.tolist()))
    return replace(stack(pixel_mm), resolution=own)


@given(st.floats(0.2, 0.38), st.floats(0.25, 1), st.floats(0.25, 1), st.booleans())
def test_the_interval_holds_the_truth_at_any_pixel_size_on_either_kind_of_scanner(
    f50, ours, theirs, averages
):
    lender = scanned(f50, theirs, averages)
    assert resolution.can_lend(lender, ours)
    lent = resolution.pooled([lender], ours, 0.001, "").f50_per_mm
    assert lent.low * 0.99 <= scanned(f50, ours, averages).resolution.measure.value <= lent.high * 1.01


def test_a_kernel_that_the_pixels_limit_is_lent_only_to_like_pixels():
    sharp = scanned(0.65, 0.75)
    assert resolution.can_lend(sharp, 0.72) and not resolution.can_lend(sharp, 0.35)


def test_one_odd_lender_widens_the_interval_and_many_withhold_the_loan():
    def lent(*f50s):
        return resolution.pooled([scanned(each, 0.7) for each in f50s], 0.7, resolution.HISTORY_SD, "")

    even, odd = lent(0.3, 0.3, 0.3, 0.3, 0.3).f50_per_mm, lent(0.3, 0.3, 0.22, 0.3, 0.3).f50_per_mm
    assert odd.value == even.value and odd.high > even.high
    assert lent(0.2, 0.3, 0.45) is None


@given(st.integers(0, 15), st.integers(1, 5))
def test_the_diameter_is_that_of_the_borrowers_own_stretch_of_a_cone(first, slices):
    cone = OwnCurve(Measure(247.5, 247, 248), Curve([0, 30, 60, 95], [200, 230, 260, 295]))
    positions = 5 * np.arange(first, first + slices)
    lent = lent_diameter(stack(positions_mm=positions), [member(replace(stack(), diameter=cone))])
    assert lent.diameter_mm.value == pytest.approx(200 + positions.mean())


def test_no_diameter_is_lent_across_a_gap_in_the_lender():
    sizes = OwnCurve(Measure(250, 249, 251), Curve([0, 300], [200, 300]))
    lender = member(replace(stack(positions_mm=[0, 5, 10, 290, 295, 300]), diameter=sizes))
    assert lent_diameter(stack(positions_mm=[5, 10]), [lender])
    assert not lent_diameter(stack(positions_mm=[140, 145]), [lender])


@pytest.mark.parametrize(
    ("other", "tried"),
    [
        (stack(), True),
        (stack(strength="ASiR-V 0%"), True),
        (stack(manufacturer="Another", acquired_at="2026-03-03T11:00:00"), True),
        (stack(positions_mm=range(-20, 200, 5)), True),
        (stack(strength="ASiR-V 50%"), False),
        (stack(kernel="B70f"), False),
        (stack(ctdivol_mgy=4.0), False),
        (stack(pixel_mm=0.5), False),
        (stack(positions_mm=range(2, 102, 5)), False),
        (stack(lossy=True), False),
        (stack(noise_hu=5.0), False),
        (stack(noise_hu=10.0), False),  # a copy
        (stack(noise_hu=10.2, acquired_at="2026-03-03T09:31:00"), False),  # the next contrast phase
    ],
)
def test_which_series_are_tried_as_the_twin_of_one_whose_headers_declare_nothing(other, tried):
    assert bool(twins.candidates(stack(noise_hu=10.0), [member(other)])) == tried


def test_the_least_processed_twin_is_tried_first():
    mild, plain = member(stack(noise_hu=15.0), "1"), member(stack(noise_hu=20.0), "2")
    assert twins.candidates(stack(noise_hu=10.0), [mild, plain]) == [plain, mild]
