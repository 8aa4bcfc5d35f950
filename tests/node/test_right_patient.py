"""A real node between a sender and a PACS: every result and report is the right patient's, and there is one of each."""

import copy
from contextlib import closing, contextmanager
from datetime import date, datetime

import pytest
import sqlalchemy as sa
from pydicom.uid import EnhancedSRStorage, ImplicitVRLittleEndian
from pynetdicom import AE, evt

from reconiq.database.engine import Database
from reconiq.fleet.drift.tables import chart_points
from reconiq.fleet.query import Query
from reconiq.fleet.store import ResultStore
from tests.node.nodes import Node
from tests.pacs.sending import images, send
from tests.programs import free_port, reconiq
from tests.servers import eventually


class Site:
    """The node keeps no image once it is scored. The PACS refuses reports unless its `status` is 0."""

    def __init__(self, folder, retention_hours=0):
        self.folder, self.port, self.status, self.reports = folder, free_port(), 0, []
        self.refused = []
        settings = {"reports.destination": f"PACS@127.0.0.1:{self.port}", "quiet_seconds": 1}
        self.node = Node(folder, settings=settings | {"spool.retention_hours": retention_hours})
        self.database = Database(self.node.data_dir / "reconiq.db")

    @contextmanager
    def pacs(self):
        def keep(event):
            status = self.status
            (self.refused if status else self.reports).append(event.dataset)
            return status

        (pacs := AE("PACS")).add_supported_context(EnhancedSRStorage)
        pacs.start_server(("127.0.0.1", self.port), block=False, evt_handlers=[(evt.EVT_C_STORE, keep)])
        with closing(self.database):
            try:
                yield self
            finally:
                pacs.shutdown()

    def forward(self, objects):
        assert set(send(self.node.dicom_port, objects)) == {0}
        self.settle()

    def settle(self):
        def is_idle():
            waiting = self.node.metric("reconiq_series")
            return not (waiting or (not self.status and self.node.metric("reconiq_outbox_messages")))

        eventually(is_idle, explain=self.node.log.read_text)

    def backfill(self, objects, *options):
        (folder := self.folder / f"export-{free_port()}").mkdir()
        for number, image in enumerate(objects):
            image.save_as(folder / f"{number}.dcm", enforce_file_format=True)
        reconiq("ingest", folder, "--data-dir", self.node.data_dir, *options, check=True)
        return folder

    def results(self, series):
        return list(ResultStore(self.database).find(Query(study_uid=series[0].StudyInstanceUID)))

    def points(self, series):
        query = sa.select(*chart_points.c["result_id", "live"])
        with self.database.read() as connection:
            return connection.execute(query.where(chart_points.c.exam == series[0].StudyInstanceUID)).all()

    def reports_on(self, series):
        return [each for each in self.reports if each.StudyInstanceUID == series[0].StudyInstanceUID]

    def await_empty_spool(self, pattern="*.dcm"):
        eventually(lambda: not any(self.node.data_dir.glob(f"spool/v1/*/{pattern}")))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")).pacs() as site, site.node:
        yield site


def chest(slices=2, **tags):
    return images(slices, pixels=128, **tags)


def changed(series, **tags):
    series = copy.deepcopy(series)
    for image in series:
        for keyword, value in tags.items():
            setattr(image, keyword, value)
    return series


def cited(report):
    [series] = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    return [each.ReferencedSOPInstanceUID for each in series.ReferencedSOPSequence]


def test_two_patients_under_one_series_uid_get_their_own_results_and_reports(site):
    ann, bob = (
        chest(seed=n, SeriesInstanceUID="1.7", PatientID=name) for n, name in enumerate(["Ann", "Bob"])
    )
    site.forward(ann + bob)
    folder = site.backfill(ann + bob)
    for series in (ann, bob):
        [result], [report] = site.results(series), site.reports_on(series)
        assert (result.version, result.report.slices, len(site.points(series))) == (1, 2, 1)
        assert (report.PatientID, cited(report)) == (series[0].PatientID, [i.SOPInstanceUID for i in series])
    assert site.reports_on(ann)[0].SeriesInstanceUID != site.reports_on(bob)[0].SeriesInstanceUID
    assert reconiq("score", folder, "--json").stdout.count('"series_uid"') == 2


