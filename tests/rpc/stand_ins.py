"""Scorers whose timing a test controls, for testing the transport apart from the measures."""

import threading
import time

import grpc
import numpy as np
import pytest

from reconiq.catalogue import methods_for
from reconiq.report import Measure, Report
from reconiq.scoring.live import LiveScorer
from reconiq.scoring.models import Models
from reconiq.volume import Modality, Spacing, Units, Volume


class MeanAssessor:
    """Measures the mean of the first slice, once `gate` is open."""

    def __init__(self):
        self.gate, self.entered, self.seen = threading.Event(), threading.Event(), []
        self.gate.set()

    def assess(self, scan):
        self.entered.set()
        assert self.gate.wait(60)
        mean = float(scan.volume.image(0).mean())
        self.seen.append(mean)
        names = [
            entry.name for entry, each in methods_for("CT", scan.anatomy) if each.family == "detectability"
        ]
        return Report(
            measures={"mean": Measure(mean, mean, mean)},
            unmeasured=dict.fromkeys(names, "a stand-in takes only the mean"),
            models={"detectability": self.version},
        )

    def as_scorer(self):
        scorer = LiveScorer(families=["detectability"])
        scorer.models = Models(scorer.models.bundles, {"detectability": self})
        self.version = scorer.versions["detectability"]
        return scorer


def flat(value, slices=1, **fields):
    voxels = np.full((slices, 64, 64), value, np.float32)
    return Volume(voxels, 64, 64, Modality.CT, Units.HU, Spacing(1, 1, 1), **fields)


def refusal(call):
    """The status code and text with which a call fails."""
    with pytest.raises(grpc.RpcError) as caught:
        call()
    return caught.value.code(), caught.value.details()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
