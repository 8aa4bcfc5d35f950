"""`reconiq demo`: the node on a simulated fleet."""

import shlex
import shutil
import signal
import sys
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

if TYPE_CHECKING:
    from reconiq.database.engine import Database

_REVIEWED_DAYS = 4  # The fleet's earlier exams then fall in the review's period before.

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def demo(
    serve: Annotated[
        bool | None,
        typer.Option(
            "--serve/--no-serve", help="Keep the dashboard up until Ctrl-C.", show_default="in a terminal"
        ),
    ] = None,
) -> None:
    """Score a synthetic chest, then watch a simulated fleet for drift, excess dose and a failing MR coil."""
    console = Console(markup=False, highlight=False)
    console.print("Every scan in this demo is synthetic: there is no patient and no real scanner.\n")
    _score_one_chest()

    from reconiq import logs
    from reconiq.demo.dose import LIMITS
    from reconiq.demo.fleet import FLEET
    from reconiq.demo.phantoms import INTERVAL_DAYS, WATER_SCANS
    from reconiq.demo.tour import demo_settings, feed, running_node
    from reconiq.fleet.limits.entering import enter
    from reconiq.fleet.qa import entering
    from reconiq.fleet.qa.tolerances import INTERVAL, Tolerance
    from reconiq.fleet.store import ResultStore
    from reconiq.node.stores import open_database

    logs.configure("WARNING")
    for number in (signal.SIGINT, signal.SIGTERM):  # a shell starts a background job with SIGINT ignored
        signal.signal(number, signal.default_int_handler)
    settings = demo_settings(Path(tempfile.mkdtemp(prefix="reconiq-demo-")))
    with running_node(settings) as addresses, closing(open_database(settings)) as database:
        enter(database, LIMITS, by="The demo")
        entering.enter(ResultStore(database), Tolerance("CT", INTERVAL, most=INTERVAL_DAYS), by="The demo")
        exams = sum(scanner.exams for scanner in FLEET + WATER_SCANS)
        names = {scanner.name for scanner in FLEET}
        console.print(f"Sending {exams} exams from {len(names)} simulated scanners to {addresses['dicom']}")
        columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
        with Progress(*columns, console=console, transient=True) as progress:
            task = progress.add_task("Scored", total=exams)
            feed(
                FLEET + WATER_SCANS,
                addresses["dicom"],
                database,
                lambda count: progress.update(task, completed=count),
            )
        _print_fleet(console, database)
        _print_phantoms(console, database, addresses["http"])
        _print_dose(console, database, addresses["http"])

        console.print(f"\nDashboard: {addresses['http']}")
        if serve or (serve is None and sys.stdin and sys.stdin.isatty()):
            with suppress(KeyboardInterrupt):
                console.print("Press Ctrl-C to stop.")
                while True:  # short sleeps let Python handle a signal that reached another thread
                    time.sleep(0.2)
    command = shlex.join(
        [shutil.which(sys.argv[0]) or "reconiq", "serve", "--data-dir", str(settings.data_dir)]
    )
    console.print(f"\nThe node has stopped. To open the dashboard again:\n  {command}", soft_wrap=True)


def _score_one_chest() -> None:
    from reconiq.presentation.terminal import print_reports
    from reconiq.scoring.api import default_scorer
    from reconiq.synthetic.chest import chest_volume

    print_reports([replace(default_scorer().score(chest_volume()), source="synthetic chest")])


def _print_fleet(console: Console, database: "Database") -> None:
    from reconiq.fleet.drift import alerts, overview

    with database.read() as connection:
        scanners, raised = overview.scanners(connection), alerts.alerts(connection)
    table = Table("Scanner", "Protocol", "Chart", "Exams", "State", box=None)
    for scanner in scanners:
        chart = scanner.worst
        style = "bold red" if scanner.open_alerts else None
        table.add_row(scanner.name, chart.protocol, chart.role, str(chart.exams), scanner.state, style=style)
    console.print(table)
    for alert in raised:
        console.print(f"\nAlert: {alert.message}", soft_wrap=True)


def _print_phantoms(console: Console, database: "Database", url: str) -> None:
    from reconiq.fleet.qa import alerts, overview

    with database.read() as connection:
        failing, fleet = alerts.latest(connection), overview.latest_qa(connection)
    for alert in failing:
        console.print(f"\nPhantom alert: {alert.message}", soft_wrap=True)
    standings = "; ".join(f"{each.schedule.scanner}: {each.standing}" for each in fleet)
    console.print(f"\nPhantom QA. {standings}\n  {url}/qa", soft_wrap=True)


def _print_dose(console: Console, database: "Database", url: str) -> None:
    from reconiq.fleet.limits import flags

    with database.read() as connection:
        flagged = flags.latest(connection)
    for flag in reversed(flagged):
        console.print(f"\nFlagged: {flag.message}\n  {url}/exams/{flag.study_uid}", soft_wrap=True)
    since = date.today() - timedelta(days=_REVIEWED_DAYS - 1)
    console.print(f"\nWhere dose could be saved: {url}/review?since={since}", soft_wrap=True)
    console.print(f"Accession numbers to look up: DEMO1, DEMO2 and so on, at {url}/results", soft_wrap=True)
