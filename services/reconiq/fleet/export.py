"""Results as a spreadsheet."""

import io
from collections.abc import Iterable, Iterator
from itertools import islice

from reconiq.fleet.result import CONTEXT, Result
from reconiq.presentation.csv_table import report_row, write_csv
from reconiq.report import Report

COLUMNS = [*CONTEXT, *(column for column in report_row(Report()) if column != "source")]


def csv_chunks(results: Iterable[Result]) -> Iterator[str]:
    """One row for each, in bounded memory. The byte-order mark tells Excel that the text is UTF-8."""
    rows = (result.context() | report_row(result.report) for result in results)
    yield "\ufeff" + (header := _text([]))
    while batch := list(islice(rows, 500)):
        yield _text(batch).removeprefix(header)


def _text(rows: list[dict[str, object]]) -> str:
    write_csv(rows, stream := io.StringIO(), COLUMNS)
    return stream.getvalue()
