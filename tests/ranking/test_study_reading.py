import random
from collections import Counter
from dataclasses import replace
from itertools import combinations

import pytest

from reconiq.errors import InvalidInput, NotFound
from reconiq.ranking.removal import of_patient, remove
from reconiq.ranking.sampling import next_ballots
from reconiq.ranking.studies.design import Contest, deal
from reconiq.ranking.studies.organising import invite, set_closed, uninvite
from reconiq.ranking.studies.reading import StudyClosed, cast_shown, invitation, study_ballots, undo
from reconiq.rpc.people import Forbidden
from tests.ranking.pairs import vote_on
from tests.ranking.studies import add_study


@pytest.mark.parametrize("seed", range(30))
def test_the_design_is_complete_and_balanced_wherever_a_rater_stops(seed):
    rng = random.Random(seed)
    matches = list(combinations("abcde"[: rng.randint(2, 5)], 2))
    cases, each, seat = rng.randint(1, 12), rng.randint(1, 3), rng.randint(0, 5)
    contests = [
        Contest(0, f"case {number // each}", number, *rng.sample(match, 2))
        for number in range(cases * each)
        for match in matches
    ]
    hand, following = (deal(contests, place, rng) for place in (seat, seat ^ 1))
    assert Counter(contest for contest, _ in hand) == Counter(contests)
    assert not set(hand) & set(following)  # The other rater of the two has every pair the other way round.
    for stop in range(cases, len(hand) + 1, cases):
        assert set(Counter(c.case for c, _ in hand[:stop]).values()) == {stop // cases}
        for match in matches:
            left = Counter(
                c.second if swapped else c.first for c, swapped in hand[:stop] if c.methods == match
            )
            assert abs(left[match[0]] - left[match[1]]) <= 1
    for stop in range(cases * each, len(hand) + 1, cases * each):
        seen = Counter(c.methods for c, _ in hand[:stop])
        assert max(seen.values()) - min(seen[match] for match in matches) <= 1


def test_a_ballot_is_offered_until_it_is_voted_on_and_counts_once(store):
    study = add_study(store)
    first, second, third = study_ballots(store, study, "ann", 3)
    assert study_ballots(store, study, "ann", 2, [first.pair]) == [second, third]
    for _ in range(2):
        cast_shown(store, vote_on(first, "ann", "left"))
    progress = invitation(store, study, "ann")
    assert (progress.done, progress.total, invitation(store, study, "bo").done) == (1, 12, 0)
    assert study_ballots(store, study, "ann", 1) == [second]
    undo(store, "ann", first.id)
    invite(store, study, ["Ann"])
    assert study_ballots(store, study, "ann", 1) == [first]


def test_only_invited_raters_see_an_open_study_and_a_closed_one_cannot_change(store):
    study = add_study(store)
    first, second = study_ballots(store, study, "ann", 2)
    with store.database.read() as connection:
        assert next_ballots(connection, "ann", "CT", 5) == [] and store.pair_counts() == {}
    with pytest.raises(Forbidden, match="not invited"):
        study_ballots(store, study, "cy", 1)
    with pytest.raises(Forbidden):
        cast_shown(store, vote_on(first, "bo", "left"))
    with pytest.raises(InvalidInput):
        cast_shown(store, vote_on(replace(second, id=first.id), "ann", "left"))
    with pytest.raises(NotFound):
        invitation(store, 2**70, "ann")
    cast_shown(store, vote_on(first, "ann", "left"))
    uninvite(store, study, "Bo")
    with pytest.raises(InvalidInput, match="has voted"):
        uninvite(store, study, "ann")
    set_closed(store, study, True)
    cast_shown(store, vote_on(first, "ann", "left"))
    with pytest.raises(StudyClosed):
        cast_shown(store, vote_on(second, "ann", "left"))
    with pytest.raises(StudyClosed):
        undo(store, "ann", first.id)
    assert len(store.votes()) == 1 and store.pair_counts() == {"CT": 12}


def test_a_removed_patient_leaves_the_study(store):
    study = add_study(store)
    (ballot,) = study_ballots(store, study, "ann", 1)
    remove(store, of_patient(store, ballot.pair))
    assert invitation(store, study, "ann").total == 9 and store.present([ballot.pair]) == set()
    with pytest.raises(NotFound):
        cast_shown(store, vote_on(ballot, "ann", "left"))
