"""The ranking app: its pages, and the calls that `rank.js` makes."""

import io
from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Depends, Request, Response
from pydantic import BaseModel, Field

from reconiq.database.schema import now
from reconiq.errors import InvalidInput
from reconiq.ranking.agreement import summarise
from reconiq.ranking.exchange import write_votes
from reconiq.ranking.sampling import Ballot, next_ballots
from reconiq.ranking.store import RankingStore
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


class Wanted(ByRater):
    modality: Modality
    count: int = Field(ge=1, le=20)
    waiting: list[Digest] = Field([], max_length=500)


class Cast(ByRater):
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
) -> Response:
    rater = _own_name(request) or rater
    if rater and modality:
        name = rater_name(rater)
        return render(request, "rank.html", rater=name, modality=modality, votes=ranking.vote_count(name))
    pairs = ranking.pair_counts()
    _score_later(request, tasks, *map(Modality, pairs))
    return render(request, "rank_start.html", pairs=pairs)


@router.post("/ballots")
def ballots(request: Request, ranking: Ranking, tasks: BackgroundTasks, wanted: Wanted) -> list[Ballot]:
    _score_later(request, tasks, wanted.modality)
    with ranking.database.read() as connection:
        rater = _rater(request, wanted)
        return next_ballots(connection, rater, wanted.modality, wanted.count, waiting=wanted.waiting)


@router.put("/votes/{ballot}")
def vote(request: Request, ranking: Ranking, ballot: Digest, cast: Cast) -> None:
    pair = ranking.pair(cast.pair)
    if cast.left not in (pair.first, pair.second):
        raise InvalidInput("the left image is not one of this pair's")
    ranking.cast([Vote(ballot, pair.id, _rater(request, cast), cast.left == pair.second, cast.choice, now())])


@router.delete("/votes/{ballot}")
def undo(request: Request, ranking: Ranking, ballot: Digest, by: ByRater) -> None:
    ranking.withdraw(_rater(request, by), ballot)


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
