"""`reconiq backup`: write the database, its keys and the promoted models to one file."""

from pathlib import Path
from typing import Annotated

import typer

from reconiq.cli.node_options import Config, DataDir

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def backup(
    file: Annotated[
        Path, typer.Argument(help="The zip to write. An earlier backup of that name is replaced.")
    ],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Write the database, its keys and the promoted models to one file. The node may keep running."""
    from reconiq.node.backup import back_up
    from reconiq.node.configuration import load_settings

    print(f"Backed up {back_up(load_settings(config, {'data_dir': data_dir}), file)}.")
