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
    format_contrast_detail,
    format_interval,
    format_modules,
    format_number,
    format_verdicts,
    format_worst,
    printable,
    title,
    traits,
)
from reconiq.report import Anatomy, Outcome, Report, Status
from reconiq.volume import Volume

# Only this many skipped files are named for each reason, since an export's viewer may bring hundreds.
_SKIPS_NAMED = 3
_VERDICT_STYLES = {Outcome.PASS: "green", Outcome.FAIL: "bold red", Outcome.NOT_ASSESSED: "dim"}
_WIDE_COLUMNS = 120  # a terminal this wide also has room for the meaning of each measure


def print_reports(reports: Iterable[Report], console: Console | None = None) -> None:
    print_series(((None, report) for report in reports), console)


def print_series(series: Iterable[tuple[Volume | None, Report]], console: Console | None = None) -> None:
    """Print each report as it arrives, and then a count of each status unless there was just one report."""
    console = console or Console(highlight=False)
    statuses, skips = Counter[Status](), Counter[str | None]()
    subtitles = Subtitles()
    for volume, report in series:
        statuses[report.status] += 1
        name = Text(printable(report.source or report.series_uid or "image"), "bold")
        if report.status is Status.SCORED:
            _print_scored(report, Text.assemble(name, "  ", printable(subtitles.of(report, volume))), console)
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


class Subtitles:
    """Says what each series of a run is, in words that no earlier one from the same folder has had."""

    def __init__(self) -> None:
        self._given: set[tuple[str | None, str]] = set()

    def of(self, report: Report, volume: Volume | None) -> str:
        made = traits(volume.acquisition, volume.plane, volume.thickness_mm) if volume else []
        text = " · ".join([described(report), *made])
        if (report.source, text) in self._given and report.series_uid:
            return f"{text} · series {report.series_uid}"
        self._given.add((report.source, text))
        return text


def _print_scored(report: Report, heading: Text, console: Console) -> None:
    console.print(heading, soft_wrap=True)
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
    notes += [Text(printable(f"modules: {format_modules(report)}"), "dim")] * bool(report.modules)
    notes += [Text(f"contrast-detail: {line}") for line in format_contrast_detail(report)]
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
