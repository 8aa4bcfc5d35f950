from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from pytest import approx

from reconiq.errors import InvalidBundle, InvalidInput
from reconiq.perception.view import Presentation
from reconiq.runtime.bundle import Bundle
from reconiq.runtime.session import open_session
from reconiq.volume import Modality, Units
from reconiq_training.perceptual import evaluation, export, ranknet
from reconiq_training.perceptual.evaluation import Scored
from reconiq_training.perceptual.job import Job, scored_by
from reconiq_training.perceptual.ladders import ladder
from reconiq_training.perceptual.networks import Architecture, Form
from reconiq_training.perceptual.rankings import Candidate, Labels, Picture, Ranking
from reconiq_training.perceptual.ranknet import Schedule
from reconiq_training.perceptual.ratings import RatingsTable
from reconiq_training.perceptual.scans import CleanSlice
from reconiq_training.perceptual.votes import VotesTable
from tests.perceptual.images import blurred, head, noisy

torch.set_num_threads(1)
SHOWN = Presentation(Modality.MR, Units.ARBITRARY, pixel_mm=(1.0, 1.0))
CLEAN = [CleanSlice(f"subject {seed}", "scans", Picture(head(seed), SHOWN)) for seed in range(8)]


def brief(steps, **settings):
    schedule = Schedule(steps=steps, slices_per_batch=12)
    return Job(Modality.MR, schedules=dict.fromkeys(Form, schedule), **settings)


def pair(subject, left, right, chance):
    candidates = [Candidate(subject, [Picture(image, SHOWN)]) for image in (left, right)]
    preferred = np.array([[np.nan, chance], [1 - chance, np.nan]])
    return Ranking(candidates, preferred, np.nan_to_num(np.sign(preferred - 0.5)), Labels.PEOPLE)


@pytest.mark.parametrize("chance", [0.5, 0.8, 0.1])
def test_training_recovers_the_share_of_votes(chance):
    job = brief(120)
    lesson = ranknet.described(job.untrained(Form.IMAGE), pair("one", head(), noisy(head(), 15), chance))
    left, right = scored_by(job.trained(Form.IMAGE, [lesson]), lesson).scores
    assert left - right == approx(np.log(chance / (1 - chance)), abs=0.1)


def test_model_labelled_pairs_carry_over_to_unseen_subjects():
    job = brief(120, ladders=24, folds=2)
    scored = job.cross_validated(Form.IMAGE, job.lessons(CLEAN)[Form.IMAGE])
    assert evaluation.against_corruptions(scored)["pair_accuracy"]["value"] > 0.85


def test_no_subject_is_scored_by_a_network_that_saw_it(monkeypatch):
    job = brief(1, ladders=16, folds=3)
    lessons = job.lessons(CLEAN)[Form.IMAGE]
    networks = []

    def trained(self, form, own):
        """A stand-in for a network, which is just the set of subjects that it was trained on."""
        networks.append(seen := {one.candidates[0].subject for one in own})
        return seen

    monkeypatch.setattr(Job, "trained", trained)
    monkeypatch.setattr(
        ranknet,
        "scores",
        lambda seen, candidates: np.array([one.subject in seen for one in candidates], float),
    )
    was_seen = np.concatenate([one.scores for one in job.cross_validated(Form.IMAGE, lessons)])
    assert was_seen.tolist() == [0] * 16 * (
        11 + 5
    )  # 16 ladders of 11 candidates, and 16 of faint faults with 5
    assert sorted(map(len, networks)) == [5, 5, 6]  # the 8 subjects, less a fold of 3, 3 or 2


def test_fine_tuning_learns_a_taste_for_blur_over_noise_or_the_reverse():
    def vote(seed, blur_wins):
        image = head(seed)
        return pair(str(seed), blurred(image[None], 1.0)[0], np.abs(noisy(image, 10, seed)), float(blur_wins))

    job = Job(Modality.MR).fine_tuning(Bundle.default("perceptual-mr"))
    job = replace(
        job, schedules={Form.IMAGE: replace(job.schedules[Form.IMAGE], steps=60, slices_per_batch=8)}
    )
    for blur_wins in (True, False):
        *seen, unseen = (
            ranknet.described(job.untrained(Form.IMAGE), vote(seed, blur_wins)) for seed in range(9)
        )
        assert scored_by(job.trained(Form.IMAGE, seen), unseen).hits() == [1]


def test_the_abstracts_resnet_trains_and_exports_and_a_wrong_export_is_caught(monkeypatch):
    job = brief(2, architecture=Architecture.RESNET)
    ranking = ladder(*CLEAN[0], seed=0, kinds=1)
    network = job.trained(Form.REFERENCE, [ranknet.described(job.untrained(Form.REFERENCE), ranking)])
    view = ranking.candidates[-1].samples[0].view(with_reference=True)
    graph = export.onnx_graph(network, [view])
    assert open_session(graph).run(None, view.inputs())[0] < 0
    monkeypatch.setattr(export, "to_onnx", lambda *_: graph)
    network.log_steepness.data += 0.1
    with pytest.raises(InvalidBundle, match="differs"):
        export.onnx_graph(network, [view])


