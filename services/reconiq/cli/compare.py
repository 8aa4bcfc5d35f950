"""`reconiq compare`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from reconiq.cli.score import spacing_numbers
from reconiq.errors import InvalidInput
from reconiq.report import Task

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def compare(
    a: Annotated[Path, typer.Argument(help="The baseline: a file, folder or zip that holds one series.")],
    b: Annotated[Path, typer.Argument(help="The candidate.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    html: Annotated[
        Path | None, typer.Option(help="Also write an illustrated report here.", dir_okay=False)
    ] = None,
    reference: Annotated[Path | None, typer.Option(help="A volume to set both against.")] = None,
    modality: Annotated[str | None, typer.Option(help="For files that name none.", metavar="CT|MR")] = None,
    spacing: Annotated[
        str | None, typer.Option(help="For files that state none: PIXEL or SLICE,ROW,COLUMN.", metavar="MM")
    ] = None,
    hu_offset: Annotated[float | None, typer.Option(help="What was added to HU to make the values.")] = None,
    lesion_mm: Annotated[float, typer.Option(help="Diameter of the lesion for d′.")] = Task.diameter_mm,
    contrast_hu: Annotated[float, typer.Option(help="Contrast of the lesion for d′.")] = Task.contrast_hu,
) -> None:
    """Compare two reconstructions or protocols: B less A for each measure, and its worth in dose."""
    if html and (html.suffix.lower() not in (".html", ".htm") or not html.parent.is_dir()):
        raise typer.BadParameter("--html names a file that ends in .html, in a folder that exists")
    from reconiq.presentation.comparison import comparison_html, print_comparison
    from reconiq.scoring.compare import compare

    comparison = compare(
        a,
        b,
        spacing=spacing_numbers(spacing),
        modality=modality,
        hu_offset=hu_offset,
        reference=reference,
        task=Task(lesion_mm, contrast_hu),
    )
    if as_json:
        print(json.dumps(comparison.to_json()))
    else:
        print_comparison(comparison)
    if html:
        try:
            html.write_text(comparison_html(comparison), encoding="utf-8")
        except OSError as error:
            raise InvalidInput(f"the HTML report cannot be written: {error.strerror}") from error
