"""The dose of stored series and exams, on both databases."""

from dataclasses import replace
from datetime import date
from itertools import count

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

from reconiq.database.migrate import upgrade
from reconiq.errors import Misconfigured
from reconiq.fleet.dose.query import series_dose
from reconiq.fleet.dose.records import DoseChange
from reconiq.fleet.exam_tables import dose_reports, exam_doses, series_doses
from reconiq.fleet.exams import Exams
from reconiq.fleet.purge import purge
from reconiq.fleet.query import Query
from reconiq.fleet.result import Origin
from reconiq.fleet.store import ResultStore
from reconiq.report import Anatomy, Status
from tests.dose.exams import KEY, SCOUT, keep, report, series, spiral

FACTOR = 1.23  # for 30 cm and the 32 cm phantom, in Table 1D of AAPM Report 204
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
studies = (f"2.{number}" for number in count())


@pytest.fixture
def store(database):
    return ResultStore(database, accession_key=KEY)


def dose(store, study="1.1"):
    return Exams(store).get(study).dose


def found(store, **filters):
    return [exam.study_uid for exam in Exams(store).find(Query(**filters))]


def test_the_headers_stand_in_until_the_report_comes_and_followers_hear_of_each_change(database):
    heard = []
    store = ResultStore(database, dose_followers=[lambda _, change: heard.append(change)])
    (first,) = store.save(series(ctdivol_mgy=10))
    exam = dose(store)
    assert (exam.source, exam.dlp_mgy_cm, exam.least_dlp_mgy_cm) == ("headers", None, 300)
    assert exam.ssde_mgy == approx(10 * FACTOR, rel=0.005)
    assert [(event.ctdivol_mgy, event.phantom_cm) for event in exam.events] == [(10, 32)]

    late = report(SCOUT, spiral("9.1", 10.5, 340))
    assert [store.save_dose(late, Origin.BACKFILL), store.save_dose(late)] == [True, False]
    exam = dose(store)
    assert (exam.source, exam.dlp_mgy_cm, exam.least_dlp_mgy_cm, exam.events) == (
        "report",
        362,
        None,
        late.events,
    )
    assert exam.ssde_mgy == exam.series[first].ssde_mgy == approx(10.5 * FACTOR, rel=0.005)

    (second,) = store.save(series(ctdivol_mgy=10, slices=61))
    assert list(dose(store).series) == [second] == [dose(store).result_id]
    assert heard == [
        DoseChange("1.1", [first], Origin.RECEIVED),
        DoseChange("1.1", [first], Origin.BACKFILL),
        DoseChange("1.1", [second], Origin.RECEIVED),
    ]


@on_sqlite
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(order=st.permutations([0, 1, 2, 3, 4, 5, 1]))
def test_the_order_of_arrival_and_repeats_do_not_matter(store, order):
    study, head, body = next(studies), spiral("9.1", 50, 150, 16), spiral("9.2", 12, 700)
    arrivals = [
        report(
            SCOUT, replace(head, dlp_mgy_cm=9999), study=study, total=10004, written_at="2026-03-03T09:31"
        ),
        report(SCOUT, head, number=2, study=study, total=755, written_at="2026-03-03T09:32"),
        report(body, number=3, study=study, total=840, written_at="2026-03-03T09:40"),
        series(1, study=study, events=["9.1"], size_mm=180, anatomy=Anatomy.HEAD, ctdivol_mgy=None),
        series(2, study=study, ctdivol_mgy=11.5, slices=130),
        series(3, study=study, ctdivol_mgy=11.5, slices=140, size_mm=None),  # a narrow view of the spine
    ]
    keep(store, *(arrivals[index] for index in order))
    exam = dose(store, study)
    assert (exam.events, exam.dlp_mgy_cm, exam.ctdivol_mgy) == ([SCOUT, head, body], 1595, 12)
    assert store.get(exam.result_id).series_uid == f"{study}.2"
    assert [each.ssde_mgy for each in exam.series.values()] == approx([41.39, 14.77, None], abs=0.01)
    assert exam.ssde_mgy == approx(14.77, abs=0.01)


@on_sqlite
def test_the_size_of_one_part_is_never_applied_to_the_dose_of_another(store):
    head = series(events=["9.1"], size_mm=180, anatomy=Anatomy.HEAD)
    keep(store, head, report(spiral("9.1", 50, 150, 16), spiral("9.2", 12, 700)))
    exam = dose(store)
    assert (exam.ctdivol_mgy, exam.ssde_mgy, exam.result_id) == (12, None, None)
    assert exam.withheld == "no series could be joined to the main scan"


