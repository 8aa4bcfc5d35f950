"""Ratings of a few dozen volumes, made safe for a network to learn from.

Given one number for each of fifty subjects, a network learns to recognise the subjects. So the ratings fit
only the cost of two noise floors, and the rest of the network learns to keep the rated scans' slices near that.
"""

import numpy as np
import torch
from scipy import optimize, stats

from reconiq_training.perceptual.networks.bands import BandNetwork
from reconiq_training.perceptual.networks.filter_bank import noise_floors
from reconiq_training.perceptual.rankings import Candidate, Labels, Ranking
from reconiq_training.perceptual.ranknet import Lesson

_FEW_SUBJECTS = range(10, 300)
_RIDGE = 10.0
_LOG_ODDS_PER_SD = 3.0
_SHARE_OF_VOLUME = 0.6  # in what is expected of a slice, whose own floor also follows its anatomy


def taught_by_noise_floors(network: BandNetwork, lesson: Lesson) -> Lesson:
    """Fit the network's floor costs, and give the lesson that keeps it to them.

    Any lesson but people's ratings of about one scan each from a few subjects comes back as it is.
    """
    volumes = lesson.candidates
    subjects = len({one.subject for one in volumes})
    if lesson.labels is not Labels.PEOPLE or subjects not in _FEW_SUBJECTS or len(volumes) >= 2 * subjects:
        return lesson
    by_slice = [torch.cat([noise_floors(*own.description) for own in one.samples]).numpy() for one in volumes]
    by_volume = np.array(
        [
            np.average(floors[: one.served], axis=0, weights=[own.area for own in one.samples[: one.served]])
            for one, floors in zip(volumes, by_slice, strict=True)
        ]
    )
    merit = stats.zscore(stats.rankdata([one.grade for one in volumes]))
    design = np.vstack([-stats.zscore(by_volume), np.sqrt(_RIDGE) * np.eye(2)])
    weights, _ = optimize.nnls(design, np.append(merit, [0, 0]))  # noise never helps
    costs = _LOG_ODDS_PER_SD * weights / by_volume.std(axis=0)
    network.floor_costs.copy_(torch.from_numpy(costs))
    slices = [
        Candidate(one.subject, [sample], cohort="taught", expected=-float(floors @ costs))
        for one, own, whole in zip(volumes, by_slice, by_volume, strict=True)
        for sample, floors in zip(one.samples, own + _SHARE_OF_VOLUME * (whole - own), strict=True)
    ]
    uncompared = np.broadcast_to(np.nan, (len(slices), len(slices)))
    return Ranking(slices, uncompared, uncompared, Labels.PEOPLE)
