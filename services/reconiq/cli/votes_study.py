"""`reconiq votes study`: set up a blind comparison of named methods, and follow it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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
from reconiq.errors import InvalidInput

if TYPE_CHECKING:
    from reconiq.ranking.store import RankingStore

app = typer.Typer(help="Compare named methods, blind, with invited raters.", no_args_is_help=True)
Study = Annotated[str, typer.Argument(help="The study's name.")]


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Raters see this name, so keep the methods out of it.")],
    method: Annotated[
        list[str], typer.Option(metavar="NAME=PATH", help="A method and its scans. Give two or more.")
    ],
    rater: Annotated[list[str] | None, typer.Option(help="Someone to invite. Repeatable.")] = None,
    references: References = None,
    slices: Annotated[int, typer.Option(min=1, max=1000, help="How many to take from each scan.")] = 3,
    votes_each: Annotated[
        int | None,
        typer.Option(min=1, max=50_000, help="The most that a rater is asked for.", show_default="all pairs"),
    ] = None,
    question: Annotated[
        str, typer.Option(help="What raters are asked.")
    ] = "Which image would you rather read?",
    modality: Kind = None,
    text_free: TextFree = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Make a study from each method's reconstructions of the same scans."""
    from reconiq.node.configuration import load_settings
    from reconiq.ranking.gathering import Gatherer
    from reconiq.ranking.studies import organising
    from reconiq.ranking.studies.cases import gather, slices_of
    from reconiq.ranking.studies.metrics import measured
    from reconiq.ranking.vote import rater_name
    from reconiq.scoring.live import LiveScorer

    # Whatever was typed is checked before the slow work on the scans.
    methods, raters = _methods(method), [rater_name(each) for each in rater or []]
    organising.check_size(len(methods), 1)
    organising.plain_text(question, "the question", organising.LONGEST_QUESTION)
    store = open_ranking(config, data_dir)
    with store.database.read() as connection:
        organising.free_name(connection, name)
    series = gather(Gatherer(modality, text_free, leave_out), methods, references or [])
    kind = series[0].volume.modality
    found: list[organising.Slice] = []
    scorer = LiveScorer(load_settings(config, {"data_dir": data_dir}).data_dir / "models", ["perceptual"])
    for each in slices_of(series, slices, store.subject, leave_out):
        organising.check_size(len(methods), len(found) + 1)
        found.append(measured(each, kind, scorer))
    if not found:
        raise InvalidInput("no slice is shown by every method, so no study was made")
    models = ", ".join(
        f"{model} {at}" for model, at in scorer.versions.items() if model.endswith(kind.lower())
    )
    study = organising.create_study(
        store, name, kind, found, question=question, votes_each=votes_each, models=models
    )
    organising.invite(store, study, raters)
    _show(store, study)


@app.command()
def invite(
    study: Study,
    raters: Annotated[
        list[str], typer.Argument(help="Each name as it is on the rater's token, if they have one.")
    ],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Deal the study's pairs to more raters. It is safe to repeat."""
    from reconiq.ranking.studies import organising

    store, found = _open(study, config, data_dir)
    organising.invite(store, found, raters)
    _show(store, found)


@app.command()
def uninvite(study: Study, rater: str, config: Config = None, data_dir: DataDir = None) -> None:
    """Take back the invitation of a rater who has not voted."""
    from reconiq.ranking.studies import organising

    store, found = _open(study, config, data_dir)
    organising.uninvite(store, found, rater)
    _show(store, found)


@app.command("list")
def list_(config: Config = None, data_dir: DataDir = None) -> None:
    """Print each study and how far its raters have come, without its result."""
    _show(open_ranking(config, data_dir, create=False), None)


@app.command()
def close(
    study: Study,
    reopen: Annotated[bool, typer.Option("--reopen", help="Take votes again instead.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Take no more votes, and show the result on the dashboard to all who may view it."""
    from reconiq.ranking.studies.organising import set_closed

    store, found = _open(study, config, data_dir)
    set_closed(store, found, not reopen)
    _show(store, found)


@app.command()
def delete(study: Study, yes: Yes = False, config: Config = None, data_dir: DataDir = None) -> None:
    """Delete a study with its pairs, images and votes."""
    from reconiq.ranking import removal

    store, found = _open(study, config, data_dir)
    doomed = removal.of_study(store, found)
    lost = f"{counted(len(doomed.pairs), 'pair')} and {counted(doomed.votes, 'vote')}"
    confirm_deletion(f"the study, with {lost}", yes=yes)
    removal.remove(store, doomed, found)
    print(f"The study is deleted, with {lost}.")


def _open(study: str, config: Path | None, data_dir: Path | None) -> tuple["RankingStore", int]:
    from reconiq.ranking.studies.organising import find_study

    store = open_ranking(config, data_dir, create=False)
    return store, find_study(store, study).id


def _methods(typed: list[str]) -> dict[str, list[Path]]:
    """Each method's paths. A path alone is named after its last part, and a name given twice has both paths."""
    from reconiq.ranking.studies.organising import plain_text

    methods: dict[str, list[Path]] = {}
    spellings: dict[str, str] = {}
    for text in typed:
        # Both a name, such as "R=4", and a path may hold an equals sign, so each one is tried.
        splits = [(text[:at], text[at + 1 :].strip()) for at, sign in enumerate(text) if sign == "="]
        splits.append((Path(text).resolve().name.partition(".nii")[0], text))
        found = [(name, path) for name, rest in splits if rest and (path := Path(rest).expanduser()).exists()]
        if not found:
            raise InvalidInput(f"--method takes NAME=PATH, and {text!r} names no file or folder")
        name = plain_text(found[0][0], "a method's name")
        if found[0][1] == Path(text) and name.casefold() in spellings:
            raise InvalidInput(f"two methods would be named {name}; give each as NAME=PATH")
        methods.setdefault(spellings.setdefault(name.casefold(), name), []).append(found[0][1])
    return methods


def _show(store: "RankingStore", only: int | None) -> None:
    from reconiq.ranking.studies.progress import progress_of

    listed = progress_of(store, only)
    if not listed:
        print("There is no study yet. Make one with `reconiq votes study create`.")
    for study in listed:
        print(
            f"{study.name} ({'closed' if study.is_closed else 'open'}): {', '.join(study.methods)} "
            f"on {counted(study.slices, f'{study.modality} slice')} of {counted(study.cases, 'case')}."
        )
        for rater in study.raters:
            print(f"  {rater.name}: {rater.done:,} of {counted(rater.total, 'vote')}")
        if not study.raters:
            print("  Nobody is invited yet; use `reconiq votes study invite`.")
        elif not study.is_closed:
            print(f"  Raters vote at /rank?study={study.id} on the dashboard.")
