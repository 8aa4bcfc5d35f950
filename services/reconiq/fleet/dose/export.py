"""Exams as CSV, for `reconiq exams --csv` and the web pages."""

from collections.abc import Iterable, Iterator

from reconiq.fleet.dose.records import SUMMARY, ExamDose
from reconiq.fleet.export import rows_as_csv

COLUMNS = [*SUMMARY, "events"]


def csv_chunks(exams: Iterable[ExamDose]) -> Iterator[str]:
    """Yield CSV text in pieces, with one row for each exam. Its `events` column counts them."""
    return rows_as_csv((exam.summary() | {"events": len(exam.events)} for exam in exams), COLUMNS)
