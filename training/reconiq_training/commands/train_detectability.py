"""`reconiq train detectability`."""

from pathlib import Path
from typing import Annotated

import typer

from reconiq.errors import InvalidInput


def command(
    data: Annotated[list[Path], typer.Argument(exists=True, help="Folders, files or zips of CT and MR.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="The bundle's folder.")] = Path(
        "detectability-bundle"
    ),
    version: Annotated[str, typer.Option(help="Named in every report that the bundle scores.")] = "",
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LICENCE", help="A data set, for the model card; repeat it."),
    ] = None,
    modality: Annotated[str | None, typer.Option(help="CT or MR, for files that state neither.")] = None,
    steps: Annotated[
        int, typer.Option(min=20, help="Updates of each auto-encoder, of 128 patches each.")
    ] = 24_000,
    labels: Annotated[int, typer.Option(min=100, help="Patches for each SVM.")] = 20_000,
    depth: Annotated[int, typer.Option(min=1, max=8, help="Convolutions in the encoder.")] = 2,
    filters: Annotated[int, typer.Option(min=1, max=128, help="Channels of the first convolution.")] = 16,
    units: Annotated[int, typer.Option(min=2, max=128, help="Latent units.")] = 8,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Train the observers for lung, soft tissue and MR on unlabelled scans, on CUDA if there is one.

    An observer that has no scans is copied from the built-in model. A quarter of the patients are left out for the
    model card. An interrupted run resumes.
    """
    from datetime import UTC, datetime

    from rich.console import Console
    from rich.progress import Progress

    from reconiq.runtime.bundle import CARD
    from reconiq_training.detectability.job import Recipe, train_detectability
    from reconiq_training.detectability.networks import Architecture

    sources = []
    for text in source or ["The site's own scans=not stated"]:
        name, equals, licence = text.partition("=")
        if not equals:
            raise InvalidInput(f"--source takes NAME=LICENCE, not {text!r}")
        sources.append(
            {"name": name.strip(), "licence": licence.strip(), "labels": "none; lesions are inserted"}
        )
    recipe = Recipe(Architecture(depth, filters, units), steps, labels, seed)
    # The default version is the time, because drift charts tell two models apart only by their versions.
    version = version or f"{datetime.now(UTC):%Y.%m%d.%H%M%S}"
    with Progress(console=Console(stderr=True)) as progress:
        train_detectability(data, out, recipe, version, sources, progress, modality)
    print((out / CARD).read_text(encoding="utf-8"))
    print(f"Written to {out}. Try it with: reconiq score --bundle {out} PATH")
