"""The options by which a command finds a node's settings and data."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path | None, typer.Option(envvar="RECONIQ_CONFIG", help="A TOML file of settings.")]
DataDir = Annotated[
    Path | None, typer.Option(help="Holds the database, spool and models.", show_default="reconiq-data")
]
