"""The node parses each header once and decompresses each slice once, and finds what separate passes would."""

import io
import random
from unittest.mock import Mock

import cloudpickle
import numpy as np
import pytest
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian, RLELossless

from reconiq.fleet.store import ResultStore
from reconiq.pacs.people import Census, people_in
from reconiq.pacs.revisits import Holdings
from reconiq.pacs.series import score_series
from reconiq.reading import Blob, Limits, decoded, read_volume
from reconiq.reading.dicom import codecs
from reconiq.reading.dicom.header import read_header
from reconiq.reading.dicom.parser import Parser
from reconiq.reading.found import BAD_INPUT
from reconiq.reading.walk import HEAD_BYTES
from reconiq.report import Report
from tests.pacs.sending import images
from tests.pacs.test_privacy import encoded, holding


def compressed(count):
    blobs = []
    for image in images(count):
        image.compress(RLELossless, generate_instance_uid=False)
        image.save_as(file := io.BytesIO(), enforce_file_format=True)
        blobs.append(Blob.of(file.getvalue()))
    return blobs


def assert_one_pass_is_two(blob):
    def header(reader):
        try:
            return reader(blob, blob.read(0, HEAD_BYTES), Limits())
        except BAD_INPUT as error:
            return str(error)

    once, apart = header((census := Census()).read_header), header(read_header)
    if isinstance(apart, str):
        assert once == apart
    else:
        assert vars(once) | {"blob": None} == vars(apart) | {"blob": None}
    return census.people_in([blob]), people_in([blob])


def test_one_pass_over_a_real_header_gives_the_attributes_and_names_of_two(data):
    paths = [*data.glob("ct/dose-reports/*"), *data.glob("ct/odd/*/*.dcm"), *data.glob("mr/**/*.dcm")]
    assert len(paths) > 100
    for path in paths:
        once, apart = assert_one_pass_is_two(Blob.at(path))
        assert once == apart, path.name


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("syntax", [ExplicitVRLittleEndian, ImplicitVRLittleEndian, ExplicitVRBigEndian])
def test_one_pass_misses_no_name_in_the_sequences_that_the_reader_enters_even_if_they_are_damaged(syntax):
    def named(name, **more):
        return holding(OperatorsName=name, **more)

    shared = named("Shared", PixelMeasuresSequence=[*named("First"), *named("Second")])
    whole = encoded(
        syntax,
        SharedFunctionalGroupsSequence=[*shared, *named("Spare", PixelMeasuresSequence=named("Deep"))],
        PerFrameFunctionalGroupsSequence=named("Frame", RequestAttributesSequence=named("Skipped")),
        CTDIPhantomTypeCodeSequence=named("Code", PatientID="OTHER123"),
    )
    once, _ = assert_one_pass_is_two(Blob.of(whole))
    assert once.others == {"Shared", "First", "Second", "Spare", "Deep", "Frame", "Skipped", "Code"}
    assert "OTHER123" in once.numbers
    rng = random.Random(0)
    for _ in range(300):
        data = bytearray(whole)
        data[rng.randrange(132, whole.index(b"Skipped"))] = rng.randrange(256)
        once, apart = assert_one_pass_is_two(Blob.of(bytes(data)))
        assert (
            once.others >= apart.others and once.patients >= apart.patients and once.numbers >= apart.numbers
        )


def test_the_node_parses_and_decodes_each_file_once(database, monkeypatch):
    files, parsed, parse = compressed(6), [], Parser.data_set
    monkeypatch.setattr(Parser, "data_set", lambda self, at: parsed.append(type(self)) or parse(self, at))
    monkeypatch.setattr(codecs, "decode", decode := Mock(wraps=codecs.decode))

    def score(volume, **_):
        assert np.array_equal(volume.voxels(), volume.voxels())
        return Report(modality="CT", slices=len(volume))

    score_series("1.2.3", files, Mock(score=score), Holdings(ResultStore(database)))
    assert decode.call_count == 6
    assert [each.__name__ for each in parsed] == ["Search"] * 6 + [
        "Picker"
    ]  # The last is the report's cover.


def test_slices_beyond_the_limit_are_decoded_again_and_none_is_sent_to_another_process(monkeypatch):
    plain = read_volume(compressed(4))
    voxels = plain.voxels()
    monkeypatch.setattr(decoded, "MOST_KEPT_BYTES", 3 * plain.slices[0].nbytes)
    monkeypatch.setattr(codecs, "decode", decode := Mock(wraps=codecs.decode))
    kept = decoded.decoded_once(plain)
    assert np.array_equal(kept.voxels(), voxels) and np.array_equal(kept.voxels(), voxels)
    assert decode.call_count == 5
    assert cloudpickle.dumps(kept) == cloudpickle.dumps(decoded.decoded_once(plain))
