"""`reconiq votes`: run reader studies, give the ranking app pairs, and move its votes in and out."""

from pathlib import Path
from typing import Annotated

import typer

from reconiq.cli import votes_study
from reconiq.cli.node_options import Config, DataDir
from reconiq.cli.votes_options import (
    Kind,
    References,
    TextFree,
    Yes,
    confirm_deletion,
    counted,
    leave_out,
    open_ranking,
)
from reconiq.cli.votes_results import results
from reconiq.errors import InvalidInput

app = typer.Typer(
    help="Run reader studies, give the ranking app pairs, and move its votes in and out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
Scans = Annotated[list[Path], typer.Argument(help="Files, folders or zips of scans.", exists=True)]
app.add_typer(votes_study.app, name="study")
app.command()(results)


@app.command()
def add(
    scans: Scans,
    pairs: Annotated[int, typer.Option(min=1, max=10_000, help="How many to make of each series.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other pairs of the same scans.")] = 0,
    modality: Kind = None,
    text_free: TextFree = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Pair randomly corrupted copies of slices, with the clean slice as their reference."""
    from reconiq.ranking.exams import identity
    from reconiq.ranking.gathering import Gatherer
    from reconiq.ranking.making import corrupted_pairs

    store, added = open_ranking(config, data_dir), []
    for series in Gatherer(modality, text_free, leave_out).series(scans):
        try:
            subject = store.subject(identity([series]))
            added += [store.add(pair) for pair in corrupted_pairs(series.volume, subject, pairs, seed)]
        except InvalidInput as error:
            leave_out(series.source, error)
    _tell(added, "none of these scans could be used")


@app.command()
def pair(
    scans: Scans,
    pairs: Annotated[int, typer.Option(min=1, max=10_000, help="How many to make of each two series.")] = 10,
    references: References = None,
    modality: Kind = None,
    text_free: TextFree = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Pair the reconstructions of each exam, slice by slice. To learn which method wins, make a study instead."""
    from reconiq.ranking.exams import exams_among, identity
    from reconiq.ranking.gathering import Gatherer, besides
    from reconiq.ranking.making import reconstruction_pairs

    store, added = open_ranking(config, data_dir), []
    gatherer = Gatherer(modality, text_free, leave_out)
    clean = gatherer.references(references or [])
    for exam in exams_among([*gatherer.distinct(besides(clean, gatherer.series(scans))), *clean]):
        try:
            subject = store.subject(identity(exam))
            made = reconstruction_pairs(exam, subject, pairs, leave_out, needs_reference=bool(clean))
            added += [store.add(pair, refile=True) for pair in made]
        except InvalidInput as error:
            leave_out(f"the exam of {exam[0].source}", error)
    _tell(added, "no two series of one exam show the same slice with the same matrix and pixel size")


@app.command()
def remove(
    pair_id: Annotated[str, typer.Argument(help="As shown under the images in the ranking app.")],
    slice_only: Annotated[
        bool, typer.Option("--slice-only", help="Keep the patient's other slices.")
    ] = False,
    yes: Yes = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Delete a pair and all others of its patient, with their images and votes, such as when one shows text."""
    from reconiq.ranking import removal

    store = open_ranking(config, data_dir, create=False)
    doomed = removal.of_patient(store, pair_id.strip().lower(), slice_only=slice_only)
    lost = f"{len(doomed.pairs):,} of the {counted(store.pair_total(), 'pair')}"
    studies = f", and changes the result of {' and '.join(doomed.studies)}" if doomed.studies else ""
    confirm_deletion(f"{lost} with {counted(doomed.votes, 'vote')}{studies}", yes=yes)
    removal.remove(store, doomed)
    print(f"Pairs removed: {len(doomed.pairs)}. Votes removed with them: {doomed.votes}.")
    typer.echo(
        "Earlier exports and backups still hold the images. Export to the same folder to clear it.", err=True
    )


@app.command("export")
def export(
    folder: Annotated[Path, typer.Argument(help="Gets votes.csv and images/.", file_okay=False)],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Write every vote, with the images that were voted on, for `reconiq train perceptual --votes`."""
    from reconiq.ranking.exchange import export_votes

    count = export_votes(open_ranking(config, data_dir, create=False), folder)
    print(f"Votes written to {folder / 'votes.csv'}: {count}.")


@app.command("import")
def import_(
    table: Annotated[Path, typer.Argument(help="A CSV file of votes, or an exported folder.", exists=True)],
    modality: Kind = None,
    text_free: TextFree = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Add a table's votes. It is safe to repeat, and one bad row stores none of them."""
    from reconiq.ranking.exchange import import_votes

    path = table / "votes.csv" if table.is_dir() else table
    total, new = import_votes(open_ranking(config, data_dir), path, modality=modality, text_free=text_free)
    print(f"Votes added: {new}. Already there: {total - new}.")


def _tell(added: list[bool], if_none: str) -> None:
    """Print how many pairs were new, or raise `if_none` as an error if no pair could be made."""
    if not added:
        raise InvalidInput(if_none)
    print(f"Pairs added: {sum(added)}. Already there: {added.count(False)}.")