@on_sqlite
def test_a_series_of_no_study_has_the_dose_of_its_headers(store):
    ids = store.save(series(study=None, ctdivol_mgy=10))
    with store.database.read() as connection:
        assert series_dose(connection, ids)[ids[0]].ssde_mgy == approx(10 * FACTOR, rel=0.005)
    assert found(store) == []


def test_a_report_alone_is_an_exam_that_each_filter_finds(store):
    alone = report(spiral("9.1", 8), accession_number="a77", station="CT2", acquired_at="2026-03-05T10:00:00")
    undated = series(study="1.3", modality="MR", acquired_at=None, protocol="Knee")
    keep(store, alone, replace(series(study="1.2"), accession_number="A78"), undated)
    assert found(store) == ["1.2", "1.1", "1.3"]
    assert [found(store, accession_number=each) for each in ("A77", "a78", "A79")] == [["1.1"], ["1.2"], []]
    assert (
        found(store, scanner_id=store.scanners.named("CT2").id)
        == found(store, series_uid="1.1.500")
        == ["1.1"]
    )
    assert (
        found(store, protocol_id=store.protocols.named("Chest").id)
        == found(store, modality="CT")
        == ["1.2", "1.1"]
    )
    assert found(store, since=date(2026, 3, 4)) == ["1.1"] and found(store, until=date(2026, 3, 3)) == ["1.2"]
    assert found(store, status=Status.SCORED) == ["1.2", "1.3"]
    assert [exam.study_uid for exam in Exams(store).page(Query(), limit=1, after="1.3")] == ["1.1"]
    assert (dose(store, "1.3").source, dose(store, "1.3").withheld) == (None, None)
    assert store.scanners.named("CT2").last_scored_at is None


def test_exams_follow_a_merge_and_its_undoing(store):
    keep(store, report(SCOUT, station="CT2"), series(study="1.2", station="CT2"), series(study="1.3"))
    one, two = (store.scanners.named(name).id for name in ("CT1", "CT2"))
    store.scanners.merge(two, into=one)
    keep(store, report(SCOUT, study="1.4", station="CT2"))
    assert found(store, scanner_id=one) == ["1.1", "1.2", "1.3", "1.4"]
    store.scanners.unmerge(two)
    assert (found(store, scanner_id=one), found(store, scanner_id=two)) == (["1.3"], ["1.1", "1.2", "1.4"])


@on_sqlite
def test_purging_needs_the_key_that_a_report_was_stored_with(store):
    keep(store, report(SCOUT, accession_number="A77"))
    with pytest.raises(Misconfigured, match="accession_key"):
        purge(ResultStore(store.database), has_key=False)


def test_the_migration_gives_old_results_the_dose_that_new_ones_get(store):
    head = {"anatomy": Anatomy.HEAD, "ctdi_phantom_cm": 16}
    variants = [
        {},
        head | {"size_mm": 170},
        head,
        {"anatomy": Anatomy.HEAD},
        {"size_mm": None},
        {"size_mm": 460},
    ]
    variants += [{"ctdi_phantom_cm": 16, "size_mm": 460}, {"ctdi_phantom_cm": None}, {"ctdivol_mgy": None}]
    variants += [{"modality": "MR", "ctdivol_mgy": None, "size_mm": None}]
    keep(store, *(series(study=f"3.{number}", **each) for number, each in enumerate(variants)))
    keep(
        store,
        series(1, slices=20),
        series(2, slices=30),
        series(2, slices=40),
        series(3, slices=50, size_mm=None),
    )
    keep(store, series(4, slices=90, reformatted=True), series(study=None))

    def rows(connection):
        unknown = ("length_mm", "image_event_uids", "least_dlp_mgy_cm")
        return [
            {
                name: str(value) if "_at" in name else value
                for name, value in row.items()
                if name not in unknown
            }
            for table in (series_doses, exam_doses)
            for row in connection.execute(table.select().order_by(*table.primary_key)).mappings()
        ]

    with store.database.write() as connection:
        expected = rows(connection)
        for table in (exam_doses, series_doses, dose_reports):
            table.drop(connection)
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '0016'"))
        upgrade(connection, "0017")
        assert len(expected) == 25 and rows(connection) == [approx(row) for row in expected]
