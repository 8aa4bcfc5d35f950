"""Comparing the measures of one scan with the truth from repeat scans, for each subject and protocol."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from reconiq.report import Measure
from reconiq.scoring.observer import LearnedObserver
from reconiq.scoring.scorer import Scorer
from reconiq_training.simulation.protocol import Protocol
from reconiq_training.validity.scans import Archive
from reconiq_training.validity.thresholds import true_thresholds
from reconiq_training.validity.truth import ground_truth


@dataclass(frozen=True)
class Trial:
    """One subject and protocol. The truth, the single scan's measures and its reasons are keyed by measure."""

    subject: str
    protocol: Protocol
    truth: dict[str, float]
    single: dict[str, Measure]
    unmeasured: dict[str, str]


def run_trial(
    archive: Archive, protocol: Protocol, repeats: int, scorer: Scorer, observer: LearnedObserver
) -> Trial:
    """Find the truth from the repeats, and score a further scan that has its own noise and position."""
    pixel_mm = archive.subject.field_mm / protocol.pixels
    truth = ground_truth(archive.repeats(protocol, repeats), pixel_mm, observer.score_patches)
    truth |= true_thresholds(archive, protocol, repeats, observer)
    report = scorer.score(archive.rescan(protocol, 0))
    return Trial(archive.name, protocol, truth, report.measures, report.unmeasured)


def paired(trials: list[Trial], name: str) -> np.ndarray:
    """The (2, trial) true and single-scan values of one measure, from the trials that have both."""
    pairs = [(t.truth[name], t.single[name].value) for t in trials if name in t.truth and name in t.single]
    return np.reshape(pairs, (-1, 2)).T


def rank_correlation(trials: list[Trial], name: str) -> float | None:
    """Spearman's correlation with the truth, or None if there are under three distinct values."""
    truth, single = paired(trials, name)
    return float(spearmanr(truth, single).statistic) if len(set(truth)) > 2 and len(set(single)) > 2 else None


def errors(trials: list[Trial], name: str) -> np.ndarray:
    """Each trial's error, which is absolute for an AUC and relative to the truth for any other measure."""
    truth, single = paired(trials, name)
    return single - truth if name.startswith("auc") else single / truth - 1
