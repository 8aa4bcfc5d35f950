"""Dose reports as DICOM objects: by C-STORE and by backfill, into a backup, and out of `reconiq exams`."""

import csv
import io
import json
from dataclasses import replace
from datetime import timedelta

import pydicom
import pytest
from pydicom import uid
from typer.testing import CliRunner

from reconiq.cli import exams as command
from reconiq.fleet.exams import Exams
from reconiq.fleet.query import Query
from reconiq.fleet.store import ResultStore
from reconiq.node.backup import back_up
from reconiq.node.configuration import load_settings
from reconiq.node.restore import restore
from reconiq.pacs.backfill import Backfill
from reconiq.pacs.intake import Intake
from reconiq.pacs.listener import Listener
from reconiq.pacs.settings import DicomSettings
from reconiq.synthetic.dose_report import dose_report
from tests.dose.exams import KEY, SCOUT, keep, report, series, spiral
from tests.node.nodes import Node
from tests.pacs.pipelines import Pipeline
from tests.pacs.sending import images, send

on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def pipeline(database, tmp_path):
    return Pipeline(database, tmp_path / "spool")


def c_store(store, pipeline, objects):
    with Listener(
        DicomSettings(port=0), Intake(store, pipeline.spool, timedelta(hours=1)).receive
    ) as listener:
        return send(listener.port, objects)


def exams(folder, *options):
    done = CliRunner().invoke(command.app, [f"--data-dir={folder}", *options])
    assert done.exit_code == 0, done.exception
    return done.stdout


@on_sqlite
def test_repeated_and_continued_real_reports_count_each_event_once(pipeline, data, tmp_path):
    paths = sorted(data.glob("ct/dose-reports/*.dcm"))
    backfill = Backfill(pipeline.store, pipeline)
    assert list(backfill.ingest([*reversed(paths), data / "ct/odd/dose-report.dcm"])) == []
    assert backfill.notes == {"read as dose reports": 11, "already known as dose reports": 1}
    listed = {each["scanner"]: each for each in map(json.loads, exams(tmp_path, "--json").splitlines())}
    totals = {name: (len(each["events"]), each["dlp_mgy_cm"]) for name, each in listed.items()}
    assert len(totals) == 8
    assert totals["CTAWP12345"] == (3, 236.09)  # the last of three reports, which repeats the others
    assert totals["CONTINUED"] == (4, 116.61)  # 60.17 + 56.44
    assert totals["geoptima"] == (6, 415.82)  # an Enhanced SR

    stored = b"".join(path.read_bytes() for path in tmp_path.glob("reconiq.db*"))
    for document in map(pydicom.dcmread, paths):
        assert document.StudyInstanceUID.encode() in stored
        secrets = [str(document.get(name, "")) for name in ("PatientName", "PatientID", "AccessionNumber")]
        assert not [each for each in secrets if len(each) > 7 and each.encode() in stored]


@on_sqlite
def test_a_report_is_joined_to_its_images_by_their_event_and_keeps_no_identifier(pipeline, tmp_path):
    store = ResultStore(pipeline.database, accession_key=KEY)
    person = {"PatientName": "Zzyzx^Quillon", "PatientID": "MRN8675309", "AccessionNumber": "ACC5551212"}
    chest = images(2, StudyInstanceUID="1.1", IrradiationEventUID="9.2", **person)
    events = [spiral("9.1", 8.5), replace(spiral("9.2", 12), protocol="Chest Zzyzx Wibblethorpe 8675309")]
    other = dose_report(chest[0], events, SOPClassUID=uid.EnhancedSRStorage)
    other.ConceptNameCodeSequence[0].CodeValue = "126000"  # Imaging Measurement Report
    nameless = dose_report(chest[0], events, StudyInstanceUID="")
    document = dose_report(chest[0], events, ProtocolName="Chest Quillon ACC5551212")

    assert c_store(store, pipeline, [document, other, nameless, document]) == [0, 0, 0xC000, 0]
    assert pipeline.held() == 0 and pipeline.backlog.dropped() == {"Enhanced SR": 1}
    [alone] = Exams(store).page(Query(accession_number="ACC5551212"))
    assert (alone.dlp_mgy_cm, alone.withheld) == (615, "the exam's images have not come")

    pipeline.receive(chest)
    pipeline.work()
    pipeline.purge()
    exam = Exams(store).get("1.1").dose
    assert [(each.event_uid, each.ctdivol_mgy) for each in exam.series.values()] == [("9.2", 12)]
    assert (exam.dlp_mgy_cm, exam.protocol, pipeline.held()) == (615, "Chest", 0)
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("reconiq.db*")).lower()
    assert not [word for word in (b"zzyzx", b"quillon", b"wibble", b"8675309", b"5551212") if word in stored]


@on_sqlite
def test_the_command_gives_the_same_exams_in_each_format_after_a_restore(database, tmp_path):
    (tmp_path / "accession.key").write_bytes(KEY)
    store = ResultStore(database, accession_key=KEY)
    keep(store, report(SCOUT, spiral("9.1", 10), accession_number="A7"), series(ctdivol_mgy=10))
    keep(store, series(study="1.2", station="=1+1", ctdi_phantom_cm=None))

    def at(folder):
        return load_settings(flags={"data_dir": folder}, environment={})

    back_up(at(tmp_path), tmp_path / "backup.zip")
    restore(at(new := tmp_path / "new"), tmp_path / "backup.zip")

    exam = json.loads(exams(new, "--json", "--accession-number=a7"))
    assert (exam["study_uid"], exam["dlp_mgy_cm"], round(exam["ssde_mgy"], 1)) == ("1.1", 305, 12.3)
    assert exam["events"][1].items() >= {"ctdivol_mgy": 10, "dlp_mgy_cm": 300, "phantom_cm": 32}.items()
    first, second = csv.DictReader(io.StringIO(exams(new, "--csv").removeprefix("\ufeff")))
    assert (float(first["dlp_mgy_cm"]), first["events"], first["source"]) == (305, "2", "report")
    assert (second["dlp_mgy_cm"], second["source"], second["scanner"]) == ("", "headers", "'=1+1")
    table = exams(new)
    assert "12.31" in table and "at least 255.0" in table and "no SSDE: the phantom" in table
    assert exams(new, "--modality=mr") == "No exams.\n"


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_gateway_alone_files_a_report_with_a_workers_result(database, postgresql_server, tmp_path):
    store = ResultStore(database, accession_key=KEY)
    keep(store, series())
    [image] = images(1, StudyInstanceUID="1.1", AccessionNumber="A7")
    settings = {"database.url": postgresql_server.url, "database.accession_key": KEY.decode()}
    with Node(tmp_path, "gateway", settings=settings) as node:
        assert send(node.dicom_port, [dose_report(image, [spiral("9.1", 9)])]) == [0]
    [exam] = Exams(store).page(Query(accession_number="A7"))
    assert (exam.source, exam.dlp_mgy_cm, round(exam.ssde_mgy, 1)) == ("report", 270, 11.1)
