"""Stored results as CSV, for `reconiq results --csv` and the web pages."""

import io
from collections.abc import Iterable, Iterator
from itertools import islice

from reconiq.fleet.result import CONTEXT, Result
from reconiq.presentation.csv_table import report_row, write_csv
from reconiq.report import Report

COLUMNS = [*CONTEXT, *(column for column in report_row(Report()) if column != "source")]
_ROWS_A_CHUNK = 500


def csv_chunks(results: Iterable[Result]) -> Iterator[str]:
    return rows_as_csv((result.context() | report_row(result.report) for result in results), COLUMNS)


def rows_as_csv(rows: Iterable[dict[str, object]], columns: list[str]) -> Iterator[str]:
    """Yield CSV text in pieces, so that memory does not grow with the number of rows.

    The text begins with a byte-order mark, which tells Excel that it is UTF-8.
    """
    rows = iter(rows)
    yield "\ufeff" + (header := _text([], columns))
    while batch := list(islice(rows, _ROWS_A_CHUNK)):
        yield _text(batch, columns).removeprefix(header)


def _text(rows: list[dict[str, object]], columns: list[str]) -> str:
    write_csv(rows, stream := io.StringIO(), columns)
    return stream.getvalue()
