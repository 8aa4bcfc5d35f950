import csv
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from rich.console import Console

from reconiq.pacs.reports.structured import remarks
from reconiq.presentation.charts import curve_svg, figures
from reconiq.presentation.csv_table import report_row, write_csv
from reconiq.presentation.overlay import SITE_COLOURS, key_slice, overlay
from reconiq.presentation.page import ReportPage
from reconiq.presentation.terminal import print_reports
from reconiq.report import Artefact, Curve, Evidence, Measure, Report, Site, Status, Verdict
from reconiq.volume import Acquisition, Modality, Spacing, Units, Volume

VOLUME = Volume(np.zeros((3, 64, 64)), 64, 64, Modality.CT, Units.HU, Spacing(1, 0.5, 1))
SITES = {"edges": [Site(0, 1, 1), Site(2, 15.5, 47.5)], "noise": [Site(2, 40, 10)]}
REPORT = Report(
    source="=cmd|[bold]<script>\x1b[2J",
    modality="CT",
    slices=3,
    measures={"perceptual": Measure(-0.25, -0.5, 0.125)},
    unmeasured={"auc_ske": "no lung"},
    evidence=Evidence(curves={"mtf": Curve([0, 1], [1, 0])}, sites=SITES, worst_slices=[1]),
)


def test_csv_keeps_numbers_and_disarms_formulas():
    write_csv(map(report_row, [Report(status=Status.SKIPPED), REPORT]), stream := io.StringIO())
    _, row = csv.DictReader(io.StringIO(stream.getvalue()))
    assert (row["source"][:3], row["perceptual"], row["perceptual_high"]) == ("'=c", "-0.25", "0.125")
    assert (row["auc_ske"], row["unmeasured"]) == ("", "auc_ske: no lung")


def test_the_table_shows_names_as_text_and_folds_many_skips():
    skips = [Report(f"file{n}", status=Status.SKIPPED, reason="not an image") for n in range(50)]
    print_reports([REPORT, *skips], Console(file=(stream := io.StringIO())))
    text = stream.getvalue()
    assert "[bold]<script>" in text and "\x1b" not in text
    assert re.search(r"Perceptual +-0\.25 +-0\.50 to 0\.12", text)
    assert "47 more skipped" in text and "1 scored, 50 skipped" in text


def test_artefacts_and_measures_of_a_newer_server_are_in_every_output():
    newer = Report(measures={"novelty": Measure(41.5, 40, 43)}, artefacts=[Artefact("zipper", [0])])
    report = REPORT.merged(newer).merged(Report(artefacts=[Artefact("zipper", [2, 0])]))
    row = report_row(report)
    assert (row["artefacts"], row["other_measures"]) == ("zipper 0 2", "novelty 41.5 40.0 43.0")
    print_reports([report], Console(file=(stream := io.StringIO())))
    (page := ReportPage()).add(report, VOLUME)
    for text in (stream.getvalue(), page.html()):
        assert "zipper in slices 1, 3" in text and re.search(r"novelty.*41\.500", text, re.DOTALL)
    assert "Artefact: zipper in slices 1, 3" in remarks(report)


def test_marks_land_where_they_were_taken_in_a_picture_of_true_proportion():
    picture = overlay(VOLUME, key_slice(REPORT), SITES)
    assert picture.shape == (256, 512, 3)
    marked = np.argwhere((picture == SITE_COLOURS["edges"]).all(axis=2))
    assert marked.mean(axis=0) == pytest.approx([63.5, 383.5], abs=0.6)


@pytest.mark.parametrize(("burned_in", "pictures"), [(False, 2), (True, 0)])
def test_the_page_is_self_contained_and_never_shows_burned_in_text(burned_in, pictures):
    page = ReportPage()
    page.add(REPORT, replace(VOLUME, acquisition=Acquisition(kernel="<i>", burned_in_text=burned_in)))
    html = page.html()
    assert "<script" not in html and "<i>" not in html and "<svg" in html
    assert re.findall(r'(?:src|href)="(\w+)', html) == ["data"] * pictures


@pytest.mark.parametrize("heights", [[0, 50, 100], [-0.002, 0.001, 0.004], [7, 7, 7]])
def test_a_point_is_drawn_level_with_its_tick(heights):
    svg = ElementTree.fromstring(curve_svg(Curve([0, 1, 2], heights), "<x>", "y"))
    ticks = [(float(t.text), float(t.get("y")) - 4) for t in svg.findall(".//{*}text[@text-anchor='end']")]
    drawn = [float(dot.get("cy")) for dot in svg.findall(".//{*}circle")]
    assert drawn == pytest.approx(np.interp(heights, *zip(*ticks, strict=True)), abs=0.2)


@pytest.mark.parametrize("slices", [2, 3, 4, 7, 300])
def test_a_slice_axis_has_only_whole_numbers(slices):
    [(_, svg)] = figures(Evidence(profiles={"noise_hu": Curve([0, slices - 1], [10.2, 10.4])}))
    texts = ElementTree.fromstring(svg).findall("{*}text")
    *ticks, name = (text.text for text in texts if "x" in text.attrib and "text-anchor" not in text.attrib)
    assert name == "slice" and len(ticks) > 1 and all(tick.isdecimal() for tick in ticks)


def test_the_curves_behind_a_dprime_through_a_twin_are_drawn():
    curves = {name: Curve([0, 0.5], [1, 0.1]) for name in ("faint_mtf", "twin_nps", "nps", "mtf")}
    titles = [title for title, svg in figures(Evidence(curves=curves)) if "<polyline" in svg]
    assert len(set(titles)) == 4 and "faint lesion" in titles[2]


def test_the_twin_that_the_node_found_is_called_one():
    report = Report(Status.SCORED, borrowed={"reference": "the exam's series 2"})
    assert "Borrowed (Conventional twin): from the exam's series 2" in remarks(report)


def test_the_summary_names_a_failing_insert_although_it_has_no_column():
    verdicts = {"insert_teflon_hu": Verdict.against(925, "a manual", least=941)}
    phantom = REPORT.merged(Report(measures={"insert_teflon_hu": Measure(925, 922, 928)}, verdicts=verdicts))
    page = ReportPage()
    for report in (REPORT, phantom):
        page.add(report, None)
    assert page.html().count("Fails: Teflon insert") == 1
