"""The ranking app: its pages, and the calls that their scripts make."""

import io
from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, Depends, Request, Response
from pydantic import BaseModel, Field

from reconiq.database.schema import now
from reconiq.errors import InvalidInput, NotFound
from reconiq.ranking.agreement import summarise
from reconiq.ranking.exchange import write_votes
from reconiq.ranking.sampling import Ballot, next_ballots
from reconiq.ranking.store import RankingStore
from reconiq.ranking.studies import reading
from reconiq.ranking.vote import Choice, Vote, rater_name
from reconiq.rpc.people import Forbidden
from reconiq.volume import Modality
from reconiq.web.access import person_of
from reconiq.web.rendering import render

router = APIRouter(prefix="/rank")


async def _ranking(request: Request) -> RankingStore:
    return request.app.state.ranking


Ranking = Annotated[RankingStore, Depends(_ranking)]
Digest = Annotated[str, Field(pattern=r"^[a-z][0-9a-f]{24}$")]


class ByRater(BaseModel):
    rater: str = ""


class Task(ByRater):
    """What a rater is voting on: a study, or else any pairs of one modality."""

    study: int | None = None
    modality: Modality | None = None


class Wanted(Task):
    count: int = Field(ge=1, le=20)
    waiting: list[Digest] = Field([], max_length=500)


class Held(Task):
    pairs: list[Digest] = Field(max_length=500)


class Undo(ByRater):
    stamp: Digest | None = None


class Cast(Undo):
    pair: Digest
    left: Digest
    choice: Choice


@router.get("")
def rank(
    request: Request,
    ranking: Ranking,
    tasks: BackgroundTasks,
    rater: str = "",
    modality: Modality | None = None,
    study: int | None = None,
) -> Response:
    """The voting page, or the start page for as long as it is not known who votes on what."""
    own = _own_name(request)
    typed = own or rater
    values: dict[str, Any] = {"typed": typed, "logged_in": rater_name(own) if own else ""}
    name, problem, status = None, None, 200
    try:
        name = rater_name(typed) if typed else None
        if name and (study is not None or modality):
            entered = None if study is None else reading.invitation(ranking, study, name)
            wanted = {"rater": name, "study": study, "modality": modality}
            progress = _progress(ranking, name, study)
            return render(request, "rank.html", study=entered, wanted=wanted, progress=progress, **values)
    # The start page says what is wrong, so that a mistyped name can be put right where it was typed.
    except (InvalidInput, Forbidden, NotFound) as error:
        problem = str(error)
        status = 403 if isinstance(error, Forbidden) else 404 if isinstance(error, NotFound) else 400
    pairs = ranking.pair_counts()
    _score_later(request, tasks, *map(Modality, pairs))
    return render(
        request,
        "rank_start.html",
        status=status,
        problem=problem,
        pairs=pairs,
        name=name,
        # Another name cannot help someone who is logged in, or whose study is closed or missing.
        study=study if not own and (name is None or status == 403) else None,
        studying=reading.has_open_studies(ranking),
        invitations=reading.invitations(ranking, name) if name else [],
        **values,
    )


@router.post("/ballots")
def ballots(request: Request, ranking: Ranking, tasks: BackgroundTasks, wanted: Wanted) -> list[Ballot]:
    rater = _rater(request, wanted)
    if wanted.study is not None:
        return reading.study_ballots(ranking, wanted.study, rater, wanted.count, wanted.waiting)
    if wanted.modality is None:
        raise InvalidInput("name a study or a modality")
    _score_later(request, tasks, wanted.modality)
    with ranking.database.read() as connection:
        return next_ballots(connection, rater, wanted.modality, wanted.count, waiting=wanted.waiting)


@router.post("/progress")
def progress(request: Request, ranking: Ranking, held: Held) -> dict[str, Any]:
    """How far a rater has come, and which of the pairs that their page holds it must stop showing."""
    removed = set(held.pairs) - ranking.present(held.pairs)
    return {"removed": sorted(removed), **_progress(ranking, _rater(request, held), held.study)}


@router.put("/votes/{ballot}")
def vote(request: Request, ranking: Ranking, ballot: Digest, cast: Cast) -> dict[str, str]:
    """The answer is a receipt. The page takes nothing else, such as a proxy's own page, to mean that it is saved."""
    rater, pair = _rater(request, cast), ranking.pair(cast.pair)
    if cast.left not in (pair.first, pair.second):
        raise InvalidInput("the left image is not one of this pair's")
    shown = Vote(ballot, pair.id, rater, cast.left == pair.second, cast.choice, now())
    reading.cast_shown(ranking, shown, cast.stamp)
    return {"ballot": ballot}


@router.delete("/votes/{ballot}")
def undo(request: Request, ranking: Ranking, ballot: Digest, by: Undo) -> dict[str, str]:
    reading.undo(ranking, _rater(request, by), ballot, by.stamp)
    return {"ballot": ballot}


@router.get("/images/{image}.png")
def picture(ranking: Ranking, image: Digest) -> Response:
    return Response(ranking.png(image), media_type="image/png")


@router.get("/agreement")
def agreement(request: Request, ranking: Ranking) -> Response:
    leads = {pair_id: pair.lead for pair_id, pair in ranking.voted_pairs().items()}
    return render(request, "agreement.html", summary=summarise(ranking.votes(), leads), pairs=len(leads))


@router.get("/votes.csv")
def votes_csv(ranking: Ranking) -> Response:
    stream = io.StringIO(newline="")
    write_votes(ranking, stream)
    headers = {"content-disposition": 'attachment; filename="votes.csv"'}
    return Response(stream.getvalue().encode("utf-8-sig"), headers=headers, media_type="text/csv")


def _progress(ranking: RankingStore, rater: str, study: int | None) -> dict[str, int | None]:
    if study is None:
        return {"done": ranking.vote_count(rater), "total": None}
    invitation = reading.invitation(ranking, study, rater)
    return {"done": invitation.done, "total": invitation.total}


def _own_name(request: Request) -> str | None:
    person = person_of(request)
    return person.name if person else None


def _rater(request: Request, claim: ByRater) -> str:
    """The name on the token or, if it has none, the name that the rater typed.

    Another name is refused rather than replaced, because a page may still hold unsent votes of whoever was logged
    in before.
    """
    own = _own_name(request)
    name = rater_name(claim.rater or own or "")
    if own and name != rater_name(own):
        raise Forbidden(f"you are logged in as {own}, and may vote only under that name")
    return name


def _score_later(request: Request, tasks: BackgroundTasks, *modalities: Modality) -> None:
    """Update the model's scores of some pairs after the response has been sent, if this server has a scorer."""
    if uncertainty := request.app.state.uncertainty:
        for modality in modalities:
            tasks.add_task(uncertainty.refresh, modality)
