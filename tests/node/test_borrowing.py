"""Borrowing in `reconiq serve`: what the PACS ends up with, and what each output says."""

import json

import pytest
from pydicom.uid import EnhancedSRStorage, SecondaryCaptureImageStorage
from pynetdicom import AE, evt

from tests.node.nodes import Node
from tests.pacs.borrowing.exams import cropped, exposure, series
from tests.pacs.sending import send
from tests.programs import free_port, reconiq
from tests.servers import eventually

SOURCE = 'from the exam\'s series "wide"'


@pytest.fixture
def pacs():
    """Its address, and the structured reports that it has been sent."""
    reports, port, archive = [], free_port(), AE("PACS")

    def keep(event):
        if event.dataset.SOPClassUID == EnhancedSRStorage:
            reports.append(event.dataset)
        return 0

    for sop_class in EnhancedSRStorage, SecondaryCaptureImageStorage:
        archive.add_supported_context(sop_class)
    archive.start_server(("127.0.0.1", port), block=False, evt_handlers=[(evt.EVT_C_STORE, keep)])
    yield f"PACS@127.0.0.1:{port}", reports
    archive.shutdown()


def comments(report):
    return " ".join(each.value for each in report.iterall() if each.keyword == "TextValue")


@pytest.mark.long
def test_late_series_complete_the_reports_of_earlier_ones(tmp_path, pacs):
    address, reports = pacs
    with Node(tmp_path, settings={"reports.destination": address}) as node:

        def results(*options):
            return reconiq("results", "--data-dir", node.data_dir, *options).stdout

        send(node.dicom_port, series(cropped(exposure()), "tight"))
        eventually(lambda: reports)
        send(node.dicom_port, series(exposure(), "wide"))
        eventually(lambda: len(reports) == 3)

        first, second = (each for each in reports if each.SeriesInstanceUID == reports[0].SeriesInstanceUID)
        assert "Borrowed" not in comments(first) and SOURCE in comments(second)
        [replaced] = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
        assert replaced.ReferencedSOPInstanceUID == first.SOPInstanceUID

        stored = {each["description"]: each for each in map(json.loads, results("--json").splitlines())}
        assert stored["tight"]["borrowed"].keys() == {"dprime", "threshold_hu", "f50_per_mm", "diameter_mm"}
        assert not stored["wide"]["borrowed"]
        assert "f50_per_mm: the exam's series" in results("--csv") and "borrowed: d′" in results()
        assert "Borrowed from the exam" in node.get(f"/results/{stored['tight']['id']}").text
