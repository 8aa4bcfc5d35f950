"""Learning from the ratings of a few dozen volumes without overfitting.

Given one rating for each of fifty subjects, a network learns to recognise the subjects. So the ratings are used to
fit only two numbers, the costs of the network's two `noise_floors`. The rest of the network is then trained
to keep the scores of the rated scans' slices near what those costs predict.
"""

import numpy as np
import torch
from scipy import optimize, stats

from reconiq_training.perceptual.networks.bands import BandNetwork
from reconiq_training.perceptual.networks.summaries import SummaryNetwork
from reconiq_training.perceptual.rankings import Candidate, Labels, Ranking
from reconiq_training.perceptual.ranknet import Lesson

_FEW_SUBJECTS = range(10, 300)  # the numbers of rated subjects to which this treatment applies
_RIDGE = 10.0  # the penalty on the two squared weights, which are fitted to standardised floors and ranks
_LOG_ODDS_PER_SD = 3.0  # converts the fitted rank, in SDs, to a score
# A slice's own floor also varies with its anatomy, so its expected score takes this share from the volume's floor.
_SHARE_OF_VOLUME = 0.6


def taught_by_noise_floors(network: BandNetwork | SummaryNetwork, lesson: Lesson) -> Lesson:
    """Fit `network.floor_costs` to the ratings, and return a lesson of the slice scores that the costs predict.

    This applies only to people's ratings of about one scan each from a few subjects. Any other lesson is returned
    unchanged.
    """
    volumes = lesson.candidates
    subjects = len({one.subject for one in volumes})
    if lesson.labels is not Labels.PEOPLE or subjects not in _FEW_SUBJECTS or len(volumes) >= 2 * subjects:
        return lesson
    by_slice = [
        torch.cat([network.noise_floors(*own.description) for own in one.samples]).numpy() for one in volumes
    ]
    by_volume = np.array(
        [
            np.average(floors[: one.served], axis=0, weights=[own.area for own in one.samples[: one.served]])
            for one, floors in zip(volumes, by_slice, strict=True)
        ]
    )
    merit = stats.zscore(stats.rankdata([one.grade for one in volumes]))
    design = np.vstack([-stats.zscore(by_volume), np.sqrt(_RIDGE) * np.eye(2)])
    # The weights cannot be negative, because more noise must never raise a score.
    weights, _ = optimize.nnls(design, np.append(merit, [0, 0]))
    costs = _LOG_ODDS_PER_SD * weights / by_volume.std(axis=0)
    network.floor_costs.copy_(torch.from_numpy(costs))
    slices = [
        Candidate(one.subject, [sample], cohort="taught", expected=-float(floors @ costs))
        for one, own, whole in zip(volumes, by_slice, by_volume, strict=True)
        for sample, floors in zip(one.samples, own + _SHARE_OF_VOLUME * (whole - own), strict=True)
    ]
    uncompared = np.broadcast_to(np.nan, (len(slices), len(slices)))
    return Ranking(slices, uncompared, uncompared, Labels.PEOPLE)
