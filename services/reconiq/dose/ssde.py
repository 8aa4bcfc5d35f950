"""The size-specific dose estimate: CTDIvol times a factor that falls exponentially with the patient's size."""

import math
from typing import NamedTuple

from reconiq.errors import Unmeasurable
from reconiq.report import Anatomy


class Fit(NamedTuple):
    """The factor is `scale` × exp(−`per_cm` × diameter), and is used between the two diameters."""

    scale: float
    per_cm: float
    least_cm: float
    most_cm: float


# AAPM Report 204 fitted these to effective diameter, and Report 220 applies them to water-equivalent diameter.
# The ranges are those of its Tables 1D and 2D.
_BODY = {32: Fit(3.704369, 0.03671937, 8, 45), 16: Fit(1.874799, 0.03871313, 6, 55)}
# AAPM Report 293. The range is our own choice, from a premature baby's head to beyond the largest adult's.
_HEAD = {16: Fit(1.9852, 0.0486, 6, 26)}


def ssde_mgy(
    ctdivol_mgy: float | None, phantom_cm: int | None, diameter_mm: float | None, anatomy: str | None
) -> float:
    """SSDE from a scan's mean CTDIvol and mean water-equivalent diameter. Raises `Unmeasurable` with the reason."""
    if not ctdivol_mgy:
        raise Unmeasurable("no CTDIvol is stated")
    if phantom_cm is None:
        raise Unmeasurable("the phantom that CTDIvol refers to is not stated")
    if diameter_mm is None:
        raise Unmeasurable("the patient's size could not be measured")
    fit = (_HEAD if anatomy == Anatomy.HEAD else _BODY).get(phantom_cm)
    if fit is None:
        raise Unmeasurable("the AAPM gives no factor for this part of the body on this CTDI phantom")
    if not fit.least_cm <= diameter_mm / 10 <= fit.most_cm:
        raise Unmeasurable("the patient's size is outside the range of the AAPM's factors")
    return ctdivol_mgy * fit.scale * math.exp(-fit.per_cm * diameter_mm / 10)
