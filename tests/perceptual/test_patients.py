"""One patient stays in one fold, however the sources name them."""

import cv2
import numpy as np
import pytest

from reconiq.errors import InvalidInput
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from reconiq.volume import Modality
from reconiq_training.perceptual.evaluation import folds_of
from reconiq_training.perceptual.job import Job
from reconiq_training.perceptual.networks import Form
from reconiq_training.perceptual.publish import publish
from reconiq_training.perceptual.ratings import RatingsTable
from reconiq_training.perceptual.votes import VotesTable
from tests.perceptual.images import head


@pytest.fixture
def site(tmp_path):
    """Patients A and B each have a clean scan, two others, and two pictures."""
    for seed, patient in enumerate("AB"):
        for number, folder in enumerate(("scans/{}", "{}1", "{}2")):
            volume = chest_volume(slices=1, pixels=128, seed=3 * seed + number)
            write_series(volume, tmp_path / folder.format(patient), PatientID=f"MRN-{patient}")
            cv2.imwrite(tmp_path / f"{patient}{number}.png", head(3 * seed + number).astype(np.uint8))
    return tmp_path


def table(kind, folder, text):
    (path := folder / f"{kind.__name__}.csv").write_text(text)
    return kind(path, Modality.CT)


def votes(folder, a, b):
    text = f"rater,left,right,choice,subject\nann,A0.png,A1.png,left,{a}\nann,B0.png,B1.png,left,{b}\n"
    return table(VotesTable, folder, text)


def rated_series(folder):
    return table(RatingsTable, folder, "image,rating\nA1,1\nA2,2\nB1,3\nB2,4\n")


def patients(job):
    """With more folds than subjects, each has its own."""
    return len(folds_of(job.lessons(job.clean_slices())[Form.IMAGE], 99, seed=0))


def test_rated_series_and_scans_are_joined_by_patient_id(site):
    job = Job(Modality.CT, [rated_series(site)], [site / "scans"], ladders=2, faint_noise=False)
    job.check_folds()
    assert patients(job) == 2


def test_a_typed_subject_is_joined_to_its_patient_id_in_any_case(site):
    tables = [votes(site, "mrn-a", "MRN-B"), rated_series(site)]
    assert patients(Job(Modality.CT, tables, [site / "scans"], ladders=2, faint_noise=False)) == 2


def test_votes_and_ratings_are_joined_by_a_subject_or_a_file(site):
    rated = table(RatingsTable, site, "image,subject,rating\nA2.png,P1,1\nB1.png,x,2\nB2.png,x,3\n")
    assert patients(Job(Modality.CT, [votes(site, "p1", "y"), rated], ladders=2, faint_noise=False)) == 2


def test_sources_that_cannot_be_matched_are_not_cross_validated_unless_vouched_for(site):
    hashed = [votes(site, "s" + "1" * 24, "s" + "2" * 24)]
    with pytest.raises(InvalidInput, match=r"two folds.*--subjects-agree"):
        publish(Job(Modality.CT, hashed, [site / "scans"]), site / "bundle")
    Job(Modality.CT, hashed).check_folds()
    Job(Modality.CT, hashed, [site / "scans"], folds=0).check_folds()
    Job(Modality.CT, hashed, [site / "scans"], subjects_agree=True).check_folds()


def test_a_missing_image_is_still_named_by_its_line(site):
    with pytest.raises(InvalidInput, match="line 3: its image cannot be used"):
        patients(Job(Modality.CT, [table(RatingsTable, site, "image,rating\nA1,1\nlost,2\n")]))
