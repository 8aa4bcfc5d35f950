import io
from dataclasses import replace
from datetime import timedelta

import highdicom as hd
import pydicom
import pytest
from PIL import Image
from pydicom.uid import DeflatedExplicitVRLittleEndian, EnhancedSRStorage, SecondaryCaptureImageStorage
from pynetdicom import AE, evt
from pytest import approx

from reconiq.database.schema import now
from reconiq.errors import Unavailable
from reconiq.fleet import outbox
from reconiq.fleet.result import Origin, ScoredSeries, Stack
from reconiq.fleet.store import ResultStore
from reconiq.pacs.reports.owing import owe_reports
from reconiq.pacs.reports.sending import Reporter
from reconiq.pacs.reports.settings import ReportSettings
from reconiq.pacs.reports.undelivered import UndeliveredReports
from reconiq.pacs.spool import FolderSpool
from reconiq.report import Measure, Report, Status, Task
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import datasets
from reconiq.volume import Acquisition
from tests.databases import new_sqlite
from tests.pacs.reports.judges import dumped, errors
from tests.programs import free_port

SERIES, STUDY = "1.2.3.4", "1.2.3"
# Images that share a position but differ in time would be two scans, each with its own report.
ONE_SCAN = {"SeriesInstanceUID": SERIES, "StudyInstanceUID": STUDY, "AcquisitionTime": "120000"}
REPORT = Report(
    series_uid=SERIES,
    modality="CT",
    measures={
        "dprime": Measure(3.1, 2.9, 3.4),
        "noise_hu": Measure(14.2, 13.9, 14.5),
        "f50_per_mm": Measure(0.33, 0.31, 0.35),
        "diameter_mm": Measure(271, 269, 273),
        "perceptual": Measure(-0.4, -0.5, -0.3),
    },
    unmeasured=dict.fromkeys(["auc_ske", "auc_sks"], "no lung in the field of view"),
    warnings=["pixels of 1.2 × 1.2 mm limit d′"],
    models={"detectability": "1.0.0"},
    task=Task(),
)


