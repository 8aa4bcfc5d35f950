"""`reconiq observe`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reconiq.errors import InvalidInput

if TYPE_CHECKING:
    from reconiq.observers import Detection, Lesion
    from reconiq.reading import Repeats

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def observe(
    present: Annotated[Path, typer.Argument(help="Repeated images with the lesions: a file, folder or zip.")],
    absent: Annotated[Path, typer.Argument(help="Repeated images without them.")],
    truth: Annotated[
        Path | None, typer.Option(help="A noise-free image of the object, or a mask, to find the lesions in.")
    ] = None,
    lesion: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROW,COLUMN,DIAMETER", help="A round lesion, in pixels from 0. Repeat for several."
        ),
    ] = None,
    observer: Annotated[
        list[str] | None,
        typer.Option(
            help="hotelling, cho-lg, cho-dog, cho-gabor or npwe. Repeat for several.", show_default="all"
        ),
    ] = None,
    pixel_mm: Annotated[float | None, typer.Option(help="Pixel size, in place of the files' own.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one result a line, as JSON.")] = False,
) -> None:
    """Run model observers on signal-present and signal-absent stacks.

    Without --truth or --lesion, the images are taken as crops with the lesion at their centre.
    """
    from reconiq.observers import experiment

    lesions = [_lesion(text) for text in lesion or ()]
    with_signal, without = _read(present, "signal-present stack"), _read(absent, "signal-absent stack")
    sizes = {
        (round(stack.spacing.row_mm, 3), round(stack.spacing.column_mm, 3))
        for stack in (with_signal, without)
        if stack.spacing
    }
    if len(sizes) > 1 and pixel_mm is None:
        raise InvalidInput(f"the two stacks have different pixel sizes: {sorted(sizes)} mm")
    detections = experiment.observe(
        with_signal.images,
        without.images,
        truth=_read(truth, "ground truth").images if truth else None,
        lesions=lesions,
        pixel_mm=(with_signal.spacing or without.spacing) if pixel_mm is None else pixel_mm,
        observers=[name.lower() for name in observer] if observer else experiment.OBSERVERS,
    )
    if as_json:
        for detection in detections:
            print(json.dumps(detection.to_json()))
    else:
        _print_table(detections)


def _read(path: Path, role: str) -> "Repeats":
    from reconiq.reading import read_repeats

    try:
        return read_repeats(path)
    except InvalidInput as error:
        raise InvalidInput(f"the {role}: {error}") from error


def _lesion(text: str) -> "Lesion":
    from reconiq.observers import Lesion

    try:
        row, column, diameter_px = map(float, text.split(","))
    except ValueError:
        raise InvalidInput(
            f"--lesion takes ROW,COLUMN,DIAMETER in pixels, such as 95,160,5, not {text!r}"
        ) from None
    return Lesion(row, column, diameter_px)


def _print_table(detections: "list[Detection]") -> None:
    import itertools

    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False)
    for lesion, group in itertools.groupby(detections, key=lambda detection: detection.lesion):
        size = f", {lesion.diameter_px:.1f} pixels wide" if lesion.diameter_px else ""
        contrast = f", contrast {lesion.contrast:+g}" if lesion.contrast else ""
        console.print(
            f"Lesion at row {lesion.row:.1f}, column {lesion.column:.1f}{size}{contrast}", style="bold"
        )
        table = Table("observer", "AUC", "d′", "d′, fully trained", box=box.SIMPLE_HEAD, show_edge=False)
        notes = []
        for detection in group:
            measures = map(detection.measures.get, ("auc", "dprime", "dprime_limit"))
            cells = [f"{m.value:.2f} ({m.low:.2f} to {m.high:.2f})" if m else "–" for m in measures]
            table.add_row(detection.observer, *cells)
            reasons = dict.fromkeys([*detection.warnings, *detection.unmeasured.values()])
            notes += [f" {detection.observer}: {reason}" for reason in reasons]
        console.print(table, *notes, "", sep="\n")
    first = detections[0]
    console.print(
        f"{first.present} + {first.absent} images; AUC and d′ are held out; 95% intervals in brackets."
    )
