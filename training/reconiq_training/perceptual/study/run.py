"""The parts of the study, run in turn."""

import json
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from reconiq.volume import Modality
from reconiq_training.perceptual.card import figure_table
from reconiq_training.perceptual.defaults import default_job
from reconiq_training.perceptual.job import Job
from reconiq_training.perceptual.networks import Architecture
from reconiq_training.perceptual.ratings import RatingsTable
from reconiq_training.perceptual.scans import clean_slices
from reconiq_training.perceptual.study import accuracy
from reconiq_training.perceptual.study.reconstruction import reconstruction
from reconiq_training.perceptual.study.sensitivity import sensitivity

_RESNET_STEPS = 500


def run_study(
    data: Path, folder: Path, parts: Collection[str], *, quick: bool, say: Callable[[str], None] = print
) -> dict[str, Any]:
    """Writes figures.json, figures.md and the pictures. Quick mode's figures mean nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    figures: dict[str, Any] = {}
    for modality in Modality:
        job = _shrunk(default_job(modality, data)) if quick else default_job(modality, data)
        clean = [one for one in job.clean_slices() if one.picture.shows_patient()]
        found = figures[modality.value] = {}
        if "accuracy" in parts:
            say(f"{modality}: accuracy")
            found |= accuracy.stock(job, clean) | {"bands": accuracy.learned(job, clean)}
        if "resnet" in parts:
            say(f"{modality}: the abstract's ResNet")
            found["resnet"] = accuracy.learned(_as_resnet(job, quick), clean)
        if "sensitivity" in parts:
            say(f"{modality}: sensitivity")
            found |= sensitivity(
                [one.picture for one in clean[:: len(clean) // (1 if quick else 12) + 1]], folder
            )
        if "reconstruction" in parts and modality is Modality.MR:
            say("MR: reconstruction")
            slices = clean[::8] if quick else list(clean_slices(job.scans[0], modality, per_series=24))
            found["reconstruction"] = reconstruction(slices, *((2, 1) if quick else (2000, 8)), folder)
    (folder / "figures.json").write_text(json.dumps(figures, indent=1) + "\n")
    (folder / "figures.md").write_text(figure_table(figures) + "\n")
    return figures


def _as_resnet(job: Job, quick: bool) -> Job:
    schedules = {
        form: replace(
            one,
            steps=1 if quick else _RESNET_STEPS,
            people_weight=1,
            slices_per_batch=min(one.slices_per_batch, 22),
        )
        for form, one in job.schedules.items()
    }
    return replace(
        job, architecture=Architecture.RESNET, schedules=schedules, ladders=job.ladders if quick else 400
    )


def _shrunk(job: Job) -> Job:
    tables = [replace(table, first_images=2) for table in job.tables if isinstance(table, RatingsTable)]
    schedules = {form: replace(one, steps=4, slices_per_batch=8) for form, one in job.schedules.items()}
    return replace(job, tables=tables, scans=[], schedules=schedules, ladders=2, folds=2)
