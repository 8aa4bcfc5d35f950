"""CSV that a spreadsheet opens as data, never as formulas."""

import csv
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from reconiq.catalogue import MEASURES
from reconiq.presentation.labels import format_verdict, format_worst, worth_saying
from reconiq.report import Report
from reconiq.volume import Acquisition, Volume

if TYPE_CHECKING:
    from _typeshed import SupportsWrite

_WITH_COLUMNS = [name for name, entry in MEASURES.items() if not entry.is_insert]


def write_csv(
    rows: Iterable[Mapping[str, Any]], stream: "SupportsWrite[str]", columns: Sequence[str] | None = None
) -> None:
    """Write one row at a time. The columns default to the first row's keys."""
    rows = iter(rows)
    first = list(itertools.islice(rows, 1))
    columns = columns or (list(first[0]) if first else [])
    writer = csv.writer(stream)
    if columns:
        writer.writerow(map(_inert, columns))
    for row in itertools.chain(first, rows):
        writer.writerow(_inert(row.get(column)) for column in columns)


def _inert(value: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    if isinstance(value, str) and (
        value.lstrip()[:1] in tuple("=+-@＝＋－＠") or value[:1] in ("\t", "\r", "\n")
    ):
        return f"'{value}"
    return value


def headers_row(volume: Volume | None, stack: str) -> dict[str, Any]:
    """Where and how a stack was made, under the column names that stored results have."""
    made = volume.acquisition if volume else Acquisition()
    return {
        "scanner": made.station
        or " ".join(filter(None, [made.manufacturer, made.model, made.serial_number])),
        "protocol": made.protocol or made.body_part,
        "stack": stack,
        "kernel": made.kernel,
        "thickness_mm": volume.thickness_mm if volume else None,
        **{name: getattr(made, name) for name in ("kvp", "ctdivol_mgy", "ctdi_phantom_cm", "software")},
    }


def report_row(report: Report) -> dict[str, Any]:
    """A report as one CSV row. Every report gives the same columns, and a measure that was not taken is left empty."""
    row = {
        key: getattr(report, key)
        for key in ("source", "series_uid", "modality", "slices", "status", "reason", "anatomy")
    }
    for name in _WITH_COLUMNS:
        measure = report.measures.get(name)
        row[name] = measure and measure.value
        row |= {f"{name}_{end}": measure and getattr(measure, end) for end in ("low", "high")}
    return row | {
        "task_diameter_mm": report.task and report.task.diameter_mm,
        "task_contrast_hu": report.task and report.task.contrast_hu,
        "worst_slice_indices": " ".join(map(str, report.evidence.worst_slices)),
        "warnings": " | ".join(report.warnings),
        "unmeasured": " | ".join(
            f"{name}: {reason}" for name, reason in worth_saying(report.unmeasured).items()
        ),
        "models": " | ".join(f"{name} {version}" for name, version in report.models.items()),
        "methods": " | ".join(f"{name} {version}" for name, version in report.methods.items()),
        "artefacts": " | ".join(" ".join([each.kind, *map(str, each.slices)]) for each in report.artefacts),
        # These are a phantom's inserts, and any measure of a newer server that this release does not know.
        "other_measures": " | ".join(
            f"{name} {measure.value} {measure.low} {measure.high}"
            for name, measure in report.measures.items()
            if name not in _WITH_COLUMNS
        ),
        "borrowed": " | ".join(f"{name}: {source}" for name, source in report.borrowed.items()),
        "worst": " | ".join(format_worst(report.evidence)),
        "verdicts": " | ".join(
            f"{name}: {format_verdict(name, each)}" for name, each in report.verdicts.items()
        ),
        "modules": " | ".join(" ".join([each.kind, *map(str, each.slices)]) for each in report.modules),
    }
