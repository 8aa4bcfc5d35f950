import io
import random
from dataclasses import replace
from unittest.mock import Mock

import pytest
from pydicom import Dataset, dcmread, dcmwrite
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)

from reconiq.fleet.result import Stack
from reconiq.pacs import people
from reconiq.pacs.privacy import Identifiers
from reconiq.reading import Blob, read
from reconiq.report import Report
from tests.pacs.sending import SCANNER, images

PATIENT = {
    "PatientName": "Müller-Mercy^Jürgen^^Dr=山田^太郎",
    "PatientID": "MRN0042917",
    "AccessionNumber": "A77",
    "PatientBirthDate": "19561103",
}


def encoded(syntax=ExplicitVRLittleEndian, **tags):
    [image] = images(1, **PATIENT | tags)
    image.file_meta.TransferSyntaxUID = syntax
    dcmwrite(file := io.BytesIO(), image, enforce_file_format=True)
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


def test_a_common_name_is_removed_from_its_own_patients_text_though_it_is_vocabulary():
    assert (
        scrubbed("protocol", "Head Omar White, White", PatientName="WHITE^OMAR")
        == "Head [removed], [removed]"
    )
    assert scrubbed("protocol", "White matter OMAR") == "White matter OMAR"


def test_an_anonymised_patient_leaves_the_text_alone():
    assert (
        scrubbed("description", "CT 1 mm", PatientName="", PatientID="1", AccessionNumber="CT") == "CT 1 mm"
    )


def test_the_patients_other_ids_are_removed():
    (other := Dataset()).PatientID = "NHS7781234"
    assert scrubbed("description", "Chest NHS7781234", OtherPatientIDsSequence=[other]) == "Chest [removed]"


def test_a_file_that_misstates_its_byte_order_is_not_taken_for_an_anonymous_one():
    other = encoded(PatientName="Okafor").replace(
        ExplicitVRLittleEndian.encode(), ExplicitVRBigEndian.encode()
    )
    assert scrubbed("protocol", "Chest Okafor", [other]) == "Chest [removed]"
    assert scrubbed("protocol", "Chest Okafor", [encoded(), other]) == "Chest [removed]"


def test_nothing_typed_is_kept_if_no_file_can_be_parsed():
    assert scrubbed("protocol", "Chest Müller", [encoded()[:401]]) == "[removed]"


def test_nothing_typed_is_kept_if_a_name_lies_too_deep_to_search():
    nested = holding(RequestingPhysician="Okafor")
    for _ in range(40):
        nested = holding(ContentSequence=nested)
    assert scrubbed("protocol", "Chest Okafor", [encoded(), encoded(ContentSequence=nested)]) == "[removed]"


def holding(**tags):
    (item := Dataset()).update(tags)
    return [item]


@pytest.mark.parametrize(
    "syntax",
    [ExplicitVRLittleEndian, ImplicitVRLittleEndian, DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian],
)
@pytest.mark.parametrize(
    "tags",
    [
        {"PatientName": "Okafor^Ada"},
        {"PatientID": "OKAFOR"},
        {"ReferringPhysicianName": "Okafor^Ada^^Dr"},
        {"PerformingPhysicianName": "Okafor"},
        {"OperatorsName": ["Lindqvist^Bo", "Okafor^Ada"]},
        {"PatientMotherBirthName": "Okafor"},
        {"RequestAttributesSequence": holding(RequestingPhysician="Okafor^Ada")},
        {"OriginalAttributesSequence": holding(ModifiedAttributesSequence=holding(PatientName="Okafor"))},
    ],
    ids=lambda tags: next(iter(tags)),
)
def test_anyone_is_removed_whom_any_one_file_names(syntax, tags):
    files = [encoded(syntax), encoded(syntax, **tags), encoded(syntax)]
    assert scrubbed("description", "Chest Okafor, Müller", files) == "Chest [removed], [removed]"


def test_a_name_in_a_private_tag_is_removed():
    [image] = images(1, **PATIENT)
    image.private_block(0x0009, "MAKER", create=True).add_new(1, "PN", "Okafor")
    image.save_as(file := io.BytesIO(), enforce_file_format=True)
    assert scrubbed("protocol", "Chest Okafor", [encoded(), file.getvalue()]) == "Chest [removed]"


