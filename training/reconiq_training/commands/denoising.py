"""`reconiq train denoising` and `reconiq study denoising`."""

from pathlib import Path
from typing import Annotated

import typer

from reconiq.errors import InvalidInput

_Work = Annotated[
    Path, typer.Option(file_okay=False, help="Where the experiments are kept for the next run.")
]


def train(
    data: Annotated[
        list[Path], typer.Argument(exists=True, help="Folders, files or zips of conventional CT.")
    ],
    simulate: Annotated[
        list[Path] | None,
        typer.Option(exists=True, help="A chest CT to scan in the simulator too. May be repeated."),
    ] = None,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The file of weights.")] = Path(
        "overstatement.npz"
    ),
    work: _Work = Path("denoising-work"),
    quick: Annotated[bool, typer.Option("--quick", help="A few experiments, to show that it runs.")] = False,
) -> None:
    """Train the network that judges d′ on denoised CT. The built-in one is part of the method, not a bundle."""
    from reconiq_training.denoising.job import QUICK, Recipe, train_denoising

    count = train_denoising(data, simulate or [], out, work, QUICK if quick else Recipe())
    print(f"Fitted to {count} examples, and written to {out}.")


def study(
    data: Annotated[
        list[Path], typer.Argument(exists=True, help="Folders, files or zips of conventional CT.")
    ],
    members: Annotated[int, typer.Option(min=1, help="Random members of each family, for each series.")] = 4,
    work: _Work = Path("denoising-work"),
) -> None:
    """Hold d′ and contrast_kept against the truth, after each of a bank of denoisers."""
    from reconiq_training.denoising.corpus import full_bank, subjects_in
    from reconiq_training.denoising.job import Recipe
    from reconiq_training.denoising.study import markdown, run_study

    subjects = subjects_in(data)
    if not (cases := run_study(subjects, full_bank(subjects, work, Recipe().denoiser_steps), members, work)):
        raise InvalidInput("none of the series has enough even tissue to put lesions in")
    print(markdown(cases))