@pytest.mark.parametrize("name", ["perceptual-ct", "perceptual-mr"])
@pytest.mark.parametrize("form", Form)
def test_a_default_bundles_weights_are_those_of_its_graphs(name, form):
    bundle = Bundle.default(name)
    image, reference = (np.stack([head(seed), head(seed + 1)])[:, None, :, :80] / 255 for seed in (0, 5))
    cell = bundle.manifest.inputs["cell_pixels"]
    inputs = {"image": image, "body": np.ones((2, 1, 96 // cell, 80 // cell), "f4")}
    inputs |= {"reference": reference} if form is Form.REFERENCE else {}
    expected = export.load_network(bundle, form)(*map(torch.from_numpy, inputs.values())).detach()
    assert open_session(bundle.file(export.GRAPHS[form])).run(None, inputs)[0] == approx(
        expected.numpy(), abs=2e-3
    )


def test_accuracy_counts_ordered_pairs_and_halves_equal_scores():
    grades = np.array([3, 2, 2, 1])
    ranking = Ranking(
        [Candidate("", [])] * 4, np.zeros((4, 4)), np.sign(grades[:, None] - grades), Labels.PEOPLE
    )
    assert evaluation.accuracy([Scored(ranking, np.array([5, 5, 0, 1]))]) == {"value": 3.5 / 5, "pairs": 5}


@pytest.fixture
def table(tmp_path):
    (tmp_path / "images").mkdir()
    for seed, name in enumerate("abc"):
        cv2.imwrite(tmp_path / "images" / f"{name}.png", head(seed).astype(np.uint8))

    def write(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("image,rating\nimages/a.png,4\nimages/a.png,3\nimages/b.png,1.5\nimages/c.png,2\n", "utf-8"),
        ("image,rating\nimages/a.png,4\n.\\images\\a.png,3\nimages/b.png,1.5\nimages/c.png,2\n", "utf-8"),
        (
            "Qualité\r\n\r\nFile;Reader;Score\r\nimages\\a.png;x;4\r\n;;\r\nimages\\a.png;y;3\r\nimages\\a.png;z;\r\n"
            "images\\b.png;x;1,5\r\nimages\\c.png;x;2\r\n",
            "utf-16",
        ),
    ],
)
def test_ratings_are_averaged_over_readers_however_they_were_saved(table, text, encoding):
    (ranking,) = RatingsTable(table(text, encoding), Modality.MR).rankings()
    assert [candidate.grade for candidate in ranking.candidates] == [3.5, 1.5, 2]


def test_a_column_of_references_may_be_blank_throughout_or_beside_no_rating(table):
    for text, candidates in (
        ("images/a.png,,4\nimages/b.png,,3\n", 2),
        ("images/a.png,images/a.png,4\nimages/b.png,images/a.png,3\nimages/c.png,,\n", 3),
    ):
        (ranking,) = RatingsTable(table("image,reference,rating\n" + text), Modality.MR).rankings()
        assert len(ranking.candidates) == candidates


def test_a_subject_or_method_is_the_same_in_any_letter_case(table):
    text = "image,subject,method,rating\nimages/a.png,P1,FBP,4\nimages/b.png,p1,fbp,3\nimages/c.png,p2,DL,2\n"
    (ranking,) = RatingsTable(table(text), Modality.MR).rankings()
    labels = [(one.subject, one.kind) for one in ranking.candidates]
    assert labels == [("P1", "FBP"), ("P1", "FBP"), ("p2", "DL")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("image,quality\nimages/a.png,4\n", "lacks these columns: rating"),
        ("image,rating\nimages/a.png,good\n", "line 2: rating must be a number"),
        ("image,rating\nimages/a.png,4\nimages/z.png,3\n", "line 3: its image cannot be used"),
        ("image,rating\nimages/a.png,4\nimages/b.png,4\n", "nothing to rank"),
        ("image,rating\nimages/a.png,4\nimages/b.png,3\nTotal,7\n", "line 4: its image cannot be used"),
        ("image,rating\nimages/a.png,4\n,3\n", "line 3: it has a rating but names no image"),
        (
            "image,reference,rating\nimages/a.png,images/c.png,4\nimages/b.png,,3\n",
            "line 3: its reference is blank, but line 2 has one",
        ),
        (
            "image,reference,rating\nimages/a.png,images/c.png,\nimages/a.png,,4\nimages/b.png,,3\n",
            "line 3: its reference is blank, but line 2 has one",
        ),
        (
            "image,subject,rating\nimages/a.png,,4\nimages/b.png,P1,3\n",
            "line 2: its subject is blank, but line 3",
        ),
        ("file,score\nimages/a.png,3,5\n", "line 2: 3 cells under 2 columns"),
    ],
)
def test_bad_ratings_are_refused_with_the_cause(table, text, words):
    with pytest.raises(InvalidInput, match=words):
        list(RatingsTable(table(text), Modality.MR).rankings())


def test_votes_on_one_pair_are_pooled_whichever_side_it_was_shown_on(table):
    votes = "rater,left,right,choice\nw,{a},{b},left\nx,{b},{a},Right\ny,{b},{a},left\nz,{a},{b},tie\n"
    (ranking,) = VotesTable(table(votes.format(a="images/a.png", b="images/b.png")), Modality.MR).rankings()
    assert ranking.preferred[0, 1] == 2.5 / 4
