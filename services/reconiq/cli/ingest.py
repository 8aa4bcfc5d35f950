"""`reconiq ingest`: backfill results from disk or from a PACS."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reconiq.cli.node_options import Config, DataDir
from reconiq.errors import InvalidInput, Misconfigured
from reconiq.report import Status

if TYPE_CHECKING:
    from reconiq.node.settings import Settings
    from reconiq.pacs.backfill import Ingested
    from reconiq.pacs.retrieve.walk import Retrieved

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def ingest(
    paths: Annotated[list[Path] | None, typer.Argument(help="DICOM files, folders or zips.")] = None,
    dicomweb: Annotated[str | None, typer.Option(metavar="URL", help="Fetch by QIDO-RS and WADO-RS.")] = None,
    token_file: Annotated[Path | None, typer.Option(help="A bearer token for --dicomweb.")] = None,
    pacs: Annotated[
        str | None, typer.Option(metavar="TITLE@HOST:PORT", help="Fetch by C-FIND and C-MOVE.")
    ] = None,
    ae_title: Annotated[str | None, typer.Option(help="The C-MOVE destination's title at the PACS.")] = None,
    host: Annotated[str | None, typer.Option(help="The address that it listens on here.")] = None,
    dicom_port: Annotated[int | None, typer.Option(help="The port that it listens on here.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="First study date to fetch.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="Last one; today if unset.")] = None,
    rescore: Annotated[bool, typer.Option("--rescore", help="Also score series that have a result.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Score past exams into the node's database, whether or not it is running.

    They build baselines, and raise no live alert or report. Run it again to take up where it stopped.
    """
    from reconiq import logs
    from reconiq.fleet.filters import parse_days
    from reconiq.node.configuration import load_settings
    from reconiq.node.process import full_scorer
    from reconiq.node.stores import open_database, open_spool, open_store
    from reconiq.pacs.backfill import Backfill
    from reconiq.pacs.tasks import Tasks

    if sum(map(bool, (paths, dicomweb, pacs))) != 1:
        raise InvalidInput("give one source: paths, --dicomweb or --pacs")
    first, last = parse_days(since, until)
    if paths and (first or last):
        raise InvalidInput("--since and --until choose studies from a PACS; paths are ingested whole")
    if not (paths or first):
        raise InvalidInput("say with --since how far back to fetch")
    flags = {"data_dir": data_dir, "dicom.ae_title": ae_title, "dicom.host": host, "dicom.port": dicom_port}
    settings, tally = load_settings(config, flags), Counter[str]()
    logs.configure("WARNING")
    warnings.filterwarnings("ignore", module="pydicom")  # Its warnings quote the values of tags.
    with ExitStack() as stack:
        store, scorer = open_store(settings, open_database(settings)), full_scorer(settings, None, stack)
        spool = None
        with suppress(
            Misconfigured
        ):  # A backfill needs no spool, and may run without the keys to the node's.
            spool = open_spool(settings)
        backfill = Backfill(
            store, scorer, settings.worker.concurrency, rescore, spool, Tasks(settings.worker.tasks)
        )
        try:
            if first is None:
                _follow(backfill.ingest(paths or []), tally)
            else:
                for study in _fetched(settings, dicomweb, token_file, pacs, first, last or date.today()):
                    if study.problem:
                        tally["failed"] += 1
                        print(f"failed: {study.problem}", file=sys.stderr)
                    if any(study.folder.iterdir()):
                        _follow(backfill.ingest([study.folder]), tally)
        finally:
            counts = [f"{tally[word]} {word}" for word in (*map(str, Status), "already known")]
            notes = [f"; {count} files {fate}" for fate, count in backfill.notes.items()]
            print(", ".join(counts), *notes, sep="")
    if paths and not (tally or backfill.kept_files):
        raise InvalidInput("no CT or MR DICOM series was found; `reconiq score` reads other formats")
    raise typer.Exit(int(tally["failed"] > 0))


def _follow(outcomes: Iterator["Ingested"], tally: Counter[str]) -> None:
    for outcome in outcomes:
        failures = [report for report in outcome.reports if report.status is Status.FAILED]
        for report in failures:
            print(f"failed: {report.source!r}: {report.reason}", file=sys.stderr)
        shown = outcome.reports if outcome.stored else failures
        tally.update([report.status.value for report in shown] or ["already known"])
        if sys.stderr.isatty():
            print(f"{tally.total()} series", end="\r", file=sys.stderr)


def _fetched(
    settings: "Settings", url: str | None, token_file: Path | None, peer: str | None, first: date, last: date
) -> Iterator["Retrieved"]:
    from reconiq.pacs.retrieve import dicomweb, query
    from reconiq.pacs.spool import SCRATCH
    from reconiq.rpc.tokens import read_tokens

    scratch = settings.spool_folder / SCRATCH  # If this run is killed, the node clears this folder.
    if url:
        token = read_tokens(token_file)[0] if token_file else None
        return dicomweb.studies(url, first, last, scratch, token, settings.ca_file)
    return query.studies(str(peer), first, last, scratch, settings.dicom)
