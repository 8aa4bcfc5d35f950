"""`reconiq exams`: the stored exams and their dose."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from reconiq.cli.node_options import Config, DataDir
from reconiq.errors import InvalidInput

if TYPE_CHECKING:
    from reconiq.fleet.dose.records import ExamDose

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
TABLE_ROWS = 50


@app.command()
def exams(
    config: Config = None,
    data_dir: DataDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="One exam a line, with its events.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="One exam a row.")] = False,
    scanner: Annotated[str | None, typer.Option(help="A name or an id.")] = None,
    protocol: Annotated[str | None, typer.Option(help="A name or an id.")] = None,
    modality: Annotated[str | None, typer.Option(help="CT or MR.")] = None,
    status: Annotated[str | None, typer.Option(help="Of any series: scored, skipped or failed.")] = None,
    cohort: Annotated[str | None, typer.Option(help="patient, phantom, reformat, lossy or own.")] = None,
    since: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="First day of acquisition.")] = None,
    until: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="Last day of acquisition.")] = None,
    series_uid: Annotated[str | None, typer.Option(help="The Series Instance UID of any series.")] = None,
    study_uid: Annotated[str | None, typer.Option(help="A Study Instance UID.")] = None,
    accession_number: Annotated[str | None, typer.Option(help="Found by its keyed hash.")] = None,
) -> None:
    """Print the stored exams and their dose: the latest as a table, or all as JSON or CSV."""
    from reconiq.fleet.exams import Exams
    from reconiq.fleet.filters import parse_query
    from reconiq.node.configuration import load_settings
    from reconiq.node.stores import read_store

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
    )
    if as_json:
        sys.stdout.writelines(json.dumps(exam.to_json()) + "\n" for exam in Exams(store).find(query))
    elif as_csv:
        from reconiq.fleet.dose.export import csv_chunks

        sys.stdout.buffer.writelines(chunk.encode() for chunk in csv_chunks(Exams(store).find(query)))
    else:
        _print_table(Exams(store).page(query, limit=TABLE_ROWS + 1))


def _print_table(found: list["ExamDose"]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from reconiq.presentation.labels import printable

    if not found:
        print("No exams.")
        return
    headings = ("Events", "CTDIvol mGy", "Phantom cm", "DLP mGy·cm", "Size mm", "SSDE mGy")
    numbers = [Column(heading, justify="right") for heading in headings]
    table = Table("Acquired", "Scanner", "Protocol", *numbers, "From", "", box=None, pad_edge=False)
    for exam in reversed(found[:TABLE_ROWS]):
        cells = [
            f"{exam.acquired_at:%Y-%m-%d %H:%M}" if exam.acquired_at else None,
            exam.scanner,
            exam.protocol,
            _number(len(exam.events) or None, "{}"),
            _number(exam.ctdivol_mgy, "{:.2f}"),
            _number(exam.phantom_cm, "{}"),
            _number(exam.dlp_mgy_cm, "{:.1f}") or _number(exam.least_dlp_mgy_cm, "at least {:.1f}"),
            _number(exam.diameter_mm, "{:.0f}"),
            _number(exam.ssde_mgy, "{:.2f}"),
            exam.source,
            f"no SSDE: {exam.withheld}"
            if exam.withheld
            else None
            if exam.modality == "CT"
            else exam.modality,
        ]
        table.add_row(*(Text(printable(cell or "")) for cell in cells))
    Console(width=None if sys.stdout.isatty() else 400).print(table)
    if len(found) > TABLE_ROWS:
        print(f"These are the latest {TABLE_ROWS}; --json and --csv give them all.")


def _number(value: float | None, form: str) -> str | None:
    return None if value is None else form.format(value)
