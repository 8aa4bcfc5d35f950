"""Which scans the study makes."""

import itertools
from dataclasses import dataclass
from enum import StrEnum

from reconiq_training.simulation.protocol import Algorithm, Kernel, Protocol

DOSES_MAS = (4.0, 12.0, 36.0, 108.0)
THICKNESSES_MM = (1.0, 2.5, 5.0)
LOW_DOSE_CHEST = Protocol(25.0)


class Part(StrEnum):
    AGREEMENT = "agreement"
    COVERAGE = "coverage"
    ADVICE = "advice"


def _conditions() -> tuple[Protocol, ...]:
    """Every algorithm, kernel and thickness, with the doses dealt out so that none follows another factor."""
    grid = itertools.product(enumerate(Algorithm), enumerate(Kernel), enumerate(THICKNESSES_MM))
    return tuple(
        Protocol(DOSES_MAS[(a + k + 3 * t) % len(DOSES_MAS)], algorithm, kernel, thickness_mm)
        for (a, algorithm), (k, kernel), (t, thickness_mm) in grid
    )


@dataclass(frozen=True)
class Design:
    """conditions, repeats: each repeat is a scan without lesions and its twin with them.
    rescanned, rescans: the protocol that is run again and again, with fresh noise and position.
    ladders: protocols that are scanned at each of `ladder_mas`, to test the dose advice.
    """

    conditions: tuple[Protocol, ...] = _conditions()
    slices: int = 8
    repeats: int = 3
    rescanned: Protocol = LOW_DOSE_CHEST
    rescans: int = 200
    ladders: tuple[Protocol, ...] = tuple(Protocol(algorithm=algorithm) for algorithm in Algorithm)
    ladder_mas: tuple[float, ...] = (10.0, 20.0, 40.0, 80.0, 160.0)


QUICK = Design(
    conditions=(
        Protocol(4.0, Algorithm.FBP, Kernel.SHARP),
        Protocol(12.0, Algorithm.TV),
        Protocol(36.0, Algorithm.FBP),
        Protocol(108.0, Algorithm.FBP, Kernel.SOFT),
    ),
    slices=2,
    repeats=2,
    rescans=4,
    ladders=(Protocol(),),
    ladder_mas=(20.0, 80.0),
)
