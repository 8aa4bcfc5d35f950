"""`reconiq probe`: what methods do to lesions, whether they are Python functions or run elsewhere."""

import functools
import json
import pkgutil
import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reconiq.cli.score import spacing_numbers
from reconiq.errors import InvalidInput
from reconiq.report import Task

if TYPE_CHECKING:
    from reconiq.probing.results import Comparison

app = typer.Typer(
    help="Put lesions into scans before a method, and measure what it keeps, invents and removes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _html_file(file: Path | None) -> Path | None:
    if file and (file.suffix.lower() not in (".html", ".htm") or not file.parent.is_dir()):
        raise typer.BadParameter("name a file that ends in .html, in a folder that exists")
    return file


Scans = Annotated[list[Path], typer.Argument(help="Files, folders or zips of CT, or of MR.", exists=True)]
Functions = Annotated[
    list[str] | None,
    typer.Option("--method", help="A Python function. Repeat it for more.", metavar="[NAME=]MODULE:FUNCTION"),
]
Tasks = Annotated[
    list[str] | None,
    typer.Option(
        "--task",
        help="A diameter, and a contrast in HU or for MR in %, as in 5:-20. Repeat it.",
        metavar="MM:CONTRAST",
    ),
]
Lesions = Annotated[int, typer.Option(help="About how many to plant for each task.")]
Slices = Annotated[int, typer.Option(help="How many of each scan's middle slices to use.")]
Thresholds = Annotated[
    bool, typer.Option(help="Find the faintest lesion that is seen, which needs more copies.")
]
Seed = Annotated[int, typer.Option(help="Chooses the lesions' places.")]
F50 = Annotated[float | None, typer.Option(help="The scanner's f50, in place of what the scans show.")]
Kind = Annotated[str | None, typer.Option(help="For files that name none.", metavar="CT|MR")]
Spacing = Annotated[
    str | None, typer.Option(help="For files that state none: PIXEL or SLICE,ROW,COLUMN.", metavar="MM")
]
HuOffset = Annotated[float | None, typer.Option(help="What was added to HU to make the values.")]
Html = Annotated[
    Path | None,
    typer.Option(help="Also write an illustrated report here.", dir_okay=False, callback=_html_file),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
_LESIONS, _SLICES = 200, 32  # as for `reconiq.probe`, which is not imported merely to show the help


@app.command()
def run(
    scans: Scans,
    functions: Functions = None,
    html: Html = None,
    as_json: Json = False,
    tasks: Tasks = None,
    lesions: Lesions = _LESIONS,
    slices: Slices = _SLICES,
    thresholds: Thresholds = True,
    seed: Seed = 0,
    f50_per_mm: F50 = None,
    modality: Kind = None,
    spacing: Spacing = None,
    hu_offset: HuOffset = None,
) -> None:
    """Probe Python functions, each of which takes and returns a (slice, row, column) array."""
    if not functions:
        raise typer.BadParameter(
            "name a function with --method; for other methods, see `reconiq probe write`"
        )
    from reconiq.probing.api import probe

    comparison = probe(
        {name: _function(text) for name, text in _named(functions, _function_name).items()},
        scans,
        _tasks(tasks),
        spacing=spacing_numbers(spacing),
        modality=modality,
        hu_offset=hu_offset,
        lesions=lesions,
        slices=slices,
        thresholds=thresholds,
        f50_per_mm=f50_per_mm,
        seed=seed,
    )
    _show(comparison, html, as_json)


@app.command()
def write(
    scans: Scans,
    to: Annotated[Path, typer.Option(help="A new folder for the kit.", file_okay=False, metavar="KIT")],
    tasks: Tasks = None,
    lesions: Lesions = _LESIONS,
    slices: Slices = _SLICES,
    thresholds: Thresholds = True,
    seed: Seed = 0,
    f50_per_mm: F50 = None,
    modality: Kind = None,
    spacing: Spacing = None,
    hu_offset: HuOffset = None,
) -> None:
    """Write the scans with and without lesions as DICOM, marked as altered, for a method that runs elsewhere."""
    from reconiq.probing.kit import IMAGES, Kit, Options
    from reconiq.probing.subjects import subjects_of

    options = Options(
        tasks=_tasks(tasks), seed=seed, lesions=lesions, thresholds=thresholds, f50_per_mm=f50_per_mm
    )
    subjects, skipped = subjects_of(scans, spacing_numbers(spacing), modality, hu_offset, slices, f50_per_mm)
    kit = Kit.write(subjects, to, options, skipped)
    images = sum(len(each.positions_mm) for each in kit.series.values())
    print(
        *kit.trial.notes,
        f"Wrote {len(kit.series)} series, of {images} images in all, to {to / IMAGES}.",
        sep="\n",
    )
    print(
        "They are altered, and not for diagnosis. Process every series with the same settings, and then run:"
    )
    print(f"  reconiq probe read {shlex.quote(str(to))} NAME=OUTPUTS --html report.html")


@app.command()
def read(
    kit: Annotated[
        Path,
        typer.Argument(help="The folder that `write` made.", exists=True, file_okay=False, metavar="KIT"),
    ],
    outputs: Annotated[
        list[str], typer.Argument(help="A folder or zip for each method.", metavar="[NAME=]OUTPUTS...")
    ],
    functions: Functions = None,
    html: Html = None,
    as_json: Json = False,
) -> None:
    """Read back what methods made of a kit, and rank them. Python functions may take part."""
    from reconiq.probing.api import ranked, run_on
    from reconiq.probing.kit import Kit
    from reconiq.probing.returned import judge_returned

    folders, named = (
        _named(outputs, lambda text: Path(text).resolve().name),
        _named(functions or [], _function_name),
    )
    if twice := folders.keys() & named.keys():
        raise typer.BadParameter(f"two methods are called {min(twice)}; name each with NAME=")
    for name, folder in folders.items():
        if not Path(folder).expanduser().exists():
            raise typer.BadParameter(f"the outputs of {name} do not exist: {folder}")
    methods, opened = {name: _function(text) for name, text in named.items()}, Kit.open(kit)
    ways = {
        name: functools.partial(judge_returned, opened, name, Path(folder).expanduser())
        for name, folder in folders.items()
    } | {name: functools.partial(run_on, opened.trial, name, method) for name, method in methods.items()}
    _show(ranked(opened.trial, ways), html, as_json)


def _named(texts: list[str], name_of: Callable[[str], str]) -> dict[str, str]:
    """Split each `NAME=VALUE`. A folder's own name may hold an equals sign."""
    named = {}
    for text in texts:
        name, _, value = text.partition("=")
        if not (name.strip() and value) or Path(text).exists():
            name, value = name_of(text), text
        if name in named:
            raise typer.BadParameter(f"two methods are called {name}; name each with NAME=")
        named[name] = value
    return named


def _function_name(text: str) -> str:
    return text.rpartition(":")[2]


def _function(text: str) -> Callable[..., object]:
    """The function `module:function`, from the current folder or an installed package. The module may be a file."""
    module, _, name = text.rpartition(":")
    if not (module and name):
        raise typer.BadParameter(f"--method is MODULE:FUNCTION, such as filters:denoise, not {text}")
    file = Path(module).expanduser()
    folder, module = (file.parent, file.stem) if file.suffix == ".py" else (Path(), module)
    sys.path.insert(0, str(folder.resolve()))
    try:
        with redirect_stdout(sys.stderr):
            function = pkgutil.resolve_name(f"{module}:{name}")
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise InvalidInput(f"{text} cannot be imported: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise InvalidInput(f"{text} is not a function")
    return _quietly(function)


def _quietly(function: Callable[..., object]) -> Callable[..., object]:
    """The function with its printing sent to standard error, so that it stays out of the JSON."""

    def call(given: object) -> object:
        with redirect_stdout(sys.stderr):
            return function(given)

    return call


def _tasks(texts: list[str] | None) -> list[Task] | None:
    try:
        pairs = [text.replace(",", ".").replace("−", "-").split(":") for text in texts or []]
        return [Task(float(diameter), float(contrast)) for diameter, contrast in pairs] or None
    except ValueError as error:
        raise typer.BadParameter("--task is a diameter in mm and a contrast, such as 5:-20") from error


def _show(comparison: "Comparison", html: Path | None, as_json: bool) -> None:
    """Print the result. The exit status is 1 if a method could not be judged."""
    print(json.dumps(comparison.to_json()) if as_json else comparison)
    if html:
        from reconiq.presentation.probe_page import probe_html

        html.write_text(probe_html(comparison), encoding="utf-8")
    if comparison.failed:
        raise InvalidInput("; ".join(comparison.failed.values()))
