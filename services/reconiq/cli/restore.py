"""`reconiq restore`: put a backup in the place of a node's data."""

from pathlib import Path
from typing import Annotated

import typer

from reconiq.cli.node_options import Config, DataDir

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file from `reconiq backup`, or a copy of `reconiq.db`.")],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Put a backup in the place of a stopped node's database, keys and models. What it replaces is kept."""
    from reconiq.node.configuration import load_settings
    from reconiq.node.restore import restore

    done = restore(load_settings(config, {"data_dir": data_dir}), file)
    print(f"Restored {done.contents}.")
    if done.replaced:
        print(f"What it replaced is in {done.replaced}; delete that once the node runs well.")
    if done.unused_key:
        print(f"To find exams by accession number, set database.accession_key_file to {done.unused_key}.")
