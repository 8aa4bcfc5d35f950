import csv
import io
import re
import statistics
from collections import defaultdict
from datetime import date

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from reconiq.dose.events import DoseReport, Event, EventKind
from reconiq.errors import InvalidInput
from reconiq.fleet import export
from reconiq.fleet.dose import export as exam_export
from reconiq.fleet.exams import Exams
from reconiq.fleet.query import Query
from reconiq.fleet.result import Origin
from reconiq.fleet.review.document import document_html
from reconiq.fleet.review.period import Period
from reconiq.fleet.review.spreadsheet import figures_csv, workbook
from reconiq.report import Anatomy
from reconiq.volume import Acquisition
from tests.fleet.drift import test_mr
from tests.fleet.drift.exams import LUNG, SOFT, series, when
from tests.fleet.review.site import BODY, MARCH_2, TODAY, reviewed, set_limits


def report(fleet, exam, ctdivol_mgy, study_uid=None, station="CT 1"):
    uid = study_uid or f"2.25.{exam}"
    event = Event(
        f"{uid}.1", EventKind.SPIRAL, ctdivol_mgy=ctdivol_mgy, phantom_cm=32, dlp_mgy_cm=35 * ctdivol_mgy
    )
    made = Acquisition(station=station, protocol="Chest", acquired_at=when(exam).isoformat())
    fleet.store.save_dose(
        DoseReport(uid, f"{uid}.2", f"{uid}.3", events=[event], acquisition=made), Origin.RECEIVED
    )


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def sheets_of(review):
    book = openpyxl.load_workbook(io.BytesIO(workbook(review)))
    tables = {sheet.title: list(sheet.values) for sheet in book}
    return {name: [dict(zip(rows[0], row, strict=True)) for row in rows[1:]] for name, rows in tables.items()}


def from_the_csv(store, day):
    """Each quantity's values by scanner, and each exam's verdicts, worked out from the two exports alone."""
    query = Query(since=day, until=day)
    results = rows_of("".join(export.csv_chunks(store.find(query))))
    values, verdicts = defaultdict(list), defaultdict(list)
    for exam in rows_of("".join(exam_export.csv_chunks(Exams(store).find(query)))):
        if exam["cohort"] == "phantom":
            continue
        its = [row for row in results if row["study_uid"] == exam["study_uid"]]
        best = max(its, key=lambda row: float(row["dprime"]), default={})
        found = {name: best.get(name) for name in ("dprime", "noise_hu", "f50_per_mm", "perceptual")}
        found |= {name: exam[name] for name in ("diameter_mm", "ctdivol_mgy", "ssde_mgy", "dlp_mgy_cm")}
        found = {name: float(text) for name, text in found.items() if text}
        level = 9 if found.get("diameter_mm", 0) >= 280 else 7
        for scanner in (exam["scanner"], "All scanners"):
            verdicts[scanner].append((found["ctdivol_mgy"] > level, found["dprime"] < 2.5 if best else None))
            for name, value in found.items():
                phantom = exam["phantom_cm"] if name in ("ctdivol_mgy", "dlp_mgy_cm") else ""
                values[scanner, name, phantom].append(value)
    return values, verdicts


def test_the_figures_match_a_calculation_from_the_csv(fleet):
    for exam in range(7, 43):  # from the middle of one day into the day after the next
        dose = {"ctdivol_mgy": 5 + exam * 7 % 11 / 2, "ctdi_phantom_cm": 32}
        if exam % 7 == 0:
            report(fleet, exam, dose["ctdivol_mgy"])
        elif exam % 3 == 0:
            fleet.scan([exam], station="CT 2", **dose | {"ctdi_phantom_cm": 16 if exam % 2 else 32})
        else:
            fleet.scan([exam], LUNG, SOFT, **dose)
            if exam % 2:
                report(fleet, exam, dose["ctdivol_mgy"], series(exam).study_uid)
    fleet.scan([20], station="CT 3", anatomy=Anatomy.PHANTOM)
    set_limits(fleet, ctdivol_mgy=7, dprime=2.5)
    set_limits(fleet, from_mm=280, ctdivol_mgy=9)

    review = reviewed(fleet)
    sheets = sheets_of(review)

    for prefix, day in (("", date(2026, 3, 2)), ("before_", date(2026, 3, 1))):
        values, verdicts = from_the_csv(fleet.store, day)
        found = {
            (row["scanner"], row["quantity"], "".join(re.findall(r"(\d+) cm", row["basis"] or ""))): [
                row[prefix + name] for name in ("exams", "lower_quartile", "median", "upper_quartile")
            ]
            for row in sheets["Figures"]
            if row[prefix + "exams"]
        }
        assert found.keys() == values.keys() and len(found) > 20
        for key, each in values.items():
            quartiles = statistics.quantiles(each * (2 if len(each) == 1 else 1), n=4, method="inclusive")
            assert found[key] == approx([len(each), *quartiles], rel=1e-3), key
        for row in sheets["Counts"]:
            above, below = zip(*verdicts[row["scanner"]], strict=True)
            names = ("exams", "above_level", "with_floor", "below_floor")
            assert [row[prefix + name] for name in names] == [
                len(above),
                sum(above),
                len(below) - below.count(None),
                below.count(True),
            ]
    assert sheets["Counts"][-1]["exams"] == 24
    assert [row["median"] for row in rows_of(figures_csv(review).decode())] == [
        "" if each.now is None else str(each.now.median)
        for line in review.sections[0].rows
        for each in line.figures
    ]
    median = statistics.median(from_the_csv(fleet.store, MARCH_2.since)[0]["CT 1", "dprime", ""])
    assert f"<strong>{median:.2f}</strong>" in document_html(review)


