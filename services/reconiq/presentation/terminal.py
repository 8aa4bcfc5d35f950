"""Print reports in a terminal."""

from collections import Counter
from collections.abc import Iterable

from rich.console import Console, Group
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from reconiq.catalogue import definition, in_order
from reconiq.presentation.labels import (
    by_reason,
    explanation,
    format_artefact,
    format_interval,
    format_number,
    format_verdicts,
    format_worst,
    printable,
    title,
)
from reconiq.report import Anatomy, Outcome, Report, Status

# Only this many skipped files are named for each reason, since an export's viewer may bring hundreds.
_SKIPS_NAMED = 3
_VERDICT_STYLES = {Outcome.PASS: "green", Outcome.FAIL: "bold red", Outcome.NOT_ASSESSED: "dim"}
_WIDE_COLUMNS = 120  # a terminal this wide also has room for the meaning of each measure


def print_reports(reports: Iterable[Report], console: Console | None = None) -> None:
    """Print each report as it arrives, and then a count of each status unless there was just one report."""
    console = console or Console(highlight=False)
    statuses, skips = Counter[Status](), Counter[str | None]()
    for report in reports:
        statuses[report.status] += 1
        name = Text(printable(report.source or report.series_uid or "image"), "bold")
        if report.status is Status.SCORED:
            _print_scored(report, name, console)
            continue
        skips[report.reason] += report.status is Status.SKIPPED
        if skips[report.reason] <= _SKIPS_NAMED:
            status = Text(report.status, "red" if report.status is Status.FAILED else "yellow")
            console.print(
                Text.assemble(name, "  ", status, ": ", printable(report.reason or "")), soft_wrap=True
            )
    for reason, count in skips.items():
        if count > _SKIPS_NAMED:
            console.print(Text(f"and {count - _SKIPS_NAMED} more skipped: {printable(reason or '')}", "dim"))
    if statuses.total() != 1:
        counts = ", ".join(f"{statuses[status]} {status}" for status in Status if statuses[status])
        console.print(Text(counts or "no reports", "bold"))


def described(report: Report) -> str:
    """A series in a few words, such as `CT chest, 64 slices`."""
    anatomy = f" {report.anatomy}" if report.anatomy not in (None, Anatomy.UNKNOWN) else ""
    return f"{report.modality}{anatomy}, {report.slices} slice{'s' * (report.slices != 1)}"


def _print_scored(report: Report, name: Text, console: Console) -> None:
    console.print(Text.assemble(name, "  ", described(report)), soft_wrap=True)
    columns = [
        Column(no_wrap=True),
        Column(justify="right", style="bold", no_wrap=True),
        Column(no_wrap=True),
    ]
    table = Table(
        *columns, Column("95% interval", no_wrap=True), box=None, header_style="dim", pad_edge=False
    )
    for key, measure in in_order(report.measures).items():
        value, unit = format_number(key, measure.value), definition(key).unit.symbol
        cells = [printable(title(key, report.task)), value, unit, format_interval(key, measure)]
        table.add_row(*map(Text, cells), *[Text(explanation(key), "dim")] * (console.width >= _WIDE_COLUMNS))
    notes = [
        Text(printable(line), _VERDICT_STYLES[each.outcome])
        for line, each in format_verdicts(report.verdicts)
    ]
    notes += [
        Text(printable(f"not measured ({'; '.join(labels)}): {reason}"), "dim")
        for reason, labels in by_reason(report.unmeasured).items()
    ]
    notes += [
        Text(printable(f"borrowed ({'; '.join(labels)}): from {source}"), "dim")
        for source, labels in by_reason(report.borrowed).items()
    ]
    notes += [Text(printable(f"warning: {warning}"), "yellow") for warning in report.warnings]
    notes += [
        Text(printable(f"artefact: {format_artefact(each, report.evidence)}"), "yellow")
        for each in report.artefacts
    ]
    notes += [Text(printable(f"worst: {line}"), "dim") for line in format_worst(report.evidence)]
    console.print(Padding.indent(Group(table, *notes), 2))
    console.print()
