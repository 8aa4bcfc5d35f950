"""A new kind of DICOM object needs one handler and one entry in the registry."""

import io
from datetime import date, timedelta
from itertools import combinations

import pydicom
import pytest
import sqlalchemy as sa
from pydicom import Dataset, FileMetaDataset, uid
from typer.testing import CliRunner

from reconiq.cli import ingest
from reconiq.database.engine import Database
from reconiq.fleet import exams
from reconiq.fleet.exam_tables import exams as exams_table
from reconiq.fleet.exams import IMAGES, Exams, ExamSeries
from reconiq.fleet.store import ResultStore
from reconiq.pacs.backfill import Backfill
from reconiq.pacs.handlers import registry
from reconiq.pacs.handlers.base import Handler
from reconiq.pacs.intake import Intake
from reconiq.pacs.listener import Listener
from reconiq.pacs.retrieve import dicomweb, query
from reconiq.pacs.settings import DicomSettings
from tests.pacs.orthanc import isolated, orthanc
from tests.pacs.pipelines import Pipeline
from tests.pacs.sending import associated, images, send
from tests.programs import free_port

NOT_NAMED_STORAGE = uid.UID("1.2.840.10008.5.1.1.1")  # Basic Film Session

toy_doses = sa.Table(
    "toy_doses",
    sa.MetaData(),
    sa.Column("study_uid", sa.Text, sa.ForeignKey(exams_table.c.study_uid)),
    sa.Column("text", sa.Text),
)


class ToyDoseReports(Handler):
    kind = "dose report"
    sop_classes = frozenset({uid.BasicTextSRStorage, NOT_NAMED_STORAGE})
    modalities = frozenset({"DOC"})

    def receive(self, delivery, gateway):
        with gateway.incoming(delivery) as (route, file):
            self._store(gateway.store.database, route, file.name)

    def ingest(self, route, file, ingestion):
        self._store(ingestion.store.database, route, io.BytesIO(file.read(0, file.size)))
        ingestion.notes["read as dose reports"] += 1

    def _store(self, database, route, file):
        row = {"study_uid": route.study_uid, "text": pydicom.dcmread(file).TextValue}
        with database.write() as connection:
            exams.enter(connection, self.series_of(route))
            connection.execute(toy_doses.insert(), row)


def dose_report(study_uid, text):
    report = Dataset()
    report.SOPClassUID, report.SOPInstanceUID = uid.BasicTextSRStorage, uid.generate_uid()
    report.StudyInstanceUID, report.SeriesInstanceUID = study_uid, f"{study_uid}.9"
    report.PatientID, report.StudyDate, report.Modality, report.TextValue = "P1", "20260331", "DOC", text
    report.file_meta = FileMetaDataset()
    report.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return report


def two_exams():
    """Exam 1.1 has images and a dose report, and exam 1.2 has only a dose report."""
    chest = images(2, StudyInstanceUID="1.1", SeriesInstanceUID="1.1.1")
    return [dose_report("1.1", "DLP 310"), *chest, dose_report("1.2", "DLP 95")]


def write(objects, folder):
    folder.mkdir()
    for number, each in enumerate(objects):
        each.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    return folder


def by_c_store(pipeline, objects):
    intake = Intake(pipeline.store, pipeline.spool, timedelta(hours=1))
    with Listener(DicomSettings(port=0), intake.receive) as listener:
        assert send(listener.port, objects) == [0] * len(objects)
    pipeline.work()


def from_a_folder(pipeline, objects):
    list(Backfill(pipeline.store, pipeline).ingest([write(objects, pipeline.folder.with_name("export"))]))


@pytest.fixture
def pipeline(database, tmp_path):
    toy_doses.create(database.engine)
    return Pipeline(database, tmp_path / "spool")


def register(monkeypatch):
    monkeypatch.setattr(registry, "HANDLERS", (*registry.HANDLERS, ToyDoseReports()))


def doses(database):
    with database.read() as connection:
        return sorted(map(tuple, connection.execute(sa.select(toy_doses))))


