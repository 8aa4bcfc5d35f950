"""Evaluating the observers on held-out patients."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.pipeline import Pipeline
from torch import nn

from reconiq.errors import Unmeasurable
from reconiq.measures.common.roc import auc
from reconiq.measures.ct.aucs import AUCS, PatchObserver, auc_hotelling, auc_ske, auc_sks
from reconiq.measures.ct.scan import CtScan
from reconiq.observers.channels import difference_of_gaussians, laguerre_gauss
from reconiq.observers.linear import ChannelizedHotelling
from reconiq.runtime.session import open_session
from reconiq.volume import FloatArray, Image
from reconiq_training.detectability.design import Domain
from reconiq_training.detectability.examples import Examples
from reconiq_training.detectability.export import encode
from reconiq_training.detectability.svm import fit_compact_svm

FEW_LABELS = 100
_DRAWS = 5  # A figure from few labels is the mean over this many draws of them.
_MANY_LABELS = 5000
_TESTED = 1500  # This many of each held-out patient's patches are scored.
_CHANNEL_WIDTHS_PIXELS = (5, 7, 10, 14)
THIN_MM = 2.5  # Thicker slices dilute the nodules, so they are reported apart. The limit is our choice.


def lung_aucs(observer: PatchObserver, scans: Iterable[tuple[int, CtScan]]) -> dict[str, Any]:
    """Summarise the AUCs that scoring gives (patient, scan) pairs, for thin and for thick slices, if there are any."""
    rows: dict[str, list[list[float]]] = {"thin": [], "thick": []}
    for patient, scan in scans:
        try:
            findings = auc_ske(scan, observer), auc_sks(scan, observer), auc_hotelling(scan)
        except Unmeasurable:  # The scan looks denoised.
            continue
        aucs = [finding.measure.value for finding in findings]
        rows["thin" if scan.thickness_mm <= THIN_MM else "thick"].append([patient, *aucs])
    return {group: _summary(np.array(found)) for group, found in rows.items() if found}


def _summary(rows: np.ndarray) -> dict[str, Any]:
    """Summarise a (series, 4) table, whose columns are the patient and then `AUCS`."""
    patients, aucs = rows[:, 0], rows[:, 1:]
    return {
        "patients": len(set(patients)),
        "series": len(rows),
        "median": dict(zip(AUCS, np.median(aucs, axis=0).round(3).tolist(), strict=True)),
        "lowest": dict(zip(AUCS, aucs.min(axis=0).round(3).tolist(), strict=True)),
        "least_lead_over_hotelling": round(float((aucs[:, 0] - aucs[:, 2]).min()), 3),
    }


def round_lesion_auc(graph: bytes, domain: Domain, examples: Examples) -> float:
    """An exported observer's AUC for the round lesion, on the same evenly spread patches at every call."""
    picks = slice(None, None, max(1, len(examples.values) // _MANY_LABELS))
    absent = examples.values[picks]
    present = absent + examples.lesions[examples.conditions[picks], 0]
    session = open_session(graph, "cpu")
    decisions = [
        session.run(["decisions"], {domain.input_name: np.ascontiguousarray(each, np.float32)})[0][:, 0]
        for each in (absent, present)
    ]
    return round(float(auc(*decisions)), 3)


def against_hotelling(
    domain: Domain,
    encoder: nn.Module,
    svm: Pipeline,
    seen: Examples,
    unseen: Examples,
    rng: np.random.Generator,
) -> dict[str, float]:
    """The mean AUC for the round lesion over the unseen patients, of the observer and of a channelized Hotelling one.

    Each is fitted to the seen patients, from few labels and from many. The Hotelling observer is given the same
    conditioning, and whichever set of channels turns out best on the unseen patients, which flatters it.
    """
    picks = [
        rng.permutation(np.flatnonzero(unseen.patients == each))[:_TESTED]
        for each in np.unique(unseen.patients)
    ]
    pairs = [(unseen.values[i], unseen.values[i] + unseen.lesions[unseen.conditions[i], 0]) for i in picks]
    offset = np.arange(domain.pixels) - (domain.pixels - 1) / 2
    channel_sets = [laguerre_gauss(offset[:, None], offset, width_px=each) for each in _CHANNEL_WIDTHS_PIXELS]
    channel_sets.append(difference_of_gaussians(offset[:, None], offset))

    def conditioned(patches: Image) -> Image:
        return domain.conditioning()(torch.tensor(patches)).numpy()

    def tester(features: Callable[[Image], Image]) -> Callable[[Callable[[FloatArray], FloatArray]], float]:
        tests = [(features(absent), features(present)) for absent, present in pairs]
        return lambda decide: float(
            np.mean([auc(decide(absent), decide(present)) for absent, present in tests])
        )

    test_svm, test_linear = tester(partial(encode, encoder)), tester(conditioned)

    def hotelling(patches: Image, labels: np.ndarray) -> list[float]:
        present, absent = conditioned(patches[labels == 1]), conditioned(patches[labels == 0])
        return [test_linear(ChannelizedHotelling(each).fit(present, absent).decide) for each in channel_sets]

    few = [seen.labelled("round", FEW_LABELS, rng)[:2] for _ in range(_DRAWS)]
    found = {
        "learned": test_svm(svm.decision_function),
        "learned_from_few": np.mean(
            [
                test_svm(fit_compact_svm(encode(encoder, patches), labels).decision_function)
                for patches, labels in few
            ]
        ),
        "hotelling": max(hotelling(*seen.labelled("round", _MANY_LABELS, rng)[:2])),
        "hotelling_from_few": np.mean([hotelling(*each) for each in few], axis=0).max(),
    }
    return {"patients": len(pairs)} | {name: round(float(value), 3) for name, value in found.items()}
