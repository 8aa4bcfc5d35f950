"""Ratings of a few dozen volumes, made safe for a network to learn from.

Given one number for each of fifty subjects, a network learns to recognise the subjects. So the ratings fit
only a weight for each of two noise floors, and the network learns that formula, slice by slice.
"""

import numpy as np
import torch
from scipy import optimize, stats

from reconiq_training.perceptual.networks.filter_bank import noise_floors
from reconiq_training.perceptual.rankings import Candidate, Labels, Ranking, preference_of_gap
from reconiq_training.perceptual.ranknet import Lesson

_FEW_SUBJECTS = range(10, 300)
_RIDGE = 10.0
_LOG_ODDS_PER_SD = 2.0


def smoothed(lesson: Lesson) -> Lesson:
    """The lesson itself, unless it holds people's ratings of one scan each from a few subjects."""
    volumes = lesson.candidates
    if lesson.labels is not Labels.PEOPLE or len({one.subject for one in volumes}) not in _FEW_SUBJECTS:
        return lesson
    by_slice = [
        torch.cat([noise_floors(*sample.description) for sample in one.samples]).numpy() for one in volumes
    ]
    by_volume = np.array(
        [
            np.average(
                floors[: one.served], axis=0, weights=[sample.area for sample in one.samples[: one.served]]
            )
            for one, floors in zip(volumes, by_slice, strict=True)
        ]
    )
    merit = stats.zscore(stats.rankdata([one.grade for one in volumes]))
    design = np.vstack([-stats.zscore(by_volume), np.sqrt(_RIDGE) * np.eye(2)])
    weights = optimize.nnls(design, np.append(merit, [0, 0]))[0] / by_volume.std(axis=0)  # noise never helps
    log_odds = -_LOG_ODDS_PER_SD * (np.concatenate(by_slice) @ weights).astype(np.float32)
    slices = [Candidate(one.subject, [sample]) for one in volumes for sample in one.samples]
    preferred = preference_of_gap(log_odds[:, None] - log_odds)
    return Ranking(slices, preferred, np.zeros_like(preferred), Labels.PEOPLE)
