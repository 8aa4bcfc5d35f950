"""A series in the forms that hospitals send scores the same from disk, by gRPC and by C-STORE."""

import numpy as np
import pytest
from pydicom import uid

import reconiq
from reconiq.database.engine import Database
from reconiq.fleet.query import Query
from reconiq.fleet.store import ResultStore
from reconiq.rpc.client import Client
from tests.node.nodes import Node
from tests.pacs.sending import images, send
from tests.reading.forms import encoded, enhanced
from tests.servers import eventually


def chest(**tags):
    return images(4, pixels=256, **tags)


def in_syntax(syntax):
    series = chest()
    for image in series:
        if syntax.is_compressed:
            image.compress(syntax)
        else:
            image.file_meta.TransferSyntaxUID = syntax
    return series


def unsigned_with_stray_high_bits():
    series = chest()
    for index, image in enumerate(series):
        stored = (image.pixel_array.astype(np.int32) + 1024 + index) | 0xC000
        image.update({"PixelRepresentation": 0, "BitsStored": 13, "HighBit": 12})
        image.RescaleIntercept, image.PixelData = -1024 - index, stored.astype("<u2").tobytes()
    return series


def uids_of(series):
    return {keyword: series[0].get(keyword) for keyword in ("StudyInstanceUID", "SeriesInstanceUID")}


def with_a_localizer():
    series = chest()
    scout = {
        "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"],
        "ImageOrientationPatient": [1, 0, 0, 0, 0, -1],
    }
    return series + images(1, **uids_of(series), **scout)


def two_phases():
    series = chest(AcquisitionNumber=1)
    return series + chest(seed=1, AcquisitionNumber=2, **uids_of(series))


def without_spacing():
    series = chest()
    for image in series:
        del image.PixelSpacing
    return series


LIKE_THE_PLAIN_SERIES = {
    "implicit": lambda: in_syntax(uid.ImplicitVRLittleEndian),
    "deflated": lambda: in_syntax(uid.DeflatedExplicitVRLittleEndian),
    "run-length": lambda: in_syntax(uid.RLELossless),
    "reversed and sent twice": lambda: chest()[::-1] * 2,
    "unsigned": unsigned_with_stray_high_bits,
    "inverted display": lambda: chest(PhotometricInterpretation="MONOCHROME1"),
    "japanese": lambda: chest(SpecificCharacterSet=["", "ISO 2022 IR 87"], SeriesDescription="胸部"),
    "enhanced": lambda: [enhanced(chest())],
    "with a localizer": with_a_localizer,
}
FORMS = LIKE_THE_PLAIN_SERIES | {
    "plain": chest,
    "two phases": two_phases,
    "a gap": lambda: [image for image in images(6, pixels=256) if image.InstanceNumber != 3],
    "no spacing": without_spacing,
    "iodine map": lambda: chest(RescaleType="MGML"),
}
STACKS_MEASURED = {"two phases": 2, "iodine map": 0}  # every other form has one


def outcomes(reports):
    told = [
        {key: report.to_json()[key] for key in ("status", "reason", "slices", "measures", "warnings")}
        for report in reports
    ]
    return sorted(told, key=str)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return tmp_path_factory.mktemp("forms")


@pytest.fixture(scope="module")
def node(folders):
    """It has been sent every form. `series_uids` tells them apart."""
    with Node(folders) as node:
        node.series_uids = {}
        for name, make in FORMS.items():
            (folders / name).mkdir()
            for number, image in enumerate(series := make()):
                (folders / name / f"IM{number}").write_bytes(encoded(image))
            assert send(node.dicom_port, series) == [0] * len(series), name
            node.series_uids[name] = series[0].SeriesInstanceUID
        eventually(lambda: node.metric("reconiq_series") == 0, explain=node.log.read_text)
        yield node


@pytest.mark.parametrize("form", FORMS)
def test_every_route_gives_the_same_reports(node, folders, form):
    from_disk = outcomes(reconiq.score(folders / form))
    stored = ResultStore(Database(node.data_dir / "reconiq.db")).find(
        Query(series_uid=node.series_uids[form])
    )
    assert sum(bool(told["measures"]) for told in from_disk) == STACKS_MEASURED.get(form, 1)
    assert from_disk and outcomes(result.report for result in stored) == from_disk
    with Client(node.grpc_address) as client:
        assert outcomes(reconiq.score(folders / form, scorer=client)) == from_disk
        assert outcomes(client.score_files((folders / form).iterdir())) == from_disk


@pytest.mark.usefixtures("node")
def test_the_form_does_not_change_the_measures(folders):
    (plain,) = reconiq.score(folders / "plain")
    assert "dprime" in plain.measures
    for form in LIKE_THE_PLAIN_SERIES:
        (report,) = (report for report in reconiq.score(folders / form) if report.status == "scored")
        assert report.measures == plain.measures, form
