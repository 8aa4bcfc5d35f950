"""Copies under the same UIDs, series of very many stacks, and what an earlier release left in the spool."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta

import pytest

from reconiq.fleet import outbox
from reconiq.fleet.exams import ExamSeries
from reconiq.fleet.query import Query
from reconiq.fleet.tables import results
from reconiq.pacs import series as scoring
from reconiq.pacs.arrivals import Arrivals
from reconiq.pacs.reports.keeping import Covers
from reconiq.pacs.tables import series
from reconiq.report import Status
from tests.pacs.pipelines import Pipeline
from tests.pacs.sending import images

UIDS = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.2.3"}


@pytest.fixture
def pipeline(database, tmp_path):
    return Pipeline(database, tmp_path / "spool")


def drain(pipeline):
    while pipeline.work():
        pass
    return list(pipeline.store.find(Query()))


def spool_as_released(pipeline, objects):
    for image in objects:
        image.save_as(encoded := io.BytesIO(), enforce_file_format=True)
        with pipeline.spool.incoming([encoded.getvalue()]) as file:
            pipeline.spool.put(image.SeriesInstanceUID, image.SOPInstanceUID, file)
    Arrivals(pipeline.database, timedelta(0)).image(ExamSeries(None, "1.2.3"), "PACS")


@pytest.mark.parametrize("when", ["unscored", "being scored", "scored", "purged"])
def test_mended_pixels_and_spacing_replace_the_first_copy_whenever_they_come(pipeline, when):
    mended = images(3, **UIDS)
    for image in (faulty := copy.deepcopy(mended)):
        image.PixelData, image.PixelSpacing = bytes(len(image.PixelData)), None
    pipeline.receive(faulty)
    pending = [mended]
    if when == "being scored":
        pipeline.on_score = lambda: pending and pipeline.receive(pending.pop())
    if when != "unscored":
        pipeline.work()
    if when == "purged":
        pipeline.purge()
    pipeline.receive(pending.pop() if pending else [])
    [result] = drain(pipeline)
    assert result.pixel_mm == pytest.approx(mended[0].PixelSpacing[0])
    assert result.report.measures["mean"].value == pytest.approx(
        sum(i.pixel_array.mean() for i in mended) / 3
    )


def test_a_damaged_copy_does_not_replace_a_result_whose_images_are_gone(pipeline):
    pipeline.receive(chest := images(3, **UIDS))
    drain(pipeline)
    pipeline.purge()
    pipeline.receive(chest[:2])
    pipeline.receive(chest[2:], cut=-4000)
    assert [(each.version, each.report.slices) for each in drain(pipeline)] == [(1, 3)]


def test_a_correction_that_comes_while_its_series_is_being_deleted_is_not_lost(pipeline, monkeypatch):
    pipeline.receive(wrong := images(1, PatientID="Wrong", **UIDS))
    drain(pipeline)
    wrong[0].PatientID, delete, sent = "Right", pipeline.spool.delete, []

    def delete_slowly(*arguments):
        sent.append(sender.submit(pipeline.receive, wrong))
        wait(sent, timeout=0.3)
        delete(*arguments)

    with ThreadPoolExecutor(1) as sender:
        monkeypatch.setattr(pipeline.spool, "delete", delete_slowly)
        pipeline.purge()
    sent[0].result()
    assert [each.version for each in drain(pipeline)] == [2]


def test_two_patients_under_one_study_and_series_uid_are_scored_apart(pipeline):
    pipeline.receive(images(2, PatientID="A", **UIDS) + images(3, seed=1, PatientID="B", **UIDS))
    assert sorted(each.report.slices for each in drain(pipeline)) == [2, 3]


def test_a_time_series_replaces_the_results_of_its_first_few_volumes(pipeline):
    for numbers, stacks in ((range(3), 3), (range(3, 6), 1)):
        pipeline.receive([image for n in numbers for image in images(2, AcquisitionNumber=n, **UIDS)])
        assert len(drain(pipeline)) == stacks
    assert pipeline.entry().reason is None


def test_stacks_past_the_limit_are_one_skipped_result(pipeline, monkeypatch):
    monkeypatch.setattr(scoring, "MOST_STACKS", 2)
    pipeline.receive([image for kvp in range(80, 130, 10) for image in images(1, KVP=kvp, **UIDS)])
    reasons = [each.report.reason for each in drain(pipeline)]
    assert reasons == [None, None, "the series has 5 stacks, and the node scores only the first 2"]


@pytest.mark.parametrize("late", [0, 1])
def test_images_spooled_without_their_study_are_filed_by_it_and_joined_by_late_ones(pipeline, late):
    ours, theirs = images(3, **UIDS), images(2, SeriesInstanceUID="1.2.3")
    spool_as_released(pipeline, ours[late:] + theirs)
    pipeline.receive(ours[:late])
    found = {each.study_uid: (each.report.status, each.report.slices) for each in drain(pipeline)}
    assert found == {"1.2": (Status.SCORED, 3), theirs[0].StudyInstanceUID: (Status.SCORED, 2)}
    assert pipeline.held() == 5


def test_a_report_that_an_earlier_release_owed_gets_its_cover_before_its_images_go(pipeline):
    pipeline.receive(chest := images(2, PatientID="P-77", **UIDS))
    [result] = drain(pipeline)
    pipeline.purge()
    spool_as_released(pipeline, chest)
    with pipeline.database.write() as connection:
        connection.execute(results.update().values(digest=None, cover=None))
        connection.execute(series.update().where(series.c.study_uid.is_(None)).values(state="done", images=2))
        outbox.owe(connection, outbox.Kind.REPORT, result.id)
    pipeline.purge()
    assert pipeline.held() == 1
    assert Covers(pipeline.database, pipeline.spool).get(result.id).header().PatientID == "P-77"
