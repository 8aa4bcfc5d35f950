"""`reconiq results`: the stored reports."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from reconiq.cli.node_options import Config, DataDir
from reconiq.errors import InvalidInput

if TYPE_CHECKING:
    from reconiq.fleet.result import Result
    from reconiq.fleet.store import ResultStore

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
TABLE_ROWS = 50


@app.command()
def results(
    config: Config = None,
    data_dir: DataDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="One report a line.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="One report a row.")] = False,
    scanner: Annotated[str | None, typer.Option(help="A name or an id.")] = None,
    protocol: Annotated[str | None, typer.Option(help="A name or an id.")] = None,
    modality: Annotated[str | None, typer.Option(help="CT or MR.")] = None,
    status: Annotated[str | None, typer.Option(help="scored, skipped or failed.")] = None,
    cohort: Annotated[str | None, typer.Option(help="patient, phantom, reformat, lossy or own.")] = None,
    since: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="First day of acquisition.")] = None,
    until: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="Last day of acquisition.")] = None,
    series_uid: Annotated[str | None, typer.Option(help="A Series Instance UID.")] = None,
    study_uid: Annotated[str | None, typer.Option(help="A Study Instance UID.")] = None,
    accession_number: Annotated[str | None, typer.Option(help="Found by its keyed hash.")] = None,
    replaced: Annotated[bool, typer.Option("--replaced", help="Also versions that were replaced.")] = False,
) -> None:
    """Print the stored reports: the latest as a table, or all as JSON or CSV. The node may be running."""
    from reconiq.fleet.filters import parse_query
    from reconiq.node.configuration import load_settings
    from reconiq.node.stores import read_store
    from reconiq.pacs.reports.undelivered import UndeliveredReports

    if as_json and as_csv:
        raise InvalidInput("choose --json or --csv")
    store = read_store(load_settings(config, {"data_dir": data_dir}))
    query = parse_query(
        store,
        scanner=scanner,
        protocol=protocol,
        modality=modality,
        status=status,
        cohort=cohort,
        since=since,
        until=until,
        series_uid=series_uid,
        study_uid=study_uid,
        accession_number=accession_number,
        replaced=replaced,
    )
    if as_json:
        sys.stdout.writelines(json.dumps(result.to_json()) + "\n" for result in store.find(query))
    elif as_csv:
        from reconiq.fleet.export import csv_chunks

        sys.stdout.buffer.writelines(chunk.encode() for chunk in csv_chunks(store.find(query)))
    else:
        _print_table(store.page(query, limit=TABLE_ROWS + 1))
    sys.stdout.flush()
    _print_backlog(store)
    if undelivered := UndeliveredReports(store.database).count():
        print(f"Reports to the PACS given up on: {undelivered}. The Queue page says why.", file=sys.stderr)


def _print_table(found: list["Result"]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from reconiq.catalogue import CATALOGUE, definition
    from reconiq.presentation.labels import format_number, heading, label_of, printable, traits

    if not found:
        print("No results.")
        return
    taken = {name for result in found for name in result.report.measures}
    shown = [entry.name for entry in CATALOGUE if entry.in_brief and entry.name in taken]
    numbers = [Column(heading(name), justify="right") for name in shown]
    table = Table("Acquired", "Scanner", "Protocol", "Series", *numbers, "", box=None, pad_edge=False)
    for result in reversed(found[:TABLE_ROWS]):
        measures, borrowed = result.report.measures, result.report.borrowed
        remark = result.report.reason and f"{result.report.status}: {result.report.reason}"
        if borrowed:
            remark = f"borrowed: {'; '.join(map(label_of, borrowed))}"
        if verdicts := result.report.verdicts:
            remark = "; ".join(f"{definition(name).label}: {each.outcome}" for name, each in verdicts.items())
        if (task := result.report.task) and not task.is_default:
            remark = "; ".join(filter(None, [f"lesion of {task.in_words}", remark]))
        made = traits(result.acquisition, result.plane, result.thickness_mm, result.label)
        cells = [
            f"{result.acquired_at:%Y-%m-%d %H:%M}" if result.acquired_at else None,
            result.scanner,
            result.protocol,
            " · ".join([result.acquisition.description or result.series_uid, *made]),
            *(format_number(key, measures[key].value) if key in measures else None for key in shown),
            remark if result.current else "replaced",
        ]
        table.add_row(*(Text(printable(cell or "")) for cell in cells))
    Console(width=None if sys.stdout.isatty() else 400).print(table)
    if len(found) > TABLE_ROWS:
        print(f"These are the latest {TABLE_ROWS}; --json and --csv give them all.")


def _print_backlog(store: "ResultStore") -> None:
    """List on stderr the series that were received but have no result, so that they do not seem to be lost."""
    from reconiq.fleet.exams import ExamSeries
    from reconiq.fleet.query import results_to_name
    from reconiq.pacs.backlog import Backlog
    from reconiq.presentation.labels import printable

    backlog = Backlog(store.database)
    counts = backlog.counts()
    if pending := counts.receiving + counts.waiting + counts.scoring:
        print(f"{pending} series still to be scored.", file=sys.stderr)
    for entry in backlog.quarantined():
        study_uid = ExamSeries.named(entry.key).study_uid
        with store.database.read() as connection:
            [result] = results_to_name(connection, [(study_uid, entry.series_uid)])
        facts = [result.scanner, result.protocol, result.acquired_at] if result else []
        exam = ", ".join(map(str, filter(None, [*facts, study_uid and f"study {study_uid}"])))
        print(
            printable(f"In quarantine: {entry.series_uid}: {entry.reason}{exam and f' ({exam})'}"),
            file=sys.stderr,
        )
