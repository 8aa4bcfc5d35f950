"""A cover holds what pydicom reads from the whole file, at a small part of the cost."""

import io

import pytest
from pydicom import Dataset, dcmread, dcmwrite, uid

from reconiq.pacs.reports.cover import covers_of
from reconiq.pacs.reports.identity import COPIED
from reconiq.reading import Blob, read
from reconiq.reading.limits import MIB
from tests.pacs.sending import images
from tests.reading import large
from tests.reading.test_bounds import within

SYNTAXES = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
]


@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.name)
@pytest.mark.parametrize("is_undefined", [False, True])
def test_a_cover_has_the_patient_and_study_in_any_encoding(syntax, is_undefined):
    (image,) = images(1, SpecificCharacterSet="ISO_IR 101", PatientName="Wałęsa^Lech", AccessionNumber="A17")
    (issuer := Dataset()).LocalNamespaceEntityID = "Łódź"
    image.IssuerOfAccessionNumberSequence = [issuer]
    image["IssuerOfAccessionNumberSequence"].is_undefined_length = is_undefined
    image.add_new(0x00091010, "OB", bytes(100_000))  # The patient lies past the first bytes that are read.
    image.file_meta.TransferSyntaxUID = syntax
    dcmwrite(file := io.BytesIO(), image, enforce_file_format=True)
    (cover,) = covers_of([*read(Blob.of(file.getvalue()))])
    header, whole = cover.header(), dcmread(io.BytesIO(file.getvalue()))
    assert header.PatientName == "Wałęsa^Lech"
    assert [header.get(keyword) for keyword in COPIED] == [whole.get(keyword) for keyword in COPIED]


def test_a_long_sequence_before_the_patient_is_stepped_over():
    file = large.image_with(b"", PatientID="4471902")
    at = file.index(b"\x10\0\x10\0PN")
    references = large.sequence(0x00089092, [large.element(0x00081155, b"UI", b"1.2.34")] * 30_000)
    stacks = [*read(Blob.of(file[:at] + references + file[at:]))]
    with within(3 * MIB):
        (cover,) = covers_of(stacks)
    assert cover.header().PatientID == "4471902"
