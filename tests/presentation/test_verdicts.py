import io
import json

import pytest
from rich.console import Console

import reconiq
from reconiq.pacs.reports.structured import remarks
from reconiq.presentation.csv_table import report_row
from reconiq.presentation.page import ReportPage
from reconiq.presentation.terminal import print_reports
from reconiq.reading import read_volume
from reconiq.report import Measure, Outcome, Report, Verdict
from reconiq.rpc.reports import report_from_proto, report_to_proto
from tests.presentation.test_outputs import VOLUME

REPORT = Report(
    modality="MR",
    slices=3,
    measures={"ghosting_percent": Measure(0.1, 0, 0.2), "uniformity_percent": Measure(70, 69, 71)},
    verdicts={
        "ghosting_percent": Verdict.not_assessed("no limit is known"),
        "uniformity_percent": Verdict.against(70, "ACR", least=82),
    },
)


@pytest.mark.parametrize(("value", "outcome"), [(-7.1, "fail"), (-7, "pass"), (0, "pass"), (0.1, "fail")])
def test_a_value_on_a_limit_passes(value, outcome):
    assert Verdict.against(value, "ours", least=-7, most=0).outcome == outcome


def test_nothing_passes_without_a_limit():
    with pytest.raises(ValueError, match="limit"):
        Verdict(Outcome.PASS, "nobody")


def test_verdicts_survive_json_and_grpc():
    assert Report.from_json(json.loads(json.dumps(REPORT.to_json()))) == REPORT
    assert report_from_proto(report_to_proto(REPORT)) == REPORT


def test_verdicts_are_in_every_output():
    print_reports([REPORT], Console(file=(terminal := io.StringIO())))
    (page := ReportPage()).add(REPORT, VOLUME)
    for text in (terminal.getvalue(), page.html(), report_row(REPORT)["verdicts"], " ".join(remarks(REPORT))):
        assert ": fail, limit at least 82 % (ACR)" in text and ": not assessed (no limit is known)" in text


def test_the_page_keys_only_the_marks_in_its_picture_and_sums_up_artefacts(data):
    page = ReportPage()
    for series in ("acr/siemens-skyra", "dicom/siemens-mosaic/001.dcm"):
        page.add(reconiq.score(data / "mr" / series)[0], read_volume(data / "mr" / series))
    summary, phantom, _ = page.html().split('<section id="series-')
    assert summary.count("Artefacts: ghost") == 1
    assert "uniformity regions" in phantom and "noise regions" not in phantom
