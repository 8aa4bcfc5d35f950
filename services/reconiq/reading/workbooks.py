"""A table that may be in an Excel workbook, since many people never save a spreadsheet as CSV."""

import csv
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.reading.tables import MissingColumns, Row, read_table

_EXPANSION = 8  # A workbook is a zip, which may unpack to this many times the limit on a file.
_MOST_ROWS, _MOST_COLUMNS = 10_000, 64
_OLD_EXCEL = bytes.fromhex("d0cf11e0")  # begins an .xls file, and any workbook that has a password
_SAVE_AS = "save it as .xlsx or CSV"


def read_sheet(path: Path, required: Sequence[str], max_bytes: int) -> list[Row]:
    """As `read_table`, of a CSV file or of the one visible sheet of a workbook that has the `required` columns."""
    with path.open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise LimitExceeded(f"the table is larger than {max_bytes >> 20} MiB")
    if data.startswith(_OLD_EXCEL):
        raise InvalidInput(f"the workbook is in Excel's old format or has a password; {_SAVE_AS}")
    if not data.startswith(b"PK\x03\x04"):
        return read_table(path, required)
    found: dict[str, list[Row]] = {}
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "sheet.csv")
        for title, rows in _sheets(path, max_bytes * _EXPANSION).items():
            with text.open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file).writerows(rows)
            with suppress(MissingColumns):
                found[title] = read_table(text, required)
    if not found:
        raise MissingColumns(f"no sheet of the workbook has these columns: {', '.join(required)}")
    if len(found) > 1:
        raise InvalidInput(f"several sheets hold such a table ({', '.join(found)}); hide all but one")
    return next(iter(found.values()))


def _sheets(path: Path, max_bytes: int) -> dict[str, list[list[str]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise LimitExceeded(f"the workbook unpacks to more than {max_bytes >> 20} MiB")
        # openpyxl warns of each feature that it drops, such as conditional formats, and none holds a value.
        with (
            path.open("rb") as file,
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            return {sheet.title: list(_texts(sheet)) for sheet in visible}
    except LimitExceeded:
        raise
    except Exception as error:  # A damaged workbook fails in the zip, the XML or any layer above them.
        raise InvalidInput(f"the file is not a readable Excel workbook; {_SAVE_AS}") from error


def _texts(sheet: Any) -> Iterator[list[str]]:
    """Each row's cells as text. Formatting can stretch a sheet over a million empty rows."""
    sheet.reset_dimensions()  # Some programs state them wrongly.
    for number, row in enumerate(
        sheet.iter_rows(max_col=_MOST_COLUMNS, max_row=_MOST_ROWS + 1, values_only=True)
    ):
        cells = ["" if cell is None else " ".join(str(cell).split()) for cell in row]
        if number == _MOST_ROWS and any(cells):
            raise LimitExceeded(f"a sheet has more than {_MOST_ROWS:,} rows")
        yield cells
