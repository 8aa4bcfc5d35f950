from dataclasses import replace

import numpy as np
import pytest
import sqlalchemy as sa
from PIL import Image

from reconiq.errors import InvalidInput
from reconiq.ranking.making import corrupted_pairs
from reconiq.ranking.pictures import decode
from reconiq.ranking.tables import pairs
from reconiq.ranking.vote import Choice, Vote
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from reconiq.volume import Modality, Plane, Spacing, Units, Volume
from tests.ranking.scans import patient, write, write_methods

PLANTED = {"PatientName": "Plantagenet^Rosalind", "PatientID": "MRN-4711", "StudyInstanceUID": "1.2.3.4711"}


@pytest.fixture
def store(new_store):
    return new_store("reconiq")


def scan(folder, tags=PLANTED, **options):
    write_series(chest_volume(slices=4, pixels=128, **options), folder, **tags)
    return folder


def stored(store):
    with store.database.read() as connection:
        return connection.execute(sa.select(pairs)).all()


def test_corrupted_pairs_are_added_once_and_name_nobody(votes, store, tmp_path):
    folder = scan(tmp_path / "scans" / "Plantagenet")
    assert votes("add", folder, "--pairs", 5).stdout == "Pairs added: 5. Already there: 0.\n"
    assert votes("add", folder, "--pairs", 5).stdout == "Pairs added: 0. Already there: 5.\n"
    assert votes("add", folder, "--pairs", 5, "--seed", 1).stdout.startswith("Pairs added: 5.")
    assert len({row.subject for row in stored(store)}) == 1
    for row in stored(store):
        first, reference = (decode(store.png(each)).ravel() for each in (row.first, row.reference))
        assert 0.5 < np.corrcoef(first, reference)[0, 1] < 1
    database = b"".join(file.read_bytes() for file in tmp_path.glob("reconiq.db*"))
    assert (
        stored(store)[0].id.encode() in database
    )  # the files that are searched are those that hold the pairs
    for secret in (b"Plantagenet", b"MRN-4711", b"1.2.3.4711", str(tmp_path).encode()):
        assert secret not in database
    removed = votes("remove", stored(store)[0].id, "--yes")
    assert removed.stdout == "Pairs removed: 10. Votes removed with them: 0.\n"


@pytest.mark.parametrize("command", ["add", "pair"])
def test_burned_in_text_is_never_paired(votes, store, tmp_path, command):
    for kernel in ("soft", "sharp"):
        scan(tmp_path / "scans" / kernel, PLANTED | {"BurnedInAnnotation": "YES"}, kernel=kernel)
        scan(tmp_path / "plain" / kernel, PLANTED | {"BurnedInAnnotation": "NO"}, kernel=kernel)
    with pytest.raises(InvalidInput):
        votes(command, tmp_path / "scans", "--text-free")
    assert stored(store) == []
    votes(command, tmp_path / "plain", "--pairs", 1)
    assert stored(store)  # so the tag was the only reason for the refusal


def test_a_png_needs_a_word_that_it_shows_no_text(votes, tmp_path):
    rows, columns = np.ogrid[-64:64, -64:64]
    Image.fromarray(np.uint8(200) * (np.hypot(rows, columns) < 40)).save(tmp_path / "head.png")
    arguments = ["add", tmp_path / "head.png", "--modality", "mr", "--pairs", 2]
    with pytest.raises(InvalidInput):
        votes(*arguments)
    assert votes(*arguments, "--text-free").stdout.startswith("Pairs added: 2.")


