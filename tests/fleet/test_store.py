from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import sqlalchemy as sa

from reconiq.errors import InvalidInput, Misconfigured, NotFound
from reconiq.fleet.filters import parse_query
from reconiq.fleet.query import Query
from reconiq.fleet.result import Cohort, ScoredSeries, Stack
from reconiq.fleet.store import ResultStore
from reconiq.fleet.tables import results
from reconiq.report import Anatomy, Curve, Evidence, Measure, Report, Status
from tests.pacs.sending import SCANNER

KEY = b"0123456789abcdef"


@pytest.fixture
def store(database):
    return ResultStore(database, accession_key=KEY)


def stack(slices=10, label="", anatomy=Anatomy.CHEST, **tags):
    report = Report(
        source="exports/Doe^Jane",
        modality="CT",
        slices=slices,
        measures={"dprime": Measure(3.1, 2.9, 3.3)},
        models={"detectability": "1.0.0"},
        anatomy=anatomy,
        evidence=Evidence(curves={"mtf": Curve([0.0, 0.5], [1.0, 0.2])}),
    )
    return Stack(report, replace(SCANNER, **tags), thumbnail=b"picture", label=label)


def series(uid="1.2.3", images=10, accession_number=None, **tags):
    return ScoredSeries(uid, [stack(images, **tags)], images, accession_number=accession_number)


def uids(store, **filters):
    return [result.series_uid for result in store.find(parse_query(store, **filters))]


def test_a_result_comes_back_whole_but_for_its_source(store):
    (result_id,) = store.save(series())
    result = store.get(result_id)
    assert result.report == replace(stack().report, source=None, series_uid="1.2.3")
    assert (result.acquisition, result.scanner, result.protocol) == (SCANNER, "CT1", "Chest")
    assert store.thumbnail(result_id) == b"picture"
    for missing in (result_id + 1, -1, 2**70):
        with pytest.raises(NotFound):
            store.get(missing)


def test_only_a_fuller_result_replaces_another(store):
    stored = [bool(store.save(series(images=images))) for images in (10, 10, 4, 12, 10)]
    assert stored == [True, False, False, True, False]
    first, second = store.find(Query(replaced=True))
    assert list(store.find(Query())) == [second]
    assert (second.images, second.version, second.replaces_id, first.current) == (12, 2, first.id, False)
    assert store.save(series(images=12), rescore=True) and not store.save(series(images=11), rescore=True)
    assert [scanner.result_count for scanner in store.scanners.all()] == [1]


def test_a_success_replaces_a_failure_and_never_the_reverse(store):
    failure = ScoredSeries("1.2.3", [Stack(Report(status=Status.FAILED, reason="damaged"))], 10)
    assert [bool(store.save(each)) for each in (failure, failure, series(), failure)] == [
        True,
        False,
        True,
        False,
    ]


def test_more_images_that_cannot_be_read_replace_no_score(store):
    store.save(series())
    assert not store.save(ScoredSeries("1.2.3", [Stack(Report(status=Status.FAILED, reason="damaged"))], 20))


def test_a_stack_replaces_the_one_of_its_label(store):
    (second_echo,) = store.save(ScoredSeries("1.2.3", [stack(label="echo 2")], 10))
    store.save(ScoredSeries("1.2.3", [stack(label="echo 1"), stack(label="echo 2")], 20))
    assert [result.replaces_id for result in store.find(Query())] == [None, second_echo]


def test_workers_that_race_leave_one_current_result(store):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(store.save, [series(images=images) for images in (5, 9, 9, 7, 9, 8)]))
    assert [result.images for result in store.find(Query())] == [9]


def test_a_result_and_what_follows_from_it_are_stored_together_or_not_at_all(database):
    def follower(connection, new, retired_ids):
        assert new[0].report.evidence.curves
        raise KeyError

    with pytest.raises(KeyError):
        ResultStore(database, followers=[follower]).save(series())
    assert list(ResultStore(database).find(Query())) == []


@pytest.mark.parametrize(
    ("tags", "cohort"),
    [
        ({}, Cohort.PATIENT),
        ({"reformatted": True}, Cohort.REFORMAT),
        ({"lossy": True}, Cohort.LOSSY),
        ({"quality_control": True}, Cohort.PHANTOM),
        ({"anatomy": Anatomy.PHANTOM}, Cohort.PHANTOM),
        ({"manufacturer": "reconiq"}, Cohort.OWN),
    ],
)
def test_cohorts(tags, cohort):
    assert stack(**tags).cohort is cohort


def test_no_thumbnail_is_kept_of_burned_in_text(store):
    assert store.thumbnail(*store.save(series(burned_in_text=True))) is None


def test_scanners_are_told_apart_renamed_and_merged(store):
    for uid, tags in enumerate(
        [{}, {"station": " ct1", "software": "5"}, {"serial_number": "8"}, {"station": "B"}]
    ):
        store.save(series(str(uid), **tags))
    other, first, twin = store.scanners.all()
    assert [each.result_count for each in (first, twin, other)] == [2, 1, 1]
    with pytest.raises(InvalidInput, match="several scanners"):
        uids(store, scanner="CT1")
    store.scanners.merge(other.id, into=twin.id)
    store.scanners.merge(twin.id, into=first.id)
    store.scanners.rename(other.id, " Emergency  CT ")
    store.save(series("4", station="B"))
    assert [(each.name, each.result_count) for each in store.scanners.all()] == [("Emergency CT", 5)]
    assert uids(store, scanner="emergency ct") == list("01234")
    with pytest.raises(InvalidInput, match="itself"):
        store.scanners.merge(first.id, into=other.id)


def test_filters_and_pages(store):
    for day in range(1, 6):
        tags = {"acquired_at": f"2026-03-0{day}T23:59:59", "protocol": ["Head", "Chest"][day % 2]}
        store.save(series(str(day), accession_number=f"ACC{day}", **tags))
    assert uids(store, since="2026-03-02", until="20260304") == ["2", "3", "4"]
    assert uids(store, protocol="HEAD", modality="ct", status="Scored", cohort="") == ["2", "4"]
    assert uids(store, accession_number=" acc3 ") == ["3"]
    page = store.page(Query(), limit=2)
    assert [each.series_uid for each in page + store.page(Query(), limit=2, after=page[-1].id)] == list(
        "5432"
    )
    for filters in ({"since": "01/02/2026"}, {"status": "fine"}, {"series_uid": "1\02"}):
        with pytest.raises(InvalidInput, match=next(iter(filters))):
            uids(store, **filters)


def test_an_accession_number_cannot_be_found_without_the_key(store):
    store.save(series(accession_number="ACC12345"))
    with store.database.read() as connection:
        assert "ACC12345" not in str(connection.execute(sa.select(results)).all())
    assert uids(ResultStore(store.database, accession_key=KEY[::-1]), accession_number="ACC12345") == []
    with pytest.raises(Misconfigured):
        uids(ResultStore(store.database), accession_number="ACC12345")
