"""The training job, which turns folders of CT and MR into a detectability bundle."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from rich.progress import Progress
from torch import nn

from reconiq.errors import InvalidInput
from reconiq.measures.ct.patches import INPUT_SPEC
from reconiq.runtime.bundle import CARD, Bundle, Manifest, write_bundle
from reconiq.scoring.observer import LearnedObserver
from reconiq_training.detectability.card import model_card
from reconiq_training.detectability.corpus import is_held_out, lung_scans, usable_scans
from reconiq_training.detectability.design import IN_LUNG, OBSERVERS, Domain, Observer
from reconiq_training.detectability.evaluation import against_hotelling, lung_aucs, round_lesion_auc
from reconiq_training.detectability.examples import Examples
from reconiq_training.detectability.export import encode, export_observer
from reconiq_training.detectability.joint import joint_loss, task_count
from reconiq_training.detectability.networks import Architecture, Cdae
from reconiq_training.detectability.optimising import pretrain
from reconiq_training.detectability.svm import fit_compact_svm
from reconiq_training.devices import best_device

_PATCHES_PER_SLICE = 2400
_MOST_PATCHES = 300_000  # This many patches of lung take 1.2 GB of memory.


@dataclass(frozen=True)
class Recipe:
    """`steps` counts each auto-encoder's training steps, and `labels` the patches that each SVM is fitted to."""

    architecture: Architecture
    steps: int
    labels: int
    seed: int


class Split(NamedTuple):
    """An observer's patches for training, the number of series that gave them, and those of held-out patients."""

    seen: Examples
    series: int
    unseen: Examples | None


def train_detectability(
    paths: Sequence[Path],
    out: Path,
    recipe: Recipe,
    version: str,
    sources: list[dict[str, str]],
    progress: Progress,
    modality: str | None = None,
) -> Manifest:
    """Train, check, evaluate and write the bundle. An interrupted run resumes from its checkpoints.

    An observer for which there are no scans is copied from the built-in bundle.
    """
    rng = np.random.default_rng(recipe.seed)
    splits = _gather(paths, modality, rng, progress)
    out.mkdir(parents=True, exist_ok=True)
    encoders, checkpoints = {}, []
    for domain in dict.fromkeys(observer.domain for observer in splits):
        examples = Examples.joined(
            [each.seen for observer, each in splits.items() if observer.domain is domain]
        )
        encoders[domain], checkpoint = _train_encoder(domain, examples, recipe, out, progress)
        checkpoints.append(checkpoint)

    files: dict[str, bytes] = {}
    records = {}
    for observer in progress.track(OBSERVERS, description="Fitting the SVMs"):
        if observer in splits:
            made, records[observer.label] = _fit(
                observer, encoders[observer.domain], splits[observer], recipe, rng
            )
        else:
            built_in = Bundle.default("detectability")
            made = {name: built_in.file(name) for name in observer.files}
            records[observer.label] = {"copied_from": built_in.manifest.version}
        files |= made

    manifest = Manifest("detectability", version, INPUT_SPEC, [*sources], {})
    evaluated = IN_LUNG in splits and splits[IN_LUNG].unseen is not None
    unseen = ((patient, scan) for patient, scan in lung_scans(paths) if is_held_out(patient))
    held_out = lung_aucs(LearnedObserver(Bundle(manifest, files)), unseen) if evaluated else {}
    manifest = replace(
        manifest, evaluation={"training": asdict(recipe), "observers": records, "held_out": held_out}
    )
    write_bundle(out, manifest, files | {CARD: model_card(manifest).encode()})
    for checkpoint in checkpoints:
        checkpoint.unlink()
    return manifest


def _train_encoder(
    domain: Domain, examples: Examples, recipe: Recipe, out: Path, progress: Progress
) -> tuple[nn.Module, Path]:
    """The trained encoder, with its conditioning, and the checkpoint that it left."""
    torch.manual_seed(recipe.seed)
    device = best_device()
    network = Cdae(domain.conditioning(), domain.pixels, task_count(examples), recipe.architecture)
    # The checkpoint is named after the recipe and the data, so that a different run never resumes from it.
    run = hashlib.sha256(f"{recipe} {device}".encode() + examples.values[::97].tobytes()).hexdigest()[:12]
    checkpoint = out / f"checkpoint-{run}.pt"
    bar = progress.add_task(f"Training the auto-encoder for {domain.name} on {device}", total=recipe.steps)
    pretrain(
        network,
        torch.from_numpy(examples.values).to(device),
        joint_loss(examples, domain, device),
        steps=recipe.steps,
        seed=recipe.seed,
        checkpoint=checkpoint,
        on_step=lambda step, _: progress.update(bar, completed=step),
    )
    return network.encoder, checkpoint


def _fit(
    observer: Observer, encoder: nn.Module, split: Split, recipe: Recipe, rng: np.random.Generator
) -> tuple[dict[str, bytes], dict[str, Any]]:
    """Fit and export an observer's SVMs. This gives its files, and its record for the model card."""
    (seen, series, unseen), svms = split, []
    for task in observer.tasks:
        patches, labels, _ = seen.labelled(task, recipe.labels, rng, observer.domain.strengths)
        svms.append(fit_compact_svm(encode(encoder, patches), labels))
    record = {
        "patches": len(seen.values),
        "series": series,
        "patients": len(np.unique(seen.patients)),
        "labels": len(labels),
        "svms": {
            task: {"C": svc.C, "gamma": svc.gamma, "support_vectors": len(svc.support_)}
            for task, (_, svc) in zip(observer.tasks, svms, strict=True)
        },
        "held_out": unseen and against_hotelling(observer.domain, encoder, svms[0], split.seen, unseen, rng),
    }
    files = export_observer(observer, encoder, svms, patches[:512])
    graphs = {
        "trained": files[observer.graph],
        "built_in": Bundle.default("detectability").file(observer.graph),
    }
    record["beside_built_in"] = {
        name: round_lesion_auc(graph, observer.domain, unseen or seen) for name, graph in graphs.items()
    }
    return files, record


def _gather(
    paths: Sequence[Path], modality: str | None, rng: np.random.Generator, progress: Progress
) -> dict[Observer, Split]:
    """Cut the patches of each observer that has any scans.

    If all of an observer's patients fall in the held-out quarter, it is trained on them and is not evaluated.
    """
    slices: dict[Observer, list[int]] = defaultdict(list)
    for each in progress.track(usable_scans(paths, modality), description="Finding lung and even tissue"):
        slices[each.observer].append(each.slices)
    if not slices:
        raise InvalidInput(
            "no scan was found that lesions can be inserted into, which takes axial CT with a slice thickness and a "
            "clear skin edge, or MR with even tissue; MR in files that state no modality, such as NIfTI, needs "
            "--modality MR; `reconiq score` on the same path gives the reason for each series"
        )
    parts: dict[tuple[Observer, bool], list[Examples]] = defaultdict(list)
    total = sum(map(len, slices.values()))
    for each in progress.track(usable_scans(paths, modality), total, description="Cutting patches"):
        per_slice = max(12, min(_PATCHES_PER_SLICE, _MOST_PATCHES // sum(slices[each.observer])))
        parts[each.observer, is_held_out(each.patient)].append(each.examples(per_slice, rng))
    splits = {}
    for observer in slices:
        seen, unseen = parts.pop((observer, False), []), parts.pop((observer, True), [])
        seen, unseen = (seen, unseen) if seen else (unseen, [])
        splits[observer] = Split(
            Examples.joined(seen), len(seen), Examples.joined(unseen) if unseen else None
        )
    return splits
