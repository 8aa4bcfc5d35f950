"""Real and synthetic dose reports, against DCMTK's reading of them."""

import io
import re
import subprocess
from dataclasses import replace

import pydicom
import pytest
from pydicom import uid
from pytest import approx

from reconiq.dose.events import EventKind, distinct, total_dlp_mgy_cm
from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.reading import Blob
from reconiq.reading.dicom.dose_report import LARGEST_MIB, read_dose_report
from reconiq.synthetic.dose_report import dose_report
from tests.dose.exams import SCOUT, spiral
from tests.pacs.sending import images
from tests.programs import program

EVENTS = [SCOUT, spiral("9.1", 8.25), replace(spiral("9.2", 55, 150, 16), kind=EventKind.SEQUENCED)]


def by_dcmtk(path, *leniency):
    """The stated number of events, the stated DLP, and each event's UID, CTDIvol, phantom, DLP and length."""
    command = [program("dsrdump"), "-q", *leniency, "+Pl", "+Pc", path]
    text = subprocess.run(command, capture_output=True, check=True).stdout.decode(errors="replace")
    head, *events = text.split("CONTAINER:(113819,")

    def value(part, code, kind=float):
        found = re.search(rf':\({code},DCM[^=]*=[("]([^",]+)', part)
        return found and kind(found[1])

    phantoms = {113690: 16, 113691: 32, None: None}
    rows = [
        (
            value(e, 113769, str),
            value(e, 113830),
            phantoms[value(e, 113835)],
            value(e, 113838),
            value(e, 113825),
        )
        for e in events
    ]
    return value(head, 113812), value(head, 113813), rows


def rows_of(events):
    return [(e.uid, e.ctdivol_mgy, e.phantom_cm, e.dlp_mgy_cm, e.length_mm) for e in events]


def saved(document, **options):
    pydicom.dcmwrite(file := io.BytesIO(), document, enforce_file_format=True, **options)
    return file.getvalue()


def read(document):
    return read_dose_report(Blob.of(saved(document)))


def measured(document, code):
    """The value of the last item with this concept."""
    items = [each for e in document.iterall() if e.keyword == "ContentSequence" for each in e.value]
    return [e for e in items if e.ConceptNameCodeSequence[0].CodeValue == code][-1].MeasuredValueSequence[0]


@pytest.fixture
def document():
    return dose_report(images(1)[0], EVENTS)


def test_every_real_report_gives_the_events_and_the_total_that_dcmtk_gives(data):
    paths = sorted(data.glob("ct/dose-reports/*.dcm"))
    assert len(paths) == 11
    for path in paths:
        count, total, rows = by_dcmtk(path, "-Ee", "-Ec", "-Er", "-Ev")
        report = read_dose_report(Blob.at(path))
        assert (len(report.events), report.total_dlp_mgy_cm, rows_of(report.events)) == (count, total, rows)
        assert total_dlp_mgy_cm(report.events, None) == approx(total, abs=0.005), path.name


def test_a_synthetic_report_is_sound_to_dcmtk_and_reads_back(document, tmp_path):
    (path := tmp_path / "report.dcm").write_bytes(saved(document))
    assert by_dcmtk(path) == (3, 1077.5, rows_of(EVENTS))
    report = read(document)
    assert report.events == EVENTS
    made = report.acquisition
    assert (made.station, made.protocol, made.acquired_at) == ("CT1", "Chest", "2026-03-03T09:30:00")


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_the_transfer_syntax_does_not_matter(document, syntax):
    document.file_meta.TransferSyntaxUID = syntax
    assert read(document).events == EVENTS


def test_a_decimal_comma_and_another_unit_give_the_same_dose(document):
    dlp = measured(document, "113838")
    dlp.NumericValue, dlp.MeasurementUnitsCodeSequence[0].CodeValue = "0.825", "Gy*cm"
    assert read_dose_report(Blob.of(saved(document).replace(b"0.825", b"0,825"))).events == EVENTS


@pytest.mark.parametrize(
    ("value", "unit", "cause"), [("-1", "mGy", "zero or more"), ("5", "rad", "unknown unit")]
)
def test_a_dose_that_cannot_be_read_is_refused(document, value, unit, cause):
    ctdivol = measured(document, "113830")
    ctdivol.NumericValue, ctdivol.MeasurementUnitsCodeSequence[0].CodeValue = value, unit
    with pytest.raises(InvalidInput, match=f"CTDIvol .*{cause}"):
        read(document)


def test_a_report_that_is_cut_short_never_gives_some_of_its_events(document, data):
    for whole in (saved(document), (data / "ct/dose-reports/CT-RDSR-Siemens-Multi-3.dcm").read_bytes()):
        first = whole.index(b"113811")
        between_items = [found.start() for found in re.finditer(b"\xfe\xff\x00\xe0", whole)]
        for cut in [*range(first, len(whole), 397), *(at for at in between_items[::5] if at > first)]:
            with pytest.raises(InvalidInput):
                read_dose_report(Blob.of(whole[:cut]))


def test_a_report_past_the_limit_is_refused_unless_it_is_of_something_else(document):
    document.EncapsulatedDocument = bytes(LARGEST_MIB * 2**20)
    document.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    with pytest.raises(LimitExceeded, match="8 MiB"):
        read(document)
    document.ConceptNameCodeSequence[0].CodeValue = "126000"  # Imaging Measurement Report
    assert read(document) is None


def test_a_report_of_radiography_is_no_ct_report(document):
    for item in document.ContentSequence:
        name = item.ConceptNameCodeSequence[0]
        name.CodeValue = {"113811": "113702", "113819": "113706"}.get(name.CodeValue, name.CodeValue)
    assert read(document) is None


def test_events_without_a_uid_of_their_own_still_count_once_each():
    def blanked(*events):
        document = dose_report(images(1)[0], events)
        for element in document.iterall():
            if element.keyword == "UID" and element.value == "9.9":
                element.value = ""
        return read(document).events

    unnamed, clashing = spiral("9.9", 5), [spiral("9.1", 6), spiral("9.1", 7)]
    early, late = blanked(unnamed, clashing[0]), blanked(unnamed, *clashing, unnamed, clashing[0])
    assert sorted(event.ctdivol_mgy for event in distinct([early, late])) == [5, 5, 6, 7]
