"""The review as an Excel workbook, and its figures as CSV. In both, text stays text."""

import io
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import xlsxwriter

from reconiq.fleet.review.document import CAVEAT
from reconiq.fleet.review.exams import DOSES
from reconiq.fleet.review.figures import Spread, Tally
from reconiq.fleet.review.review import Review
from reconiq.presentation.csv_table import write_csv
from reconiq.presentation.labels import printable

Row = dict[str, Any]
_SPREAD = ("exams", "lower_quartile", "median", "upper_quartile")
_FIGURES = (
    "protocol",
    "scanner",
    "modality",
    "quantity",
    "basis",
    *_SPREAD,
    *(f"before_{each}" for each in _SPREAD),
)
_WIDEST = 70  # characters


def figures_csv(review: Review) -> bytes:
    """It begins with a byte-order mark, which tells Excel that it is UTF-8."""
    write_csv(_figures(review), stream := io.StringIO(), _FIGURES)
    return stream.getvalue().encode("utf-8-sig")


def workbook(review: Review) -> bytes:
    sheets = {
        "To do": _actions,
        "Counts": _counts,
        "Figures": _figures,
        "Outliers": _outliers,
        "About": _about,
    }
    with xlsxwriter.Workbook(stream := io.BytesIO(), {"in_memory": True}) as book:
        for name, rows in sheets.items():
            _add_sheet(book, name, list(rows(review)) or [{"none": None}])
    return stream.getvalue()


def _add_sheet(book: xlsxwriter.Workbook, name: str, rows: list[Row]) -> None:
    sheet, columns = book.add_worksheet(name), list(rows[0])
    text, minutes = (book.add_format({"num_format": each}) for each in ("@", "yyyy-mm-dd hh:mm"))
    sheet.write_row(0, 0, columns, book.add_format({"bold": True}))
    for line, row in enumerate(rows, 1):
        for column, value in enumerate(row.values()):
            # The library's plain `write` would turn some text into a formula or a link.
            if isinstance(value, str) and value.startswith("<r>"):
                # Even `write_string` takes such text for its own markup, unless it comes in pieces.
                sheet.write_rich_string(line, column, "<", "r", printable(value[2:]), text)
            elif isinstance(value, str):
                sheet.write_string(line, column, printable(value), text)
            elif isinstance(value, datetime):
                sheet.write_datetime(line, column, value, minutes)
            elif value is not None:
                sheet.write_number(line, column, value)
    for column, key in enumerate(columns):
        widths = (len(str(row[key])) for row in rows if isinstance(row[key], str | datetime))
        sheet.set_column(column, column, min(max([len(key) + 2, *widths]), _WIDEST) + 2)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(rows), len(columns) - 1)


def _actions(review: Review) -> Iterator[Row]:
    for rank, (section, line, text, saving) in enumerate(review.actions, 1):
        yield {
            "rank": rank,
            "protocol": section.protocol,
            "scanner": line.scanner,
            "action": text,
            "cut": saving and saving.cut.value,
            "cut_low": saving and saving.cut.low,
            "cut_high": saving and saving.cut.high,
            "exams": saving.exams if saving else line.now.exams,
            "saved_mgy": saving and saving.mgy,
            "saved_of": saving and saving.quantity,
        }


def _counts(review: Review) -> Iterator[Row]:
    for section in review.sections:
        for line in section.rows:
            row = {"protocol": section.protocol, "scanner": line.scanner, "modality": section.modality}
            notes = {"reconstructions": " | ".join(line.techniques), "no_saving_because": line.outlook.reason}
            yield row | _tally(line.now, "") | _tally(line.before, "before_") | notes


def _tally(tally: Tally, prefix: str) -> Row:
    row: Row = {"exams": tally.exams, "with_dose_report": tally.reports}
    for limit, side, share in (("level", "above", tally.above), ("floor", "below", tally.below)):
        row |= {
            f"with_{limit}": share.judged,
            f"{side}_{limit}": share.outside,
            f"share_{side}_{limit}": share.value,
        }
    return {prefix + name: value for name, value in row.items()}


def _figures(review: Review) -> Iterator[Row]:
    nothing = (0, *[None] * (len(Spread._fields) - 1))
    for section in review.sections:
        for line in section.rows:
            for figure in line.figures:
                place = (section.protocol, line.scanner, section.modality, figure.quantity, figure.basis)
                cells = (*place, *(figure.now or nothing), *(figure.before or nothing))
                yield dict(zip(_FIGURES, cells, strict=True))


def _outliers(review: Review) -> Iterator[Row]:
    for section in review.sections:
        for exam, scanner, reasons, _ in section.outliers:
            row = {"protocol": section.protocol, "scanner": scanner, "acquired_at": exam.acquired_at}
            numbers = {name: exam.values.get(name) for name in ("diameter_mm", *DOSES, "dprime", "snr")}
            why = {"study_uid": exam.study_uid, "why": "; ".join(reasons), "phantom_cm": exam.phantom_cm}
            yield row | why | numbers


def _about(review: Review) -> Iterator[Row]:
    for item, value in {
        "Period": str(review.period),
        "Period before": str(review.period.before),
        "Covers": ", ".join(review.scope) or "every protocol and scanner",
        "Made on": review.made_on.isoformat(),
        "Exams left out for want of a date": review.undated,
        "Exams left out for want of a scanner or protocol": review.unnamed,
        "Note": CAVEAT,
    }.items():
        yield {"item": item, "value": value}
