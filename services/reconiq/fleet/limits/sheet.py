"""A site's limits as a spreadsheet: read from CSV or an Excel workbook, and written as CSV."""

import io
import re
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.fleet.limits.cells import COLUMNS, cells_of, limit_from
from reconiq.fleet.limits.levels import ALL_SIZES, QUANTITIES, Limit, Limits, name_key
from reconiq.fleet.store import ResultStore
from reconiq.presentation.csv_table import write_csv
from reconiq.reading.tables import MissingColumns, Row
from reconiq.reading.workbooks import read_sheet

MAX_BYTES = 4 * 2**20
MOST_ROWS = 5000

# An effective diameter is another quantity, and is not among these.
_SIZE = r"(patient_)?(size|diameter|wed|dw|water_equivalent_diameter(_wed|_dw)?)"
# What a heading may be, once `column_name` has put it in lower case with underscores. The first match counts.
_HEADINGS = {
    "protocol": r"^protocol(_name)?$",
    "remark": r"^(notes?|comments?|remarks?|source|modality|date|approved_by)$",
    "phantom_cm": r"^(ctdi(_?vol)?_)?phantom",
    "ctdivol_mgy": r"ctdi",
    "ssde_mgy": r"ssde",
    "dlp_mgy_cm": r"dlp",
    "dprime": r"d_?prime|detectability|^(min(imum)?_|floor_)?d(_floor|_min(imum)?)?$|^quality_floor",
    "snr": r"snr",
    "from": rf"^({_SIZE}_)?(from|min(imum)?|lower)(_{_SIZE})?(_[cm]m)?$",
    "to": rf"^({_SIZE}_)?(to|max(imum)?|upper)(_{_SIZE})?(_[cm]m)?$",
    "band": rf"^({_SIZE}(_band|_range|_group)?|band)(_[cm]m)?$",
}


def read_limits(path: Path) -> dict[str, list[Limit]]:
    """The limits of each protocol that a file names. A row without a protocol belongs to the one above it."""
    rows = _rows(path)
    if len(rows) > MOST_ROWS:
        raise LimitExceeded(f"the table has more than {MOST_ROWS:,} rows")
    columns = _columns(rows)
    spellings: dict[str, str] = {}
    found: dict[str, list[Limit]] = {}
    name = ""
    for row in rows:
        cells = {column: row[heading] for heading, column in columns.items()}
        # An export puts an apostrophe before a name that a spreadsheet would run as a formula.
        typed = re.sub(r"^'(?=[=+\-@＝＋－＠])", "", " ".join(cells.pop("protocol").split()))
        name = spellings.setdefault(name_key(typed), typed) if typed else name
        try:
            limit = limit_from(name, cells)
        except InvalidInput as error:
            raise row.error(str(error)) from None
        if limit and not name:
            raise row.error("the protocol is empty")
        if limit:
            found.setdefault(name, []).append(limit)
    if not found:
        raise InvalidInput("the table sets no limit")
    step_mm = 10 if any(column in ("to_cm", "band_cm") for column in columns.values()) else 1
    return {name: _without_gaps(its, step_mm) for name, its in found.items()}


def csv_of_site(store: ResultStore) -> str:
    """A table that `read_limits` reads back. A protocol without limits gets an empty row to fill in."""
    with store.database.read() as connection:
        site = Limits.load(connection)
    shown = {protocol.id: protocol.shown for protocol in store.protocols.all()}
    rows = [{"protocol": shown.get(each.protocol_id, each.protocol)} | cells_of(each) for each in site.all]
    unlimited = (name for protocol_id, name in shown.items() if not site.of(protocol_id))
    text = io.StringIO()
    write_csv([*rows, *({"protocol": name} for name in unlimited)], text, ["protocol", *COLUMNS])
    return text.getvalue()


def _rows(path: Path) -> list[Row]:
    with suppress(MissingColumns):
        return read_sheet(path, ["protocol_name"], MAX_BYTES)
    return read_sheet(path, ["protocol"], MAX_BYTES)


def _columns(rows: list[Row]) -> dict[str, str]:
    """What each heading stands for. One that is not understood is refused, since it may hold a limit."""
    columns: dict[str, str] = {}
    for heading in dict.fromkeys(heading for row in rows for heading, text in row.cells.items() if text):
        column = next((name for name, pattern in _HEADINGS.items() if re.search(pattern, heading)), None)
        if column is None:
            what = f"the column {heading[:60]} is not understood" if heading else "a column has no heading"
            raise InvalidInput(f"{what}; the columns are protocol, {', '.join(COLUMNS)} and notes")
        if column in ("from", "to", "band"):
            column += "_cm" if heading.endswith("_cm") else "_mm"
        if column in QUANTITIES and re.search(r"(^|_)[cuμ]?gy", heading):
            raise InvalidInput(f"the column {heading[:60]} must be in {QUANTITIES[column].unit}")
        if other := next((each for each, its in columns.items() if its == column), None):
            raise InvalidInput(f"the columns {other[:60]} and {heading[:60]} both give {column}")
        if column != "remark":
            columns[heading] = column
    return columns if "protocol" in columns.values() else columns | {"protocol": "protocol"}


def _without_gaps(its: list[Limit], step_mm: float) -> list[Limit]:
    """Bands are often written as 200–249 and 250–299, which is not meant to leave out a patient of 249.5 mm."""
    sized = sorted((each for each in its if each.band != ALL_SIZES), key=lambda each: each.band.span)
    for index, (first, second) in enumerate(pairwise(list(sized))):
        if 0 < second.band.span[0] - first.band.span[1] <= step_mm:
            sized[index] = replace(first, band=first.band._replace(to_mm=second.band.from_mm))
    return [each for each in its if each.band == ALL_SIZES] + sized
