"""Listing a day's studies at each kind of PACS that caps its answers."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconiq.errors import Unavailable
from reconiq.pacs.retrieve.search import Matches, StudySearch

DAY, NEXT_DAY = date(2024, 3, 1), date(2024, 3, 2)
MANNERS = ["cuts silently", "cuts and says so", "refuses"]


def clock(seconds):
    return f"{seconds // 3600:02}{seconds // 60 % 60:02}{seconds % 60:02}"


class Pacs:
    """It holds a study at each of `times` on DAY, and compares times as text. None is a study without a time."""

    def __init__(self, times, cap, manner, ignores_time=False):
        self.times, self.cap, self.manner, self.ignores_time = times, cap, manner, ignores_time
        self.queries = 0

    def find(self, keys):
        self.queries += 1
        assert self.queries < 5000
        uids = [str(n) for n, time in enumerate(self.times) if self.matches(time, keys)]
        if len(uids) <= self.cap or self.manner == "cuts silently":
            return Matches(dict.fromkeys(uids[: self.cap]))
        return Matches({} if self.manner == "refuses" else dict.fromkeys(uids[: self.cap]), "too many")

    def matches(self, time, keys):
        if keys["StudyDate"] != f"{DAY:%Y%m%d}":
            return False
        if self.ignores_time or "StudyTime" not in keys:
            return True
        start, end = keys["StudyTime"].split("-")
        return time is not None and start <= time <= (end or "24")

    def studies(self):
        return StudySearch(self.find, ["CT"]).studies(DAY)


@given(
    st.lists(st.integers(0, 86399), unique=True, max_size=40),
    st.sampled_from(["", ".5"]),
    st.integers(3, 12),
    st.sampled_from(MANNERS),
)
def test_every_study_is_found_whatever_the_cap(seconds, fraction, cap, manner):
    found = Pacs([clock(each) + fraction for each in seconds], cap, manner).studies()
    assert found == Matches(dict.fromkeys(map(str, range(len(seconds)))))


@pytest.mark.parametrize("manner", MANNERS)
@pytest.mark.parametrize("crowded", ["000000", "101010", "120000"])
def test_more_studies_in_one_second_than_the_cap_are_reported_and_the_others_found(manner, crowded):
    found = Pacs([crowded] * 5 + ["080000", "150000"], 3, manner).studies()
    assert found.failure and {"5", "6"} <= found.found.keys()


@pytest.mark.parametrize("manner", MANNERS[1:])
def test_a_pacs_that_ignores_the_time_is_reported_after_a_few_queries(manner):
    pacs = Pacs([clock(hour * 3600) for hour in range(9)], 3, manner, ignores_time=True)
    assert pacs.studies().failure == "too many" and pacs.queries < 10


def test_studies_without_a_time_are_reported_only_if_the_day_is_capped():
    times = [None, "080000", "090000", "150000", None]
    assert Pacs(times, 5, "cuts silently").studies() == Matches(dict.fromkeys("01234"))
    assert "no Study Time" in Pacs(times, 3, "cuts silently").studies().failure


def test_a_day_that_is_quieter_than_an_earlier_one_takes_one_query():
    pacs = Pacs([clock(hour * 3600) for hour in range(9)], 100, "cuts silently")
    search = StudySearch(pacs.find, ["CT"])
    search.studies(DAY)
    pacs.times, pacs.queries = pacs.times[1:], 0
    assert len(search.studies(DAY).found) == 8 and pacs.queries == 1


def test_a_day_that_always_fails_does_not_end_the_search():
    def find(keys):
        return Matches(failure="broken") if keys["StudyDate"] == f"{DAY:%Y%m%d}" else Matches({"1": None})

    search = StudySearch(find, ["CT", "MR"])
    assert [search.studies(day) for day in (DAY, NEXT_DAY)] == [Matches({}, "broken"), Matches({"1": None})]


def test_a_pacs_that_refuses_the_modality_is_asked_without_it_and_one_that_refuses_all_is_an_outage():
    def find(keys):
        return Matches(failure="unknown key") if "ModalitiesInStudy" in keys else Matches({"1": None})

    assert StudySearch(find, ["CT", "MR"]).studies(DAY) == Matches({"1": None})
    with pytest.raises(Unavailable, match="not allowed"):
        StudySearch(lambda _: Matches(failure="not allowed"), ["CT"])
