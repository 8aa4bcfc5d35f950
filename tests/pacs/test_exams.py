"""An exam owns its series and their results, however and in whatever order they came."""

import random

import pytest
import sqlalchemy as sa

from reconiq.fleet.exam_tables import exam_series, exams
from reconiq.fleet.exams import Exams, ExamSeries
from reconiq.fleet.query import Query
from reconiq.pacs import tables
from reconiq.report import Status
from tests.pacs.pipelines import Pipeline
from tests.pacs.sending import images


@pytest.fixture
def pipeline(database, tmp_path):
    return Pipeline(database, tmp_path / "spool")


def series(study_uid, series_uid, slices=2, **tags):
    return images(slices, StudyInstanceUID=study_uid, SeriesInstanceUID=series_uid, **tags)


def drain(pipeline):
    while pipeline.work():
        pass


def test_a_series_is_in_its_exam_from_its_first_image_until_after_its_images_are_gone(pipeline):
    store, chest = Exams(pipeline.store), series("1.1", "1.1.1", slices=3)
    pipeline.receive(chest[:2])
    waiting = store.get("1.1")
    assert (waiting.series, waiting.results) == ([ExamSeries("1.1", "1.1.1")], [])

    drain(pipeline)
    pipeline.receive(chest[2:])
    drain(pipeline)
    pipeline.purge()
    exam = store.of_series("1.1.1")
    assert (exam.study_uid, exam.series, exam.first_seen_at) == ("1.1", waiting.series, waiting.first_seen_at)
    assert [(each.version, each.report.slices) for each in exam.results] == [(2, 3)]
    assert pipeline.held() == 0


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_arrival_resend_and_scoring_gives_the_same_exams(pipeline, seed):
    chance, plan = random.Random(seed), {"1.1": ["1.1.1", "1.1.2", "1.1.3"], "1.2": ["1.2.1"]}
    sent = [image for study, uids in plan.items() for uid in uids for image in series(study, uid)]
    for image in chance.sample(sent * 2, 2 * len(sent)):
        pipeline.receive([image])
        if chance.random() < 0.3:
            pipeline.work()
    drain(pipeline)
    for study, uids in plan.items():
        exam = Exams(pipeline.store).get(study)
        assert [each.series_uid for each in exam.series] == uids
        assert sorted((each.series_uid, each.images) for each in exam.results) == [(uid, 2) for uid in uids]


def test_a_series_that_is_given_up_on_has_its_reason_in_its_exam(pipeline):
    pipeline.receive(series("1.1", "1.1.1"))
    pipeline.on_score = lambda: 1 / 0
    drain(pipeline)
    [result] = Exams(pipeline.store).get("1.1").results
    assert result.report.status is Status.FAILED and "ZeroDivisionError" in result.report.reason


def test_a_series_whose_first_file_cannot_be_read_still_has_its_result_in_its_exam(pipeline):
    pipeline.receive(series("1.1", "1.1.1", slices=3))
    with pipeline.spool.checkout("1.1.1 in 1.1") as (first, *_):
        first.write_bytes(first.read_bytes()[:140])
    pipeline.work()
    results = Exams(pipeline.store).get("1.1").results
    assert [each.report.slices for each in results if each.report.status is Status.SCORED] == [2]


def test_a_series_adopted_from_the_spool_rejoins_its_exam(pipeline):
    pipeline.receive(series("1.1", "1.1.1"))
    with pipeline.database.write() as connection:  # as after restoring an older backup
        for table in (tables.series, exam_series, exams):
            connection.execute(table.delete())
    pipeline.retention.adopt_strays()
    assert Exams(pipeline.store).get("1.1").series == [ExamSeries("1.1", "1.1.1")]


def test_images_that_name_no_study_are_scored_and_form_no_exam(pipeline):
    pipeline.receive([*series("", "1.1.1"), *series("", "1.1.2")])
    drain(pipeline)
    assert pipeline.results() == [(Status.SCORED, 2)] * 2
    assert Exams(pipeline.store).get(None) is None and Exams(pipeline.store).of_series("1.1.1") is None


def test_a_series_uid_that_two_studies_use_is_assigned_to_neither(pipeline):
    pipeline.receive([*series("1.1", "1.9"), *series("1.2", "1.9")])
    store = Exams(pipeline.store)
    assert [store.get(study).series for study in ("1.1", "1.2")] == [
        [ExamSeries("1.1", "1.9")],
        [ExamSeries("1.2", "1.9")],
    ]
    assert store.of_series("1.9") is None


def test_an_exam_follows_a_merge_of_its_scanner(pipeline):
    def scanners():
        return {each.series_uid: each.scanner for each in Exams(pipeline.store).get("1.1").results}

    pipeline.receive([*series("1.1", "1.1.1", StationName="OLD"), *series("1.1", "1.1.2", StationName="NEW")])
    drain(pipeline)
    assert scanners() == {"1.1.1": "OLD", "1.1.2": "NEW"}
    catalog = pipeline.store.scanners
    catalog.merge(catalog.named("OLD").id, into=catalog.named("NEW").id)
    pipeline.receive(series("1.1", "1.1.3", StationName="OLD"))
    drain(pipeline)
    assert scanners() == dict.fromkeys(["1.1.1", "1.1.2", "1.1.3"], "NEW")


def test_an_exam_is_stored_as_nothing_but_uids_a_kind_and_our_own_time(pipeline):
    patient = {"PatientName": "Doe^Jane", "PatientID": "P-77", "AccessionNumber": "A-88", "StudyID": "S-99"}
    pipeline.receive(series("1.1", "1.1.1", **patient))
    drain(pipeline)
    with pipeline.database.read() as connection:
        [(study_uid, first_seen_at)] = connection.execute(sa.select(exams))
        assert connection.execute(sa.select(exam_series)).all() == [("1.1", "1.1.1", "images")]
    assert study_uid == "1.1" and first_seen_at <= next(pipeline.store.find(Query())).scored_at