def test_reconstructions_are_paired_only_within_an_exam_and_on_the_same_anatomy(votes, store, tmp_path):
    scan(tmp_path / "scans" / "soft", kernel="soft")
    scan(tmp_path / "scans" / "sharp", kernel="sharp")
    scan(tmp_path / "scans" / "moved", shift_mm=(0, 15, 0))
    scan(tmp_path / "scans" / "zoomed", field_mm=340)
    scan(tmp_path / "scans" / "another exam", {}, kernel="standard")
    made = votes("pair", tmp_path / "scans", "--pairs", 3)
    assert made.stdout.startswith("Pairs added: 3.")
    reasons = {"moved": "same anatomy", "zoomed": "pixel size", "another exam": "no other series"}
    for line, (folder, reason) in zip(made.stderr.splitlines(), sorted(reasons.items()), strict=True):
        assert folder in line and reason in line
    assert [row.reference for row in stored(store)] == [None] * 3


def test_two_real_kernels_pair_up(votes, data):
    chest = data / "ct" / "chest"
    assert votes("pair", chest / "philips-soft", chest / "philips-sharp", "--pairs", 2).stdout.startswith(
        "Pairs added: 2."
    )


def test_a_3d_mr_volume_is_shown_in_three_planes_with_square_pixels():
    voxels = np.random.default_rng(0).uniform(100, 200, (64, 80, 96)).astype(np.float32)
    volume = Volume(voxels, 80, 96, Modality.MR, Units.ARBITRARY, Spacing(1.25, 1, 1), plane=Plane.AXIAL)
    assert [pair.one.shape for pair in corrupted_pairs(volume, "s", 3)] == [(80, 96), (80, 96), (80, 80)]
    thick = replace(volume, spacing=Spacing(5, 1, 1))
    assert {pair.one.shape for pair in corrupted_pairs(thick, "s", 3)} == {(80, 96)}


def test_nifti_patients_are_told_apart_with_their_own_references_and_aliased_methods(votes, store, tmp_path):
    folder = write_methods(tmp_path / "scans")
    write(folder / "stray.nii", patient(7))
    references = ["--reference", folder / "truth", "--reference", folder / "truth/Plantagenet0.nii"]
    made = votes("pair", folder, *references, "--modality", "mr", "--pairs", 2)
    assert made.stdout.startswith("Pairs added: 6.") and made.stderr.count("Left out") == 1
    assert "stray.nii: no other file" in made.stderr
    rows = stored(store)
    assert len({row.subject for row in rows}) == 3 and len({row.reference for row in rows}) == 6
    assert not {row.reference for row in rows} & {each for row in rows for each in (row.first, row.second)}
    # An earlier release filed them all as one subject, which pairing them again mends.
    with store.database.write() as connection:
        connection.execute(pairs.update().values(subject="one"))
    votes("pair", folder, *references, "--modality", "mr", "--pairs", 2)
    assert sorted(stored(store)) == sorted(rows)


def test_removal_asks_first_and_leaves_no_image_in_the_database_or_an_export(votes, store, tmp_path):
    votes("pair", write_methods(tmp_path / "scans", 2), "--modality", "mr", "--pairs", 2)
    rows, images = stored(store), tmp_path / "out" / "images"
    store.cast([Vote(f"v{row.id[1:]}", row.id, "ann", False, Choice.LEFT, None) for row in rows])
    votes("export", images.parent)
    (images / "mine.png").touch()
    pixels = store.png(rows[0].first)[2000:2100]
    for answer in ("n\n", ""):
        asked = votes("remove", rows[0].id, input=answer)
        assert asked.exit_code == 1 and "6 of the 12 pairs with 6 votes" in asked.stdout
    assert "Pairs removed: 3." in votes("remove", rows[0].id, "--slice-only", input="y\n").stdout
    sibling = next(row for row in stored(store) if row.subject == rows[0].subject)
    assert "Pairs removed: 3." in votes("remove", sibling.id, "--yes").stdout
    votes("export", images.parent)
    kept = {each for row in rows if row.subject != sibling.subject for each in (row.first, row.second)}
    assert {file.stem for file in images.iterdir()} == kept | {"mine"}
    assert pixels not in b"".join(file.read_bytes() for file in tmp_path.glob("reconiq.db*"))
