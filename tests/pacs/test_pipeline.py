"""From an image's arrival to its result and its deletion, one step at a time, on both databases."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from types import SimpleNamespace

import pytest
from pydicom import uid

from reconiq.database.schema import now
from reconiq.errors import InvalidInput, NotFound, Unavailable
from reconiq.fleet import outbox
from reconiq.fleet.exams import ExamSeries
from reconiq.fleet.query import Query
from reconiq.pacs import arrivals, backlog, pause, worker
from reconiq.pacs.backlog import State
from reconiq.pacs.reports.keeping import Covers
from reconiq.pacs.reports.undelivered import UndeliveredReports
from reconiq.pacs.tables import series
from reconiq.report import Status
from tests.pacs.pipelines import Pipeline, give_up_report
from tests.pacs.sending import images
from tests.servers import eventually


@pytest.fixture
def pipeline(database, tmp_path):
    return Pipeline(database, tmp_path / "spool")


@pytest.fixture
def chest():
    return images(6, StudyInstanceUID="1.2", SeriesInstanceUID="1.2.3")


@pytest.fixture
def clock(monkeypatch):
    """The clock of the worker and of its pause, which runs `ahead_s` ahead."""
    clock = SimpleNamespace(ahead_s=0, monotonic=lambda: time.monotonic() + clock.ahead_s)
    for module in (pause, worker):
        monkeypatch.setattr(module, "time", clock)
    return clock


def fail(error):
    def on_score():
        raise error

    return on_score


def test_a_series_is_scored_once_quiet_and_a_resend_changes_nothing(pipeline, chest):
    with ThreadPoolExecutor(6) as senders:
        list(senders.map(pipeline.receive, ([image] for image in chest * 2)))
    assert not pipeline.worker.work_next() and pipeline.backlog.counts().receiving == 1
    assert pipeline.work()
    pipeline.receive(chest)
    pipeline.work()
    assert (pipeline.entry().state, pipeline.entry().reason) == (State.DONE, None)
    pipeline.purge()
    pipeline.receive(chest)
    pipeline.work()
    assert pipeline.results(replaced=True) == [(Status.SCORED, 6)] and pipeline.scorings == 1


def test_late_slices_replace_the_result_but_a_partial_set_does_not(pipeline, chest):
    for part in (chest[:3], chest[3:5]):
        pipeline.receive(part)
        pipeline.work()
    pipeline.purge()
    pipeline.receive(chest[5:])
    pipeline.work()
    assert pipeline.results() == [(Status.SCORED, 5)] and len(pipeline.results(replaced=True)) == 2
    assert "did not replace the result from 5" in pipeline.entry().reason


def test_a_slice_that_arrives_during_scoring_is_not_missed(pipeline, chest):
    late = [chest.pop()]
    pipeline.receive(chest)
    pipeline.on_score = lambda: late and pipeline.receive([late.pop()])
    assert pipeline.work() and pipeline.work() and not pipeline.work()
    assert pipeline.results(replaced=True) == [(Status.SCORED, 6)]


def test_no_series_comes_due_sooner_than_the_quiet_time_after_its_last_image(database, monkeypatch):
    quiet, start, deadlines = timedelta(seconds=30), now(), set()
    recorder = arrivals.Arrivals(database, quiet)
    for seconds in (0, 0.2, 0.9, 1.0, 1.5, 40, 40.5, -3600):
        moment = start + timedelta(seconds=seconds)
        monkeypatch.setattr(arrivals, "now", lambda moment=moment: moment)
        recorder.image(ExamSeries("1.2", "1.2.3"), "PACS")
        with database.read() as connection:
            deadlines.add(due_at := connection.execute(series.select()).one().due_at)
        assert quiet <= due_at - moment <= quiet + timedelta(seconds=1)
    assert len(deadlines) == 4


def test_other_objects_are_counted_and_dropped(pipeline):
    for sop_class in (uid.XRayRadiationDoseSRStorage, uid.SecondaryCaptureImageStorage, "1.2.3.4", "1.2.3.5"):
        pipeline.receive(images(1, SOPClassUID=sop_class))
    assert pipeline.backlog.dropped() == {
        "X-Ray Radiation Dose SR": 1,
        "Secondary Capture Image": 1,
        "Private or unknown": 2,
    }
    assert pipeline.held() == 0 and not pipeline.work()


def test_a_localizer_ends_as_a_reason_and_an_image_of_no_series_is_refused(pipeline):
    with pytest.raises(InvalidInput, match="Series Instance UID"):
        pipeline.receive(images(1, SeriesInstanceUID=""))
    pipeline.receive(images(1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]))
    pipeline.work()
    (result,) = pipeline.store.find(Query())
    assert result.report.status is Status.SKIPPED and "localizer" in result.report.reason
    assert result.scanner == "CT1"


def test_failures_are_retried_then_quarantined_and_can_be_released(pipeline, chest):
    pipeline.receive(chest)
    pipeline.on_score = fail(KeyError("Doe^Jane"))
    while pipeline.work():
        assert not pipeline.worker.work_next()  # there is a wait between attempts
    (entry,) = pipeline.backlog.quarantined()
    assert pipeline.scorings == 4 and "KeyError" in entry.reason and "Doe" not in entry.reason
    pipeline.purge()
    pipeline.on_score = lambda: None
    pipeline.backlog.retry("1.2.3")
    assert pipeline.worker.work_next() and pipeline.results() == [(Status.SCORED, 6)]
    with pytest.raises(NotFound):
        pipeline.backlog.retry("1.2.3")


def test_a_sound_resend_cures_a_damaged_series(pipeline, chest):
    pipeline.receive(chest, cut=-4000)
    while pipeline.work():
        pass
    assert pipeline.entry().state == State.QUARANTINED and pipeline.results()[0][0] is Status.FAILED
    pipeline.receive(chest)
    pipeline.work()
    assert pipeline.results() == [(Status.SCORED, 6)] and pipeline.entry().reason is None


def test_a_damaged_resend_does_not_spoil_a_sound_series(pipeline, chest):
    pipeline.receive(chest)
    pipeline.receive(chest, cut=-4000)
    pipeline.work()
    assert pipeline.results() == [(Status.SCORED, 6)]


def test_an_outage_uses_up_no_attempts(pipeline, chest, clock):
    pipeline.receive(chest)
    pipeline.on_score = fail(Unavailable("the service is down"))
    for _ in range(8):
        assert pipeline.work()
        clock.ahead_s += 10
    pipeline.purge(days=400)
    pipeline.on_score = lambda: None
    assert pipeline.work() and pipeline.results() == [(Status.SCORED, 6)]


def test_an_outage_costs_the_same_work_and_log_however_long_the_backlog(pipeline, clock, caplog):
    for _ in range(10):
        pipeline.receive(images(2))
    pipeline.on_score = fail(Unavailable("the service is down"))
    for _ in range(12):
        clock.ahead_s += 10
        assert pipeline.work()
    assert not pipeline.work() and pipeline.scorings == 12
    assert [record.msg for record in caplog.records if record.levelname == "WARNING"] == ["outage"]
    pipeline.on_score = lambda: None
    clock.ahead_s += 10
    assert all(pipeline.work() for _ in range(10))


def test_a_series_ages_from_its_arrival_however_often_it_is_put_off(pipeline, chest, monkeypatch):
    pipeline.receive(chest)  # It is complete after the quiet time of an hour.
    assert pipeline.backlog.counts().longest_wait_s == 0 and pipeline.backlog.holdup() is None
    monkeypatch.setattr(backlog, "now", lambda: now() + timedelta(hours=3))
    pipeline.on_score = fail(Unavailable("the service is down"))
    assert pipeline.worker.work_next()
    counts = pipeline.backlog.counts()
    assert (counts.receiving, counts.waiting) == (0, 1)
    assert counts.longest_wait_s == pytest.approx(7200, abs=300)
    assert pipeline.backlog.holdup() == "the service is down"


class Killed(BaseException):
    """Ends an attempt as a kill does, with nothing recorded."""


def lives(database, folder, clock, *, seconds, count, deadly):
    """Start `count` workers in turn. Each is alive for `seconds`, and is then killed if it scores."""
    for _ in range(count):
        pipeline = Pipeline(database, folder)
        pipeline.on_score = fail(Killed()) if deadly else lambda: None
        clock.ahead_s += seconds
        with suppress(Killed):
            pipeline.work()


def test_a_worker_that_keeps_being_killed_young_quarantines_nothing(pipeline, chest, clock):
    pipeline.receive(chest)
    lives(pipeline.database, pipeline.folder, clock, seconds=0, count=8, deadly=True)
    assert pipeline.entry().attempts == 2
    lives(pipeline.database, pipeline.folder, clock, seconds=15, count=1, deadly=False)
    assert pipeline.results() == [(Status.SCORED, 6)]


def test_a_series_that_kills_steady_workers_is_quarantined(pipeline, chest, clock):
    pipeline.receive(chest)
    lives(pipeline.database, pipeline.folder, clock, seconds=45, count=5, deadly=True)
    assert "worker died" in pipeline.backlog.quarantined()[0].reason


def test_a_series_whose_workers_never_come_back_is_quarantined(pipeline, chest):
    pipeline.receive(chest)
    for _ in range(4):
        pipeline.wait()
        assert pipeline.backlog.claim("1.2.3 in 1.2") and not pipeline.backlog.claim("1.2.3 in 1.2")
    pipeline.work()
    assert pipeline.scorings == 0 and "worker died" in pipeline.backlog.quarantined()[0].reason
    pipeline.purge(days=31)
    (result,) = pipeline.store.find(Query())
    assert (
        pipeline.held() == 0
        and result.report.status is Status.FAILED
        and "worker died" in result.report.reason
    )


def test_a_series_that_hangs_is_quarantined(database, tmp_path, chest):
    pipeline = Pipeline(database, tmp_path, timeout_seconds=0.01)
    pipeline.receive(chest)
    pipeline.on_score = lambda: eventually(pipeline.backlog.quarantined)
    pipeline.work()
    assert "took more than" in pipeline.entry().reason


def test_two_suspects_are_never_scored_together(pipeline, chest):
    pipeline.receive([*chest, *images(2, StudyInstanceUID="1.2", SeriesInstanceUID="1.2.4")])
    pipeline.wait()
    assert pipeline.backlog.claim("1.2.3 in 1.2") and pipeline.backlog.claim("1.2.4 in 1.2")
    scoring, finish = threading.Event(), threading.Event()
    pipeline.on_score = lambda: (scoring.set(), finish.wait(60))
    with ThreadPoolExecutor() as pool:
        pool.submit(pipeline.work)
        assert scoring.wait(60) and not pipeline.worker.work_next()
        finish.set()
    assert pipeline.worker.work_next() and len(pipeline.results()) == 2


def test_images_are_kept_for_their_time_and_an_owed_report_keeps_only_its_cover(pipeline, chest):
    pipeline.receive(chest)
    pipeline.work()
    pipeline.purge(days=0.9)
    assert pipeline.held() == 6
    with pipeline.database.write() as connection:
        outbox.owe(connection, outbox.Kind.REPORT, result_id := next(pipeline.store.find(Query())).id)
    pipeline.purge()
    (covers := Covers(pipeline.database, pipeline.spool)).sweep()
    assert pipeline.held() == 1 and pipeline.entry().state == State.PURGED
    assert covers.get(result_id).instance_uids == [image.SOPInstanceUID for image in chest]
    outbox.deliver(pipeline.database, outbox.Kind.REPORT, lambda _: None)
    covers.sweep()
    assert pipeline.held() == 0


def test_an_undelivered_report_frees_its_images_and_is_owed_again_once_all_are_resent(pipeline, chest):
    pipeline.receive(chest)
    pipeline.work()
    give_up_report(pipeline.database, result_id := next(pipeline.store.find(Query())).id, "refused")
    pipeline.purge()
    assert pipeline.held() == 0

    for resent, undelivered, owed in ((chest[:2], 1, []), (chest, 0, [result_id])):
        pipeline.receive(resent)
        pipeline.work()
        assert UndeliveredReports(pipeline.database).count() == undelivered
        with pipeline.database.read() as connection:
            assert connection.scalars(outbox.waiting(outbox.Kind.REPORT)).all() == owed
    pipeline.purge()
    assert (pipeline.held(), len(pipeline.spool.cover_names()), pipeline.scorings) == (1, 1, 1)


def test_images_that_the_database_has_lost_track_of_are_scored_not_deleted(pipeline, chest):
    pipeline.receive(chest)
    with pipeline.database.write() as connection:
        connection.execute(series.update().values(state=State.DONE, images=5))
    pipeline.purge()
    assert pipeline.held() == 6 and pipeline.entry().state == State.WAITING
    with pipeline.database.write() as connection:
        connection.execute(series.delete())
    pipeline.retention.adopt_strays()
    assert pipeline.work() and pipeline.results() == [(Status.SCORED, 6)]


def test_discarded_images_are_deleted_at_once_though_their_exam_is_still_open(database, tmp_path):
    pipeline = Pipeline(database, tmp_path / "spool", attempts=1)
    pipeline.receive(images(2, SeriesInstanceUID="1.2.3", StudyInstanceUID="1.2"))
    pipeline.on_score = lambda: 1 / 0
    pipeline.work()
    pipeline.receive(images(3, StudyInstanceUID="1.2"))
    assert not pipeline.retention.purge_next() and pipeline.held() == 5
    pipeline.backlog.discard("1.2.3")
    assert pipeline.retention.purge_next() and pipeline.held() == 3