@pytest.mark.parametrize("route", [by_c_store, from_a_folder])
def test_a_registered_kind_is_handled_under_its_exam_with_or_without_images(pipeline, monkeypatch, route):
    register(monkeypatch)
    route(pipeline, two_exams())

    assert doses(pipeline.database) == [("1.1", "DLP 310"), ("1.2", "DLP 95")]
    with_images, without = map(Exams(pipeline.store).get, ("1.1", "1.2"))
    assert with_images.series == [
        ExamSeries("1.1", "1.1.1", IMAGES),
        ExamSeries("1.1", "1.1.9", "dose report"),
    ]
    assert [(each.series_uid, each.report.slices) for each in with_images.results] == [("1.1.1", 2)]
    assert (without.series, without.results) == ([ExamSeries("1.2", "1.2.9", "dose report")], [])
    assert pipeline.backlog.dropped() == {} and not pipeline.work()
    assert pipeline.held() == (2 if route is by_c_store else 0)


@pytest.mark.parametrize("route", [by_c_store, from_a_folder])
def test_a_kind_without_a_handler_joins_no_exam(pipeline, route):
    route(pipeline, two_exams())
    assert Exams(pipeline.store).get("1.1").series == [ExamSeries("1.1", "1.1.1", IMAGES)]
    assert Exams(pipeline.store).get("1.2") is None
    assert pipeline.backlog.dropped() == ({"Basic Text SR": 2} if route is by_c_store else {})


def test_the_listener_accepts_a_registered_class_whatever_its_name(monkeypatch):
    def accepted():
        contexts = [(each, uid.ExplicitVRLittleEndian) for each in (uid.CTImageStorage, NOT_NAMED_STORAGE)]
        with associated(listener.port, contexts) as association:
            return [context.abstract_syntax for context in association.accepted_contexts]

    with Listener(DicomSettings(port=0), lambda delivery: None) as listener:
        assert accepted() == [uid.CTImageStorage]
        register(monkeypatch)
        assert accepted() == [uid.CTImageStorage, NOT_NAMED_STORAGE]


def test_the_ingest_command_counts_a_folder_that_has_no_images(tmp_path, monkeypatch):
    monkeypatch.setattr("reconiq.logs.configure", lambda level: None)  # It would outlast this test.
    arguments = [str(write([dose_report("1.2", "DLP 95")], tmp_path / "export")), f"--data-dir={tmp_path}"]
    refused = CliRunner().invoke(ingest.app, arguments)
    assert "no CT or MR DICOM series" in str(refused.exception)
    assert refused.stdout.endswith("; 1 files ignored (not a CT or MR image)\n")

    toy_doses.create((database := Database(tmp_path / "reconiq.db")).engine)
    register(monkeypatch)
    done = CliRunner().invoke(ingest.app, arguments)
    assert done.exit_code == 0 and done.stdout.endswith("; 1 files read as dose reports\n")
    assert Exams(ResultStore(database)).of_series("1.2.9").study_uid == "1.2"


@isolated
def test_a_backfill_fetches_a_kind_only_once_it_is_registered(tmp_path, monkeypatch):
    pacs_port, our_port, day = free_port(), free_port(), date(2026, 3, 31)
    receiver = DicomSettings(ae_title="FILL", port=our_port)

    def fetched():
        by_web = dicomweb.studies(f"{pacs.base_url}/dicom-web", day, day, tmp_path / "scratch")
        by_move = query.studies(f"ORTHANC@127.0.0.1:{pacs_port}", day, day, tmp_path / "scratch", receiver)
        return [
            [pydicom.dcmread(path).TextValue for study in studies for path in study.folder.rglob("*.dcm")]
            for studies in (by_web, by_move)
        ]

    with orthanc(tmp_path / "pacs", dicom_port=pacs_port, knows={"FILL": our_port}) as pacs:
        dose_report("1.2", "DLP 95").save_as(file := io.BytesIO(), enforce_file_format=True)
        pacs.post("/instances", content=file.getvalue()).raise_for_status()
        assert fetched() == [[], []]
        register(monkeypatch)
        assert fetched() == [["DLP 95"], ["DLP 95"]]


def test_no_two_handlers_share_a_kind_or_a_sop_class():
    for one, other in combinations([*registry.HANDLERS, registry.OTHERS], 2):
        assert one.kind != other.kind and one.sop_classes.isdisjoint(other.sop_classes)
