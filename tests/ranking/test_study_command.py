import json
import shutil

import pytest

from reconiq.errors import InvalidInput, NotFound
from reconiq.ranking.studies.progress import progress_of
from tests.ranking.scans import noisy, patient, write, write_methods, zero_filled
from tests.ranking.studies import add_study, vote_for_less_noise


@pytest.fixture
def store(new_store):
    return new_store("reconiq")


@pytest.fixture
def create(votes, tmp_path):
    methods = ["--method", f"[b]Zero R=4={tmp_path / 'zero'}", "--method", tmp_path / "learned"]
    return lambda *more: votes("study", "create", "Knees", *methods, "--modality", "mr", "--slices", 1, *more)


def test_from_folders_to_a_result(votes, create, store, tmp_path):
    write_methods(tmp_path, 4)
    (tmp_path / "zero/Plantagenet0.nii").rename(tmp_path / "zero/another name.nii")
    shutil.copy(tmp_path / "truth/Plantagenet1.nii", tmp_path / "learned/truth.nii")
    write(tmp_path / "zero/Plantagenet3.nii", zero_filled(patient(9)))
    made = create("--reference", tmp_path / "truth", "--rater", "Ann")
    assert "[b]Zero R=4, learned on 3 MR slices of 3 cases" in made.stdout and "/rank?study=1" in made.stdout
    assert made.stderr.count("Left out") == 1 and "Plantagenet3.nii: against [b]Zero R=4" in made.stderr
    assert "bo: 0 of 3 votes" in votes("study", "invite", "KNEES", "Bo").stdout
    for rater in ("ann", "bo"):
        vote_for_less_noise(store, 1, rater, contrary=True)
    assert "bo: 3 of 3 votes" in votes("study", "list").stdout
    result = json.loads(votes("results", "--format", "json").stdout)
    assert [each["method"] for each in result["standings"]] == ["learned", "[b]Zero R=4"]
    assert {each["metric"]: each["agreement"]["value"] for each in result["metrics"]}["psnr"] == 1
    assert "learned over [b]Zero R=4" in votes("results", "knees").stdout
    assert len(votes("results", "--format", "csv").stdout.splitlines()) == 7
    assert b"Plantagenet" not in b"".join(file.read_bytes() for file in tmp_path.glob("reconiq.db*"))
    with pytest.raises(InvalidInput, match="already a study"):
        create()


def test_files_in_a_folder_of_their_own_are_one_case(create, tmp_path):
    for number in range(4):
        for method, change in {"zero": zero_filled, "learned": noisy}.items():
            write(tmp_path / method / f"patient {number // 2}" / f"{number}.nii", change(patient(number)))
    assert "4 MR slices of 2 cases" in create().stdout


def test_two_series_of_one_method_are_not_chosen_between(create, store, tmp_path):
    truth = patient(0)
    for name, voxels in {"zero/a": zero_filled(truth), "learned/b": noisy(truth), "learned/c": truth}.items():
        write(tmp_path / f"{name}.nii", voxels)
    with pytest.raises(InvalidInput, match="no study was made"):
        create()
    assert progress_of(store) == []


def test_a_study_is_deleted_only_when_confirmed_and_spares_another(votes, store):
    for name, cases in (("One", 3), ("Two", 2)):  # They share their first two cases.
        vote_for_less_noise(store, add_study(store, name=name, cases=cases, votes_each=6), "ann")
    with pytest.raises(NotFound, match="One, Two"):
        votes("results")
    assert votes("study", "delete", "one", input="n\n").exit_code == 1 and store.pair_total() == 9
    votes("study", "delete", "one", "--yes")
    assert [(each.name, each.done) for each in progress_of(store)] == [("Two", 6)] and store.pair_total() == 6
