import csv
import random
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image

from reconiq.errors import InvalidInput
from reconiq.ranking.exchange import export_votes, import_votes
from reconiq.ranking.sampling import next_ballots
from reconiq.ranking.sheet import read_votes
from reconiq.volume import Modality
from tests.ranking.pairs import add_pairs, vote_on

HEADER = "rater,left,right,choice,subject,voted_at\n"


@pytest.fixture
def exported(store, tmp_path):
    cleaner = {pair.one.id for pair in add_pairs(store, 8)}
    with store.database.read() as connection:
        ballots = next_ballots(connection, "zoë", "CT", 8, rng=random.Random(0))
    store.cast(vote_on(ballot, "zoë", "left" if ballot.left in cleaner else "right") for ballot in ballots)
    assert export_votes(store, tmp_path / "out") == 8
    return tmp_path / "out" / "votes.csv"


@pytest.fixture
def outside(tmp_path):
    """Writes a table of votes on two images that reconiq has never seen."""
    for seed, name in enumerate(["a.png", "b.png"]):
        Image.fromarray(np.random.default_rng(seed).integers(0, 255, (32, 32), np.uint8)).save(
            tmp_path / name
        )

    def write(rows):
        (tmp_path / "votes.csv").write_text(HEADER + rows)
        return tmp_path / "votes.csv"

    return write


def everything_in(store):
    with store.database.read() as connection:
        return list(connection.connection.iterdump())


def bring_in(store, path):
    return import_votes(store, path, modality=Modality.CT, text_free=True)


def test_the_exported_winner_is_the_image_that_was_chosen(exported):
    votes = read_votes(exported)
    assert {vote.choice for vote in votes} == {"left", "right"}
    for vote in votes:
        noise = {side: np.std(Image.open(getattr(vote, side))) for side in ("left", "right")}
        assert min(noise, key=noise.get) == vote.choice


def test_votes_move_to_another_node_unchanged_and_only_once(store, new_store, exported, tmp_path):
    other = new_store("other")
    assert [import_votes(other, exported) for _ in range(2)] == [(8, 8), (8, 0)]
    assert other.votes() == store.votes()
    export_votes(other, tmp_path / "again")
    assert (tmp_path / "again" / "votes.csv").read_bytes() == exported.read_bytes()


def test_an_export_saved_by_a_spreadsheet_adds_nothing_even_without_its_images(store, exported):
    with exported.open(encoding="utf-8-sig") as stream:
        header, *rows = csv.reader(stream)
    lines = [
        [name.title() for name in header],
        *([*map(str.upper, row[:-1]), "04/03/2026 09:30"] for row in rows),
    ]
    text = "Votes\r\n\r\n" + "\r\n".join(";".join(line).replace("IMAGES/", "images\\") for line in lines)
    exported.write_bytes(text.encode("cp1252"))
    shutil.rmtree(exported.parent / "images")
    assert import_votes(store, exported) == (8, 0)


def test_an_edited_vote_is_neither_dropped_nor_counted_twice(store, exported):
    exported.write_text(exported.read_text("utf-8-sig").replace("png,left,", "png,tie,"))
    with pytest.raises(InvalidInput, match="another vote has this id"):
        import_votes(store, exported)


def test_outside_votes_keep_their_repeats_and_lose_their_subjects_name(store, outside, tmp_path):
    path = outside(
        "Ann,a.png,b.png,Left,MRN-4711,\n" * 2 + "ann,b.png,a.png,R,MRN-4711,\nBo,a.png,b.png,Too similar,,"
    )
    assert [bring_in(store, path) for _ in range(2)] == [(4, 4), (4, 0)]
    votes = store.votes()
    assert [(vote.rater, abs(vote.preference)) for vote in votes] == [("ann", 1)] * 3 + [("bo", 0)]
    assert len({vote.preference for vote in votes[:3]}) == 1
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("votes.db*")).lower()
    assert votes[0].ballot.encode() in stored  # the files that are searched are those that hold the votes
    assert b"mrn-4711" not in stored
    assert b"a.png" not in stored


def test_outside_images_need_a_word_that_they_show_no_text(store, outside):
    with pytest.raises(InvalidInput, match=r"line 2: .*--text-free"):
        import_votes(store, outside("ann,a.png,b.png,left"), modality=Modality.CT)
    assert store.pair_counts() == {}


@pytest.mark.parametrize(
    "times",
    [
        ["2026-03-04T10:30:00+01:00"],
        ["4 Mar 2026 09:30"],
        ["04.03.2026 09:30", "25.03.2026"],
        ["3/4/2026 9:30 AM", "3/25/2026"],
    ],
)
def test_times_are_read_in_any_spelling_that_is_unambiguous(store, outside, times):
    bring_in(store, outside("".join(f"ann,a.png,b.png,left,,{time}\n" for time in times)))
    assert store.votes()[0].voted_at == datetime(2026, 3, 4, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("ann,a.png,b.png,1", "choice must be left, right or tie"),
        ("=+,a.png,b.png,left", "a rater's name holds a letter"),
        ("ann,a.png,c.png,left", "an image is missing"),
        ("ann,a.png,a.png,left", "the two images of a pair are identical"),
        ("ann,a.png,b.png,left,,04/03/2026", "voted_at .* may be day or month first"),
        ("ann,a.png,b.png,left,,09:30", "voted_at .* is not a date"),
    ],
)
def test_one_bad_row_is_named_and_nothing_is_stored(store, outside, row, cause):
    before = everything_in(store)
    with pytest.raises(InvalidInput, match=f"line 3: {cause}"):
        bring_in(store, outside(f"ann,a.png,b.png,left\n{row}\n"))
    assert everything_in(store) == before


def test_a_clash_of_ids_in_the_last_row_leaves_no_pair_behind(new_store, exported):
    lines = exported.read_text("utf-8-sig").splitlines()
    exported.write_text("\n".join([*lines, lines[-1].replace("zoë", "bo")]), "utf-8")
    before = everything_in(other := new_store("other"))
    with pytest.raises(InvalidInput, match="line 10: another vote has this id"):
        import_votes(other, exported)
    assert everything_in(other) == before


def test_the_table_without_its_images_is_refused_elsewhere_with_the_way_to_get_them(new_store, exported):
    shutil.rmtree(exported.parent / "images")
    with pytest.raises(InvalidInput, match=r"dashboard downloads.*reconiq votes export FOLDER"):
        import_votes(new_store("other"), exported)