def test_a_corrected_copy_replaces_the_result_the_point_and_the_report(site):
    wrong = chest(PatientID="Wrong", TimezoneOffsetFromUTC="+0530")
    site.forward(wrong)
    site.await_empty_spool()
    recoded = copy.deepcopy(wrong)
    for image in recoded:
        image.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    site.forward(recoded)
    assert [each.version for each in site.results(wrong)] == [1]

    site.forward(changed(wrong, PatientID="Right"))
    site.backfill(changed(wrong, PatientID="Right", AccessionNumber="A-1"))
    site.settle()
    [result], reports = site.results(wrong), site.reports_on(wrong)
    assert [point.result_id for point in site.points(wrong)] == [result.id]
    assert [(each.PatientID, each.AccessionNumber) for each in reports] == [
        ("Wrong", ""),
        ("Right", ""),
        ("Right", "A-1"),
    ]
    [named] = reports[1].PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
    assert named.ReferencedSOPInstanceUID == reports[0].SOPInstanceUID != reports[1].SOPInstanceUID
    made = f"{reports[2].ContentDate}{reports[2].ContentTime}{reports[2].TimezoneOffsetFromUTC}"
    assert made.endswith("+0530") and datetime.strptime(made, "%Y%m%d%H%M%S.%f%z") == result.scored_at


def test_a_refused_report_keeps_no_image_and_survives_a_rescore(site):
    series, site.status = chest(PatientID="Kept"), 0xA700
    site.forward(series)
    site.await_empty_spool()
    site.backfill(series, "--rescore")
    # Until the new report has been tried, an attempt with the old one may still be on its way.
    eventually(lambda: any((each.PatientID, each.InstanceNumber) == ("Kept", 2) for each in site.refused))
    site.status = 0
    site.settle()
    [report] = site.reports_on(series)
    assert (report.PatientID, report.InstanceNumber, len(cited(report))) == ("Kept", 2, 2)
    site.await_empty_spool("*")


def test_a_backfilled_exam_that_is_then_forwarded_gets_its_report_and_its_live_point(site):
    series = chest(AcquisitionDate=f"{date.today():%Y%m%d}", AcquisitionTime="000001")
    site.backfill(series)
    assert [point.live for point in site.points(series)] == [False]
    site.forward(series)
    site.forward(series)
    assert [point.live for point in site.points(series)] == [True] and len(site.reports_on(series)) == 1


def test_a_time_series_is_one_result_and_one_report(site):
    first = chest()
    volumes = [
        chest(StudyInstanceUID=first[0].StudyInstanceUID, SeriesInstanceUID="1.8", AcquisitionNumber=n)
        for n in range(6)
    ]
    site.forward([image for volume in volumes for image in volume])
    [result], [report] = site.results(first), site.reports_on(first)
    assert cited(report) == [image.SOPInstanceUID for image in volumes[0]]
    assert "could not be used" not in site.node.get(f"/results/{result.id}").text


@pytest.mark.long
def test_after_a_restore_a_report_goes_out_under_the_same_uid(tmp_path):
    with Site(tmp_path, retention_hours=24).pacs() as site:
        with site.node:
            reconiq("backup", tmp_path / "backup.zip", "--data-dir", site.node.data_dir, check=True)
            site.forward(chest())
        reconiq("restore", tmp_path / "backup.zip", "--data-dir", site.node.data_dir, check=True)
        with site.node.start():
            eventually(lambda: len(site.reports) == 2, explain=site.node.log.read_text)
    assert site.reports[0].SOPInstanceUID == site.reports[1].SOPInstanceUID
