"""Siamese training: cross-entropy on the difference of two scores (Burges et al., 2005)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from reconiq.errors import Unmeasurable
from reconiq_training.perceptual.networks import Form, Network
from reconiq_training.perceptual.networks.base import Description
from reconiq_training.perceptual.rankings import Candidate, Labels, Picture, Ranking


class Described(NamedTuple):
    """A slice after a network's fixed first step. `area` is its weight in the score of a volume."""

    description: Description
    area: float


Lesson = Ranking[Described]


@dataclass(frozen=True)
class Schedule:
    """How a network is trained.

    pretraining: the share of the steps, at the start, that see only model labels when there are both kinds.
    people_weight: the weight of the loss on people's labels, relative to that on model labels.
    cohort_weight: the weight of the loss that pulls clean scans of different subjects towards one score.
    level_weight: the weight of the loss that pulls the clean scans of every cohort towards zero.
    rankings_weigh_alike: whether a ranking with few pairs counts for as much as one with many.
    pull_to_start: for fine-tuning, the weight of the squared distance from the first weights.
    slices_per_batch: the least number of slices that a step takes from each kind of label.
    """

    steps: int = 1500
    learning_rate: float = 6e-3
    weight_decay: float = 0.05
    pretraining: float = 0.2
    people_weight: float = 0.5
    cohort_weight: float = 0.02
    level_weight: float = 0.0
    rankings_weigh_alike: bool = False
    pull_to_start: float = 0.0
    slices_per_batch: int = 24
    seed: int = 0


@torch.no_grad()
def described(network: Network, ranking: Ranking[Picture]) -> Lesson:
    """Run the network's fixed first step on every slice of a ranking.

    A slice is left out if it shows too little of the patient, or lacks a reference that the network needs.
    """
    with_reference = network.form is Form.REFERENCE

    def describe(picture: Picture) -> Described | None:
        if with_reference and picture.reference is None:
            return None
        try:
            view = picture.view(with_reference=with_reference)
        except Unmeasurable:
            return None
        inputs = {name: torch.from_numpy(part) for name, part in view.inputs().items()}
        return Described(network.compact(network.describe(**inputs)), float(view.body.sum()))

    return ranking.converted(describe)


def fit(network: Network, lessons: Sequence[Lesson], schedule: Schedule) -> None:
    by_labels = {labels: [one for one in lessons if one.labels is labels] for labels in Labels}
    by_labels = {labels: group for labels, group in by_labels.items() if group}
    rng = np.random.default_rng(schedule.seed)
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    start = [parameter.detach().clone() for parameter in trained]
    optimiser = torch.optim.AdamW(trained, weight_decay=schedule.weight_decay, fused=True)
    network.train()
    for step in range(schedule.steps):
        progress = step / schedule.steps
        # The learning rate warms up over about the first 4% of the steps, and then falls linearly to zero.
        optimiser.param_groups[0]["lr"] = schedule.learning_rate * min(20 * progress + 0.1, 1 - progress)
        loss = torch.zeros((), device=start[0].device)
        for labels, group in by_labels.items():
            if labels is Labels.MODEL or len(by_labels) == 1:
                loss = loss + _batch_loss(network, group, schedule, rng)
            elif progress >= schedule.pretraining:
                loss = loss + schedule.people_weight * _batch_loss(network, group, schedule, rng)
        if schedule.pull_to_start:
            moved = sum((now - then).square().sum() for now, then in zip(trained, start, strict=True))
            loss = loss + schedule.pull_to_start * moved
        optimiser.zero_grad()
        if loss.requires_grad:
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimiser.step()
    network.eval()


@torch.no_grad()
def scores(network: Network, candidates: Sequence[Candidate[Described]]) -> np.ndarray:
    """Each candidate's score as serving would give it: the mean of its slices, weighted by area."""
    served = [candidate.samples[: candidate.served] for candidate in candidates]
    return np.array(
        [
            np.average(
                network.judge(*_batch(network, [one.description for one in own])).cpu(),
                weights=[one.area for one in own],
            )
            for own in served
        ]
    )


def _batch_loss(
    network: Network, lessons: Sequence[Lesson], schedule: Schedule, rng: np.random.Generator
) -> Tensor:
    """The loss on a batch of randomly drawn lessons, taking at most 14 candidates of each and 6 slices of those."""
    samples: list[Described] = []
    owners: list[int] = []
    candidates: list[Candidate[Described]] = []
    pairs = []
    while len(samples) < schedule.slices_per_batch:
        lesson = lessons[int(rng.integers(len(lessons)))]
        chosen = rng.permutation(len(lesson.candidates))[:14]
        # The candidates share these draws, so that versions of one slice are compared in the same pose.
        draws = rng.random(6)
        preferred = lesson.preferred[np.ix_(chosen, chosen)]
        first, second = np.nonzero(np.triu(np.isfinite(preferred)))
        pairs.append(np.stack([first + len(candidates), second + len(candidates), preferred[first, second]]))
        for candidate in (lesson.candidates[index] for index in chosen):
            for draw in draws[: candidate.served]:
                samples.append(candidate.samples[int(draw * len(candidate.samples))])
                owners.append(len(candidates))
            candidates.append(candidate)
    judged = network.opinions(*_batch(network, [network.thinned(one.description, rng) for one in samples]))
    shares = (np.arange(len(candidates))[:, None] == owners) * np.array([sample.area for sample in samples])
    score = judged.new_tensor(shares / shares.sum(1, keepdims=True)) @ judged
    left, right, target = judged.new_tensor(np.concatenate(pairs, 1))
    gap = score[left.long()] - score[right.long()]
    spread = _spread_within_cohorts(score, candidates)
    # A lesson from `taught_by_noise_floors` has no pairs, and teaches only through its expected scores.
    if not len(gap):
        return spread
    weights = None
    if schedule.rankings_weigh_alike:
        counts = np.array([own.shape[1] for own in pairs if own.size])
        weights = judged.new_tensor(np.repeat(counts.mean() / counts, counts))[:, None]
    loss = functional.binary_cross_entropy_with_logits(gap, target[:, None].expand_as(gap), weights)
    if schedule.level_weight and (clean := [at for at, one in enumerate(candidates) if one.cohort]):
        loss = loss + schedule.level_weight * score[clean].square().mean()
    return loss + schedule.cohort_weight * spread


def _spread_within_cohorts(score: Tensor, candidates: Sequence[Candidate[Described]]) -> Tensor:
    """The variance of the scores within each cohort, after subtracting what is expected of each candidate.

    Pairs made from one slice say nothing of how subjects compare, so each subject's level could drift. The abstract
    calls that a floating offset, and this loss holds it down.
    """
    members = defaultdict(list)
    for index, candidate in enumerate(candidates):
        members[candidate.cohort].append(index)
    surprise = score - score.new_tensor([[candidate.expected] for candidate in candidates])
    spreads = (
        surprise[group].var(0).mean() for cohort, group in members.items() if cohort and len(group) > 1
    )
    return sum(spreads, score.new_zeros(()))


def _batch(network: Network, descriptions: Sequence[Description]) -> list[Tensor]:
    return [_stacked(parts, network.offset.device) for parts in zip(*descriptions, strict=True)]


def _stacked(parts: Sequence[Tensor], device: torch.device) -> Tensor:
    """Stack tensors that each have a batch axis of length one, padding their other axes with zeros."""
    stack = torch.zeros(
        len(parts), *np.max([part.shape[1:] for part in parts], axis=0).astype(int), device=device
    )
    for slot, part in zip(stack, parts, strict=True):
        slot[tuple(map(slice, part.shape[1:]))] = part[0]
    return stack
