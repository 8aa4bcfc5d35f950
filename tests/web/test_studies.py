import pytest

from reconiq.ranking.removal import of_patient, of_study, remove
from reconiq.ranking.store import RankingStore
from reconiq.ranking.studies.organising import set_closed
from tests.fleet.drift.exams import Fleet
from tests.ranking.studies import add_study, vote_for_less_noise
from tests.web.people import NAMES, bearing

RATERS = ["ann lee", NAMES["physicist"].lower()]


@pytest.fixture
def fleet(database):
    return Fleet(database)


def test_only_those_who_cannot_be_raters_see_an_open_studys_result(serve, fleet, people):
    store, client = RankingStore(fleet.database), serve(tokens_file=people)
    assert "No studies yet" in client.get("/studies", headers=bearing("viewer")).text
    study = add_study(store, RATERS, name="<i>Low dose")
    assert "No result yet" in client.get("/studies/1", headers=bearing("viewer")).text
    for rater in RATERS:
        vote_for_less_noise(store, study, rater)

    def unblinded(path):
        callers = [*NAMES, "bare"]
        return {each for each in callers if "iterative" in client.get(path, headers=bearing(each)).text}

    assert unblinded("/studies/1") == unblinded("/studies/1/votes.csv") == {"viewer", "administrator"}
    assert unblinded("/studies") == set()
    set_closed(store, study, True)
    assert unblinded("/studies/1") == {"viewer", "physicist", "administrator", "bare"}
    page = client.get("/studies/1", headers=bearing("viewer")).text
    assert "Raters prefer learned to every other method" in page and "<i>" not in page
    remove(store, of_patient(store, store.votes()[0].pair_id))
    assert "18 of 18 votes" in client.get("/studies/1", headers=bearing("viewer")).text
    remove(store, of_study(store, study), study)
    assert client.get("/studies/1", headers=bearing("viewer")).status_code == 404
