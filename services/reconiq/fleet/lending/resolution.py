"""Carrying the MTF of a kernel from other series to one that shows no skin.

The errors that are assumed here are our own choice. docs/methods/borrowing.md checks the intervals.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reconiq.borrowed import LentResolution
from reconiq.fleet.lending.standing import Standing
from reconiq.measures.common.intervals import Spread, positive_measure
from reconiq.measures.ct.edge_spread import first_below
from reconiq.report import Curve
from reconiq.volume import FloatArray

# The least relative SD of a loan. Within an exam the patient is the same, and only the place in the field differs.
EXAM_SD, HISTORY_SD = 0.04, 0.08
_ASSUMED_DEGREES_OF_FREEDOM = 30
_SAME_PIXEL_RATIO = 1.1  # Pixels within this ratio of each other limit a kernel alike.
# An f50 above this many cycles per pixel, which is 80% of the Nyquist frequency, may be set by the pixels and not
# by the kernel. It then says nothing of what other pixels would show.
_MOST_CYCLES_PER_PIXEL = 0.4
_WIDEST_INTERVAL_RATIO = 1.4  # A loan is withheld at the same width as a measured f50.


class _Carried(NamedTuple):
    """One lender's MTF at the borrower's pixel size, with the variance of the logarithm of its f50."""

    f50_per_mm: float
    variance: float
    frequency_per_mm: FloatArray
    mtf: FloatArray


def can_lend(lender: Standing, pixel_mm: float) -> bool:
    """Whether the lender has an MTF of its own that holds at this pixel size."""
    if lender.resolution is None:
        return False
    finer, coarser = sorted((pixel_mm, max(lender.place.pixel_mm)))
    resolved = lender.resolution.measure.value * coarser <= _MOST_CYCLES_PER_PIXEL
    return resolved or coarser <= _SAME_PIXEL_RATIO * finer


def pooled(
    lenders: Sequence[Standing], pixel_mm: float, least_sd: float, source: str
) -> LentResolution | None:
    """The median MTF of lenders that `can_lend`, or None if they disagree too much.

    The interval is for one more series, so it does not shrink with the number of lenders.
    """
    carried = sorted((_carried(lender, pixel_mm) for lender in lenders), key=lambda each: each[:2])
    logs = np.log([each.f50_per_mm for each in carried])
    scatter = Spread(least_sd**2, _ASSUMED_DEGREES_OF_FREEDOM)
    if len(logs) > 1 and logs.var(ddof=1) > scatter.variance:
        scatter = Spread(float(logs.var(ddof=1)), _ASSUMED_DEGREES_OF_FREEDOM)
    middle = carried[len(carried) // 2]
    f50 = positive_measure(
        float(np.exp(np.median(logs))),
        scatter.scaled((1 + 1 / len(logs)) ** 0.5),
        Spread(middle.variance, _ASSUMED_DEGREES_OF_FREEDOM),
    )
    if f50.high > _WIDEST_INTERVAL_RATIO * f50.value:
        return None
    frequency_per_mm = middle.frequency_per_mm * f50.value / middle.f50_per_mm
    return LentResolution(
        Curve(frequency_per_mm.round(4).tolist(), middle.mtf.round(4).tolist()), f50, source
    )


def _carried(lender: Standing, pixel_mm: float) -> _Carried:
    """Some scanners sample the image at each pixel's centre, and others average it over the pixel.

    The headers do not say which. The first leaves the MTF as it is, and the second multiplies it by the pixel's
    sinc. So half of that change is made, and the other half is counted as an SD.
    """
    assert lender.resolution
    own, (frequency_per_mm, mtf) = lender.resolution.measure, map(np.array, lender.resolution.curve)
    lender_mm = max(lender.place.pixel_mm)
    below_nyquist = np.minimum(frequency_per_mm, 0.5 / max(pixel_mm, lender_mm))
    carried = mtf * np.sqrt(np.sinc(below_nyquist * pixel_mm) / np.sinc(below_nyquist * lender_mm))
    change = first_below(frequency_per_mm, carried, 0.5) / first_below(frequency_per_mm, mtf, 0.5)
    own_sd = np.log(own.high / own.low) / 4  # A 95% interval spans about four SDs.
    return _Carried(own.value * change, own_sd**2 + np.log(change) ** 2, frequency_per_mm, carried)
