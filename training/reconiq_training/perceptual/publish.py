"""Run a job to the end: evaluate, train on everything, calibrate, export and describe."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reconiq.errors import InvalidInput
from reconiq.perception.model import bundle_name
from reconiq.perception.view import CELL_PIXELS, VIEW_VERSION
from reconiq.runtime.bundle import CARD, Manifest, write_bundle
from reconiq_training.perceptual import evaluation, export
from reconiq_training.perceptual.augmentation import posed
from reconiq_training.perceptual.card import model_card
from reconiq_training.perceptual.job import Job, scored_by
from reconiq_training.perceptual.ladders import corrupted
from reconiq_training.perceptual.networks import Form, Network
from reconiq_training.perceptual.rankings import Labels, Picture
from reconiq_training.perceptual.ranknet import Lesson

_TRIAL_SLICES = 12  # at most this many clean slices are used to check the export and to measure `repeat_sd`
_TRIAL_NOISE = 0.3  # the severity of the noise that is added to them
_REPEATS = 4  # simulated rescans of each, for `repeat_sd`


def publish(
    job: Job, folder: Path, version: str | None = None, say: Callable[[str], None] = print
) -> Manifest:
    """Train the job's scorers, and write them to `folder` as a bundle.

    Without a `version`, the bundle is named after a hash of its weights, so that two trainings are never confused.
    """
    job.check_folds()
    clean = job.clean_slices()
    say(f"Preparing the labelled images, and corruptions of {len(clean)} clean slices")
    lessons = job.lessons(clean)
    if not lessons[Form.IMAGE] or not (job.start or lessons[Form.REFERENCE]):
        raise InvalidInput("there is too little to train on: add --scans, or references, or use --fine-tune")
    trials = [one.picture for one in clean[:: len(clean) // _TRIAL_SLICES + 1] if one.picture.shows_patient()]
    networks, files, figures = {}, {}, {}
    repeat_sd = dict(job.start.manifest.inputs["repeat_sd"]) if job.start else {}
    for form in Form:
        # Votes without references cannot train the scorer with a reference, so the starting bundle's is kept.
        if not lessons[form]:
            assert job.start is not None
            networks[form], files[export.GRAPHS[form]] = (
                job.untrained(form),
                job.start.file(export.GRAPHS[form]),
            )
            continue
        say(f"Training the {form} scorer on {len(lessons[form])} rankings")
        figures[form.value] = _evaluated(job, form, lessons[form])
        networks[form] = network = job.trained(form, lessons[form])
        views = [
            corrupted(one, "noise", _TRIAL_NOISE, 0).view(with_reference=form is Form.REFERENCE)
            for one in trials
        ]
        files[export.GRAPHS[form]] = export.onnx_graph(network, views)
        if trials:
            repeat_sd[form.value] = _repeat_sd(network, trials)
    files[export.WEIGHTS] = export.weights_file(networks)
    manifest = Manifest(
        name=bundle_name(job.modality),
        version=version or f"site-{hashlib.sha256(files[export.WEIGHTS]).hexdigest()[:8]}",
        inputs={
            "view_version": VIEW_VERSION,
            "cell_pixels": CELL_PIXELS[job.modality],
            "architecture": job.start.manifest.inputs["architecture"]
            if job.start
            else job.architecture.value,
            "repeat_sd": repeat_sd,
        },
        training_data=[
            *(job.start.manifest.training_data if job.start else []),
            *_credits(job, lessons[Form.IMAGE]),
        ],
        evaluation=figures,
    )
    write_bundle(folder, manifest, files | {CARD: model_card(manifest).encode()})
    return manifest


def _evaluated(job: Job, form: Form, lessons: Sequence[Lesson]) -> dict[str, Any]:
    scored = job.cross_validated(form, lessons)
    if not scored:
        return {}
    people = evaluation.against_people(scored)
    if form is Form.REFERENCE and (unseen := job.on_unseen_methods(form, lessons)):
        people["on_an_unseen_method"] = unseen
    if job.start and people:
        before = job.untrained(form)
        rated = [scored_by(before, lesson) for lesson in lessons if lesson.labels is Labels.PEOPLE]
        people["before_fine_tuning"] = evaluation.accuracy(rated)
    return {"people": people, "corruptions": evaluation.against_corruptions(scored)}


@torch.no_grad()
def _repeat_sd(network: Network, trials: Sequence[Picture]) -> float:
    """The SD of one slice's score, in log-odds, over simulated rescans with a new pose and fresh noise."""

    def rescanned(picture: Picture, seed: int) -> float:
        view = corrupted(posed(picture, seed), "noise", _TRIAL_NOISE, seed).view(
            with_reference=network.form is Form.REFERENCE
        )
        return network(*map(torch.from_numpy, view.inputs().values())).item()

    repeats = [[rescanned(picture, seed) for seed in range(_REPEATS)] for picture in trials]
    return round(float(np.sqrt(np.var(repeats, axis=1, ddof=1).mean())), 4)


def _credits(job: Job, lessons: Sequence[Lesson]) -> Sequence[dict[str, str]]:
    """The manifest's list of training data. A site's data is only counted, as its folders may name patients."""
    if job.credits:
        return job.credits
    credits = []
    for labels, origin in (
        (Labels.PEOPLE, "people: the votes or ratings given"),
        (Labels.MODEL, "model-labelled"),
    ):
        own = [lesson for lesson in lessons if lesson.labels is labels]
        if subjects := {one.subject for lesson in own for one in lesson.candidates}:
            name = f"The site's own: {len(own)} rankings of {len(subjects)} subjects"
            credits.append({"name": name, "licence": "not stated", "labels": origin})
    return credits