def test_outliers_are_found_with_or_without_images_and_undated_exams_are_left_out(fleet):
    fleet.scan(TODAY, **BODY)
    fleet.scan([30], dose=0.2, **BODY)
    report(fleet, 31, 64.0)
    fleet.scan([32], acquired_at="2099-01-01T10:00:00", **BODY)
    set_limits(fleet, dprime=2.5)

    [section] = reviewed(fleet).sections

    assert [each.exam.acquired_at for each in section.outliers] == [when(31), when(30)]
    assert section.outliers[0].reasons == ["CTDIvol is 8.0 times the period's median"]
    assert "the floor of 2.5" in section.outliers[1].reasons[0]
    to_date = reviewed(fleet, Period(MARCH_2.since, date(2100, 1, 1)))
    assert (to_date.sections[0].total.now.exams, to_date.undated) == (14, 1)


def test_mr_is_reviewed_for_quality_alone(fleet):
    test_mr.scan(fleet, range(16, 24))
    test_mr.scan(fleet, range(24, 26), gain=0.5)
    set_limits(fleet, "Routine", snr=30)
    review = reviewed(fleet)
    [section], [action] = review.sections, review.actions
    assert section.total.of("snr")[0].now.median == approx(40, rel=0.03)
    assert "2 of 10 exams are below" in action.text and len(section.outliers) == 2
    assert "Dose that could be saved" not in document_html(review)


def test_two_methods_are_never_pooled(fleet):
    fleet.scan(range(16, 19), **BODY)
    fleet.scan(range(19, 21), method=2, **BODY)
    noise = reviewed(fleet).sections[0].total.of("noise_hu")
    assert [(each.now.exams, each.now.median) for each in noise] == [
        (3, approx(10, rel=0.05)),
        (2, approx(13, rel=0.05)),
    ]


def test_names_stay_text_in_the_document_and_both_spreadsheets(fleet):
    names = [
        "=1+1",
        "{=SUM(A1)}",
        "<r><t>x</t></r>",
        "007",
        "1/2",
        "mailto:a",
        "@x",
        "<script>x</script>",
        "_x0041_",
    ]
    for number, name in enumerate(names, 1):
        fleet.scan([16], station=f"CT {number}")
        fleet.store.scanners.rename(number, name)
    fleet.store.protocols.rename(1, '=HYPERLINK("a")<i>')
    review = reviewed(fleet)

    book = openpyxl.load_workbook(io.BytesIO(workbook(review)))
    cells = [cell for sheet in book for row in sheet for cell in row]
    assert {cell.data_type for cell in cells} <= {"s", "n", "d"} and not any(cell.hyperlink for cell in cells)
    assert {cell.value for cell in book["Counts"]["B"][1:-1]} == set(names)
    rows = rows_of(figures_csv(review).decode())
    assert not any(row[name][0] in "=@" for row in rows for name in ("protocol", "scanner"))
    html = document_html(review)
    assert "&lt;script&gt;" in html and "<script" not in html and "<i>" not in html


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.dates(date(1970, 1, 1), date(2900, 1, 1)), st.integers(0, 800))
def test_the_period_before_ends_the_day_before_and_is_as_long(since, days):
    period = Period(since, date.fromordinal(since.toordinal() + days))
    assert (period.since - period.before.until).days == 1
    assert abs((period.before.until - period.before.since).days - days) <= 3


def test_a_period_is_a_year_by_default_and_follows_the_calendar():
    assert Period.parse(None, "2024/12/31").before == Period(date(2023, 1, 1), date(2023, 12, 31))
    for days in (
        ("2026-02-01", "2026-01-01"),
        ("0026-01-01", None),
        (None, "9999-12-31"),
        ("01/02/2026", None),
    ):
        with pytest.raises(InvalidInput):
            Period.parse(*days)
