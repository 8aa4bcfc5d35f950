"""`reconiq train perceptual`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from reconiq.errors import InvalidBundle, InvalidInput
from reconiq.volume import Modality


def command(
    out: Annotated[Path, Option(file_okay=False, help="The bundle's folder.")],
    modality: Annotated[Modality, Option(case_sensitive=False)],
    votes: Annotated[list[Path] | None, Option(exists=True, help="An export of the ranking app.")] = None,
    ratings: Annotated[
        list[Path] | None, Option(exists=True, dir_okay=False, help="A table of ratings.")
    ] = None,
    rating_column: Annotated[str | None, Option(help="By default rating, score, mos or structure.")] = None,
    scans: Annotated[
        list[Path] | None, Option(exists=True, help="Clean scans to corrupt, for model-labelled pairs.")
    ] = None,
    public_data: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="Rebuild the default bundle from this folder.")
    ] = None,
    fine_tune: Annotated[bool, Option("--fine-tune", help="Start from the default bundle.")] = False,
    start: Annotated[Path | None, Option(exists=True, file_okay=False, help="Fine-tune this bundle.")] = None,
    architecture: Annotated[
        Literal["bands", "summaries", "resnet"] | None,
        Option(help="By default bands. summaries is the built-in MR model's, and resnet the abstract's."),
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="Training steps for each scorer and fold.")] = None,
    ladders: Annotated[int | None, Option(min=1, help="Slices to corrupt at several severities.")] = None,
    folds: Annotated[int, Option(min=0, help="Of cross-validation by subject; 0 skips it.")] = 5,
    subjects_agree: Annotated[
        bool,
        Option("--subjects-agree", help="No patient goes by two names among the votes, ratings and scans."),
    ] = False,
    seed: Annotated[int, Option(min=0)] = 0,
    version: Annotated[str | None, Option(help="By default, named after the weights.")] = None,
) -> None:
    """Train the two RankNet scorers of a modality from votes, ratings or model-labelled pairs."""
    import torch

    from reconiq.perception.model import PerceptualModel, bundle_name
    from reconiq.runtime.bundle import Bundle
    from reconiq_training.perceptual import defaults
    from reconiq_training.perceptual.card import evaluation_table
    from reconiq_training.perceptual.job import Job
    from reconiq_training.perceptual.networks import Architecture
    from reconiq_training.perceptual.publish import publish
    from reconiq_training.perceptual.ratings import RatingsTable
    from reconiq_training.perceptual.votes import VotesTable

    own_data = bool(votes or ratings or scans)
    if own_data == bool(public_data):
        raise InvalidInput("give --votes, --ratings or --scans, or else --public-data alone")
    own = Job(modality, scans=scans or [], subjects_agree=subjects_agree)
    job = defaults.default_job(modality, public_data) if public_data else own
    voted = [VotesTable(path / "votes.csv" if path.is_dir() else path, modality) for path in votes or []]
    rated = [RatingsTable(path, modality, rating_column) for path in ratings or []]
    job = replace(
        job, tables=[*job.tables, *voted, *rated], architecture=Architecture(architecture or job.architecture)
    )
    if fine_tune or start:
        if architecture not in (None, "bands"):
            raise InvalidInput("fine-tuning keeps its bundle's architecture; leave out --architecture")
        bundle = Bundle.open(start) if start else Bundle.default(bundle_name(modality))
        # The bundle is checked here, so that a wrong one does not cost a whole training.
        if PerceptualModel(bundle).modality is not modality:
            raise InvalidBundle(
                f"a {bundle_name(modality)} bundle is needed here, not {bundle.manifest.name}"
            )
        job = job.fine_tuning(bundle)
    schedules = {form: replace(one, steps=steps or one.steps) for form, one in job.schedules.items()}
    job = replace(job, schedules=schedules, ladders=ladders or job.ladders, folds=folds, seed=seed)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInput(f"the bundle's folder cannot be made: {error.strerror}") from error

    torch.set_num_threads(1)  # our own threads, one for each fold or slice, already fill the cores
    manifest = publish(
        job, out, version or (defaults.VERSIONS[modality] if public_data else None), typer.echo
    )
    typer.echo(
        f"\n{evaluation_table(manifest.evaluation)}\n\nWrote {manifest.name} {manifest.version} to {out}"
    )
