"""A series without skin borrows its resolution and diameter. The truth is the kernel, and the series uncropped."""

from dataclasses import replace

import pytest
import sqlalchemy as sa

from reconiq.fleet.drift.tables import chart_points, chart_values
from reconiq.pacs.backfill import Backfill
from reconiq.synthetic.chest import KERNEL_F50_PER_MM
from tests.pacs.borrowing.exams import cropped, exposure, physics, series

LENT = {"f50_per_mm", "diameter_mm", "dprime", "threshold_hu"}


def wide(exam=1, **tags):
    return series(exposure(), "wide", exam, **tags)


def tight(exam=1, **tags):
    return series(cropped(exposure()), "tight", exam, **tags)


def write(images, folder):
    folder.mkdir(exist_ok=True)
    for image in images:
        image.save_as(folder / image.SOPInstanceUID, enforce_file_format=True)
    return folder


def holds(measure, value):
    return measure.low <= value <= measure.high


def test_the_order_of_arrival_makes_no_difference(site):
    site.take(wide(1, StationName="A"), tight(1, StationName="A"))
    site.take(tight(2, StationName="B"))
    assert site.report("tight", 2).unmeasured.keys() >= LENT
    site.take(wide(2, StationName="B"))

    first, second, own = site.report("tight", 1), site.report("tight", 2), site.report("wide").measures
    assert replace(first, series_uid=None) == replace(second, series_uid=None)
    assert first.borrowed.keys() == LENT and all('series "wide"' in each for each in first.borrowed.values())
    assert holds(first.measures["f50_per_mm"], KERNEL_F50_PER_MM["standard"])
    for name in LENT:
        lent = first.measures[name]
        assert holds(lent, own[name].value) and lent.high / lent.low > own[name].high / own[name].low
    assert [site.result(*each).version for each in (("tight", 1), ("tight", 2), ("wide", 2))] == [1, 2, 1]


def test_a_series_that_lacks_nothing_is_scored_once(site):
    site.take(wide(1), wide(2))
    assert site.scorings == 2 and not site.report("wide", 2).borrowed


def test_a_lender_that_is_stored_while_the_borrower_is_scored_is_not_missed(site):
    def finish_the_other():
        site.on_score = lambda: None
        site.receive(wide())
        site.wait()
        assert site.worker.work(f"{wide()[0].SeriesInstanceUID} in 1.1")

    site.on_score = finish_the_other
    site.take(tight())
    assert site.report("tight").borrowed.keys() == LENT


def test_a_worker_that_dies_after_storing_the_lender_still_wakes_the_borrower(site, monkeypatch):
    site.take(tight())
    with monkeypatch.context() as patch:
        patch.setattr("reconiq.pacs.revisits.Holdings.requeue_owed", lambda *_: 1 / 0)
        site.receive(wide())
        site.work()
    assert site.result("wide") and not site.report("tight").borrowed
    site.settle()
    assert site.report("tight").borrowed.keys() == LENT


def test_a_series_with_a_damaged_image_borrows_and_comes_to_rest(site):
    *sound, damaged = tight()
    site.receive([damaged], cut=-100)
    site.take(sound, wide())
    assert site.report("tight").borrowed.keys() == LENT


def test_images_are_kept_while_their_exam_is_still_being_scored(site_on_each_database):
    site = site_on_each_database
    site.take(tight())
    site.receive(wide())
    site.purge()
    site.settle()
    assert site.report("tight").borrowed.keys() == LENT
    site.purge()
    assert site.held() == 0


def test_history_lends_the_resolution_to_the_same_scanner_and_kernel_only(site_on_each_database):
    site = site_on_each_database
    site.take(wide(1), tight(2), tight(3, ConvolutionKernel="B45f"), tight(4, DeviceSerialNumber="8"))
    report = site.report("tight", 2)
    assert report.borrowed.keys() == LENT - {"diameter_mm"} and "diameter_mm" in report.unmeasured
    assert "history with the kernel (1 series)" in report.borrowed["f50_per_mm"]
    assert not site.report("tight", 3).borrowed and not site.report("tight", 4).borrowed

    # The borrower of exam 2 has an f50 now, but does not lend it on.
    site.take(tight(5))
    assert site.report("tight", 5).measures["f50_per_mm"] == report.measures["f50_per_mm"]
    assert site.report("tight", 5).borrowed == report.borrowed

    site.store.scanners.merge(site.result("tight", 4).scanner_id, into=site.result("wide").scanner_id)
    site.take(tight(6, DeviceSerialNumber="8"))
    assert site.report("tight", 6).borrowed == report.borrowed


def test_another_kernel_lends_only_the_diameter(site):
    site.take(tight(), wide(ConvolutionKernel="B45f"))
    assert site.report("tight").borrowed.keys() == {"diameter_mm"}


def test_the_diameter_comes_only_from_the_same_stretch_of_table(site):
    volume = exposure()
    elsewhere = replace(volume, positions_mm=tuple(z + 200 for z in volume.positions_mm))
    moved = series(volume, "moved", FrameOfReferenceUID="1.9", AcquisitionTime="100000")
    site.take(tight(), series(elsewhere, "elsewhere"), moved)
    assert site.report("tight").borrowed.keys() == LENT - {"diameter_mm"}


def test_a_chart_gets_one_point_for_a_series_and_no_borrowed_value(site):
    site.take(tight(), wide())
    result = site.result("tight")
    with site.database.read() as connection:
        points = dict(
            connection.execute(sa.select(chart_points.c.result_id, chart_points.c.diameter_mm)).all()
        )
        charted = sa.select(chart_values.c.measure).where(chart_values.c.value.is_not(None))
        measures = set(connection.scalars(charted.where(chart_values.c.result_id == result.id)))
    assert points.keys() == {result.id, site.result("wide").id}
    assert points[result.id] == result.report.measures["diameter_mm"].value
    assert "noise_hu" in measures


@pytest.mark.parametrize("received", [None, "tight", "wide"])
def test_a_backfill_borrows_within_its_run_and_across_the_two_routes(site, tmp_path, received):
    exam = {"tight": tight(), "wide": wide()}
    if received:
        site.take(exam.pop(received))
    folders = [write(images, tmp_path / name) for name, images in exam.items()]
    backfill = Backfill(site.store, physics(), concurrency=1, spool=site.spool)
    assert [outcome.stored for outcome in backfill.ingest(folders)] == [True] * len(folders)
    assert site.report("tight").borrowed.keys() == LENT and not backfill.notes
    assert site.result("tight").origin == ("received" if received == "tight" else "backfill")


def test_a_backfill_says_when_a_borrower_is_out_of_reach_and_a_second_run_mends_it(site, tmp_path):
    folders = [write(tight(), tmp_path / "tight"), write(wide(), tmp_path / "wide")]
    backfill = Backfill(site.store, physics())
    for folder in folders:
        list(backfill.ingest([folder]))
    assert backfill.notes.total() == len(tight()) and not site.report("tight").borrowed
    list(Backfill(site.store, physics()).ingest(folders))
    assert site.report("tight").borrowed.keys() == LENT
