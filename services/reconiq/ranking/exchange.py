"""Moving votes between the database and a folder."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from reconiq.errors import InvalidInput, NotFound, ReconiqError
from reconiq.presentation.csv_table import write_csv
from reconiq.ranking.pictures import Pair, Picture, decode, digest
from reconiq.ranking.sheet import COLUMNS, SheetVote, read_votes, voting_times
from reconiq.ranking.store import RankingStore
from reconiq.ranking.vote import Vote
from reconiq.reading import read_volume
from reconiq.volume import Modality, Units

_NEEDS_EXPORT = (
    "the table alone, as the dashboard downloads it, holds none. "
    "Run `reconiq votes export FOLDER` where the votes were cast, and import that whole folder"
)


def write_votes(store: RankingStore, stream: TextIO) -> tuple[int, set[str]]:
    """Write the table. Returns the number of votes, and the ids of the images that it names."""
    votes, pairs = store.votes(), store.voted_pairs()
    rows, named = [], set[str]()
    for vote in votes:
        if (pair := pairs.get(vote.pair_id)) is None:  # undone a moment ago
            continue
        left, right = (pair.second, pair.first) if vote.swapped else (pair.first, pair.second)
        shown = {"left": left, "right": right} | ({"reference": pair.reference} if pair.reference else {})
        named.update(shown.values())
        rows.append(
            {"vote": vote.ballot, "rater": vote.rater, "subject": pair.subject, "modality": pair.modality}
            | {side: f"images/{image}.png" for side, image in shown.items()}
            | {"choice": vote.choice, "voted_at": vote.voted_at and f"{vote.voted_at:%Y-%m-%dT%H:%M:%SZ}"}
        )
    write_csv(rows, stream, COLUMNS)
    return len(rows), named


def export_votes(store: RankingStore, folder: Path) -> int:
    """Write `votes.csv` and `images/`, and count the votes."""
    try:
        (folder / "images").mkdir(parents=True, exist_ok=True)
        with (folder / "votes.csv").open("w", encoding="utf-8-sig", newline="") as stream:
            count, named = write_votes(store, stream)
        for image in named:
            (folder / "images" / f"{image}.png").write_bytes(store.png(image))
    except OSError as error:
        raise InvalidInput(f"the folder cannot be written: {error.strerror}") from error
    return count


def import_votes(
    store: RankingStore, path: Path, *, modality: Modality | None = None, text_free: bool = False
) -> tuple[int, int]:
    """Store a file's votes and pairs, all or none. Returns how many it holds, and how many of them were new."""
    sheet = read_votes(path, modality)
    stored = {vote.ballot: vote for vote in store.votes()}
    # A spreadsheet respells the times of the votes that we exported, and those are not needed again.
    unknown = [entry.row for entry in sheet if entry.vote not in stored]
    times = dict(zip((row.line for row in unknown), voting_times(unknown), strict=True))

    @lru_cache(maxsize=256)
    def picture(image: Path, modality: Modality) -> Picture:
        return _picture(store, image, modality, text_free)

    def pair_of(entry: SheetVote) -> Pair:
        """With the table's own subject, since hashing that may store a key."""
        try:
            left, right = picture(entry.left, entry.modality), picture(entry.right, entry.modality)
            reference = picture(entry.reference, entry.modality) if entry.reference else None
            return Pair(left, right, reference, entry.modality, entry.subject or (reference or left).id)
        except ReconiqError as error:
            raise entry.row.error(str(error)) from None

    votes, seen = [], Counter[tuple[str, ...]]()
    first_votes: dict[str, SheetVote] = {}
    for entry in sheet:
        pair = pair_of(entry)
        first_votes.setdefault(pair.id, entry)
        # Without an id of ours, a vote is known by what it says and by how often that has been said.
        said = (entry.rater, pair.id, pair.one.id, entry.choice)
        seen[said] += 1
        ballot = entry.vote if _is_ours("v", entry.vote) else digest("v", *said, str(seen[said]))
        swapped = pair.one.id != pair.in_order[0]
        vote = Vote(ballot, pair.id, entry.rater, swapped, entry.choice, times.get(entry.row.line))
        if _verdict(stored.setdefault(ballot, vote)) != _verdict(vote):
            raise entry.row.error("another vote has this id; empty the vote cell to add this one beside it")
        votes.append(vote)
    # Only now that every row is sound. The images are read again, since they may not all fit in memory.
    for pair in map(pair_of, first_votes.values()):
        store.add(pair if _is_ours("s", pair.subject) else replace(pair, subject=store.subject(pair.subject)))
    return len(votes), store.cast(votes)


def _picture(store: RankingStore, path: Path, modality: Modality, text_free: bool) -> Picture:
    name = path.stem.lower()
    if not path.is_file():
        try:
            return Picture.of(decode(store.png(name if _is_ours("i", name) else "")))
        except NotFound:
            hint = _NEEDS_EXPORT if _is_ours("i", name) else "paths start from the table's own folder"
            raise InvalidInput(f"an image is missing; {hint}") from None
    volume = read_volume(path, modality=modality)
    if volume.units is not Units.DISPLAY or len(volume) != 1:
        raise InvalidInput("each image must be a PNG, as the rater saw it")
    picture = Picture.of(volume.image(0))
    if not (text_free or picture.id == name):
        raise InvalidInput("reconiq did not export this image; if none shows any text, add --text-free")
    return picture


def _is_ours(letter: str, name: str) -> bool:
    return bool(re.fullmatch(letter + "[0-9a-f]{24}", name))


def _verdict(vote: Vote) -> tuple[str, str, int]:
    return vote.rater, vote.pair_id, vote.preference
