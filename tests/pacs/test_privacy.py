import io
from dataclasses import replace

import pytest
from pydicom import Dataset
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian

from reconiq.fleet.result import Stack
from reconiq.pacs.privacy import Identifiers
from reconiq.reading import Blob
from reconiq.report import Report
from tests.pacs.sending import SCANNER, images

PATIENT = {
    "PatientName": "Müller-Mercy^Jürgen^^Dr=山田^太郎",
    "PatientID": "MRN0042917",
    "AccessionNumber": "A77",
    "PatientBirthDate": "19561103",
}


def encoded(**tags):
    images(1, **PATIENT | tags)[0].save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def scrubbed(field, text, files=None, **tags):
    stack = Stack(Report(warnings=[text]), replace(SCANNER, **{field: text}))
    identifiers = Identifiers.read(map(Blob.of, files or [encoded(**tags)]))
    return getattr(identifiers.scrubbed(stack).acquisition, field)


@pytest.mark.parametrize(
    ("field", "text", "kept"),
    [
        ("description", "Thorax JÜRGEN repeat", "Thorax [removed] repeat"),
        ("description", "xMRN0042917_a77 19561103", "x[removed]_[removed] [removed]"),
        ("protocol", "山田 太郎", "[removed]"),
        ("description", "胸部山田太郎 山田様", "胸部[removed] [removed]様"),
        (
            "description",
            "ChestMüller MUELLER Muller QJuergen",
            "Chest[removed] [removed] [removed] Q[removed]",
        ),
        ("description", "1956-11-03 3.11.56 11/3/1956 03NOV1956", " ".join(["[removed]"] * 4)),
        ("description", "1956年11月3日 120 kV 3.1 mm", "[removed]日 120 kV 3.1 mm"),
        ("description", "patient 42917", "patient [removed]"),
        ("station", "Müller Mercy, Jürgen", "[removed]"),
        ("software", "VA77\0\x1b[2J", "VA77  [2J"),
        ("institution", "Mercy Hospital", "Mercy Hospital"),
    ],
)
def test_identifiers_are_removed_from_header_text(field, text, kept):
    assert scrubbed(field, text) == kept


def test_protocol_words_stay_though_a_phantom_is_named_after_them():
    assert (
        scrubbed("protocol", "Head 120 PET", PatientName="HEAD^PET-120", PatientID="Head") == "Head 120 PET"
    )


def test_an_anonymised_patient_leaves_the_text_alone():
    assert (
        scrubbed("description", "CT 1 mm", PatientName="", PatientID="1", AccessionNumber="CT") == "CT 1 mm"
    )


def test_the_patients_other_ids_are_removed():
    (other := Dataset()).PatientID = "NHS7781234"
    assert scrubbed("description", "Chest NHS7781234", OtherPatientIDsSequence=[other]) == "Chest [removed]"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_file_that_misstates_its_byte_order_is_not_taken_for_an_anonymous_one():
    mislabelled = encoded().replace(ExplicitVRLittleEndian.encode(), ExplicitVRBigEndian.encode())
    assert scrubbed("protocol", "Chest Müller", [mislabelled]) == "[removed]"
    assert scrubbed("protocol", "Chest Müller", [mislabelled, encoded()]) == "Chest [removed]"
