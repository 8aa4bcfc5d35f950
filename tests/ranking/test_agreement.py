import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from reconiq.ranking.agreement import Agreement, summarise
from reconiq.ranking.vote import Choice, Vote

verdict = st.sampled_from([-1, 0, 1])


def vote(rater, pair, choice, swapped=False):
    return Vote("", pair, rater, swapped, Choice(choice), None)


def test_agreement_follows_the_image_and_not_its_side():
    votes = [
        *(vote("ann", "p", "left"), vote("ann", "p", "right", swapped=True)),  # the same image twice
        *(vote("ann", "q", "left"), vote("ann", "q", "left", swapped=True)),  # each image once
        *(vote("ann", "r", "tie"), vote("ann", "r", "tie"), vote("ann", "r", "left")),
        *(vote("bob", "p", "right", swapped=True), vote("bob", "r", "right"), vote("cy", "s", "left")),
    ]
    summary = summarise(votes, {"p": 2.0, "q": -1.0, "r": 1.0, "s": None})
    ann = summary.raters[0]
    assert (ann.name, ann.votes, ann.ties, ann.repeats.pairs) == ("ann", 7, 2, 3)
    assert (ann.repeats.same.value, ann.repeats.decided.value) == (pytest.approx(2 / 3), 0.5)
    assert (ann.left.value, ann.with_model.value) == (0.8, 0.5)
    [(names, between)] = summary.between.items()
    assert (names, between.pairs, between.same.value, between.decided.value) == (("ann", "bob"), 2, 0.5, 1)
    assert summary.raters[2].repeats.same is None


def test_the_interval_is_wilsons():
    same = Agreement.of([(1, 1)] * 8 + [(1, -1)] * 2).same
    assert (same.low, same.high) == pytest.approx((0.4902, 0.9433), abs=1e-4)


@given(st.lists(st.tuples(verdict, verdict), min_size=1).filter(lambda pairs: any(map(any, pairs))))
def test_kappa_is_cohens_with_each_pair_taken_in_both_orders(verdicts):
    both_ways = verdicts + [(-a, -b) for a, b in verdicts]
    assert Agreement.of(verdicts).kappa == pytest.approx(cohen_kappa_score(*zip(*both_ways, strict=True)))
