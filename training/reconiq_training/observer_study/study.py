"""The stages of the study. Every choice is made on the validation patients, and none on the test patients."""

import hashlib
import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import optuna
import torch

from reconiq.errors import InvalidInput
from reconiq.measures.ct.scan import CtScan
from reconiq_training.detectability.corpus import is_held_out
from reconiq_training.observer_study import corpus
from reconiq_training.observer_study.baseline import converged_hotelling
from reconiq_training.observer_study.cdae import Architecture
from reconiq_training.observer_study.encoders import MOST_UNITS, Recipe, multiply_adds, train_encoder
from reconiq_training.observer_study.journal import FORMAT, Job, Journal, Row
from reconiq_training.observer_study.plan import INPUTS, TASKS, Plan
from reconiq_training.observer_study.results import OURS, where
from reconiq_training.observer_study.trials import CANDIDATES, Settings, trial

# The Bayesian search runs in this many batches. The first is random, and each later one learns from those before.
_WAVES = 3
_UNTUNED = ("hotelling", "cho-dog", "cho-gabor", "npwe")
# On raw patches these two are not tuned. The CNN is the paper's best, and PCA gets the 25 units of its best CDAE.
_PAPERS_CHOICE: dict[str, Settings] = {"cnn": {"depth": 2, "filters": 8}, "pca": {"units": 25}}
_TUNING_SEED = 1_000  # differs from the seed of every draw that is reported


