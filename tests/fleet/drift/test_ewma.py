import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from reconiq.fleet.drift import ewma
from reconiq.fleet.drift.scales import FOLLOWED
from reconiq.fleet.drift.size_model import SizeModel

NOISE = FOLLOWED["noise_hu"]


def severity(values, diameters_mm):
    """At the last exam."""
    series, last = ewma.Series(NOISE, values, diameters_mm, np.ones(len(values), bool)), len(values) - 1
    model = series.baseline(last)
    [smoothed], [limit] = ewma.smooth(series, model, range(last, last + 1))
    return smoothed / limit, model


def tube_at_its_limit(diameters_mm):
    """Log noise under modulation that runs out of current at 310 mm."""
    return 0.002 * diameters_mm + 0.008 * np.maximum(0, diameters_mm - 310)


@pytest.mark.parametrize("exams", [21, 40, 150])
def test_a_steady_chart_follows_students_t(exams):
    rng, scores = np.random.default_rng(exams), []
    for _ in range(400):
        diameters_mm = rng.normal(270, 30, exams)
        share, model = severity(0.009 * diameters_mm + rng.normal(0, 0.06, exams), diameters_mm)
        freedom = model.degrees_of_freedom
        scores.append(stats.norm.ppf(stats.t.cdf(share * stats.t.isf(1e-4, freedom), freedom)))
    assert np.mean(scores) == approx(0, abs=0.15)
    assert np.std(scores) == approx(1, abs=0.12)


def test_the_limit_settles_to_the_textbook_ewmas():
    rng = np.random.default_rng(0)
    series = ewma.Series(NOISE, rng.normal(0, 0.1, 400), np.full(400, np.nan), np.ones(400, bool))
    model = series.baseline(399)
    _, [limit] = ewma.smooth(series, model, range(399, 400))
    textbook = stats.norm.isf(1e-4) * model.sd * np.sqrt(0.1 / (2 - 0.1) + 1 / 200)
    assert limit == approx(textbook, rel=0.07)


@given(st.integers(0, 1000), st.floats(20, 120))
def test_larger_patients_alone_raise_nothing_even_past_a_bend_that_the_baseline_never_saw(seed, growth_mm):
    rng = np.random.default_rng(seed)
    diameters_mm = rng.normal(260, 18, 90) + growth_mm * (np.arange(90) >= 60)
    assert abs(severity(tube_at_its_limit(diameters_mm) + rng.normal(0, 0.03, 90), diameters_mm)[0]) < 1


def test_the_size_model_finds_a_bend_and_shrugs_off_implants():
    rng = np.random.default_rng(0)
    diameters_mm = rng.uniform(220, 380, 200)
    values = tube_at_its_limit(diameters_mm) + rng.normal(0, 0.03, 200)
    values[:6] += 1.5
    model = SizeModel.fit(diameters_mm, values, least_sd=0.02, fewest=10)
    probes_mm = np.array([230.0, 280, 340, 370])
    assert model.expected(probes_mm) == approx(tube_at_its_limit(probes_mm), abs=0.025)
    assert model.sd == approx(0.03, rel=0.25)


@given(st.lists(st.sampled_from([np.nan, 1.0, 1.1, 900.0]), min_size=42, max_size=120))
def test_gaps_ties_and_wild_values_never_give_a_limit_that_is_not_positive(numbers):
    values, diameters_mm = np.array(numbers[: len(numbers) // 2 * 2]).reshape(2, -1)
    for each in (values, diameters_mm):  # enough for a baseline, and one exam to judge by it
        each[[*range(15), -1]] = np.nan_to_num(each[[*range(15), -1]], nan=1.0)
    series = ewma.Series(NOISE, values, diameters_mm, np.ones(len(values), bool))
    for epoch in ewma.epochs(range(len(values))):
        smoothed, limit = ewma.smooth(series, series.baseline(epoch.start), epoch)
        assert np.array_equal(np.isfinite(smoothed), limit > 0)
    assert limit[-1] > 0
