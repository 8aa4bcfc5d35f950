"""Moving votes between the database and a folder."""

import io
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
    """Write every vote as CSV. Returns the number of votes, and the ids of the images that they name."""
    votes, pairs = store.votes(), store.voted_pairs()
    rows, named = [], set[str]()
    for vote in votes:
        # The pair is missing if its only vote was undone between the two queries above.
        if (pair := pairs.get(vote.pair_id)) is None:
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
    """Write `votes.csv` and `images/` into the folder, and return the number of votes.

    Images that an earlier export left there and that no vote names, such as a removed patient's, are deleted.
    """
    table = io.StringIO(newline="")
    count, named = write_votes(store, table)
    try:
        (folder / "images").mkdir(parents=True, exist_ok=True)
        for image in named:
            (folder / "images" / f"{image}.png").write_bytes(store.png(image))
        (folder / "votes.csv").write_bytes(table.getvalue().encode("utf-8-sig"))
        for file in list((folder / "images").glob("*.png")):
            if _is_ours("i", file.stem) and file.stem not in named:
                file.unlink()
    except OSError as error:
        raise InvalidInput(f"the folder cannot be written: {error.strerror}") from error
    return count


def import_votes(
    store: RankingStore, path: Path, *, modality: Modality | None = None, text_free: bool = False
) -> tuple[int, int]:
    """Store the votes in a CSV file, and their pairs. One bad row stores nothing.

    Returns the number of votes in the file, and how many of them were new. `text_free` is the user's word that
    images from outside reconiq show no burned-in text.
    """
    sheet = read_votes(path, modality)
    stored = {vote.ballot: vote for vote in store.votes()}
    # Only the times of new votes are parsed. A spreadsheet may have rewritten the times of the votes that we
    # exported in an ambiguous form, and the database already has those.
    unknown = [entry.row for entry in sheet if entry.vote not in stored]
    times = dict(zip((row.line for row in unknown), voting_times(unknown), strict=True))

    @lru_cache(maxsize=256)
    def picture(image: Path, modality: Modality) -> Picture:
        return _picture(store, image, modality, text_free)

    def pair_of(entry: SheetVote) -> Pair:
        """The row's pair, with its subject not yet hashed, because hashing may write a key to the database."""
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
        # A vote without an id from reconiq gets one from its content and its count among identical rows. Importing
        # a file twice then adds nothing, while a rater's real repeats are kept.
        said = (entry.rater, pair.id, pair.one.id, entry.choice)
        seen[said] += 1
        ballot = entry.vote if _is_ours("v", entry.vote) else digest("v", *said, str(seen[said]))
        swapped = pair.one.id != pair.in_order[0]
        vote = Vote(ballot, pair.id, entry.rater, swapped, entry.choice, times.get(entry.row.line))
        if _verdict(stored.setdefault(ballot, vote)) != _verdict(vote):
            raise entry.row.error("another vote has this id; empty the vote cell to add this one beside it")
        votes.append(vote)
    # Nothing is written until every row has been checked. The images are read a second time here, because they may
    # not all fit in memory.
    for pair in map(pair_of, first_votes.values()):
        store.add(pair if _is_ours("s", pair.subject) else replace(pair, subject=store.subject(pair.subject)))
    return len(votes), store.cast(votes)


def _picture(store: RankingStore, path: Path, modality: Modality, text_free: bool) -> Picture:
    """The image in a file or, if the file is missing, the stored image whose id is the file's name."""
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
    """Whether `name` has the form of an id that reconiq makes: `v` for a vote, `i` an image, `s` a subject."""
    return bool(re.fullmatch(letter + "[0-9a-f]{24}", name))


def _verdict(vote: Vote) -> tuple[str, str, int]:
    return vote.rater, vote.pair_id, vote.preference