def run_study(
    scans: Iterable[tuple[int, CtScan]],
    plan: Plan,
    folder: Path,
    *,
    workers: int,
    on_job: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """Run the study on (patient number, scan) pairs, and return every result as plain data.

    Jobs that an earlier run finished in `folder` are not repeated.
    """
    by_patient: dict[int, list[CtScan]] = {}
    for patient, scan in scans:
        by_patient.setdefault(patient, []).append(scan)
    # The patients that the shipped bundle was not trained on are put first, so that they form the test split.
    order = sorted(by_patient, key=lambda patient: (not is_held_out(patient), patient))
    patients = [by_patient[patient] for patient in order]
    if len(patients) < corpus.FEWEST_PATIENTS:
        raise InvalidInput(
            f"the study needs chest CT of {corpus.FEWEST_PATIENTS} patients, but found {len(patients)}"
        )
    digest = hashlib.sha256()
    for scan in itertools.chain(*patients):
        digest.update(scan.lung_slices[0].hu.tobytes())
    with (
        ThreadPoolExecutor(2) as branches,
        Journal(folder, plan, digest.hexdigest(), workers, on_job) as journal,
    ):
        corpus.write_corpus(patients, plan, folder)
        running = [branches.submit(branch, journal) for branch in (_searched, _others)]
        searched, others = (branch.result() for branch in running)
    splits = ("training", "validation", "test")
    return {
        "format": FORMAT,
        "plan": asdict(plan),
        "device": torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU",
        "workers": workers,
        "patients": {split: len(np.unique(corpus.load(folder, split).patients)) for split in splits},
    } | {stage: searched.get(stage, []) + others.get(stage, []) for stage in searched | others}


def _trial(name: str, settings: Settings, task: str, form: str, labels: int, seed: int | None = None) -> Job:
    """The job for one fit. With a `seed` it is scored on the test patients, and without on the validation patients."""
    use = {"seed": _TUNING_SEED, "split": "validation"} if seed is None else {"seed": seed, "split": "test"}
    return trial, {"name": name, "settings": settings, "task": task, "form": form, "labels": labels} | use


def _curves(plan: Plan, name: str, form: str, settings: Callable[[str, int], Settings]) -> list[Job]:
    """The jobs for one observer's learning curves: every size of training set, task and draw."""
    return [
        _trial(name, settings(task, labels), task, form, labels, seed)
        for labels, draws in plan.draws
        for task, seed in itertools.product(TASKS, range(draws))
    ]


def _recipe(pretext: str, architecture: Architecture, weight_decay: float, steps: int) -> Recipe:
    form = "raw" if pretext == "masking" else "conditioned"
    return {
        "pretext": pretext,
        "form": form,
        "architecture": asdict(architecture),
        "weight_decay": weight_decay,
        "steps": steps,
    }


def _validated(journal: Journal, name: str, recipes: list[Recipe]) -> list[Row]:
    """Train an encoder for each recipe, and return each with its SVM's validation results on both tasks."""

    def validated(recipe: Recipe) -> Row:
        seconds = journal.run((train_encoder, {"recipe": recipe}))["seconds"]
        labels = journal.plan.tuning_labels
        rows = journal.map(_trial(name, recipe, task, recipe["form"], labels) for task in TASKS)
        return {
            "name": name,
            "recipe": recipe,
            "seconds": seconds,
            "multiply_adds": multiply_adds(Architecture(**recipe["architecture"])),
            "auc": mean(row["auc"] for row in rows),
            "tasks": rows,
        }

    with ThreadPoolExecutor(len(recipes)) as pool:
        return list(pool.map(validated, recipes))


def _best(rows: list[Row]) -> Row:
    return max(rows, key=lambda row: row["auc"])


def _bayesian_search(journal: Journal) -> list[Row]:
    """Search the paper's ranges of CDAE depth, filters and units, and also the number of layers with stride 2.

    The search is seeded and waits for each whole batch, so that a resumed search asks for the same trials.
    """
    plan, rows = journal.plan, []
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    waves = [len(wave) for wave in np.array_split(range(plan.candidates), min(_WAVES, plan.candidates))]
    sampler = optuna.samplers.TPESampler(n_startup_trials=waves[0], seed=plan.seed)
    search = optuna.create_study(direction="maximize", sampler=sampler)
    for size in waves:
        asked = [search.ask() for _ in range(size)]
        architectures = [
            Architecture(
                depth=one.suggest_int("depth", 1, 8),
                filters=one.suggest_categorical("filters", [4, 8, 16]),
                units=one.suggest_int("units", 2, MOST_UNITS),
                halvings=one.suggest_int("halvings", 0, 2),
            )
            for one in asked
        ]
        distinct = list(dict.fromkeys(architectures))
        found = _validated(journal, "cdae", [_recipe("blobs", one, 0, plan.search_steps) for one in distinct])
        for one, architecture in zip(asked, architectures, strict=True):
            rows.append(found[distinct.index(architecture)])
            search.tell(one, rows[-1]["auc"])
    return rows


def _searched(journal: Journal) -> dict[str, list[Row]]:
    """The stages for the searched CDAE: choose its architecture, then its weight decay, and then test it."""
    plan = journal.plan
    search = _bayesian_search(journal)
    winner = Architecture(**_best(search)["recipe"]["architecture"])
    decays = _validated(
        journal, "cdae", [_recipe("blobs", winner, decay, plan.search_steps) for decay in plan.weight_decays]
    )
    recipe = _best(decays)["recipe"] | {"steps": plan.final_steps}
    return {"cdae_search": search, "weight_decay": decays} | _final(journal, "cdae", recipe)


def _final(journal: Journal, name: str, recipe: Recipe) -> dict[str, list[Row]]:
    encoders = _validated(journal, name, [recipe])
    curves = journal.map(_curves(journal.plan, name, recipe["form"], lambda task, labels: recipe))
    return {"encoders": encoders, "curves": curves}


def _others(journal: Journal) -> dict[str, list[Row]]:
    """The stages for every observer that does not depend on the search, which can run beside it."""
    plan = journal.plan
    # This is the best encoder that the paper found (its section 3.2).
    papers = Architecture(depth=1, filters=16, units=25, halvings=0, pixels=plan.raw_pixels)
    journal.map((train_encoder, {"recipe": {"pretext": "pca", "form": form}}) for form in INPUTS)
    decays = _validated(
        journal,
        "cdae-literal",
        [_recipe("masking", papers, decay, plan.search_steps) for decay in plan.weight_decays],
    )
    variants = {
        "cdae-literal": _best(decays)["recipe"] | {"steps": plan.final_steps},
        "cdae-denoising": _recipe("denoising", Architecture(), 0, plan.final_steps),
        OURS: _recipe("blobs", Architecture(), 0, plan.final_steps),
    }
    with ThreadPoolExecutor(len(variants)) as pool:
        finals = pool.map(lambda name: _final(journal, name, variants[name]), variants)
        results = _supervised_and_linear(journal) | {"weight_decay": decays, "encoders": []}
        for final in finals:
            for stage, rows in final.items():
                results[stage] += rows
    return results


def _supervised_and_linear(journal: Journal) -> dict[str, list[Row]]:
    plan = journal.plan
    most_labels = plan.draws[-1][0]
    tuning = journal.map(
        _trial(name, settings, task, form, labels)
        for (name, candidates), form, task in itertools.product(CANDIDATES.items(), INPUTS, TASKS)
        if form != "raw" or name not in _PAPERS_CHOICE
        # The paper tunes its CNN on 5,000 labels, so ours is tuned again on the largest set, which may favour more
        # layers.
        for labels in ([plan.tuning_labels, most_labels] if name == "cnn" else [plan.tuning_labels])
        for settings in candidates[: plan.candidates]
    )

    def chosen(name: str, form: str) -> Callable[[str, int], Settings]:
        def settings(task: str, labels: int) -> Settings:
            tuned_on = most_labels if name == "cnn" and labels > plan.tuning_labels else plan.tuning_labels
            rows = where(tuning, name=name, form=form, task=task, labels=tuned_on)
            return _best(rows)["settings"] if rows else _PAPERS_CHOICE.get(name, {})

        return settings

    hotelling = journal.map(
        (converged_hotelling, {"task": task, "form": form, "patches": patches})
        for patches, form, task in itertools.product(plan.hotelling_patches, INPUTS, TASKS)
    )
    curves = journal.map(
        job
        for name, form in itertools.product([*_UNTUNED, *CANDIDATES], INPUTS)
        for job in _curves(plan, name, form, chosen(name, form))
    )
    return {"tuning": tuning, "hotelling": hotelling, "curves": curves}