class Site:
    """A store and a spool, and a PACS that can be down, refuse, or lose its answer."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch, self.port = folder, monkeypatch, free_port()
        self.database = new_sqlite(folder / "results.db")
        self.store = ResultStore(self.database, followers=[owe_reports])
        self.spool = FolderSpool(folder / "spool", reserve_mib=0)
        self.reporters = {}
        self.received, self.status, self.pacs, self.hours = [], 0x0000, AE("PACS"), 0

    def start_pacs(self, *classes):
        for sop_class in classes or (EnhancedSRStorage, SecondaryCaptureImageStorage):
            self.pacs.add_supported_context(sop_class)
        self.pacs.start_server(
            ("127.0.0.1", self.port), block=False, evt_handlers=[(evt.EVT_C_STORE, self.keep)]
        )

    def keep(self, event):
        self.received.append(self.folder / f"{len(self.received)}.received")
        self.received[-1].write_bytes(event.encoded_dataset())
        return self.status

    def score(self, slices=2, origin=Origin.RECEIVED, **tags):
        volume = chest_volume(slices=slices, pixels=64)
        for number, image in enumerate(datasets(volume, **ONE_SCAN | tags)):
            image.SOPInstanceUID = f"{SERIES}.{number}"
            image.save_as(encoded := io.BytesIO(), enforce_file_format=True)
            with self.spool.incoming([encoded.getvalue()]) as file:
                self.spool.put(SERIES, image.SOPInstanceUID, file)
        Image.new("L", (64, 48), 200).save(thumbnail := io.BytesIO(), "PNG")
        stack = Stack.of(volume, replace(REPORT, slices=slices), thumbnail.getvalue())
        self.store.save(ScoredSeries(SERIES, [stack], slices, origin, STUDY))

    def send(self, hours_later=1, **settings):
        self.hours += hours_later
        self.monkeypatch.setattr(outbox, "now", lambda: now() + timedelta(hours=self.hours))
        settings = ReportSettings(**{"destination": f"PACS@127.0.0.1:{self.port}"} | settings)
        if settings not in self.reporters:
            self.reporters[settings] = Reporter(self.store, self.spool, settings, "RECONIQ")
        while self.reporters[settings].send_next():
            pass

    def undelivered(self):
        return [report.reason for report in UndeliveredReports(self.database).latest()]

    def owed(self):
        with self.database.read() as connection:
            return outbox.outstanding(connection)[outbox.Kind.REPORT]


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path, monkeypatch)
    yield site
    site.pacs.shutdown()
    site.database.close()


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Jürgen"),
        ("ISO_IR 144", "Иванова^Анна"),
        ("ISO_IR 192", "Wang^XiaoDong=王^小東"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
    ],
)
def test_other_toolkits_accept_the_report_and_the_name_is_spelled_as_in_the_study(site, character_set, name):
    site.start_pacs()
    site.score(SpecificCharacterSet=character_set, PatientName=name, PatientID="P-77", AccessionNumber="A-88")
    site.send()

    with site.spool.checkout(SERIES) as paths:
        spelled = pydicom.dcmread(paths[0]).get_item("PatientName").value
    assert len(site.received) == 2
    for path in site.received:
        dataset = pydicom.dcmread(path)
        assert dataset.get_item("PatientName").value == spelled
        assert (dataset.PatientName, dataset.PatientID, dataset.AccessionNumber) == (name, "P-77", "A-88")
        assert (dataset.StudyInstanceUID, errors(path)) == (STUDY, [])
    assert "no lung in the field of view" in dumped(site.received[0])
    stored = b"".join(path.read_bytes() for path in site.folder.glob("results.db*"))
    assert SERIES.encode() in stored
    assert not any(secret in stored for secret in (name.encode(), b"P-77", b"A-88"))


def test_the_report_holds_each_value_with_its_unit_and_interval(site):
    site.start_pacs()
    site.score()
    site.send(summary_image=False)

    [path] = site.received
    document = hd.sr.srread(path)
    assert document.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    [group] = document.content.get_image_measurement_groups()
    assert [image.referenced_sop_instance_uid for image in group.source_images] == ["1.2.3.4.0", "1.2.3.4.1"]
    units = ["1", "[hnsf'U]", "/mm", "mm", "1"]
    for found, measure, unit in zip(group.get_measurements(), REPORT.measures.values(), units, strict=True):
        above, below = found[0].ContentSequence
        assert (found.value, found.value + above.value, found.value - below.value) == approx(
            (measure.value, measure.high, measure.low)
        )
        assert {found.unit.value, above.unit.value, below.unit.value} == {unit}


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_tags_that_break_the_standard_are_copied_rather_than_refused(site):
    site.start_pacs()
    site.score(PatientSex="UNKNOWN", PatientBirthDate="00000000", StudyTime="12:30", PatientID=None)
    site.send()
    assert [pydicom.dcmread(path).PatientBirthDate for path in site.received] == ["00000000"] * 2


def test_a_report_is_retried_through_an_outage_and_a_refusal_as_the_very_same_object(site):
    site.score()
    with pytest.raises(Unavailable, match="cannot be reached"):
        site.send()
    site.start_pacs()
    site.status = 0xA700
    with pytest.raises(Unavailable, match="A700"):
        site.send()
    assert site.owed() == 1
    site.status = 0x0000
    site.send()
    refused, accepted, _ = site.received
    assert (refused.read_bytes(), site.owed()) == (accepted.read_bytes(), 0)


def test_a_replacement_names_the_last_report_that_was_sent(site):
    site.start_pacs(EnhancedSRStorage)  # and so gets no picture
    site.score(slices=2)
    site.send()
    site.score(slices=3)
    site.score(slices=4)
    site.send()

    first, last = map(pydicom.dcmread, site.received)
    assert "PredecessorDocumentsSequence" not in first
    [named] = last.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
    assert named.ReferencedSOPInstanceUID == first.SOPInstanceUID != last.SOPInstanceUID
    assert (last.SeriesInstanceUID, errors(site.received[1])) == (first.SeriesInstanceUID, [])


def test_a_backfill_owes_no_report_and_unsetting_the_destination_clears_what_was_owed(site):
    site.score(origin=Origin.BACKFILL)
    assert site.owed() == 0
    site.score(slices=3)
    assert site.owed() == 1
    site.send(destination=None)
    assert (site.owed(), site.undelivered()) == (0, ["reports.destination was unset"])


def test_no_report_is_owed_for_a_skipped_series_or_for_our_own_images(site):
    ours, skipped = Acquisition(manufacturer="reconiq"), Report(status=Status.SKIPPED, reason="a localizer")
    for number, (stack, owed) in enumerate(
        [(Stack(REPORT, ours), 0), (Stack(skipped), 0), (Stack(REPORT), 1)]
    ):
        assert site.store.save(ScoredSeries(f"1.9.{number}", [stack], images=2))
        assert site.owed() == owed


@pytest.mark.parametrize("status", [0x0111, 0xB000], ids=["duplicate", "warning"])
def test_a_report_that_the_pacs_already_holds_or_has_coerced_is_delivered(site, status):
    site.start_pacs()
    site.status = status
    site.score()
    site.send()
    assert (len(site.received), site.owed(), site.undelivered()) == (2, 0, [])


@pytest.mark.parametrize(
    ("accepted", "reason"),
    [
        (EnhancedSRStorage, "the PACS refused Enhanced SR Storage with status A900"),
        (SecondaryCaptureImageStorage, "PACS does not accept Enhanced SR Storage"),
        (None, "PACS cannot be reached"),
    ],
)
def test_a_report_that_fails_for_seven_days_is_given_up_on_with_its_reason(site, accepted, reason):
    if accepted:
        site.start_pacs(accepted)
    site.status = 0xA900
    site.score()
    for hours in (500, 7 * 24 - 1):  # the days count from the first attempt, however late that is
        with pytest.raises(Unavailable, match=reason):
            site.send(hours)
    assert (site.owed(), site.undelivered()) == (1, [])
    site.send(2)
    [recorded] = site.undelivered()
    assert site.owed() == 0 and recorded.startswith(reason)


def test_a_report_without_images_is_recorded_as_undelivered_until_its_result_is_replaced(site):
    site.score()
    site.spool.delete(SERIES, site.spool.names(SERIES))
    site.send()
    assert site.undelivered() == ["no spooled image names its study"]
    site.score(slices=3)
    assert (site.owed(), site.undelivered()) == (1, [])


def test_one_damaged_file_does_not_hold_up_the_report(site):
    site.start_pacs()
    site.score()
    [image] = datasets(chest_volume(slices=1, pixels=64), **ONE_SCAN)
    image.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    image.save_as(encoded := io.BytesIO(), enforce_file_format=True)
    with site.spool.incoming([encoded.getvalue()[:-500]]) as file:
        site.spool.put(SERIES, image.SOPInstanceUID, file)
    site.send()
    assert (len(site.received), site.owed()) == (2, 0)