@pytest.mark.parametrize(
    ("operator", "field", "text", "kept"),
    [
        ("Li^Na", "description", "Knee for Na Li", "Knee for [removed]"),
        ("Müllerschön", "description", "Knee Müllerschön", "Knee [removed]"),
        ("Trauma^CT", "protocol", "CT Trauma", "CT Trauma"),
        ("ABD", "protocol", "ABD W/WO", "ABD W/WO"),
        ("Portal^Ada", "description", "Portal venous, Ada Portal", "Portal venous, [removed]"),
        ("CTAWP7315", "station", "CTAWP7315", "CTAWP7315"),
        ("Northside^Clinic", "institution", "Northside Clinic", "Northside Clinic"),
    ],
)
def test_staff_are_removed_without_splitting_a_scanner_or_protocol(operator, field, text, kept):
    assert scrubbed(field, text, OperatorsName=operator) == kept


def test_the_accession_number_is_found_though_the_first_file_lacks_it():
    assert Identifiers.read(map(Blob.of, [encoded(AccessionNumber=""), encoded()])).accession_number == "A77"


@pytest.mark.parametrize("syntax", [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
@pytest.mark.parametrize("undefined_length", [False, True])
def test_a_name_in_a_private_sequence_is_removed(syntax, undefined_length):
    [image] = images(1, **PATIENT)
    image.private_block(0x0009, "MAKER", create=True).add_new(1, "SQ", holding(OperatorsName="Okafor"))
    image[0x00091001].is_undefined_length = undefined_length
    image.file_meta.TransferSyntaxUID = syntax
    dcmwrite(file := io.BytesIO(), image, enforce_file_format=True)
    assert scrubbed("protocol", "Chest Okafor", [file.getvalue()]) == "Chest [removed]"


def test_a_damaged_private_sequence_hides_no_name_and_costs_no_text():
    [image] = images(1, **PATIENT)
    broken = b"\xfe\xff\x00\xe0\xff\xff\xff\xff" + bytes(16)
    image.private_block(0x0009, "MAKER", create=True).add_new(1, "UN", broken)
    image.save_as(file := io.BytesIO(), enforce_file_format=True)
    assert scrubbed("protocol", "Chest Müller", [file.getvalue()]) == "Chest [removed]"


def test_a_name_beyond_the_first_bytes_of_a_long_header_is_removed():
    long = encoded(ImageComments="x" * 10000, PatientComments="y" * 10000, RequestingPhysician="Okafor")
    assert scrubbed("protocol", "Chest Okafor", [long]) == "Chest [removed]"


def test_a_name_is_read_in_its_items_own_character_set():
    request = holding(SpecificCharacterSet="ISO_IR 144", RequestingPhysician="Иванов")
    assert scrubbed("protocol", "Chest Иванов", RequestAttributesSequence=request) == "Chest [removed]"


def test_files_that_name_the_same_people_are_decoded_once(monkeypatch):
    monkeypatch.setattr(people, "convert_PN", decode := Mock(wraps=people.convert_PN))
    files = [encoded(InstanceNumber=number, OperatorsName="AB"[number % 2]) for number in range(12)]
    assert people.people_in(map(Blob.of, files)).others == {"A", "B"}
    assert decode.call_count == 4  # the patient and the operator, for each of the two operators


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_names_in_real_files_are_those_that_pydicom_finds(data):
    paths = [*data.glob("ct/dose-reports/*"), *data.glob("ct/odd/*/*.dcm"), *data.glob("mr/dicom/*.dcm")]
    assert len(paths) > 40
    for path in paths:
        elements = [each for each in dcmread(path, stop_before_pixels=True).iterall() if each.VR == "PN"]
        values = [value for each in elements for value in (each.value if each.VM > 1 else [each.value])]
        found = people.people_in([Blob.at(path)])
        assert found.complete, path.name
        assert found.patients | found.others == {str(value).strip() for value in values if value}, path.name


@pytest.mark.parametrize("syntax", [ExplicitVRLittleEndian, ImplicitVRLittleEndian, ExplicitVRBigEndian])
def test_damage_elsewhere_in_a_header_never_lets_a_name_through(syntax):
    request = holding(RequestingPhysician="Lindqvist", ScheduledProtocolCodeSequence=holding(CodeValue="1"))
    whole = encoded(syntax, SeriesDescription="Chest Lindqvist", RequestAttributesSequence=request)
    # The name is stored after the description, so any damage before both is met on the way to each.
    rng, readable = random.Random(0), 0
    for _ in range(300):
        data = bytearray(whole)
        data[rng.randrange(132, whole.index(b"Chest Lindqvist"))] = rng.randrange(256)
        files = [bytes(data)]
        kept = scrubbed("description", "Chest Lindqvist", files)
        if any(found.volume for found in read(map(Blob.of, files))):
            readable += 1
            assert "Lindqvist" not in kept
    assert readable > 100
