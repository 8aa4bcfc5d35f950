from collections import Counter

import numpy as np
import pytest
from pytest import approx
from scipy.stats import binomtest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from sklearn.linear_model import LogisticRegression

from benchmarks.reader_studies import Panel, rates
from reconiq.ranking.exchange import export_votes, import_votes
from reconiq.ranking.studies.bradley_terry import Fit, Outcomes
from reconiq.ranking.studies.metrics import psnr, ssim
from reconiq.ranking.studies.organising import Slice, create_study, invite
from reconiq.ranking.studies.results import named_votes, result_of
from reconiq.volume import Modality
from tests.ranking.studies import add_study, slices_of, vote_for_less_noise


@pytest.mark.parametrize(
    "panel",
    [
        Panel(3, 30, 0.5, 0),
        Panel(10, 5, 0, 0.7),
        Panel(5, 15, 0.3, 0.5, (1, 0.3, -0.3, -1), dropping_out=True),
    ],
)
def test_intervals_cover_where_those_that_count_votes_do_not(panel):
    found = rates(panel, 150)
    assert found.naive < 0.85 and 0.9 <= found.covered <= 0.98 and found.order > 0.85


def test_scores_are_those_of_logistic_regression():
    votes = Panel(6, 40, 0.3, 0.3, (1, 0.2, 0, -1.2), tie=0).vote(np.random.default_rng(0))
    design = np.eye(4)[votes.first] - np.eye(4)[votes.second]
    (theirs,) = LogisticRegression(C=1e6, fit_intercept=False, tol=1e-8).fit(design, votes.won).coef_
    assert Fit(votes, 4).scores == approx(theirs - theirs.mean(), abs=0.005)


@pytest.mark.parametrize("count", [1, 2, 20, 5000])
def test_a_method_that_never_lost_has_firths_closed_form(count):
    each, ones = np.arange(count), np.ones(count)
    lead = Fit(Outcomes(each % 4, each // 4, each * 0, each * 0 + 1, ones, ones), 2).lead(0, 1)
    assert lead.value == approx(np.log((count + 0.5) / 0.5), abs=1e-4)
    assert lead.low is None if count < 5 else 0 < lead.low < lead.value - 1


@pytest.mark.parametrize(("cases", "is_clear"), [(2, False), (3, True), (10, True)])
def test_many_slices_of_few_cases_do_not_make_agreement_sure(cases, is_clear):
    each, ones = np.arange(600), np.ones(600)
    fit = Fit(Outcomes(each % 2, each // 2 % cases, each * 0, each * 0 + 1, ones, ones), 2)
    exact = binomtest(2 * cases, 2 * cases).proportion_ci().low
    assert fit.lead(0, 1).as_share().low == approx(exact)
    assert fit.lead(1, 0).as_share().high == approx(1 - exact)
    assert (fit.lead(0, 1).low > 0) == is_clear


def test_ssim_and_psnr_are_those_of_scikit_image():
    rng = np.random.default_rng(0)
    image = (clean := rng.uniform(0, 255, (40, 50))) + rng.normal(0, 30, clean.shape)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255}
    assert ssim(image, clean) == approx(structural_similarity(image, clean, **options), abs=1e-6)
    assert psnr(image, clean) == approx(peak_signal_noise_ratio(clean, image, data_range=255))


def test_raters_who_see_only_pixels_name_the_true_order(store, new_store, tmp_path):
    study = add_study(store, ["ann", "-bo", "(dr) li"], cases=6)
    assert "no result yet" in result_of(store, study).verdict
    vote_for_less_noise(store, study, "ann", 1)
    assert result_of(store, study).standings == []
    vote_for_less_noise(store, study, "ann")
    alone = result_of(store, study)
    assert "at least two raters" in alone.verdict and alone.standings[0].score.low is None
    for rater in ("-bo", "(dr) li"):
        vote_for_less_noise(store, study, rater)
    result = result_of(store, study)
    assert [each.method for each in result.standings] == ["learned", "iterative", "fbp"]
    assert result.verdict == "Raters prefer learned to every other method."
    assert [(each.wins, each.ties, each.losses) for each in result.duels] == [(18, 0, 0)] * 3
    # The fixture's `psnr` is planted to favour noise.
    assert {each.metric: each.agreement.value for each in result.metrics} == {"perceptual": 1, "psnr": 0}
    assert result.between_raters == 1
    assert Counter((row["method_a"], row["a_preferred"]) for row in named_votes(store, study)) == {
        ("fbp", 0): 36,
        ("iterative", 0): 18,
    }
    # A study's votes are exported for training like any others, and come back as they were.
    assert export_votes(store, tmp_path / "out") == 54
    import_votes(elsewhere := new_store("elsewhere"), tmp_path / "out" / "votes.csv")
    assert elsewhere.votes() == store.votes()


def test_raters_who_disagree_give_no_winner(store):
    study = add_study(store, ["ann", "bo", "cy"], cases=8)
    for rater in ("ann", "bo", "cy"):
        vote_for_less_noise(store, study, rater, contrary=rater == "cy")
    assert result_of(store, study).verdict.startswith("learned leads, but these votes cannot tell it from")


def test_identical_pictures_count_as_ties_that_nobody_is_shown(store):
    slices = slices_of(8, noise={"a": 2, "b": 20})
    slices[2:] = [Slice(each.subject, dict.fromkeys("ab", each.pictures["a"])) for each in slices[2:]]
    study = create_study(store, "Mostly alike", Modality.CT, slices)
    for rater in invite(store, study, ["ann", "bo"]):
        vote_for_less_noise(store, study, rater)
    (duel,) = result_of(store, study).duels
    assert duel.wins == 4 and duel.preferred.value == approx((4 + 6 + 0.5) / 17)
