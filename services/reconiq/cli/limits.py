"""`reconiq limits`: enter and print a site's reference levels and quality floors."""

import getpass
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from reconiq.cli.node_options import Config, DataDir

app = typer.Typer(
    help="Enter and print reference levels for dose and floors for quality.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
By = Annotated[str | None, typer.Option(help="Your name, for the history.", show_default="your login")]


@app.command("import")
def import_(
    table: Annotated[
        Path, typer.Argument(help="An Excel workbook or a CSV file.", exists=True, dir_okay=False)
    ],
    by: By = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Replace the limits of the protocols that a spreadsheet names. One bad row stores none of them."""
    from reconiq.fleet.limits.entering import enter
    from reconiq.fleet.limits.sheet import read_limits
    from reconiq.node.configuration import load_settings
    from reconiq.node.stores import open_database, open_store

    entered, settings = read_limits(table), load_settings(config, {"data_dir": data_dir})
    with closing(open_database(settings, create=False)) as database:
        waiting = enter(open_store(settings, database).database, entered, by or getpass.getuser())
    for name, its in entered.items():
        for limit in its:
            print(f"{name}, {limit.text}")
    for name in waiting:
        print(
            f"No exam has come with the protocol {name} yet. Its limits apply once one does.", file=sys.stderr
        )


@app.command()
def export(config: Config = None, data_dir: DataDir = None) -> None:
    """Print the limits as CSV, with an empty row for each protocol that has none."""
    from reconiq.fleet.limits.sheet import csv_of_site
    from reconiq.node.configuration import load_settings
    from reconiq.node.stores import read_store

    store = read_store(load_settings(config, {"data_dir": data_dir}))
    with closing(store.database):
        sys.stdout.write(csv_of_site(store))
