"""Show a comparison of two series in a terminal, or as one HTML file."""

from typing import NamedTuple

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from reconiq.catalogue import definition, in_order
from reconiq.presentation import labels
from reconiq.presentation.terminal import described
from reconiq.report import Report
from reconiq.scoring.compare import Comparison

_HEADINGS = ("A", "B", "B − A", "95% interval")


class _Row(NamedTuple):
    label: str
    cells: list[str]
    differs: bool


def print_comparison(comparison: Comparison) -> None:
    console = Console(highlight=False)
    sides = {"A": comparison.a, "B": comparison.b}
    for name, report in sides.items():
        source = labels.printable(report.source or "image")
        console.print(Text.assemble((name, "bold"), "  ", source, "  ", described(report)), soft_wrap=True)
    columns = (Column(heading, justify="right", no_wrap=True) for heading in _HEADINGS)
    table = Table("", *columns, "", box=None, header_style="dim", pad_edge=False)
    for label, cells, differs in _rows(comparison):
        table.add_row(*map(Text, [label, *cells, "*" * differs]), style="bold" if differs else None)
    console.print("", table, Text("* the interval excludes zero", "dim"), sep="\n")
    for note, owners in _notes(sides).items():
        console.print(Text(labels.printable(f"{' and '.join(owners)}: {note}"), "dim"), soft_wrap=True)
    console.print("", Text(labels.printable(comparison.summary), "bold"), sep="\n")


def comparison_html(comparison: Comparison) -> str:
    from reconiq.presentation.page import ReportPage  # Jinja is slow to import

    page = ReportPage()
    for report, volume in zip((comparison.a, comparison.b), comparison.volumes, strict=True):
        page.add(report, volume)
    return page.html("comparison.html", comparison=comparison, headings=_HEADINGS, rows=_rows(comparison))


def _rows(comparison: Comparison) -> list[_Row]:
    sides, rows = (comparison.a.measures, comparison.b.measures), []
    for name in in_order(sides[0] | sides[1]):
        digits = definition(name).digits
        cells = [labels.format_number(name, side[name].value) if name in side else "–" for side in sides]
        gap = comparison.differences.get(name)
        cells += [f"{gap.value:+z.{digits}f}", labels.format_interval(name, gap)] if gap else ["", ""]
        differs = gap is not None and not gap.low <= 0 <= gap.high
        rows.append(_Row(labels.heading(name), cells, differs))
    return rows


def _notes(sides: dict[str, Report]) -> dict[str, list[str]]:
    """Map each warning, artefact and reason for a missing measure to the sides ("A", "B") that it applies to."""
    notes: dict[str, list[str]] = {}
    for side, report in sides.items():
        reasons = labels.by_reason(report.unmeasured).items()
        for note in [
            *(f"not measured ({'; '.join(names)}): {why}" for why, names in reasons),
            *report.warnings,
            *(
                f"artefact: {labels.format_artefact(artefact, report.evidence)}"
                for artefact in report.artefacts
            ),
        ]:
            notes.setdefault(note, []).append(side)
    return notes
