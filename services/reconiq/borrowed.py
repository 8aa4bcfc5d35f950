"""What a series may borrow from other series, for the measures that its own pixels cannot give.

The node fills a `Borrowed` from the series' exam and its scanner's history. Each part carries a `source`, which
is a phrase that completes "borrowed from", such as "the exam's series of 120 slices". Reports repeat it.
"""

import itertools
import math
from dataclasses import dataclass, field

from reconiq.errors import InvalidInput
from reconiq.report import Curve, Measure


@dataclass(frozen=True)
class LentResolution:
    """An MTF against cycles per mm, at the borrower's pixel size.

    The interval of `f50_per_mm` covers the lender's error and that of carrying the MTF to another series.
    """

    mtf: Curve
    f50_per_mm: Measure
    source: str

    def __post_init__(self) -> None:
        _check_curve("MTF", self.mtf)
        if not self.mtf.y[0] > 0.5 > self.mtf.y[-1]:
            raise InvalidInput("a borrowed MTF must fall through one half")
        _check_positive("f50", self.f50_per_mm)


@dataclass(frozen=True)
class LentDiameter:
    """The water-equivalent diameter over the borrower's stretch of table, with an interval that allows for the loan."""

    diameter_mm: Measure
    source: str

    def __post_init__(self) -> None:
        _check_positive("diameter", self.diameter_mm)


@dataclass(frozen=True)
class PairRecord:
    """What an earlier pair of reconstructions showed of an algorithm, as the processed one's report gave it.

    The curves are against cycles per mm. `nps` is the NPS that the scan showed alone and `twin_nps` the one
    found through the pair, both in HU² mm².
    """

    faint_mtf: Curve
    nps: Curve
    contrast_kept: Measure
    twin_nps: Curve

    def __post_init__(self) -> None:
        _check_curve("faint MTF", self.faint_mtf)
        _check_curve("NPS", self.nps)
        _check_curve("twin NPS", self.twin_nps)


@dataclass(frozen=True)
class InsertRecord:
    """What a phantom showed of an algorithm: the transfer function of an insert that is as faint as the task's
    lesion, and the NPS in HU² mm² at which it was measured. Both are against cycles per mm.
    `f50_per_mm` is the phantom's resolution at high contrast.
    """

    faint_mtf: Curve
    nps: Curve
    f50_per_mm: Measure

    def __post_init__(self) -> None:
        _check_curve("faint MTF", self.faint_mtf)
        _check_curve("NPS", self.nps)
        _check_positive("f50", self.f50_per_mm)
        if not self.faint_mtf.y[0] > 0.5 > min(self.faint_mtf.y):
            raise InvalidInput("a borrowed transfer function must fall through one half")


@dataclass(frozen=True)
class Borrowed:
    """All that is lent to one series. The resolution and diameter are used only if its own are unmeasurable.

    transfer: earlier pairs of the same scanner, algorithm, strength, kernel and thickness, the latest first.
    inserts: the scanner's phantom scans with those same settings, the latest first.
    """

    resolution: LentResolution | None = None
    diameter: LentDiameter | None = None
    transfer: list[PairRecord] = field(default_factory=list)
    transfer_source: str = "earlier pairs of reconstructions"
    inserts: list[InsertRecord] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.resolution or self.diameter or self.transfer or self.inserts)


def _check_curve(name: str, curve: Curve) -> None:
    x, y = curve
    rising = all(left < right for left, right in itertools.pairwise(x))
    if not (len(x) == len(y) > 1 and rising and all(map(math.isfinite, (*x, *y)))):
        raise InvalidInput(
            f"a borrowed {name} needs a finite value at each of two or more rising frequencies"
        )


def _check_positive(name: str, measure: Measure) -> None:
    if measure.low <= 0:
        raise InvalidInput(f"a borrowed {name} and its interval must be positive")
