"""`reconiq score`."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reconiq.errors import InvalidInput
from reconiq.report import ContrastDetail, Report, Status, Task
from reconiq.startup import starting

if TYPE_CHECKING:
    from reconiq.reading import Found
    from reconiq.volume import Volume

Scored = tuple["Found", Report]

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def _option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


def _credential(text: str, name: str) -> Any:
    return _option("Scoring on a server", text, envvar=f"RECONIQ_{name}", dir_okay=False)


_LACKS, _OUTPUT, _MEASURES = "What a file lacks", "Output", "Measures"
_SERIES_IN_FLIGHT = 4  # sent to a server at once, so that reading and sending overlap with its scoring


@app.command()
def score(
    paths: Annotated[
        list[Path],
        typer.Argument(
            help="Files, folders or zips of DICOM, NIfTI, MetaImage, .npy or PNG.", metavar="PATH..."
        ),
    ],
    as_json: Annotated[bool, _option(_OUTPUT, "Print one JSON report a line.", "--json")] = False,
    as_csv: Annotated[bool, _option(_OUTPUT, "Print one CSV row a report.", "--csv")] = False,
    evidence: Annotated[
        bool, _option(_OUTPUT, "Add curves, profiles and sites to --json.", "--evidence")
    ] = False,
    html: Annotated[
        Path | None, _option(_OUTPUT, "Also write an illustrated report here.", dir_okay=False)
    ] = None,
    modality: Annotated[str | None, _option(_LACKS, "For files that name none.", metavar="CT|MR")] = None,
    spacing: Annotated[
        str | None, _option(_LACKS, "In mm: PIXEL, or ROW,COLUMN, or SLICE,ROW,COLUMN.", metavar="MM")
    ] = None,
    hu_offset: Annotated[float | None, _option(_LACKS, "What was added to HU to make the values.")] = None,
    reference: Annotated[Path | None, _option(_MEASURES, "One volume to compare every image with.")] = None,
    lesion_mm: Annotated[
        float, _option(_MEASURES, "Diameter of the lesion for d′ and the threshold.")
    ] = Task.diameter_mm,
    contrast_hu: Annotated[float, _option(_MEASURES, "Contrast of the lesion for d′.")] = Task.contrast_hu,
    contrast_detail: Annotated[
        bool, _option(_MEASURES, "Also give the threshold at 3, 5, 8 and 12 mm.", "--contrast-detail")
    ] = False,
    bundle: Annotated[
        list[Path] | None, _option(_MEASURES, "A model bundle's folder, in place of the built-in one.")
    ] = None,
    device: Annotated[str, _option(_MEASURES, "Where the models run.", metavar="cpu|cuda")] = "cpu",
    server: Annotated[
        str | None, _option("Scoring on a server", "Send pixels there to be scored.", metavar="HOST:PORT")
    ] = None,
    resume: Annotated[
        Path | None, _option("Scoring on a server", "Keep reports in this file, and ask only for the rest.")
    ] = None,
    token_file: Annotated[Path | None, _credential("Holds the access token.", "TOKEN_FILE")] = None,
    ca_file: Annotated[Path | None, _credential("Signs the server's certificate.", "CA_FILE")] = None,
    certificate_file: Annotated[
        Path | None, _credential("This client's certificate.", "CERTIFICATE_FILE")
    ] = None,
    key_file: Annotated[Path | None, _credential("That certificate's key.", "KEY_FILE")] = None,
) -> None:
    """Score CT and MR series: one report for each DICOM stack and each other image file.

    Exits with 0 if something was scored and nothing failed, with 1 if not, and with 2 for wrong usage.
    """
    for clash, message in (
        (as_json and as_csv, "choose --json or --csv, not both"),
        (contrast_detail and as_csv, "a CSV row has no room for --contrast-detail; use --json"),
        (evidence and not as_json, "--evidence needs --json"),
        (resume and not server, "--resume needs --server"),
        (server and (bundle or device != "cpu"), "a server uses its own models and device"),
        (html and html.suffix.lower() not in (".html", ".htm"), "--html names a file that ends in .html"),
        (html and not html.parent.is_dir(), "the folder for --html does not exist"),
    ):
        if clash:
            raise typer.BadParameter(message)
    with starting():
        from reconiq.reading import read
        from reconiq.scoring import api
        from reconiq.scoring.scorer import Scorer

    given: dict[str, Any] = {
        "modality": modality,
        "spacing": spacing_numbers(spacing),
        "hu_offset": hu_offset,
    }
    try:
        task = (ContrastDetail if contrast_detail else Task)(lesion_mm, contrast_hu)
        found = read(paths, **given)
    except InvalidInput as error:
        raise typer.BadParameter(str(error)) from error
    against = api.read_reference(reference, **given)
    statuses = Counter[Status]()
    with ExitStack() as stack:
        scorer: Scorer
        if server:
            from reconiq.rpc.client import Client
            from reconiq.rpc.resume import Resuming

            client = Client(
                server,
                token_file=token_file,
                ca_file=ca_file,
                certificate_file=certificate_file,
                key_file=key_file,
            )
            stack.enter_context(client)
            scorer = Resuming(client, resume) if resume else client
        else:
            with starting():
                scorer = api.default_scorer(bundle or (), device)
        at_once = _SERIES_IN_FLIGHT if server else None
        scored = api.score_each(found, scorer, task=task, reference=against, at_once=at_once)
        counted = _counted(_illustrated(scored, html) if html else scored, statuses)
        _print(counted, as_json=as_json, as_csv=as_csv, evidence=evidence)
    raise typer.Exit(int(bool(statuses[Status.FAILED]) or not statuses[Status.SCORED]))


def spacing_numbers(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in re.split(r"[\s,x×]+", text.strip())]
    except ValueError as error:
        raise typer.BadParameter("--spacing is one to three numbers, such as 2.5,0.7,0.7") from error


def _illustrated(scored: Iterable[Scored], file: Path) -> Iterator[Scored]:
    from reconiq.presentation.page import ReportPage

    page = ReportPage()
    for found, report in scored:
        page.add(report, found.volume)
        yield found, report
    try:
        file.write_text(page.html(), encoding="utf-8")
    except OSError as error:
        raise InvalidInput(f"the HTML report cannot be written: {error.strerror}") from error


def _counted(scored: Iterator[Scored], statuses: Counter[Status]) -> Iterator[Scored]:
    """Tally the reports and, on a terminal, show that work goes on while each is awaited."""
    while True:
        with ExitStack() as waiting:
            if sys.stderr.isatty():
                from rich.console import Console

                done = ", ".join(f"{count} {status}" for status, count in statuses.items())
                waiting.enter_context(
                    Console(stderr=True).status(f"Scoring ({done} so far)" if done else "Reading")
                )
            series = next(scored, None)
        if series is None:
            return
        statuses[series[1].status] += 1
        yield series


def _print(scored: Iterable[Scored], *, as_json: bool, as_csv: bool, evidence: bool) -> None:
    if as_json:
        for _, report in scored:
            print(json.dumps(report.to_json(evidence=evidence)), flush=True)
    elif as_csv:
        from reconiq.presentation.csv_table import headers_row, report_row, write_csv

        rows = (report_row(report) | headers_row(_scrubbed(found), found.stack) for found, report in scored)
        write_csv(rows, typer.get_text_stream("stdout", "utf-8", "replace"))
    else:
        from reconiq.presentation.terminal import print_series

        print_series((found.volume, report) for found, report in scored)


def _scrubbed(found: "Found") -> "Volume | None":
    """The volume without any name or ID that was typed into its headers, such as its Protocol Name."""
    if found.volume is None or found.first_file is None:
        return found.volume
    from reconiq.fleet.result import Stack
    from reconiq.pacs.privacy import Identifiers

    stack = Identifiers.read([found.first_file]).scrubbed(Stack.of(found.volume, Report()))
    return replace(found.volume, acquisition=stack.acquisition)
