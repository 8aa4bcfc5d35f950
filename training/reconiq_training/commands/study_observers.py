"""`reconiq study observers`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from reconiq.cores import usable_cores


def command(
    scans: Annotated[list[Path], typer.Argument(help="Chest CT of many patients: files, folders or zips.")],
    output: Annotated[
        Path, typer.Option(help="Where the results go. Give the same folder to resume.")
    ] = Path("observer-study"),
    quick: Annotated[bool, typer.Option("--quick", help="Only check that every stage runs.")] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Jobs at once.", show_default="one a core")
    ] = None,
) -> None:
    """Repeat the CT paper's comparison of model observers, with its recipe beside ours."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    from reconiq_training.detectability.corpus import lung_scans
    from reconiq_training.observer_study import figures, plan, study, tables

    with Progress(
        "{task.completed} jobs done", TimeElapsedColumn(), console=Console(stderr=True)
    ) as progress:
        jobs = progress.add_task("", total=None)
        results = study.run_study(
            lung_scans(scans),
            plan.QUICK if quick else plan.Plan(),
            output,
            workers=workers or (1 if quick else usable_cores()),
            on_job=lambda: progress.advance(jobs),
        )
    (output / "results.json").write_text(json.dumps(results))
    (output / "tables.md").write_text(tables.markdown(results), encoding="utf-8")
    figures.save_figures(results, output)
    print(tables.claims(results))
    print(f"Every table and figure is in {output}.")
