"""Dispatch to a subcommand, importing only the one that was asked for."""

import importlib
import os
import sys
from typing import Any

import typer

from reconiq.cores import ONE_THREAD_EACH
from reconiq.errors import ReconiqError
from reconiq.startup import starting

# Each built-in command is a module of this package that holds a Typer `app`.
BUILT_IN = {
    "score": "Score CT and MR series from files, folders and zips.",
    "compare": "Compare two reconstructions or protocols, and say what the difference is worth in dose.",
    "probe": "Put lesions into scans before a method, and measure what it keeps, invents and removes.",
    "observe": "Run model observers on signal-present and signal-absent stacks.",
    "serve": "Run the node: DICOM receiver, scoring services and web pages.",
    "results": "Print the stored reports.",
    "exams": "Print the stored exams and their dose.",
    "review": "Review dose beside quality for each protocol, as a document and a spreadsheet.",
    "limits": "Enter and print reference levels for dose and floors for quality.",
    "ingest": "Backfill results from disk or from a PACS.",
    "votes": "Run reader studies, and import and export the ranking app's votes.",
    "models": "List, verify, promote and roll back model bundles.",
    "migrate": "Bring the database up to this release's schema.",
    "purge": "Remove hidden typed words, such as names, from the database's files.",
    "backup": "Write the database, its keys and the promoted models to one file.",
    "restore": "Put a backup in the place of a stopped node's data.",
    "demo": "Run the node on a simulated fleet.",
}
# The training commands come from `reconiq_training`, through the entry-point group `reconiq.commands`.
TRAINING = {
    "train": "Train and export a model bundle.",
    "simulate": "Simulate CT scans and write them as DICOM.",
    "study": "Reproduce the papers and validate the measures.",
}


def _command(name: str) -> Any:
    if name in BUILT_IN:
        return importlib.import_module(f"reconiq.cli.{name}").app
    from importlib.metadata import entry_points

    return entry_points(group="reconiq.commands")[name].load()


def _overview() -> typer.Typer:
    """The top level, which only ever shows help, the version, or a mistyped command's error."""
    app = typer.Typer(no_args_is_help=True, add_completion=False)

    @app.callback(invoke_without_command=True)
    def reconiq(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
        """Detectability and perceptual quality of CT and MR reconstructions."""
        if version:
            from importlib import metadata

            print(f"reconiq {metadata.version('reconiq')}")

    for name, summary in (BUILT_IN | TRAINING).items():
        app.command(name, help=summary)(lambda: None)
    return app


def main() -> None:
    name, *arguments = sys.argv[1:] or [""]
    if name in BUILT_IN:
        os.environ.update(ONE_THREAD_EACH | os.environ)
        # Pydantic would otherwise slow the start by searching every installed package for plug-ins.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    try:
        if name in BUILT_IN | TRAINING:
            with starting():
                command = typer.main.get_command(_command(name))
            command(arguments, prog_name=f"reconiq {name}")
        else:
            _overview()(prog_name="reconiq")
    except (
        ReconiqError,
        OSError,
    ) as error:  # an OSError is usually a full disk, or a missing or forbidden path
        sys.exit(f"reconiq: {error}")
    except ModuleNotFoundError as error:
        if name not in TRAINING:
            raise
        sys.exit(f"reconiq: `{name}` needs {error.name}; install reconiq with its `train` extra")
